"""Fails at least 1,000 storage calls in turn, on the local disk and on S3. See tests/faults.py for what must hold.

python -m benchmarks.fault_drill
"""

import os
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.measuring import servers
from tests.faults import CHANGES, drill
from well_spark.pipeline.session import spark_session
from well_spark.storage.locations import Session


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, servers("store", Path(scratch)) as addresses:
        os.environ |= addresses
        with spark_session({}) as spark:
            for location in (f"{scratch}/local", "s3a://well-spark/faults"):
                failed, place = 0, Session(lambda: spark, True).at(location)
                for size in count(1, 2):
                    failed += sum(drill(place, change, size) for change in CHANGES)
                    if failed >= 1000:
                        break
                print(f"{location}: {failed:,} calls failed in turn, with tables of up to {size + 1} files", flush=True)


if __name__ == "__main__":
    main()
