"""pool, train and score on S3 against a local disk, and what the store itself takes to move as many bytes.

python -m benchmarks.store_speed [ITEMS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from pyarrow.fs import copy_files

from benchmarks.generated import Generated
from benchmarks.measuring import bucket, servers, well_spark
from benchmarks.real_data import DETECTORS_ONLY


def main(items: int, folder: Path) -> None:
    config = Generated(items, 4096, 101).write(folder) | DETECTORS_ONLY | {"truth": None, "score": {"items": "all"}}
    with servers("store", folder) as addresses:
        os.environ |= addresses
        store, path, clock = bucket(addresses), "well-spark/features.parquet", [time.monotonic()]
        copy_files(str(folder / "features.parquet"), path, destination_filesystem=store)
        clock.append(time.monotonic())
        with store.open_input_file(path) as file:
            while file.read(2**25):
                pass
        clock.append(time.monotonic())
        write, read = clock[1] - clock[0], clock[2] - clock[1]
        local = well_spark("run", config, folder)
        remote = well_spark("run", config | {"features": f"s3a://{path}", "output": "s3a://well-spark/out"}, folder)
    # train reads the sample, and then the rest of the background.
    for stage, moving in {"pool": read + write, "train": 2 * read, "score": read}.items():
        here, there = local.stage_seconds(stage), remote.stage_seconds(stage)
        print(f"{stage}: {there:.1f} s on S3, where its bytes alone take {moving:.1f}; {here:.1f} s here")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(scratch))
