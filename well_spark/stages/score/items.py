"""A job's detectors, trained or stored, and how its items reach them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import STORED_DETECTORS, read_detectors
from well_spark.core.errors import InputError
from well_spark.core.provenance import check_features
from well_spark.dataframes.cluster import Batches, Step
from well_spark.dataframes.columns import or_empty
from well_spark.dataframes.features import PACKED
from well_spark.learning.preprocessing.profile import SHIFTED, compare, profile
from well_spark.model.detectors import Detectors
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.match.items import ITEMS, good_items
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES, source_of
from well_spark.stages.train.projected import PROJECTED, projected_features
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.lookup import rows_among
from well_spark.storage.scratch import Scratch
from well_spark.storage.tables import Ids, first_rows, fits_on_driver, read_whole
from well_spark.storage.task_files import to_driver

MODEL = (DETECTORS, STORED_DETECTORS)  # what `load_detectors` reads
COLLECTION = (FEATURES, TIMELINES, DESCRIBED, ITEMS, PROJECTED)  # and what the rest does
_MOST_WORDS_HERE = 2**27  # stored bytes; they are held in memory
_HUMAN_LABEL = ["concept", "label", "is_check"]
_SHOWN = ("title", "file")
Join = Callable[[pa.RecordBatch], pa.RecordBatch]
_SHIFTED = (
    "The features differ much from those that the detectors were trained on. Check that they were extracted, "
    "normalised and pooled alike."
)


def load_detectors(job: Job) -> Detectors:
    if stored := job.read(STORED_DETECTORS):
        return stored
    job.manifest(DETECTORS)  # says which stage makes them
    return read_detectors(job.folder(DETECTORS))


def check_fit(job: Job, detectors: Detectors) -> list[str]:
    """Refuses features that the detectors were not trained on, and notes those that are in doubt."""
    described, pooled, source = job.read(DESCRIBED), job.about(FEATURES), source_of(job, detectors.on_segments)
    check_features(trained_on := detectors.catalogue.features, described)
    if trained_on.pooling != described.pooling and pooled.keyframes > pooled.items and not detectors.on_segments:
        raise InputError(
            f"The detectors were trained on keyframes that were pooled by their {trained_on.pooling}. "
            f"Set `pool.method: {trained_on.pooling}`, or train again."
        )
    if not job.read(STORED_DETECTORS) or detectors.profile is None or detectors.on_segments != (source is TIMELINES):
        return []
    found = compare(detectors.profile, profile(first_rows(job.folder(source), described.width), described.widths))
    is_named = all(one.extraction or one.encoder or one.model for one in (*trained_on.kinds, *described.kinds))
    if found.is_foreign and not is_named:
        raise InputError(
            "The features' statistics are unrelated to those that the detectors were trained on, as if another "
            "extractor had made them. Extract them as for training, or train again. If it is the same one, name it "
            "on both sides as `features.encoder`."
        )
    return [_SHIFTED] if found.is_foreign or found.shift > SHIFTED else []


def has_words(job: Job) -> bool:
    return job.has(ITEMS) and job.about(ITEMS).items_with_words > 0


def scan_items(
    job: Job, detectors: Detectors, words: bool, human_labels: StoragePath | None, only: Ids
) -> Callable[[Step, str], DataFrame]:
    """Gives tasks the batches of `items_beside`."""
    if not (words or human_labels):
        return partial(projected_features(job, detectors.preprocessing, detectors.on_segments).scan, only=only)
    return items_beside(job, detectors, words, human_labels, only).mapInArrow


def items_beside(
    job: Job, detectors: Detectors, words: bool, human_labels: StoragePath | None, only: Ids, shown: bool = False
) -> DataFrame:
    """`id, vector` and, as asked for, `words, matches`, `marks`, and the `title, file` by which an item is `shown`."""
    rows = (
        projected_features(job, detectors.preprocessing, detectors.on_segments).scan(iter, PACKED, only).hint("merge")
    )
    beside, texts = [], dict[str, Column]()
    if words:
        texts |= {"words": F.concat_ws(" ", F.collect_list("words")), "matches": F.flatten(F.collect_list("matches"))}
    if shown and job.has(ITEMS):
        texts["title"] = F.min("title")
    if texts:
        items = good_items(job, only)
        items = items.withColumn("title", F.coalesce("title", "text")) if shown else items
        joined = items.groupBy("id").agg(*(one.alias(name) for name, one in texts.items()))
        beside.append(joined if job.about(ITEMS).repeated_ids else items.select("id", *texts))
    if human_labels:
        beside.append(
            rows_among(human_labels, only)
            .groupBy("id")
            .agg(F.collect_list(F.struct(*_HUMAN_LABEL)).alias("human_labels"))
        )
    if shown and job.has(KEYFRAMES):
        beside.append(files_of_items(job, only))
    for own in beside:
        rows = or_empty(rows.join(own, "id", "left"))
    return rows.withColumns({name: F.lit(None).cast("string") for name in _SHOWN if shown and name not in rows.columns})


def files_of_items(job: Job, only: Ids = None) -> DataFrame:
    rows = rows_among(job.folder(KEYFRAMES), only, "id string, file string")
    return rows.groupBy("id").agg(F.regexp_replace(F.min("file"), "^file:", "").alias("file"))


def take_items(
    job: Job,
    detectors: Detectors,
    words: bool,
    human_labels: StoragePath | None,
    work: Step,
    scratch: Scratch | None,
    only: pa.Array | None = None,
    shown: bool = False,
) -> Batches:
    """What `work` makes of the batches of `items_beside`, on the driver. A small output needs no Spark."""
    table, texts = (
        projected_features(job, detectors.preprocessing, detectors.on_segments),
        words or (shown and job.has(ITEMS)),
    )
    if not (fits_on_driver(table.folder) and (not texts or fits_on_driver(job.folder(ITEMS), _MOST_WORDS_HERE))):
        rows = items_beside(job, detectors, words, human_labels, only, shown)
        return to_driver(lambda write, schema: rows.mapInArrow(lambda items: write(work(items)), schema), scratch)
    beside, columns = [beside_human_labels(human_labels)] if human_labels else [], dict[str, pa.Array]()
    if texts:
        wanted = ["problem", *["words", "matches"] * words, *["title", "text"] * shown]
        rows, ids, starts = _by_id(job.folder(ITEMS), wanted, pc.field("problem").is_null())
        if words:
            columns["words"] = pc.binary_join(pa.ListArray.from_arrays(starts, rows["words"]), " ")
            columns["matches"] = pa.ListArray.from_arrays(rows["matches"].offsets.take(starts), rows["matches"].values)
        if shown and "title" in rows.schema.names:
            columns["title"] = _least(rows["id"], pc.coalesce(rows["title"], rows["text"]))
        beside.append(_joining(ids, columns))
    if shown and job.has(KEYFRAMES):
        rows, ids, starts = _by_id(job.folder(KEYFRAMES), ["file"], pc.field("id").is_valid())
        beside.append(
            _joining(ids, {"file": pc.replace_substring_regex(_least(rows["id"], rows["file"]), "^file:", "")})
        )

    def joined(batch: pa.RecordBatch) -> pa.RecordBatch:
        for join in beside:
            batch = join(batch)
        for name in (name for name in _SHOWN if shown and name not in batch.schema.names):
            batch = batch.append_column(name, pa.nulls(len(batch), pa.string()))
        return batch

    return table.take(lambda batches: work(map(joined, batches)), only)


def beside_human_labels(human_labels: StoragePath) -> Join:
    rows, ids, starts = _by_id(human_labels, _HUMAN_LABEL, pc.field("id").is_valid())
    return _joining(ids, {"human_labels": pa.ListArray.from_arrays(starts, rows.drop_columns("id").to_struct_array())})


def _joining(ids: pa.Array, columns: dict[str, pa.Array]) -> Join:
    """Arrow would hash all ids anew for each batch."""
    known = pd.Index(np.asarray(ids), object)
    known.get_indexer([""])  # builds its table before threads share it

    def join(batch: pa.RecordBatch) -> pa.RecordBatch:
        places = known.get_indexer(np.asarray(batch["id"]))
        own = {name: values.take(pa.array(places, mask=places < 0)) for name, values in columns.items()}
        return pa.record_batch({name: batch[name] for name in batch.schema.names} | own)

    return join


def _least(ids: pa.Array, texts: pa.Array) -> pa.Array:
    """Of each id, in their order."""
    found = pa.table({"id": ids, "text": texts}).group_by("id").aggregate([("text", "min")])
    return found.sort_by("id")["text_min"].combine_chunks()


def _by_id(folder: StoragePath, columns: list[str], kept: pc.Expression) -> tuple[pa.RecordBatch, pa.Array, pa.Array]:
    """Its rows in the order of their ids, each id, and where its rows start."""
    table = pa.concat_tables(read_whole(folder, ["id", *columns]), promote_options="permissive").filter(kept)
    rows = pa.record_batch({name: table[name].combine_chunks() for name in table.schema.names}).sort_by("id")
    ids, counts = pc.value_counts(rows["id"]).flatten()
    return rows, ids, pa.array(np.append(0, np.cumsum(counts)), pa.int32())
