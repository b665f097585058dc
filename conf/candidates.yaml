# Which face is whose, from the names in captions. See docs/guide/candidates.md.
output: out/faces
features: {path: faces.parquet}   # id, features: one row a face
candidates:
  kind: captions                  # or partial, annotators, vectors, keyframes
  bags: {path: captions.csv}      # id, bag (the picture), candidates (its caption's names: "Ann; Bob")
  kernel: linear                  # or rbf
