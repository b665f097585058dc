# A starting point: copy it, set the paths, and run `well-spark run example.yaml`.
# Relative paths start from the working folder. docs/reference/configuration.md lists every key.
output: out/example

# id, any of title, description and tags, and optionally split (train, valid or test).
metadata: {path: metadata.csv}

# Parquet with id and features, or NAME.npy beside NAME.ids.txt. Rows that share an id are its keyframes.
features: {path: features.parquet}

# One a line: "name", or "name: alias, alias, -excluded". Or let it choose: {discover: 101}
concepts: {path: concepts.txt}

# trusted: {path: trusted.csv}   # id, concept, label: labels that you vouch for; training uses them
# truth: {path: truth.csv}       # id, concept: only evaluation reads it

train: {method: well}
mlflow: {tracking_uri: "sqlite:///mlflow.db", experiment: well-spark}
seed: 0
