"""spark-submit [Spark's options] jobs/judge.py CONFIG.yaml [KEY=VALUE ...]"""

import sys

from well_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["judge", *sys.argv[1:]]))
