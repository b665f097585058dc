"""spark-submit [Spark's options] jobs/duplicates.py CONFIG.yaml FILE [KEY=VALUE ...]"""

import sys

from well_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["duplicates", *sys.argv[1:]]))
