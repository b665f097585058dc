"""Writes the pooled items, and refuses those with a faulty id or vector."""

import zlib
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.pooling import ITEMS, Keyframes, map_items
from well_spark.dataframes.timelines import map_timelines
from well_spark.storage.filesystem import StoragePath, readable
from well_spark.storage.task_files import write_in_tasks
from well_spark.storage.wide_rows import write_vectors


def write_items(
    feature_sets: list[Keyframes], methods: Sequence[str | None], scratch: StoragePath, folder: StoragePath
) -> None:
    """Leaves out faulty items, and perhaps others of their batch. A method is None for a set with one row an item."""
    if len(feature_sets) == 1:
        write_in_tasks(
            lambda write, schema: map_items(
                feature_sets[0], methods[0], lambda items: write(_digested(_finite(items))), schema
            ),
            scratch,
            folder,
        )
    else:
        rows = _side_by_side(list(map(_valid_items, feature_sets, methods)), [one.width for one in feature_sets])
        write_vectors(rows.withColumn("digest", F.xxhash64("features")), folder)


def write_timelines(feature_sets: list[Keyframes], scratch: StoragePath, folder: StoragePath) -> None:
    write_in_tasks(
        lambda write, schema: map_timelines(feature_sets, lambda items: write(_digested(items)), schema),
        scratch,
        folder,
    )


def _digested(items: Batches) -> Batches:
    for batch in items:
        digests = [0] * len(batch)
        for lists in (column for column in batch.columns if pa.types.is_list(column.type)):
            values, edges = lists.values.to_numpy(), pairwise(lists.offsets.to_pylist())
            digests = [
                zlib.crc32(values[start:end], digest) for (start, end), digest in zip(edges, digests, strict=True)
            ]
        yield batch.append_column("digest", pa.array(digests, pa.int64()))


def _finite(items: Batches) -> Batches:
    return (batch for batch in items if not batch["id"].null_count and np.isfinite(batch["features"].values).all())


def _valid_items(feature_set: Keyframes, method: str | None) -> DataFrame:
    single = feature_set.rows.select("id", "features", F.lit(1).alias("keyframes"))
    return (map_items(feature_set, method, iter, ITEMS) if method else single).where(_is_valid(feature_set.width))


def _is_valid(width: int) -> Column:
    features = F.col("features")
    # Spark ranks NaN above infinity, and array_contains is null where it passed a null.
    finite = (F.array_max(features) < np.inf) & (F.array_min(features) > -np.inf)
    whole = ~F.array_contains(features, F.lit(np.inf).cast("float"))
    return F.coalesce(F.col("id").isNotNull() & (F.size(features) == width) & finite & whole, F.lit(False))


def refuse_faulty(feature_set: Keyframes) -> None:
    faulty = feature_set.rows.where(~_is_valid(feature_set.width))
    row = faulty.agg(F.min(F.struct("id", "file", F.size("features").alias("width")))).collect()[0][0]
    if row is None:
        return
    if row.id is not None and row.width not in (None, feature_set.width):
        # The first row may be the odd one.
        sizes = feature_set.rows.groupBy(F.size("features").alias("width"))
        example = F.min(F.struct("id", "file")).alias("example")
        usual, odd, *_ = sizes.agg(F.count("*").alias("rows"), example).orderBy(F.desc("rows")).collect()
        row = odd.example
        cause = f"has {odd.width or 0} values, the others {usual.width}. Extract all features with one model."
    else:
        cause = "has missing, NaN or infinite values. Extract its features again, or remove it."
    file = readable(row.file)
    if row.id is None:
        raise InputError(f"{file}: a row has no id, or one stored as a rounded number. Store ids as text.")
    raise InputError(f'{file}: item "{row.id}" {cause}')


def _side_by_side(feature_sets: list[DataFrame], widths: list[int]) -> DataFrame:
    """Concatenates the feature sets. A set that an item lacks is filled with NaN."""
    # Spark takes an array's rows for as small as its list of ids, and would broadcast them.
    named = (one.toDF("id", f"features{at}", f"keyframes{at}").hint("merge") for at, one in enumerate(feature_sets))
    joined = reduce(lambda left, right: left.join(right, "id", "full"), named)
    parts = (
        F.coalesce(f"features{at}", F.array_repeat(F.lit(np.nan).cast("float"), width))
        for at, width in enumerate(widths)
    )
    counts = (f"keyframes{at}" for at in range(len(feature_sets)))
    return joined.select("id", F.concat(*parts).alias("features"), F.coalesce(*counts).alias("keyframes"))
