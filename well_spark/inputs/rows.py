"""What every reader returns: the wanted columns, and for a bad row what is wrong with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import IS_SPARK_3, Batches
from well_spark.storage.filesystem import InputFile, readable

PROVENANCE = ("file", "raw", "problem")
OWN_TYPE = "map<string,string>"
UNCLOSED_QUOTE = "an opening quote is never closed"


def as_rows(table: DataFrame, cells: Mapping[str, Column], raw: Column, problem: Column) -> DataFrame:
    return table.select(
        *(cell.alias(name) for name, cell in cells.items()),
        F.col("file"),
        raw.alias("raw"),
        problem.cast("string").alias("problem"),
    )


def as_map(cells: Mapping[str, Column]) -> Column:
    return F.create_map(*(part for name, cell in cells.items() for part in (F.lit(name), cell))).cast(OWN_TYPE)


def to_dicts(batches: Batches) -> Iterator[dict[str, Any]]:
    return (row for batch in batches for row in batch.to_pylist())


def to_batches(rows: Iterable[dict[str, Any]], schema: pa.Schema, size: int) -> Batches:
    rest = iter(rows)
    while chunk := list(islice(rest, size)):
        yield pa.RecordBatch.from_pylist(chunk, schema)


def file_name() -> Column:
    return F.col("_metadata.file_path").alias("file")


def uris(files: Sequence[InputFile]) -> list[str]:
    return [file.path.uri for file in files]


def reader_of(files: Sequence[InputFile]) -> DataFrameReader:
    """Hadoop cannot name the checksum file of a local file that has a colon in its name."""
    reader = files[0].path.spark.read
    if files[0].path.is_local:
        reader.option("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
        reader.option("fs.file.impl.disable.cache", True)
    return reader.option("__globPaths__", False)


def text_lines(files: Sequence[InputFile], separator: str | None = None) -> DataFrame:
    return reader_of(files).text(uris(files), lineSep=separator).select("value", file_name())


def flag(rows: DataFrame, bad: Column, problem: str) -> DataFrame:
    """Gives bad rows a problem, unless they have one."""
    return rows.withColumn("problem", F.coalesce("problem", F.when(bad, F.lit(problem))))


def lines() -> Column:
    """Counts the lines of each row. A row with an unclosed quote counts for all the lines that it swallowed."""
    drawn_in = F.when(F.col("problem").startswith(UNCLOSED_QUOTE), F.regexp_count("raw", F.lit("\n.")))
    return F.coalesce(drawn_in, F.lit(0)) + 1


def wrong_encoding(where: object, key: str, encoding: str) -> InputError:
    return InputError(
        f"{where}: not {encoding} text. Save it as UTF-8, or name its encoding, "
        f"such as `{key}.encoding: windows-1252` or `utf-16`."
    )


def not_utf8(text: Column) -> Column:
    """Spark keeps the bytes that it cannot decode, and replaces them only when it encodes the text."""
    return F.encode(text, "UTF-8") != text.cast("binary") if IS_SPARK_3 else ~F.is_valid_utf8(text)


def check_utf8(files: Sequence[InputFile], key: str) -> None:
    """Raises InputError for text that is not UTF-8. Spark's parsers would silently replace it."""
    text, is_bad = text_lines(files), not_utf8(F.col("value"))
    if bad := text.where(is_bad).select("file").first():
        # The message gives the line's number and not its content, which may be personal.
        in_order = text.where(F.col("file") == bad.file).coalesce(1)
        numbered = in_order.withColumn("line", F.monotonically_increasing_id() + 1)
        line = numbered.where(is_bad).select("line").take(1)[0].line
        raise wrong_encoding(f"{readable(bad.file)}, line {line}", key, "utf-8")
