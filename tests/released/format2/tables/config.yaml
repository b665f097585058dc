output: output
metadata: metadata
features: features
concepts: concepts.txt
truth: truth.csv
match: {wordnet: false}
mlflow: {enabled: false}
