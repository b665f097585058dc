"""spark-submit [Spark's options] jobs/evaluate.py CONFIG.yaml [KEY=VALUE ...]"""

import sys

from well_spark.cli import main

if __name__ == "__main__":
    status = main(["evaluate", *sys.argv[1:]])
    if status:  # Databricks takes any SystemExit for a failure
        sys.exit(status)
