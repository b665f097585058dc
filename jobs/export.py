"""spark-submit [Spark's options] jobs/export.py CONFIG.yaml FILE [KEY=VALUE ...]"""

import sys

from well_spark.cli import main

if __name__ == "__main__":
    status = main(["export", *sys.argv[1:]])
    if status:  # Databricks takes any SystemExit for a failure
        sys.exit(status)
