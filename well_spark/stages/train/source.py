"""Gives training an output's labels: in Spark's tasks or, for a small job, in the driver's threads."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.core.hashing import UPLOAD_KEYS, xxhash64
from well_spark.dataframes.cluster import job_group
from well_spark.dataframes.columns import no_common_ids
from well_spark.dataframes.features import PACKED
from well_spark.dataframes.matching import respelled
from well_spark.dataframes.sampling import in_share
from well_spark.stages.ingest.pairs import HUMAN_LABELS, note_unknown
from well_spark.stages.match.items import take_listed
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.population import learnable
from well_spark.stages.train.projected import projected_features
from well_spark.storage.tables import fits_on_driver, read_whole
from well_spark.text.concepts import name_key
from well_spark.text.terms import EXPANSIONS
from well_spark.training.blocks import LABEL_BYTES
from well_spark.training.on_driver import DriverLabels
from well_spark.training.on_spark import SparkLabels, one_label_each
from well_spark.training.sample import Plan, Sample

MOST_PAIRS_HERE = 20_000_000  # items times concepts: about ten seconds, which Spark would take to start and to plan
_MOST_THREADS = 4  # more would wait for Python's lock


@dataclass(frozen=True)
class OutputSource:
    job: Job
    stack: ExitStack  # releases what Spark has cached

    def sample(self, plan: Plan) -> Sample:
        return load_sample(self.job)

    def labels(self, sample: Sample) -> DriverLabels | SparkLabels:
        """Both give the same detectors."""
        if _is_small(self.job, sample):
            return DriverLabels(_labels_here(self.job, sample), sample, min(_MOST_THREADS, os.cpu_count() or 1))
        job, drawn = self.job, self.job.about(NEGATIVE_SAMPLE)
        group = self.stack.enter_context(job_group(job.spark))
        items = learnable(job).select("id", F.col("digest").alias("stamp"), *UPLOAD_KEYS)
        web, human = _web_labels(job, items), _human_labels(job, items) if job.has(HUMAN_LABELS) else None
        table = projected_features(job, sample.preprocessing, drawn.is_timed, drawn.segments)
        return SparkLabels(group, web, human, sample, partial(table.scan, iter, PACKED))


def _is_small(job: Job, sample: Sample) -> bool:
    """The negative sample holds all training items, all labels are matches, and they are few."""
    settings, drawn, labelled = job.config.train, job.about(NEGATIVE_SAMPLE), job.about(LABELS)
    return (
        drawn.items == drawn.population
        and not (drawn.is_behind or labelled.given or job.has(HUMAN_LABELS))
        and len(sample.negative_sample.rows) * len(labelled.concepts) <= MOST_PAIRS_HERE
        and job.manifest(LABELS).facts["labels"] * LABEL_BYTES <= settings.block_mb * 2**20
        and fits_on_driver(job.folder(FEATURES))
    )


def _web_labels(job: Job, items: DataFrame) -> DataFrame:
    given = job.table(LABELS)
    labels = in_share(given, job.config.train.share, job.config.seed).join(items, "id")
    if not job.about(LABELS).given:  # a match's score follows from the item, and from the concept's terms
        return labels
    if job.manifest(LABELS).facts["labels"] and given.join(job.table(FEATURES), "id", "semi").isEmpty():
        raise no_common_ids(given, "the labels", job.table(FEATURES), "the features")
    return labels.withColumn("stamp", F.xxhash64("stamp", "score"))


def _human_labels(job: Job, items: DataFrame) -> DataFrame:
    human, known = job.about(HUMAN_LABELS), {name_key(name): name for name in job.about(LABELS).concepts}
    names = {name: known[name_key(name)] for name in human.concepts if name_key(name) in known}
    note_unknown(job, human.path, [name for name in human.concepts if name not in names])
    pairs = one_label_each(respelled(job.table(HUMAN_LABELS).where("not is_check"), names), human.path)
    total, used = pairs.count(), (usable := job.scratch.stage(pairs.join(items, "id"))).count()
    if used < total:
        job.notes.append(
            f"{human.path}: {total - used:,} of {total:,} labels were not used: their items are test items, "
            "or have no features."
        )
    return usable


def _labels_here(job: Job, sample: Sample) -> pa.Table:
    """The rows that `SparkLabels` would hold."""
    labels = pa.concat_tables(read_whole(job.folder(LABELS)), promote_options="permissive")
    labels = labels.append_column("row", pc.index_in(labels["id"], sample.ids))
    labels = labels.filter(labels["row"].is_valid()).sort_by("concept")
    expansion = pc.if_else(pc.is_in(labels["matcher"], pa.array(EXPANSIONS)), labels["term"], None)
    trusted = pa.array(np.zeros(len(labels), np.int32))
    listed = take_listed(job, labels["id"].unique())
    places = pc.index_in(labels["id"], listed["id"].combine_chunks())
    columns = {
        "confidence": labels["score"],
        "expansion": expansion,
        "trusted": trusted,
        "stamp": xxhash64(labels["id"], trusted, expansion, sample.items["digest"].take(labels["row"])),
        "times": labels["times"] if "times" in labels.column_names else pa.nulls(len(labels), pa.list_(pa.float64())),
    }
    columns |= {name: labels[name] for name in ("id", "concept", "field", "row")}
    return pa.table(columns | {name: listed[name].take(places) for name in UPLOAD_KEYS})
