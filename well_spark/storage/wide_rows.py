"""Spark's settings for reading and writing rows of thousands of values."""

from pyspark.sql import DataFrame, SparkSession

from well_spark.dataframes.cluster import launched_with
from well_spark.model.vectors import batch_rows
from well_spark.storage.filesystem import StoragePath

ROW_GROUP_BYTES = 2**25  # small, to keep writers and readers in a small heap
BATCH_SIZES = {
    "spark.sql.parquet.columnarReaderBatchSize": 4096,
    "spark.sql.execution.arrow.maxRecordsPerBatch": 50_000,
}
BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"


def size_batches(spark: SparkSession, width: int, is_short: bool = False) -> None:
    """Spark counts its batches in rows, and its default counts overflow a small heap on wide rows.

    It also measures a batch's size after each row, which is as slow as reading it. `is_short` turns that off.
    """
    chosen = launched_with(spark)
    for key, most in BATCH_SIZES.items():
        if key not in chosen:
            spark.conf.set(key, min(most, batch_rows(width)))
    if BATCH_BYTES not in chosen:
        if is_short:
            spark.conf.set(BATCH_BYTES, 2**31 - 1)
        else:
            spark.conf.unset(BATCH_BYTES)


def write_vectors(rows: DataFrame, folder: StoragePath) -> None:
    # A dictionary of floats only costs time.
    options = {"parquet.enable.dictionary": "false", "parquet.block.size": str(ROW_GROUP_BYTES)}
    rows.write.options(**options).option("parquet.page.size.row.check.min", 10).parquet(folder.uri, "append")
