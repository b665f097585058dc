"""Any input table, as text columns under our names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource, TableSource
from well_spark.core.errors import InputError
from well_spark.dataframes.columns import NO_ID, trimmed
from well_spark.inputs import npy
from well_spark.inputs.columns import Columns
from well_spark.inputs.delimited import HEAD_BYTES, find_layout, read_delimited
from well_spark.inputs.json_records import read_json
from well_spark.inputs.managed import ManagedTable, managed_table
from well_spark.inputs.parquet import read_parquet
from well_spark.inputs.rows import flag
from well_spark.inputs.yfcc import read_yfcc
from well_spark.storage.filesystem import InputFile
from well_spark.storage.locations import Session
from well_spark.storage.parquet_files import footers

_READERS = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "parquet": read_parquet,
    "yfcc": read_yfcc,
}
_EXTENSIONS = {"txt": "csv", "tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}


def no_files(location: str, key: str, resolved: object) -> InputError:
    return InputError(f"{location}: no such file, or it is empty (looked at {resolved}). Correct `{key}.path`.")


def input_files(session: Session, source: TableSource | FeatureSource, key: str) -> list[InputFile]:
    if parts := managed_table(session, source, key):
        return parts
    path = session.at(source.path)
    if files := [file for file in path.files() if file.size]:
        return files
    raise no_files(source.path, key, path)


def format_of(name: str, source: TableSource, key: str) -> str:
    if source.format in _READERS:
        return str(source.format)
    extension = re.sub(r"\.(gz|bz2|deflate)$", "", name).rpartition(".")[2].lower()
    if (known := _EXTENSIONS.get(extension, extension)) in _READERS:
        return known
    raise InputError(
        f"{name}: the extension names no format that well-spark reads. Save it as CSV, TSV, JSON "
        f"or Parquet (plain, .gz or .bz2), or set `{key}.format` to one of {', '.join(_READERS)}."
    )


def check_header(file: InputFile, source: TableSource | FeatureSource, columns: Columns) -> None:
    """Checks a file's header, as far as that is possible without a Spark job."""
    if isinstance(source, FeatureSource):
        format_name = "npy" if npy.is_npy(file.path.name) else "parquet"
    else:
        format_name = source.format or format_of(str(file.path), source, columns.key)
        if format_name in ("csv", "tsv"):
            find_layout(file.path.read(HEAD_BYTES), source, columns, file.path)
    if format_name == "npy":
        npy.layout_of(file.path.read(npy.HEAD_BYTES), file.size, file.path)
    elif format_name == "parquet":
        columns.locate(next(footers([file])).schema.to_arrow_schema().names, source.columns, file.path)


def read_table(files: Sequence[InputFile], source: TableSource, columns: Columns) -> DataFrame:
    """The columns that the files have, then `file`, `raw`, and `problem`, which is null for a good row."""
    by_format = defaultdict(list)
    for file in files:
        name = "parquet" if isinstance(file, ManagedTable) else format_of(str(file.path), source, columns.key)
        by_format[name].append(file)
    parts = [part for name, alike in by_format.items() for part in _READERS[name](alike, source, columns)]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    for name in columns.optional:
        # A table that was partitioned by a column keeps that column in its folders' names.
        folder = f"(?i)/{name}=([^/]*)/"
        if name not in rows.columns and any(re.search(folder, file.path.uri) for file in files):
            rows = rows.withColumn(name, F.regexp_extract("file", folder, 1))
    return with_ids(rows)


def with_ids(rows: DataFrame) -> DataFrame:
    return flag(rows.withColumn("id", trimmed(F.col("id"))), F.col("id").isNull(), NO_ID)
