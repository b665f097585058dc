"""Pools the features of an item's keyframes into one vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from well_spark.core.errors import InputError
from well_spark.dataframes import columns
from well_spark.dataframes.cluster import Batches, Step, check_version, collect_ids
from well_spark.dataframes.features import MOST_HELD_IDS, checked, first_width
from well_spark.learning.arrays import Floats
from well_spark.learning.video.pooling import Pooled, pool_rows
from well_spark.model.vectors import from_bytes, from_lists, to_bytes, to_lists

ITEMS = "id string, features array<float>, keyframes int"

Route = Callable[[Step, str], DataFrame]  # applies a step to batches of `id, features`, given its output schema


def pool(keyframes: DataFrame, method: Literal["mean", "max"] = "mean") -> DataFrame:
    """Pool the features of each item's keyframes into one vector.

    Parameters
    ----------
    keyframes : DataFrame
        The columns ``id`` and ``features``, with any number of rows for each id. Features may be arrays or ML vectors.
        A row of another width, or with NaN, fails the Spark job that reads it.
    method : {"mean", "max"}, default="mean"
        How the keyframes' values are combined, in each dimension.

    Returns
    -------
    DataFrame
        The columns ``id`` and ``features``, with one row for each id.

    Examples
    --------
    >>> from well_spark.spark import pool
    >>> keyframes = spark.createDataFrame([("a", [1.0, 0.0]), ("a", [3.0, 4.0])], ["id", "features"])
    >>> pool(keyframes).collect()
    [Row(id='a', features=[2.0, 2.0])]
    """
    check_version(keyframes.sparkSession)
    if method not in ("mean", "max"):
        raise InputError(f'method: expected "mean" or "max", got {method!r}.')
    rows = keyframes.select(columns.ids_of(keyframes, "id"), columns.features_of(keyframes, "features"))
    width = first_width(rows, "features")
    frames = Keyframes(rows.select("id"), rows, width, through(rows, partial(_validated, width)))
    pooled = map_items(frames, method, iter, ITEMS)
    return pooled.select(pooled["id"].cast(columns.require(keyframes, "id", "")[1]).alias("id"), "features")


def _validated(width: int, batches: Batches) -> Batches:
    for batch in checked(width, batches):
        if batch["id"].null_count:
            raise InputError(f'column "id": a row has {columns.NO_ID}.')
        yield batch


@dataclass(frozen=True)
class Keyframes:
    """The keyframes of one feature set, readable from Spark and from Python whatever their format."""

    ids: DataFrame  # `id, file, start`, which are cheap to read without the vectors
    rows: DataFrame  # id, features, row, file, and `start` and `end` in seconds or null
    width: int  # of the first row
    route: Route | None = None  # bypasses Spark, which hands lists to Python one value at a time

    @staticmethod
    def union(parts: Sequence["Keyframes"]) -> "Keyframes":
        def route(work: Step, schema: str) -> DataFrame:
            return reduce(DataFrame.union, (part.map(work, schema) for part in parts))

        ids = reduce(DataFrame.union, (part.ids for part in parts))
        return Keyframes(ids, reduce(DataFrame.union, (part.rows for part in parts)), parts[0].width, route)

    def without(self, ids: DataFrame) -> "Keyframes":
        if not len(held := collect_ids(ids.limit(MOST_HELD_IDS + 1))):
            return self

        def route(work: Step, schema: str) -> DataFrame:
            return self.map(lambda some: work(one.filter(pc.invert(pc.is_in(one["id"], held))) for one in some), schema)

        own, rows = self.ids.join(ids, "id", "anti"), self.rows.join(ids, "id", "anti")
        return Keyframes(own, rows, self.width, route if len(held) <= MOST_HELD_IDS else None)

    def map(self, work: Step, schema: str) -> DataFrame:
        return (self.route or self.rows.select("id", "features").mapInArrow)(work, schema)


def through(table: DataFrame, read: Step) -> Route:
    return lambda work, schema: table.mapInArrow(lambda batches: work(read(batches)), schema)


def map_items(feature_set: Keyframes, method: str | None, work: Step, schema: str) -> DataFrame:
    """Applies `work` to batches of pooled ITEMS.

    With no method, each keyframe is an item. Each task first pools what it reads, so a long video is spread over many
    tasks, and little is shuffled.
    """
    width = feature_set.width
    if method is None:
        return feature_set.map(lambda batches: work(map(_as_items, _frames(width, batches))), schema)
    partials = feature_set.map(partial(_pool_partly, width, method), "id string, keyframes int, vector binary")
    together = partials.repartition("id").sortWithinPartitions("id")
    return together.mapInArrow(lambda batches: work(_pool_wholly(width, method, batches)), schema)


def _as_items(items: Pooled) -> pa.RecordBatch:
    ids = pa.array(items.ids, pa.string())
    return pa.record_batch({"id": ids, "features": to_lists(items.vectors), "keyframes": items.keyframes})


def _frames(width: int, batches: Batches) -> Iterator[Pooled]:
    for batch in batches:
        yield Pooled(np.asarray(batch["id"]), np.ones(len(batch), np.int32), _vectors(batch["features"], width))


def _vectors(lists: pa.Array, width: int) -> Floats:
    """A faulty row turns its batch into NaN, which no pooling hides."""
    fits = (np.asarray(pc.list_value_length(lists)) == width).all()
    if fits and np.isfinite(vectors := from_lists(lists, width)).all():
        return vectors
    return np.full((len(lists), width), np.nan, np.float32)


def _pool_neighbours(batches: Iterator[Pooled], method: str) -> Iterator[Pooled]:
    """Pools adjacent rows of the same id. A batch's last item waits, since the next batch may continue it."""
    open_item = None
    for batch in batches:
        if len(batch.ids):
            pooled = pool_rows([open_item, batch] if open_item else [batch], method)
            open_item = pooled.part(slice(-1, None))
            yield pooled.part(slice(-1))
    if open_item:
        yield open_item


def _pool_partly(width: int, method: str, batches: Batches) -> Batches:
    for ids, counts, vectors in _pool_neighbours(_frames(width, batches), method):
        yield pa.record_batch({"id": pa.array(ids, pa.string()), "keyframes": counts, "vector": to_bytes(vectors)})


def _pool_wholly(width: int, method: str, batches: Batches) -> Batches:
    partials = (
        Pooled(np.asarray(batch["id"]), batch["keyframes"].to_numpy(), from_bytes(batch["vector"], width))
        for batch in batches
    )
    return map(_as_items, _pool_neighbours(partials, method))
