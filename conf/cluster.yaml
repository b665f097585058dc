# A daily job on a cluster. See docs/guide/cluster.md.
output: s3a://my-bucket/well-spark/daily

# Each day adds a folder under these two, and only that folder is matched and pooled.
metadata: {path: "s3a://my-bucket/uploads/metadata/"}
features: {path: "s3a://my-bucket/uploads/keyframes/", encoder: resnet50}
concepts: {path: "s3a://my-bucket/well-spark/concepts.txt"}
truth: {path: "s3a://my-bucket/well-spark/truth.csv"}

score: {items: all, top_per_item: 5}

mlflow:
  tracking_uri: http://mlflow.example.org:5000   # credentials go in MLFLOW_TRACKING_USERNAME and _PASSWORD
  experiment: daily-detectors
  model: concept-detectors   # register each run's detectors under this name
  alias: champion            # and move this alias to them, unless they are worse on the test items
