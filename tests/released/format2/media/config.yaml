output: output
media: videos
metadata: metadata.csv
concepts: concepts.txt
extract: {encoder: encoder, sound: false}
match: {wordnet: false}
mlflow: {enabled: false}
