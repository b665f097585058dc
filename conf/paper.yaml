# WELL as Liang, Jiang, Meng and Hauptmann (2016) state it. The defaults train better detectors in
# less time: docs/methods/well.md says where the two differ.
output: out/paper
metadata: {path: metadata.csv}
features: {path: features.parquet}
concepts: {path: concepts.txt}
# trusted: {path: trusted.csv}   # here they only choose the stopping iteration
# truth: {path: truth.csv}

train:
  method: well
  loss: hinge
  c: 0.1                  # the same for every concept
  leave_one_out: false    # in-sample losses; held-out labels choose the stopping iteration
  regulariser: linear     # or binary
  curriculum: matched     # no negative outweighs a match; none for the ablation
  pace_negatives: true
  age: 0.5
  age_step: 0.02
  iterations: 100
  keep_positives: 0.3     # set both to 1 for the ablation without dropout
  keep_negatives: 0.02    # far lower, which also balances the classes

mlflow: {tracking_uri: "sqlite:///mlflow.db", experiment: well-spark}
seed: 0
