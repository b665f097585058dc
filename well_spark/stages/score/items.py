"""Loads a job's detectors, trained or stored, and joins each item's projected features to its text and human labels.

The join exists twice. `joined_items` does it in Spark, for any size. `take_items` does it in Arrow if the tables fit on
the driver, so that a search starts no JVM and `well_spark.open` works without one.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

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
from well_spark.model.timelines import as_item
from well_spark.model.vectors import bags_in, pack
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS, WORDS_WIDTH, good_items
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES, raw_table, source_of
from well_spark.stages.train.projected import PROJECTED, projected_features
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.lookup import rows_among
from well_spark.storage.scratch import Scratch
from well_spark.storage.tables import Ids, Table, first_rows, fits_on_driver, read_whole
from well_spark.storage.task_files import to_driver

MODEL = (DETECTORS, STORED_DETECTORS)  # what `load_detectors` reads
COLLECTION = (FEATURES, TIMELINES, DESCRIBED, ITEMS, PROJECTED)  # what reading the items needs
_MOST_WORDS_HERE = 2**27  # stored bytes; they are held in memory
_LABEL_COLUMNS = ["concept", "label", "is_check"]
_DISPLAY_COLUMNS = ("title", "file")
Join = Callable[[pa.RecordBatch], pa.RecordBatch]
_SHIFTED = (
    "The features differ much from those that the detectors were trained on. Check that they were extracted, "
    "normalised and pooled alike."
)


def load_detectors(job: Job) -> Detectors:
    if stored := job.read(STORED_DETECTORS):
        return stored
    job.manifest(DETECTORS)  # if they are missing, this raises an error that names their stage
    return read_detectors(job.folder(DETECTORS))


def check_fit(job: Job, detectors: Detectors) -> list[str]:
    """Refuses features that the detectors were not trained on. Returns a note if that is in doubt."""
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


def stored_human_labels(job: Job) -> StoragePath | None:
    return job.folder(HUMAN_LABELS) if job.has(HUMAN_LABELS) else None


def features_for(job: Job, detectors: Detectors) -> Table:
    """Returns the projected features that these detectors score."""
    return projected_features(job, detectors.preprocessing, detectors.on_segments)


def timelines_for(job: Job, detectors: Detectors) -> Table:
    """Returns the projected segments. If the detectors score videos' means, each item has those too, as `pooled`."""
    if detectors.on_segments:
        return features_for(job, detectors)
    return replace(raw_table(job, TIMELINES), prepare=partial(_with_pooled, detectors))


def _with_pooled(detectors: Detectors, batches: Batches) -> Batches:
    for batch in batches:
        raw = bags_in(batch, detectors.catalogue.features.width)
        rows = {"vector": detectors.project(raw), "pooled": as_item(detectors, raw)}
        yield pa.record_batch({"id": batch["id"]} | {name: pack(one) for name, one in rows.items()})


def scan_items(
    job: Job, detectors: Detectors, words: bool, human_labels: StoragePath | None, only: Ids
) -> Callable[[Step, str], DataFrame]:
    """Returns a function that applies a step, in tasks, to the batches of `joined_items`."""
    if not (words or human_labels):
        return partial(features_for(job, detectors).scan, only=only)
    return joined_items(job, detectors, words, human_labels, only).mapInArrow


def joined_items(
    job: Job,
    detectors: Detectors,
    words: bool,
    human_labels: StoragePath | None,
    only: Ids,
    display: bool = False,
    timed: bool = False,
) -> DataFrame:
    """Returns `id, vector` and, on request, `words, matches`, `human_labels`, and `title, file` for `display`.

    If `timed`, the rows are those of `timelines_for`.
    """
    features = (timelines_for if timed else features_for)(job, detectors)
    schema = PACKED + ", pooled binary" * (timed and not detectors.on_segments)
    rows = features.scan(iter, schema, only).hint("merge")  # first, since it starts Spark
    tables, texts = [], dict[str, Column]()
    if words:
        texts |= {"words": F.concat_ws(" ", F.collect_list("words")), "matches": F.flatten(F.collect_list("matches"))}
    if display and job.has(ITEMS):
        texts["title"] = F.min("title")
    if texts:
        items = good_items(job, only)
        items = items.withColumn("title", F.coalesce("title", "text")) if display else items
        merged = items.groupBy("id").agg(*(one.alias(name) for name, one in texts.items()))
        tables.append(merged if job.about(ITEMS).repeated_ids else items.select("id", *texts))
    if human_labels:
        labels = F.collect_list(F.struct(*_LABEL_COLUMNS)).alias("human_labels")
        tables.append(rows_among(human_labels, only).groupBy("id").agg(labels))
    if display and job.has(KEYFRAMES):
        file = F.regexp_replace(F.min("file"), "^file:", "").alias("file")
        tables.append(rows_among(job.folder(KEYFRAMES), only, "id string, file string").groupBy("id").agg(file))
    for table in tables:
        rows = or_empty(rows.join(table, "id", "left"))
    missing = [name for name in _DISPLAY_COLUMNS if display and name not in rows.columns]
    return rows.withColumns(dict.fromkeys(missing, F.lit(None).cast("string")))


