"""Thirty nights on mirflickr, each with 1% more training items, against one fresh run on them all.

python -m benchmarks.nights
"""

import json
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml

from benchmarks.real_data import DETECTORS_ONLY, Arrays
from well_spark import Detectors
from well_spark.cli import main as well_spark
from well_spark.pipeline.session import spark_session

NIGHTS = 30


def main(folder: Path) -> None:
    arrays = Arrays("mirflickr")
    order = np.random.default_rng(0).permutation(np.flatnonzero(arrays.training))
    first = round(len(order) / (1 + NIGHTS / 100))
    config = DETECTORS_ONLY | {"output": "out", "metadata": "metadata", "features": "features"}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"concepts": arrays.sources["concepts"]}))
    features, trained = pq.read_table(arrays.sources["features"]), []
    os.chdir(folder)

    def train(*overrides: str) -> dict[str, float]:
        with Path("log").open("a") as log, redirect_stdout(log):
            if any(well_spark([stage, "config.yaml", *overrides]) for stage in ("match", "pool", "train")):
                raise SystemExit(1)
        return json.loads(Path("out/summary.json").read_text())["stages"]["train"]["facts"]

    with spark_session({}, small=True):
        for night, rows in enumerate([order[:first], *np.array_split(order[first:], NIGHTS)]):
            for name in ("metadata", "features"):
                Path(name).mkdir(exist_ok=True)
            arrays.metadata.iloc[rows].to_csv(f"metadata/{night}.csv", index_label="id")
            pq.write_table(features.take(rows), f"features/{night}.parquet")
            facts = train()
            trained.append(int(facts["detectors"] - facts["detectors_reused"]))
            print(f"night {night}: {trained[-1]} trained, mAP {arrays.map_of(Detectors.load('out')):.4f}", flush=True)
        train("redo=true")
    print(
        f"a fresh run: mAP {arrays.map_of(Detectors.load('out')):.4f}; the nights trained {sum(trained[1:])} detectors"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
