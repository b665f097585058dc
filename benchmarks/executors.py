"""train on two one-core executors against one, on a job that is mostly detectors.

python -m benchmarks.executors [CONCEPTS]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.many_concepts import SETTINGS, collection
from benchmarks.measuring import well_spark


def main(concepts: int, folder: Path) -> None:
    config, seconds = collection(concepts).write(folder) | SETTINGS | {"mlflow": {"enabled": False}}, []
    for stage in ("match", "pool"):
        well_spark(stage, config, folder)
    for count in (1, 2):
        cluster = ["--master", f"local-cluster[{count},1,1024]", "--driver-memory", "512m"]
        run = well_spark("train", config | {"redo": True}, folder, cluster)
        seconds.append(run.stage_seconds("train"))
        print(
            f"{count} executors: {seconds[-1]:.0f} s, {seconds[0] / seconds[-1]:.2f} times one; {run.memory}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 5000, Path(scratch))
