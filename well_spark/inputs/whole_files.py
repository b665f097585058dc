"""Files that executors read whole, in Python."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.dataframes.cluster import cores
from well_spark.storage.filesystem import as_literal
from well_spark.storage.wide_rows import size_batches

MAX_REMOTE_BYTES = 500_000_000  # such a file passes through the executor's heap
_HIDDEN = "ignoredPathSegmentRegex"


def distribute(files: DataFrame, is_local: bool, tasks: int = 0) -> DataFrame:
    """Spreads rows with a `file` and its `bytes` over the cores, or over `tasks` tasks, ready for `open_file`."""
    spark = files.sparkSession
    spread = files.repartition(tasks or 4 * cores(spark))
    size_batches(spark, 4096 if is_local else MAX_REMOTE_BYTES)
    if is_local:
        return spread
    # Only the JVM reaches Hadoop's file systems. By default its readers skip names such as _DSC0001.JPG.
    fit = F.col("bytes").between(1, MAX_REMOTE_BYTES)
    if not spark.conf.isModifiable(f"spark.sql.files.{_HIDDEN}"):
        fit &= ~F.substring_index("file", "/", -1).rlike("^[_.]")
    unread = spread.where(~fit).withColumn("content", F.when(F.col("bytes") == 0, F.lit(b"")))
    if not (paths := [as_literal(row.file) for row in files.where(fit).select("file").collect()]):
        return unread
    read = spark.read.format("binaryFile").option(_HIDDEN, "").load(paths).selectExpr("path file", "content")
    read = read.join(F.broadcast(files), "file")
    return read.coalesce(tasks).unionByName(unread.coalesce(1)) if tasks else read.unionByName(unread)


def open_file(row: dict[str, Any]) -> IO[bytes]:
    if "content" not in row:
        return Path(row["file"].removeprefix("file:")).open("rb")
    if (content := row["content"]) is None:
        if row["bytes"] > MAX_REMOTE_BYTES:
            raise OSError(0, f"off a local path, a file has at most {MAX_REMOTE_BYTES:,} bytes")
        raise OSError(0, "off a local path, Spark before 4.3 reads no name that starts with _ or a dot")
    return io.BytesIO(content)


def parse_files(
    files: DataFrame, is_local: bool, parse: Callable[[IO[bytes]], dict[str, Any]], schema: pa.Schema
) -> DataFrame:
    """Each file's row, updated with what `parse` finds in it, or with the `problem` that it cannot be opened."""

    def parsed(row: dict[str, Any]) -> dict[str, Any]:
        try:
            with open_file(row) as file:
                return row | parse(file)
        except OSError as error:
            return row | {"problem": f"an executor cannot open it ({error.strerror})"}

    return distribute(files, is_local).mapInArrow(
        lambda batches: (pa.RecordBatch.from_pylist([*map(parsed, batch.to_pylist())], schema) for batch in batches),
        from_arrow_schema(schema),
    )
