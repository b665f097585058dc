"""Tests whether any id is on several rows. Spark's own aggregation takes 2 to 3 times as long."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import Batches, partition_by

_BUCKET_ROWS = 2**22


def may_repeat(rows: DataFrame, most: int) -> bool:
    """`most` bounds the number of rows. Only hashes are compared, so False is certain and True nearly so."""
    count = 1 + most // _BUCKET_ROWS
    parts = rows.select(F.xxhash64("id")).mapInArrow(partial(_in_buckets, count), "bucket long, hashes binary")
    buckets = partition_by(parts, F.col("bucket"), count)
    return any(row[0] for row in buckets.mapInArrow(_repeats, "repeats boolean").collect())


def _in_buckets(count: int, batches: Batches) -> Batches:
    for hashes in (batch[0].to_numpy() for batch in batches):
        buckets = hashes % count
        parts = [hashes[buckets == bucket].tobytes() for bucket in range(count)]
        yield pa.record_batch({"bucket": pa.array(range(count), pa.int64()), "hashes": parts})


def _repeats(batches: Batches) -> Batches:
    hashes = np.sort(np.frombuffer(b"".join(part for batch in batches for part in batch[1].to_pylist()), np.int64))
    yield pa.record_batch({"repeats": [bool((hashes[1:] == hashes[:-1]).any())]})
