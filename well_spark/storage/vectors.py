"""Matrices as Arrow columns, and batches sized to their width."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from well_spark.learning.arrays import Floats
from well_spark.storage.filesystem import HadoopPath

Batches = Iterator[pa.RecordBatch]

ROW_GROUP_BYTES = 2**25  # small, to keep writers and readers in a small heap
_BATCH_BYTES = 2**22


def batch_rows(width: int) -> int:
    return max(1, _BATCH_BYTES // (4 * width))


def size_batches(spark: SparkSession, width: int) -> None:
    """Spark counts its batches in rows, and its default counts overflow a small heap on wide rows."""
    chosen = spark.sparkContext.getConf()
    for key, most in (
        ("spark.sql.parquet.columnarReaderBatchSize", 4096),
        ("spark.sql.execution.arrow.maxRecordsPerBatch", 50_000),
    ):
        if not chosen.contains(key):
            spark.conf.set(key, min(most, batch_rows(width)))


def write_vectors(rows: DataFrame, folder: HadoopPath) -> None:
    # A dictionary of floats only costs time.
    options = {"parquet.enable.dictionary": "false", "parquet.block.size": str(ROW_GROUP_BYTES)}
    rows.write.options(**options).option("parquet.page.size.row.check.min", 10).parquet(folder.uri)


def from_lists(column: pa.Array, width: int) -> Floats:
    return np.asarray(column.flatten().to_numpy(zero_copy_only=False)).reshape(-1, width)


def to_lists(matrix: Floats) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(matrix.shape[1])
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix, np.float32).ravel())


def to_bytes(matrix: Floats) -> pa.Array:
    """One binary value a row, which Spark moves many times faster than a list."""
    rows = np.ascontiguousarray(matrix, np.float32)
    fixed = pa.Array.from_buffers(pa.binary(4 * rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
    return fixed.cast(pa.binary())


def from_bytes(column: pa.Array, width: int) -> Floats:
    if len(column) == 0:
        return np.empty((0, width), np.float32)
    fixed = column.cast(pa.binary(4 * width))
    values = np.frombuffer(fixed.buffers()[1], np.float32, len(fixed) * width, 4 * width * fixed.offset)
    return values.reshape(-1, width)
