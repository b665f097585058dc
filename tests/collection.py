"""A small generated collection on disk, and ways to run commands on it."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from well_spark import Detectors
from well_spark.cli import main
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.steps import ARTEFACTS

NAMES = ["Dog", "makingPizza", "rock & roll (live)"]
TAGS = ["dogs", "making a pizza", "concert"]
WIDTH = 12


def run_stage(job, stage):
    """Its facts and notes, and whether it ran."""
    outcomes = Runner(job, ARTEFACTS, [stage, *["pool"] * (stage == "match" and job.config.has_features)]).run(stage)
    facts = {name: value for one in outcomes for name, value in one.manifest.facts.items()}
    notes = [note for one in outcomes for note in one.manifest.notes]
    return SimpleNamespace(facts=facts, notes=notes, ran=any(one.why is not None for one in outcomes))


def match(job):
    return run_stage(job, "match")


def pool(job):
    return run_stage(job, "pool")


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_features(path, ids, vectors):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": ids, "features": pa.array(list(vectors), pa.list_(pa.float32()))}), path)
    return path


def rows_of(path, *columns):
    return sorted(zip(*(pq.read_table(path)[name].to_pylist() for name in columns), strict=True))


def holding(output, text):
    """The files in which it can be read."""
    files = (path for path in output.rglob("*") if path.is_file())
    contents = {path: str(pq.read_table(path).to_pydict()) if path.suffix == ".parquet" else "" for path in files}
    return {
        str(path.relative_to(output))
        for path, rows in contents.items()
        if text in rows or text.encode() in path.read_bytes()
    }


@dataclass
class Collection:
    folder: Path
    ids: list
    features: np.ndarray
    shows: np.ndarray  # items by concepts
    metadata: list  # id, title, tags, split

    @property
    def config(self):
        return self.folder / "config.yaml"

    @property
    def output(self):
        return self.folder / "out"

    @property
    def tracking_uri(self):
        return f"sqlite:///{self.folder}/mlflow.db"

    def run(self, command="run", *overrides):
        return main([command, str(self.config), *overrides])

    def json(self, name):
        return json.loads((self.output / name).read_text("utf-8"))

    def detectors(self):
        return Detectors.load(self.output)

    def write_metadata(self):
        write_csv(self.folder / "metadata.csv", ["id", "title", "tags", "split"], self.metadata)


def make_collection(folder, items=600, seed=0):
    rng = np.random.default_rng(seed)
    ids = [f"{at:04}" for at in range(items)]
    shows = rng.random((items, len(NAMES))) < 0.2
    features = (shows @ rng.normal(size=(len(NAMES), WIDTH)) * 1.5 + rng.normal(size=(items, WIDTH))).astype("f4")
    tagged = rng.random(shows.shape) < np.where(shows, 0.6, 0.05)
    metadata = [
        [item, "holiday clip", ",".join(np.array(TAGS)[tags]), "test" if at % 3 == 0 else "train"]
        for at, (item, tags) in enumerate(zip(ids, tagged, strict=True))
    ]
    collection = Collection(folder, ids, features, shows, metadata)
    collection.write_metadata()
    write_features(folder / "features.parquet", ids, features)
    write_csv(folder / "truth.csv", ["id", "concept"], [(ids[at], NAMES[k]) for at, k in np.argwhere(shows)])
    (folder / "concepts.txt").write_text("Dog\nmakingPizza\nrock & roll (live): concert\nunicorn\n")
    files = {"metadata": "metadata.csv", "features": "features.parquet", "concepts": "concepts.txt"}
    settings = {key: {"path": str(folder / name)} for key, name in (files | {"truth": "truth.csv"}).items()}
    settings |= {
        "output": str(collection.output),
        "match": {"wordnet": False},
        "report": {"enabled": False},
        "mlflow": {"enabled": False, "tracking_uri": collection.tracking_uri},
    }
    collection.config.write_text(yaml.safe_dump(settings))
    return collection
