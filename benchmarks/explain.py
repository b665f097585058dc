"""`explain` and `diff` on an open output of generated items.

python -m benchmarks.explain [ITEMS [FOLDER]]

An output that is already in the folder is used again.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import well_spark
from benchmarks import measuring
from benchmarks.generated import Generated
from well_spark.model.contributions import PARTS

WIDTH, CONCEPTS, ASKED = 256, 30, 30


def build(items: int, folder: Path) -> None:
    config = Generated(items, WIDTH, CONCEPTS, test_share=0).write(folder)
    config |= {"truth": None, "score": {"top_per_item": 1}, "report": {"enabled": False}, "mlflow": {"enabled": False}}
    measuring.well_spark("run", config | {"match": {"topics": 0}, "train": {"method": "batch"}}, folder)


def explain(items: int, folder: Path) -> dict[str, float]:
    results, seconds, errors = well_spark.open(folder / "out"), [], []
    for item in Generated(items, WIDTH, CONCEPTS).ids.take(np.random.default_rng(0).choice(items, ASKED)).to_pylist():
        started = time.perf_counter()
        rows = results.explain(item)
        seconds.append(time.perf_counter() - started)
        assert len(rows) == CONCEPTS and rows["similar"][0]
        # Without groups, `other_concepts` holds only what the other parts fail to explain.
        errors.append((rows[[*PARTS]].drop(columns="other_concepts").sum(axis=1) - rows["log_odds"]).abs().max())
    times = {"first call (s)": seconds[0], "median (s)": np.median(seconds[1:]), "slowest (s)": max(seconds[1:])}
    return times | {"largest unexplained log odds": max(errors)}


def diff(items: int, folder: Path) -> dict[str, float]:
    results, started = well_spark.open(folder / "out"), time.perf_counter()
    assert results.diff(folder / "out").empty
    return {"against itself (s)": time.perf_counter() - started}


if __name__ == "__main__":
    count, given, steps = int((*sys.argv[1:], 200_000)[0]), sys.argv[2:], {"explain": explain, "diff": diff}
    if given[1:]:
        print(json.dumps(steps[given[1]](count, Path(given[0]))))
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        if not ((place := Path((*given, scratch)[0]).resolve()) / "out").exists():
            place.mkdir(exist_ok=True)
            build(count, place)
        for step in steps:
            measured, found = measuring.peer("benchmarks.explain", count, place, step, folder=place)
            print(f"{step}: {', '.join(f'{name} {value:.2g}' for name, value in found.items())}; {measured.memory}")
