"""Finished blocks. Each is durable, so a killed run goes on from them and a new concept trains alone."""

import threading
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.curves import logged
from well_spark.detectors import Trained
from well_spark.learning.arrays import Floats
from well_spark.spark.cluster import from_arrow
from well_spark.spark.training.task import FOR_THE_DRIVER, RESULT, curves_of, trained_of
from well_spark.stages.job import Job
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import MANIFEST, Manifest
from well_spark.storage.parquet_files import whole

FOLDER = "_work/blocks"


class Ledger:
    def __init__(self, job: Job, keys: dict[str, str]) -> None:
        """`keys` are the fingerprints of all that each concept's detector depends on."""
        self._job, self._keys = job, keys
        self._blocks: list[Place] = []
        self._finished_at: dict[str, int] = {}
        self._lock = threading.Lock()
        self.results: dict[str, Trained] = {}
        self.bases: dict[str, Floats] = {}  # each detector before its marks
        self.logged = logged(list(keys), job.config.train.iterations)
        wanted = set(keys.values())
        for block in job.output.folder(FOLDER).children():
            manifest = job.output.manifest(f"{FOLDER}/{block.name}")
            if manifest and not job.output.redo and (held := wanted.intersection(manifest.details["keys"])):
                self._enter(block, held)

    def add(self, names: list[str], results: DataFrame) -> None:
        draft, keys = self._job.output.scratch(), [self._keys[name] for name in names]
        results.write.parquet(draft.uri)
        self._job.output.publish(draft, f"{FOLDER}/{draft.name}", Manifest(details={"keys": keys}))
        self._enter(self._job.output.folder(f"{FOLDER}/{draft.name}"), set(keys))

    def table(self) -> DataFrame:
        """One row a concept, with its audit too."""
        spark = self._job.spark
        rows = spark.read.schema(from_arrow_schema(RESULT)).parquet(*(block.literal for block in self._blocks))
        entries = pa.table({"concept": list(self._finished_at), "finished_at": list(self._finished_at.values())})
        return rows.join(F.broadcast(from_arrow(spark, entries)), ["concept", "finished_at"], "semi")

    def drop_unused(self) -> None:
        used = {block.name for block in self._blocks}
        for block in self._job.output.folder(FOLDER).children():
            if block.name not in used:
                (block / MANIFEST).delete()  # first, so that a half-deleted block is never taken for whole
                block.delete()

    def _enter(self, block: Place, keys: set[str]) -> None:
        with self._lock:
            rows = [row for row in _read(block) if self._keys.get(row["concept"]) in keys]
            rows = [row for row in rows if row["concept"] not in self.results]
            self._job.on_trained([curves_of(row) for row in rows if row["concept"] in self.logged])
            self.results |= {row["concept"]: trained_of(row) for row in rows}
            self.bases |= {row["concept"]: row["web"] for row in rows}
            self._finished_at |= {row["concept"]: row["finished_at"] for row in rows}
            self._blocks.append(block)


def _read(block: Place) -> Iterator[dict[str, Any]]:
    """Without a Spark job, which would wait behind the blocks that are still to train."""
    for file in block.files():
        with whole(file).open() as opened:
            table = opened.read(FOR_THE_DRIVER, use_threads=False)
        vectors = zip(*(table[name].to_numpy() for name in ("weights", "web")), strict=True)
        for row, (weights, base) in zip(table.drop_columns(["weights", "web"]).to_pylist(), vectors, strict=True):
            yield row | {"weights": weights, "web": base}
