"""Seeded samples that depend on the items' ids alone, not on files, partitions or executors."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.spark.cluster import to_arrow


def sampling_key(seed: int, purpose: str = "sample") -> Column:
    """Each item's own number, uniform between 0 and 1."""
    return F.xxhash64("id", F.lit(f"{purpose} {seed}")) / 2.0**64 + 0.5


def hash_sample(items: DataFrame, count: int, total: int, seed: int) -> pa.Table:
    """The `count` items with the lowest keys, in that order. `total` is how many there are."""
    # The margin of six standard deviations spares each partition a sort of all its rows.
    likely = items.where(sampling_key(seed) <= (count + 6 * count**0.5 + 50) / max(total, 1))
    drawn = to_arrow(likely.withColumn("sampling_key", sampling_key(seed)))
    return (
        drawn.sort_by([("sampling_key", "ascending"), ("id", "ascending")])[:count]
        .drop_columns("sampling_key")
        .combine_chunks()
    )
