output: output
metadata: metadata.csv
features: features.parquet
concepts: concepts.txt
truth: truth.csv
match: {wordnet: false}
mlflow: {enabled: false}
export: {precision: 0.9}