def take_items(
    job: Job,
    detectors: Detectors,
    human_labels: StoragePath | None,
    work: Step,
    scratch: Scratch | None,
    only: pa.Array | None = None,
    display: bool = False,
    timed: bool = False,
) -> Batches:
    """Applies `work` to the batches of `joined_items`, and brings the result to the driver."""
    features, words = (timelines_for if timed else features_for)(job, detectors), has_words(job)
    needs_text = words or (display and job.has(ITEMS))
    if not fits_on_driver(features.folder) or (needs_text and not fits_on_driver(job.folder(ITEMS), _MOST_WORDS_HERE)):
        items = joined_items(job, detectors, words, human_labels, only, display, timed)
        return to_driver(lambda write, schema: items.mapInArrow(lambda some: write(work(some)), schema), scratch)
    joins = [join_human_labels(human_labels)] if human_labels else []
    if needs_text:
        joins.append(_join_text(job.folder(ITEMS), words, display))
    if display and job.has(KEYFRAMES):
        rows, ids, _ = _by_id(read_whole(job.folder(KEYFRAMES), ["id", "file"]), pc.field("id").is_valid())
        files = pc.replace_substring_regex(_min_by_id(rows["id"], rows["file"]), "^file:", "")
        joins.append(_left_join(ids, {"file": files}))

    def joined(batch: pa.RecordBatch) -> pa.RecordBatch:
        for join in joins:
            batch = join(batch)
        for name in _DISPLAY_COLUMNS:
            if display and name not in batch.schema.names:
                batch = batch.append_column(name, pa.nulls(len(batch), pa.string()))
        return batch

    return features.take(lambda batches: work(map(joined, batches)), only)


def look_up_items(
    job: Job, detectors: Detectors, human_labels: StoragePath | None, ids: pa.Array, timed: bool = False
) -> Batches:
    """As `take_items`, for a few items. It looks up their text, and does not read that of all."""
    joins = [_join_text(job.folder(ITEMS), True, False, ids)] if has_words(job) else []
    joins += [join_human_labels(human_labels)] if human_labels else []
    for batch in (timelines_for if timed else features_for)(job, detectors).take(iter, ids, job.scratch):
        yield reduce(lambda joined, join: join(joined), joins, batch)


def _join_text(folder: StoragePath, words: bool, display: bool, only: pa.Array | None = None) -> Join:
    wanted = ["problem", *["words", "matches"] * words, *["title", "text"] * display]
    if only is None:
        tables = read_whole(folder, ["id", *wanted])
    elif not (tables := [*map(pa.table, Table(folder, ["id", *wanted], WORDS_WIDTH).take(iter, only))]):
        return lambda batch: batch
    rows, ids, starts = _by_id(tables, pc.field("problem").is_null())
    columns = {}
    if words:
        columns["words"] = pc.binary_join(pa.ListArray.from_arrays(starts, rows["words"]), " ")
        columns["matches"] = pa.ListArray.from_arrays(rows["matches"].offsets.take(starts), rows["matches"].values)
    if display and "title" in rows.schema.names:
        columns["title"] = _min_by_id(rows["id"], pc.coalesce(rows["title"], rows["text"]))
    return _left_join(ids, columns)


def join_human_labels(human_labels: StoragePath) -> Join:
    rows, ids, starts = _by_id(read_whole(human_labels, ["id", *_LABEL_COLUMNS]), pc.field("id").is_valid())
    return _left_join(
        ids, {"human_labels": pa.ListArray.from_arrays(starts, rows.drop_columns("id").to_struct_array())}
    )


def _left_join(ids: pa.Array, columns: dict[str, pa.Array]) -> Join:
    """Adds `columns` to a batch by id. Arrow's own join would hash all ids again for each batch."""
    known = pd.Index(np.asarray(ids), object)
    known.get_indexer([""])  # builds its table before threads share it

    def join(batch: pa.RecordBatch) -> pa.RecordBatch:
        positions = known.get_indexer(np.asarray(batch["id"]))
        own = {name: values.take(pa.array(positions, mask=positions < 0)) for name, values in columns.items()}
        return pa.record_batch({name: batch[name] for name in batch.schema.names} | own)

    return join


def _min_by_id(ids: pa.Array, texts: pa.Array) -> pa.Array:
    """Returns the smallest text of each id, in the order of the ids."""
    found = pa.table({"id": ids, "text": texts}).group_by("id").aggregate([("text", "min")])
    return found.sort_by("id")["text_min"].combine_chunks()


def _by_id(tables: Iterable[pa.Table], kept: pc.Expression) -> tuple[pa.RecordBatch, pa.Array, pa.Array]:
    """Returns a table's rows sorted by id, the distinct ids, and the offset at which each id's rows start."""
    table = pa.concat_tables(tables, promote_options="permissive").filter(kept)
    rows = pa.record_batch({name: table[name].combine_chunks() for name in table.schema.names}).sort_by("id")
    ids, counts = pc.value_counts(rows["id"]).flatten()
    return rows, ids, pa.array(np.append(0, np.cumsum(counts)), pa.int32())
