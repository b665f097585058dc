"""export and report, at one size and at ten times that.

python -m benchmarks.growth [ITEMS]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.generated import Generated
from benchmarks.measuring import well_spark


def seconds(items: int, folder: Path) -> tuple[float, float]:
    config = Generated(items, 64, 30, test_share=0).write(folder) | {"truth": None, "mlflow": {"enabled": False}}
    run = well_spark("run", config | {"train": {"background_mb": 2}, "match": {"topics": 0}}, folder)
    export = well_spark("export", config, folder, arguments=["tags.csv"])
    print(f"{items:,} items: report {run.stage_seconds('report'):.1f} s, export {export.seconds:.1f} s", flush=True)
    return run.stage_seconds("report"), export.seconds


if __name__ == "__main__":
    found, fewer = [], int(sys.argv[1]) if sys.argv[1:] else 19_000
    for count in (fewer, 10 * fewer):
        with tempfile.TemporaryDirectory() as scratch:
            found.append(seconds(count, Path(scratch)))
    print(", ".join(f"{name}: {b / a:.1f} times" for name, a, b in zip(("report", "export"), *found, strict=True)))
