"""The stored fits, a row for each concept: which of them are still valid, and how new ones join them."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Build, Job, pace
from well_spark.artefacts.updates import Checkpoints
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import Batches, from_arrow
from well_spark.model.detectors import ConceptRecord
from well_spark.stages.incremental.samples import CHANGED
from well_spark.stages.match.labels import LABELS
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import read_whole
from well_spark.training.curves import logged
from well_spark.training.task import RESULT, ConceptTask, curves_of, rows_in
from well_spark.training.train import LabelTable

SCHEMA = from_arrow_schema(RESULT)
log = logging.getLogger(__name__)


def fits_in(folder: StoragePath, *columns: str) -> Iterator[dict[str, Any]]:
    return (row for table in read_whole(folder, ["concept", *columns]) for row in rows_in(table))


class StoredFits:
    """Each wave of fits is durable as soon as it is added, so a run that is killed goes on from there.

    A fit's key has three parts: a fingerprint of all that must be unchanged, its number of labels, and their digest.
    """

    def __init__(self, job: Build[Any], spared: Collection[str]) -> None:
        """The `spared` concepts keep their fits, since only a few of their labels have changed."""
        self._job, self._spared, self._lock = job, spared, Lock()
        self.current_keys: dict[str, str] = {}  # what each concept's key would be if it were trained now
        self.keys: dict[str, str] = {}  # of the fit that each concept has or gets
        self.finished: dict[str, int] = {}  # when each of those fits was made, by its key

    def pending(self, concepts: list[ConceptTask], labels: LabelTable) -> list[ConceptTask]:
        job, keys = self._job, _keys(self._job, concepts)
        kept, first_c = self._still_valid(keys, labels)
        self._table = Checkpoints(job, "key", SCHEMA, None, kept)
        self._resumed = {
            row["concept"]: row["key"] for row in fits_in(job.draft, "key") if row["key"] == keys.get(row["concept"])
        }
        self.current_keys, self.keys = keys, keys | kept | self._resumed
        self._logged = logged([*keys], job.config.train.iterations)
        for folder in self._table.folders:
            self._enter(folder)
        self.reused, self._started = len(self.finished), time.monotonic()
        return [
            ConceptTask(counts, context._replace(c=first_c.get(counts.concept)), keys[counts.concept])
            for counts, context, _ in concepts
            if counts.concept not in kept and counts.concept not in self._resumed
        ]

    def add(self, results: DataFrame | Batches) -> None:
        batch = self._table.add(results)
        with self._lock:
            self._enter(batch)
            done, total = len(self.finished) - self.reused, len(self.keys) - self.reused
            log.info("train: %s", pace(done, total, "detectors", self._started))

    def drop_others(self) -> None:
        """Leaves only the fits of `keys` in the table."""
        has_strays = any(row["key"] not in self.finished for row in fits_in(self._job.draft, "key"))
        if self._table.folders[1:] or self._resumed or has_strays:
            self._table.finish(from_arrow(self._job.spark, pa.table({"key": [*self.finished]})))

    def _enter(self, folder: StoragePath) -> None:
        for row in fits_in(folder, "key", "finished_at"):
            if row["key"] == self.keys.get(row["concept"]):
                self.finished[row["key"]] = row["finished_at"]
        log_curves(self._job, folder, self._logged, self.keys)

    def _still_valid(self, keys: Mapping[str, str], labels: LabelTable) -> tuple[dict[str, str], dict[str, float]]:
        """The keys of the fits that may stay, and the first C of those whose labels changed only on new items."""
        job, kept, first_c, grown = self._job, {}, {}, {}
        for row in fits_in(job.folder(job.artefact), "key", "digest", "record") if job.earlier else ():
            name, recipe = row["concept"], row["key"].split()[0]
            if name in keys and (name in self._spared or row["key"] == keys[name]):
                kept[name] = row["key"]
            elif keys.get(name, "").startswith(recipe):
                first_c[name] = ConceptRecord.model_validate_json(row["record"]).first_c
                if label_count(keys[name]) <= (1 + CHANGED) * label_count(row["key"]):
                    grown[name] = row
        if grown:  # these stay too, unless a label that they learned from is gone, or its item has changed
            today = labels.rows.select(["id", "concept", "stamp"])
            today = from_arrow(job.spark, today) if isinstance(today, pa.Table) else today
            learned = job.table(job.artefact, SCHEMA).select("concept", F.explode("label_ids").alias("id"))
            digests = today.join(learned, ["concept", "id"], "semi").groupBy("concept").agg(F.bit_xor("stamp"))
            now = {row[0]: row[1] for row in digests.collect()}
            kept |= {name: row["key"] for name, row in grown.items() if now.get(name, 0) == row["digest"]}
        return kept, first_c


def log_curves(job: Job, folder: StoragePath, shown: Collection[str], keys: Mapping[str, str] | None = None) -> None:
    for table in read_whole(folder, ["concept", "key", "finished_at", "history"]):
        rows = table.filter(pc.field("concept").isin([*shown])).to_pylist()
        job.on_trained([curves_of(row) for row in rows if keys is None or row["key"] == keys[row["concept"]]])


def common_recipe(job: Job) -> str:
    """A fingerprint of what all concepts' fits rest on."""
    config, drawn = job.config, job.about(NEGATIVE_SAMPLE)
    return fingerprint(drawn.identity, config.train.model_dump(exclude={"block_mb"}), config.seed, config.review)


def label_count(key: str) -> int:
    return int(key.split()[1])


def _keys(job: Job, concepts: Sequence[ConceptTask]) -> dict[str, str]:
    common, terms = common_recipe(job), job.about(LABELS).concepts
    phrases = job.about(TEXT_EMBEDDINGS).phrases if job.has(TEXT_EMBEDDINGS) else {}
    keys = {}
    for counts, context, _ in concepts:
        name, zero_shot = counts.concept, context.zero_shot
        # Every other name moves a zero-shot detector a little. Only a rival that moves its even odds counts.
        prior = zero_shot and (phrases[name], round(4 * zero_shot.intercept / zero_shot.slope))
        recipe = fingerprint(common, name, terms[name], prior, counts.inner_digest, counts.has_enough)
        keys[name] = f"{recipe} {counts.labels} {counts.digest}"
    return keys
