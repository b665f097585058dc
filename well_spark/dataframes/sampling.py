"""Seeded samples that depend on the items' ids alone, not on files, partitions or executors."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.core.hashing import lowest_keys
from well_spark.dataframes.cluster import to_arrow


def sampling_key(seed: int, purpose: str = "sample") -> Column:
    """As `hashing.sampling_keys`, in Spark."""
    return F.xxhash64("id", F.lit(f"{purpose} {seed}")) / 2.0**64 + 0.5


def in_share(rows: DataFrame, share: float, seed: int) -> DataFrame:
    return rows.where(sampling_key(seed, "share") <= share) if share < 1 else rows


def hash_sample(items: DataFrame, count: int, total: int, seed: int) -> pa.Table:
    """The `count` items with the lowest keys, in that order. `total` is how many there are."""
    # The margin of six standard deviations spares each partition a sort of all its rows.
    likely = items.where(sampling_key(seed) <= (count + 6 * count**0.5 + 50) / max(total, 1))
    drawn = to_arrow(likely.withColumn("sampling_key", sampling_key(seed)))
    return lowest_keys(drawn.drop_columns("sampling_key"), drawn["sampling_key"].to_numpy(), count)
