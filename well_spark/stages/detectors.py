"""A job's detectors, trained or stored, and how its items reach them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.learning.profile import SHIFTED, compare, profile
from well_spark.provenance import check_features
from well_spark.spark.cluster import Batches, Step
from well_spark.spark.features import PACKED
from well_spark.stages.job import Job
from well_spark.stages.match.items import ITEMS, good_items
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES, source_of
from well_spark.stages.rows import ROWS, rows_of
from well_spark.stages.sources import STORED_DETECTORS, read_detectors
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.filesystem import Place
from well_spark.storage.scratch import Scratch
from well_spark.storage.tables import first_rows, is_near, read_table, read_whole
from well_spark.storage.task_files import to_driver

MODEL = (DETECTORS, STORED_DETECTORS)  # what `load_detectors` reads
COLLECTION = (FEATURES, TIMELINES, DESCRIBED, ITEMS, ROWS)  # and what the rest does
_MOST_WORDS_HERE = 2**26  # stored bytes; they are held in memory
_MARK = ["concept", "label", "is_check"]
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
    job: Job, detectors: Detectors, words: bool, marks: Place | None, only: DataFrame | None
) -> Callable[[Step, str], DataFrame]:
    """Gives tasks batches of `id, vector` and, as asked for, of `words, matches` and `marks`."""
    table, beside = rows_of(job, detectors.shared, detectors.on_segments), []
    if words:
        beside.append(good_items(job).select("id", "words", "matches"))
        if job.about(ITEMS).repeated_ids:
            joined = F.concat_ws(" ", F.collect_list("words")).alias("words")
            beside[0] = beside[0].groupBy("id").agg(joined, F.flatten(F.collect_list("matches")).alias("matches"))
    if marks:
        beside.append(read_table(marks).groupBy("id").agg(F.collect_list(F.struct(*_MARK)).alias("marks")))
    if not beside:
        return partial(table.scan, only=only)
    rows = table.scan(iter, PACKED, only).hint("merge")
    for own in beside:
        rows = rows.join(own if only is None else own.join(only, "id", "semi"), "id", "left")
    return rows.mapInArrow


def take_items(
    job: Job, detectors: Detectors, words: bool, marks: Place | None, work: Step, scratch: Scratch | None
) -> Batches:
    """What `work` makes of all items, as `scan_items` gives them, on the driver. A small output needs no Spark."""
    table = rows_of(job, detectors.shared, detectors.on_segments)
    if not (is_near(table.folder) and (not words or is_near(job.folder(ITEMS), _MOST_WORDS_HERE))):
        scan = scan_items(job, detectors, words, marks, None)
        return to_driver(lambda write, schema: scan(lambda items: write(work(items)), schema), scratch)
    beside = []
    if words:
        rows, ids, starts = _by_id(job.folder(ITEMS), ["words", "matches", "problem"], pc.field("problem").is_null())
        matches = pa.ListArray.from_arrays(rows["matches"].offsets.take(starts), rows["matches"].values)
        beside += [("words", ids, pc.binary_join(pa.ListArray.from_arrays(starts, rows["words"]), " "))]
        beside += [("matches", ids, matches)]
    if marks:
        rows, ids, starts = _by_id(marks, _MARK, pc.field("id").is_valid())
        beside.append(("marks", ids, pa.ListArray.from_arrays(starts, rows.drop_columns("id").to_struct_array())))

    def joined(batch: pa.RecordBatch) -> pa.RecordBatch:
        own = {name: values.take(pc.index_in(batch["id"], ids)) for name, ids, values in beside}
        return pa.record_batch({"id": batch["id"], "vector": batch["vector"], **own})

    return table.take(lambda batches: work(map(joined, batches)), None)


def _by_id(folder: Place, columns: list[str], kept: pc.Expression) -> tuple[pa.RecordBatch, pa.Array, pa.Array]:
    """Its rows in the order of their ids, each id, and where its rows start."""
    table = pa.concat_tables(read_whole(folder, ["id", *columns]), promote_options="permissive").filter(kept)
    rows = pa.record_batch({name: table[name].combine_chunks() for name in table.schema.names}).sort_by("id")
    ids, counts = pc.value_counts(rows["id"]).flatten()
    return rows, ids, pa.array(np.append(0, np.cumsum(counts)), pa.int32())
