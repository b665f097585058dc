"""A whole run on 300,000 generated items, incremental runs that add or change 1% or take some down, and a projection.

python -m benchmarks.scale [ITEMS]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
from sklearn.metrics import average_precision_score

from benchmarks.generated import Generated
from benchmarks.measuring import Measured, well_spark
from well_spark import Detectors

# Heaps that leave room for Python within executors of 4 GiB and a driver of 2 GiB.
CLUSTER = ["--master", "local-cluster[2,1,2048]", "--executor-memory", "2g", "--driver-memory", "640m"]
# As conf/crontab advises for a schedule. The whole run gets them too.
CLUSTER += ["--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=256m"]
EVENTS = ["--conf", "spark.eventLog.enabled=true", "--conf", "spark.eventLog.compress=false", "--conf"]
WIDTH, CONCEPTS = 4096, 101


def told(run: Measured) -> str:
    stages = ", ".join(f"{name} {run.stage_seconds(name):.0f}" for name in run.summary["stages"])
    return f"{run.seconds:.0f} s ({stages}); {run.memory}"


def main(items: int, folder: Path) -> None:
    if shutil.disk_usage(folder).free < 8 * items * WIDTH:
        raise SystemExit(f"This needs {8 * items * WIDTH / 1e9:.0f} GB of disk. Point TMPDIR at more.")
    data = Generated(items + items // 100, WIDTH, CONCEPTS, test_share=0)
    data.write_npy(folder / "all.npy")
    (folder / "concepts.txt").write_text("\n".join(data.names))
    metadata, new = data.metadata().drop_columns("split"), np.array(np.load(folder / "all.npy", mmap_mode="r")[items:])
    with (folder / "all.npy").open("r+b") as file:  # the first day is all but the last rows
        np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": (items, WIDTH)})
    for name in ("metadata", "features"):
        (folder / name).mkdir()
    (folder / "all.npy").rename(folder / "features/1.npy")
    config = {"metadata": "metadata", "features": "features", "concepts": "concepts.txt", "score": {"top_per_item": 5}}

    def run(**more: str) -> Measured:
        shutil.rmtree(folder / "events", ignore_errors=True)
        (folder / "events").mkdir()
        return well_spark("run", config | more, folder, [*CLUSTER, *EVENTS, f"spark.eventLog.dir={folder}/events"])

    def day(number: int, rows: slice) -> Measured:
        pyarrow.csv.write_csv(metadata[rows], folder / f"metadata/{number}.csv")
        (folder / f"features/{number}.ids.txt").write_text("\n".join(data.ids[rows].to_pylist()))
        return run()

    whole = day(1, slice(items))
    unseen = average_precision_score(data.shows[items:].toarray(), Detectors.load(folder / "out").score(new))
    print(f"{items:,} items: {told(whole)}; mAP {unseen:.3f} on the next day's", flush=True)

    def compare(what: str, later: Measured) -> None:
        logs = (
            log.read_text() for log in (folder / "events").rglob("*app-*") if log.is_file() and log.suffix != ".crc"
        )
        jobs = sum(log.count('"SparkListenerJobStart"') for log in logs)
        print(f"{what}: {told(later)}; {jobs} jobs; {later.seconds / whole.seconds:.0%} of the whole run", flush=True)

    np.save(folder / "features/2.npy", new)
    compare("adding 1%", day(2, slice(items, None)))
    np.save(folder / "features/2.npy", new[::-1])
    compare("changing that day's files", day(2, slice(items, None)))
    (folder / "exclude.csv").write_text("\n".join(["id", *data.ids[items : items + 10].to_pylist()]))
    compare("taking down ten of its items", run(exclude="exclude.csv"))
    print(f"projection to 100 million items: {whole.seconds * 10**8 / items * 2 / 3600:.0f} core-hours")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 300_000, Path(scratch))
