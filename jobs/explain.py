"""spark-submit [Spark's options] jobs/explain.py CONFIG.yaml ID [CONCEPT] [KEY=VALUE ...]"""

import sys

from well_spark.cli import main

if __name__ == "__main__":
    status = main(["explain", *sys.argv[1:]])
    if status:  # Databricks takes any SystemExit for a failure
        sys.exit(status)
