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
from well_spark.core.hashing import UPLOAD_KEYS, rows_in_share, xxhash64
from well_spark.dataframes.cluster import job_group
from well_spark.dataframes.columns import no_common_ids
from well_spark.dataframes.features import PACKED
from well_spark.dataframes.matching import respelled, with_implied
from well_spark.dataframes.sampling import in_share
from well_spark.stages.ingest.pairs import HUMAN_LABELS, note_unknown
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.overlap import is_small
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.population import learnable, take_learnable
from well_spark.stages.train.projected import projected_features
from well_spark.storage.lookup import take_rows
from well_spark.storage.tables import Table, count_rows, read_whole
from well_spark.text.concepts import name_key
from well_spark.text.terms import EXPANSIONS
from well_spark.training.blocks import LABEL_BYTES
from well_spark.training.inheritance import implied
from well_spark.training.on_driver import MOST_THREADS, DriverLabels
from well_spark.training.on_spark import SparkLabels, contradiction, one_label_each
from well_spark.training.sample import Plan, Sample

MOST_PAIRS_HERE = 20_000_000  # items times concepts: about ten seconds, which Spark would take to start and to plan
_WEB = pa.schema(
    dict.fromkeys(("id", "concept", "matcher", "term", "field"), pa.string())
    | {"score": pa.float64(), "times": pa.list_(pa.float64())}
)
_HUMAN = pa.schema({"id": pa.string(), "concept": pa.string(), "trusted": pa.int32()})


@dataclass(frozen=True)
class OutputSource:
    job: Job
    stack: ExitStack  # releases what Spark has cached

    def sample(self, plan: Plan) -> Sample:
        return load_sample(self.job)

    def labels(self, sample: Sample) -> DriverLabels | SparkLabels:
        """Both give the same detectors."""
        job, drawn = self.job, self.job.about(NEGATIVE_SAMPLE)
        table = projected_features(job, sample.preprocessing, drawn.is_timed, drawn.segments)
        if _is_small(job, sample):
            threads = min(MOST_THREADS, os.cpu_count() or 1)  # processes would outgrow a driver's memory
            return DriverLabels(_labels_here(job, sample), sample, threads, partial(_vectors, table))
        group = self.stack.enter_context(job_group(job.spark))
        items = learnable(job).select("id", F.col("digest").alias("stamp"), *UPLOAD_KEYS)
        web, human = _web_labels(job, items), _human_labels(job, items) if job.has(HUMAN_LABELS) else None
        return SparkLabels(group, web, human, sample, partial(table.scan, iter, PACKED))


def _is_small(job: Job, sample: Sample) -> bool:
    labels = job.manifest(LABELS).facts["labels"]
    labels += count_rows(job.folder(HUMAN_LABELS).files()) if job.has(HUMAN_LABELS) else 0
    return (
        is_small(job)
        and len(sample.negative_sample.rows) * len(job.about(LABELS).concepts) <= MOST_PAIRS_HERE
        and labels * LABEL_BYTES <= job.config.train.block_mb * 2**20
    )


def _vectors(table: Table, ids: pa.Array) -> pa.Table:
    return pa.Table.from_batches(table.take(iter, ids))


def _web_labels(job: Job, items: DataFrame) -> DataFrame:
    labels = in_share(job.table(LABELS), job.config.train.share, job.config.seed).join(items, "id")
    if not job.about(LABELS).given:  # a match's score follows from the item, and from the concept's terms
        return labels
    _require_common_ids(job)
    return labels.withColumn("stamp", F.xxhash64("stamp", "score"))


def _require_common_ids(job: Job) -> None:
    given = job.table(LABELS)
    if job.manifest(LABELS).facts["labels"] and given.join(job.table(FEATURES), "id", "semi").isEmpty():
        raise no_common_ids(given, "the labels", job.table(FEATURES), "the features")


def _human_labels(job: Job, items: DataFrame) -> DataFrame:
    typed = job.table(HUMAN_LABELS).where("not is_check")
    pairs = one_label_each(respelled(typed, _spellings(job)), job.about(HUMAN_LABELS).path)
    _note_unused(job, pairs.count(), (usable := job.scratch.stage(pairs.join(items, "id"))).count())
    return with_implied(usable, [*job.about(LABELS).concepts])


def _spellings(job: Job) -> dict[str, str]:
    """The run's name for each concept of the human labels that it has."""
    human, known = job.about(HUMAN_LABELS), {name_key(name): name for name in job.about(LABELS).concepts}
    names = {name: known[name_key(name)] for name in human.concepts if name_key(name) in known}
    note_unknown(job, human.path, [name for name in human.concepts if name not in names])
    return names


def _note_unused(job: Job, total: int, used: int) -> None:
    if used < total:
        job.notes.append(
            f"{job.about(HUMAN_LABELS).path}: {total - used:,} of {total:,} labels were not used: their items are "
            "test items, or have no features."
        )


def _labels_here(job: Job, sample: Sample) -> pa.Table:
    """The rows that `SparkLabels` would hold."""
    items, web = take_learnable(job, None), take_rows(job.folder(LABELS), _WEB, None)
    web = rows_in_share(web, job.config.train.share, job.config.seed).filter(pc.field("id").isin(_ids(items)))
    if job.about(LABELS).given and not len(web):
        _require_common_ids(job)
    # Arrow joins no table that has lists, so the pairs are joined, and the rest is looked up.
    pairs = web.select(["id", "concept"]).append_column("place", pa.array(np.arange(len(web))))
    pairs = pairs.join(_human_labels_here(job, items), ["id", "concept"], join_type="full outer").sort_by("concept")
    web, items = web.take(pairs["place"]), items.take(pc.index_in(pairs["id"], _ids(items)))
    expansion = pc.if_else(pc.is_in(web["matcher"], pa.array(EXPANSIONS)), web["term"], None)
    stamp = xxhash64(items["digest"], web["score"]) if job.about(LABELS).given else items["digest"]
    stamps = (
        pc.if_else(pairs["place"].is_valid(), stamp, None),
        pc.if_else(pairs["trusted"].is_valid(), items["digest"], None),
    )
    trusted, current = pairs["trusted"].fill_null(0), sample.current
    columns = {
        "confidence": web["score"].fill_null(0),
        "expansion": expansion,
        "trusted": trusted,
        "stamp": xxhash64(pairs["id"], trusted, expansion, *stamps),
        "row": current["row"].take(pc.index_in(pairs["id"], _ids(current))),
    }
    columns |= {"id": pairs["id"], "concept": pairs["concept"], "field": web["field"], "times": web["times"]}
    return pa.table(columns | {name: items[name] for name in UPLOAD_KEYS})


def _human_labels_here(job: Job, items: pa.Table) -> pa.Table:
    names, found = _spellings(job) if job.has(HUMAN_LABELS) else {}, dict[tuple[str, str], bool]()
    for table in read_whole(job.folder(HUMAN_LABELS), ["id", "concept", "label", "is_check"]) if names else ():
        for item, typed, label, is_check in zip(*table.to_pydict().values(), strict=True):
            if typed in names and not is_check and found.setdefault((item, names[typed]), label) != label:
                raise contradiction(job.about(HUMAN_LABELS).path, item, names[typed])
    rows = [{"id": item, "concept": name, "trusted": 1 if label else -1} for (item, name), label in found.items()]
    usable = pa.Table.from_pylist(rows, _HUMAN).filter(pc.field("id").isin(_ids(items)))
    _note_unused(job, len(rows), len(usable))
    return implied(usable, [*job.about(LABELS).concepts])


def _ids(table: pa.Table) -> pa.Array:
    return table["id"].combine_chunks()
