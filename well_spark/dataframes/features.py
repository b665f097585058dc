"""Items' features, wherever they lie, and how chosen ones reach tasks or the driver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.core.errors import InputError
from well_spark.core.provenance import Provenance
from well_spark.dataframes.cluster import SERIALISED, Batches, Step, fetch, from_arrow, serialised
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.negative_sample import Transform
from well_spark.learning.video.bags import Bags
from well_spark.learning.video.timelines import MOST_VALUES
from well_spark.model.vectors import bags_in, checked_vectors, pack, unpack

MOST_HELD_IDS = 2_000_000  # that every task may hold
MAX_WIDTH = 131_072
PACKED = "id string, vector binary"


@dataclass(frozen=True)
class Features:
    """One row an item: a vector, or a timeline of them with `start` and `end`."""

    provenance: Provenance
    # What a step makes of batches of `id, features`, under a schema, for all items or for a few `id`s only.
    map: Callable[[Step, str, DataFrame | None], DataFrame]
    take: Callable[[Step, pa.Array, float], Batches]  # the same on the driver, where it comes to about so many bytes
    segments: float = 0  # the mean number in a timeline, or 0 for vectors

    @classmethod
    def of(cls, rows: DataFrame, model: str | None, encoded: Provenance | None = None) -> "Features":
        """From `id, features`, which are checked as they are read. `encoded` says what made them, if that is known."""
        width = first_width(rows, "features")
        provenance = with_width(encoded, width) if encoded else Provenance.unnamed(width, model)
        may_lack = len(provenance.kinds) > 1

        def map_rows(work: Step, schema: str, only: DataFrame | None) -> DataFrame:
            chosen = rows if only is None else rows.join(F.broadcast(only), "id", "semi")
            return chosen.mapInArrow(lambda batches: work(checked(width, batches, may_lack)), schema)

        def take(work: Step, ids: pa.Array, size: float) -> Batches:
            wanted = from_arrow(rows.sparkSession, pa.table({"id": ids}))
            return fetch(map_rows(lambda batches: serialised(work(batches)), SERIALISED, wanted), size)

        return cls(provenance, map_rows, take)

    def packed(self, transform: Transform, segments: int, only: DataFrame | None) -> DataFrame:
        return self.map(projecting(self.provenance.width, transform, segments), PACKED, only)

    def gather(self, ids: pa.Array, transform: Transform = np.asarray, segments: int = 1) -> Bags:
        """The transformed features of the given items, in their order."""
        width = transform(np.zeros((1, self.provenance.width), np.float32)).shape[1]
        work = projecting(self.provenance.width, transform, segments, np.float32)
        found = self.take(work, ids, 4 * width * len(ids) * np.clip(self.segments, 1, segments))
        matrix = np.empty((0 if self.segments else len(ids), width), np.float32)
        arrived, timelines, filled = [], [], 0
        for batch in found:
            arrived.append(batch["id"])
            filled += len(batch)
            if self.segments:
                timelines.append(unpack(batch["vector"], width, np.float32))
            elif filled <= len(ids):
                matrix[filled - len(batch) : filled] = unpack(batch["vector"], width, np.float32).rows
        places = pc.index_in(ids, pa.chunked_array(arrived, pa.string()).combine_chunks())
        if filled != len(ids) or places.null_count:
            raise InputError("The items differ from one reading to the next. Cache or write them, and try again.")
        if timelines:
            return Bags.joined(timelines).take(places.to_numpy())
        _permute(matrix, places.to_numpy())
        return Bags(matrix)


def with_width(encoded: Provenance, width: int) -> Provenance:
    """A `MediaEncoder` leaves the width of a single feature set open."""
    first = encoded.kinds[0]
    return encoded if first.width else encoded.model_copy(update={"kinds": [first.model_copy(update={"width": width})]})


def first_width(rows: DataFrame, place: str, usual: int = 0) -> int:
    first = rows.select(F.size("features").alias("width")).where("width > 0").first()
    if first is None and usual:
        return usual
    if first is None:
        raise InputError(f"{place}: no row has any values. Check the job that extracts the features.")
    check_width(first.width, place)
    return int(first.width)


def check_width(width: int, place: str) -> None:
    if width > MAX_WIDTH:
        raise InputError(f"{place}: rows of {width:,} values; the limit is {MAX_WIDTH:,}. Reduce them.")


def checked(width: int, batches: Batches, may_lack: bool = False) -> Batches:
    for batch in batches:
        checked_vectors(batch["features"], width, batch["id"], may_lack)
        yield batch


def projecting(width: int, transform: Transform, segments: int = MOST_VALUES, dtype: type = np.float16) -> Step:
    """From batches of features to PACKED ones, with at most so many transformed `segments` an item."""

    def step(batches: Batches) -> Batches:
        for batch in batches:
            items = bags_in(batch, width).coarser(segments)
            yield pa.record_batch(
                {"id": batch["id"], "vector": pack(items._replace(rows=transform(items.rows)), dtype)}
            )

    return step


def _permute(matrix: Floats, order: np.ndarray) -> None:
    """A few columns at a time, so that the driver never holds the sample twice."""
    for start in range(0, matrix.shape[1], 64):
        matrix[:, start : start + 64] = matrix[order, start : start + 64]
