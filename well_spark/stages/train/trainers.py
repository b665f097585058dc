"""Brings each concept's labels to the learner: in Spark's tasks or, for a small job, in the driver's threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import Batches, JobGroup, from_arrow, job_group
from well_spark.dataframes.columns import no_common_ids
from well_spark.dataframes.features import PACKED
from well_spark.dataframes.hashing import UPLOAD_KEYS, xxhash64
from well_spark.dataframes.matching import respelled
from well_spark.stages.ingest.pairs import HUMAN_LABELS, note_unknown
from well_spark.stages.match.items import take_listed
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.population import learnable
from well_spark.stages.train.projected import projected_features
from well_spark.storage.tables import fits_on_driver, read_whole
from well_spark.text.concepts import name_key
from well_spark.text.terms import EXPANSIONS
from well_spark.training.blocks import LABEL_BYTES, train_blocks
from well_spark.training.census import LabelCounts, one_label_each, totals_of, with_human_labels
from well_spark.training.sample import Sample, in_share
from well_spark.training.task import Training

MOST_PAIRS_HERE = 20_000_000  # items times concepts: about ten seconds, which Spark would take to start and to plan
_MOST_THREADS = 4  # more would wait for Python's lock
Take = Callable[[DataFrame | Batches], None]


@contextmanager
def trainer_for(job: Job, sample: Sample) -> Iterator["InTasks | OnDriver"]:
    """Both give the same detectors."""
    settings, drawn, matched = job.config.train, job.about(NEGATIVE_SAMPLE), job.about(LABELS)
    is_whole = drawn.items == drawn.population <= settings.max_matches and not drawn.is_behind
    is_small = (
        len(sample.negative_sample.rows) * len(matched.concepts) <= MOST_PAIRS_HERE
        and job.manifest(LABELS).facts["labels"] * LABEL_BYTES <= settings.block_mb * 2**20
    )
    if is_whole and is_small and fits_on_driver(job.folder(FEATURES)) and not (matched.given or job.has(HUMAN_LABELS)):
        yield OnDriver(job, sample)
    else:
        with job_group(job.spark) as group:
            yield InTasks(job, sample, group)


class InTasks:
    def __init__(self, job: Job, sample: Sample, group: JobGroup) -> None:
        self._job, self._sample, self._group = job, sample, group
        items, given = learnable(job).select("id", F.col("digest").alias("stamp"), *UPLOAD_KEYS), job.table(LABELS)
        labels = in_share(given, job.config.train, job.config.seed).join(items, "id")
        if job.about(LABELS).given:  # a match's score follows from the item, and from the concept's recipe
            if job.manifest(LABELS).facts["labels"] and given.join(job.table(FEATURES), "id", "semi").isEmpty():
                raise no_common_ids(given, "the labels", job.table(FEATURES), "the features")
            labels = labels.withColumn("stamp", F.xxhash64("stamp", "score"))
        self.labels = group.keep(
            with_human_labels(labels, _trusted(job, items) if job.has(HUMAN_LABELS) else None, sample)
        )

    def totals(self) -> list[LabelCounts]:
        return totals_of(self.labels)

    def train(self, concepts: Sequence[LabelCounts], training: Training, take: Take) -> None:
        drawn = self._job.about(NEGATIVE_SAMPLE)
        packed = partial(
            projected_features(self._job, self._sample.preprocessing, drawn.is_timed, drawn.segments).scan, iter, PACKED
        )
        train_blocks(self._group, packed, self._sample, self.labels, concepts, training, take)


def _trusted(job: Job, items: DataFrame) -> DataFrame:
    marked, known = job.about(HUMAN_LABELS), {name_key(name): name for name in job.about(LABELS).concepts}
    names = {name: known[name_key(name)] for name in marked.concepts if name_key(name) in known}
    note_unknown(job, marked.path, [name for name in marked.concepts if name not in names])
    pairs = one_label_each(respelled(job.table(HUMAN_LABELS).where("not is_check"), names), marked.path)
    total, used = pairs.count(), (usable := job.scratch.stage(pairs.join(items, "id"))).count()
    if used < total:
        job.notes.append(
            f"{marked.path}: {total - used:,} of {total:,} labels were not used: their items are test items, "
            "or have no features."
        )
    return usable


class OnDriver:
    """The background holds all training items, and all labels are matches."""

    def __init__(self, job: Job, sample: Sample) -> None:
        self._job, self._sample = job, sample
        labels = pa.concat_tables(read_whole(job.folder(LABELS)), promote_options="permissive")
        labels = labels.append_column("row", pc.index_in(labels["id"], sample.ids))
        labels = labels.filter(labels["row"].is_valid()).sort_by("concept")
        expansion = pc.if_else(pc.is_in(labels["matcher"], pa.array(EXPANSIONS)), labels["term"], None)
        trusted = pa.array(np.zeros(len(labels), np.int32))
        stamp = xxhash64(labels["id"], trusted, expansion, sample.items["digest"].take(labels["row"]))
        added = {"confidence": labels["score"], "expansion": expansion, "trusted": trusted, "stamp": stamp}
        listed = take_listed(job, labels["id"].unique())
        places = pc.index_in(labels["id"], listed["id"].combine_chunks())
        added |= {name: listed[name].take(places) for name in UPLOAD_KEYS}
        absent = {"times": pa.nulls(len(labels), pa.list_(pa.float64())), "vector": pa.nulls(len(labels), pa.binary())}
        own = {name: labels[name] for name in ("id", "concept", "field", "times", "row") if name in labels.schema.names}
        self._labels = pa.table(absent | own | added | {"kept": pa.repeat(True, len(labels))})

    @property
    def labels(self) -> DataFrame:
        return from_arrow(self._job.spark, self._labels.select(["id", "concept", "stamp"]))

    def totals(self) -> list[LabelCounts]:
        names, counts = (part.to_pylist() for part in pc.value_counts(self._labels["concept"]).flatten())
        digests = np.bitwise_xor.reduceat(self._labels["stamp"].to_numpy(), np.cumsum([0, *counts])[:-1]).tolist()
        return [
            LabelCounts(name, count, count, count, digest=digest, inner_digest=digest)
            for name, count, digest in zip(names, counts, digests, strict=True)
        ]

    def train(self, concepts: Sequence[LabelCounts], training: Training, take: Take) -> None:
        # As in a task, a row without an item brings a concept even if it has no labels.
        listed = pa.table({"concept": [one.concept for one in concepts], "kept": [False] * len(concepts)})
        labels = self._labels.filter(pc.field("concept").isin(listed["concept"].combine_chunks()))
        block, threads = pa.concat_tables([labels, listed], promote_options="default"), os.cpu_count() or 1
        take(
            training.of(concepts, self._sample.preprocessing).train(
                block, self._sample.negative_sample, min(_MOST_THREADS, threads)
            )
        )
