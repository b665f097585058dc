"""Seeded samples that depend on the items' ids alone, not on files, partitions or executors."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import to_arrow
from well_spark.dataframes.hashing import xxhash64
from well_spark.learning.arrays import Floats


def sampling_key(seed: int, purpose: str = "sample") -> Column:
    """Each item's own number, uniform between 0 and 1."""
    return F.xxhash64("id", F.lit(f"{purpose} {seed}")) / 2.0**64 + 0.5


def sampling_keys(ids: pa.ChunkedArray, seed: int, purpose: str = "sample") -> Floats:
    """The same on the driver."""
    return xxhash64(ids, pa.repeat(f"{purpose} {seed}", len(ids))).to_numpy() / 2.0**64 + 0.5


def lowest_keys(items: pa.Table, keys: Floats, count: int) -> pa.Table:
    order = pc.sort_indices(pa.table({"key": keys, "id": items["id"]}), [("key", "ascending"), ("id", "ascending")])
    return items.take(order[:count]).combine_chunks()


def hash_sample(items: DataFrame, count: int, total: int, seed: int) -> pa.Table:
    """The `count` items with the lowest keys, in that order. `total` is how many there are."""
    # The margin of six standard deviations spares each partition a sort of all its rows.
    likely = items.where(sampling_key(seed) <= (count + 6 * count**0.5 + 50) / max(total, 1))
    drawn = to_arrow(likely.withColumn("sampling_key", sampling_key(seed)))
    return lowest_keys(drawn.drop_columns("sampling_key"), drawn["sampling_key"].to_numpy(), count)
