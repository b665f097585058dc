"""Parquet tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, DataType

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.spark.columns import as_id, as_text
from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.columns import Columns
from well_spark.storage.inputs.rows import as_rows, file_name, uris


def open_parquet(files: Sequence[InputFile], columns: Columns, renamed: Mapping[Any, str]) -> DataFrame:
    """The wanted columns in their stored types, each with its `stored` name, then `file` and the `row` in it."""
    place = files[0].path if len(files) == 1 else f"{files[0].path} and the files beside it"
    try:
        table = _open(files, columns, renamed)
    except (PySparkException, Py4JJavaError, pa.ArrowException) as error:
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else str(error)
        raise InputError(
            f"{place}: Spark cannot read this as one Parquet table ({cause.splitlines()[0][:300]}). "
            "Check that every file is whole and has the same column types."
        ) from None
    places = columns.locate(table.columns, renamed, place)
    wanted = [table[at].alias(name, metadata={"stored": table.columns[at]}) for name, at in places.items()]
    return table.select(*wanted, file_name(), F.col("_metadata.row_index").alias("row"))


def _open(files: Sequence[InputFile], columns: Columns, renamed: Mapping[Any, str]) -> DataFrame:
    reader = files[0].path.spark.read
    try:
        return reader.parquet(*uris(files), mergeSchema=True)
    except (PySparkException, Py4JJavaError) as error:
        if "PARQUET_TYPE_ILLEGAL" not in str(error):
            raise
    # Spark lacks some of Arrow's types, such as float16 and pandas' nanoseconds. Told the schema, it does without.
    schemas = []
    for file in files:
        footer = file.path.tail(8 + int.from_bytes(file.path.tail(8)[:4], "little"))
        stored = pq.read_schema(pa.BufferReader(footer))
        wanted = [stored.field(at) for at in columns.locate(stored.names, renamed, file.path).values()]
        wanted = [field for field in wanted if not pa.types.is_temporal(field.type)]
        schemas.append(pa.schema((field.name, _readable(field.type)) for field in wanted))
    return reader.schema(from_arrow_schema(pa.unify_schemas(schemas))).parquet(*uris(files))


def _readable(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(_readable(kind.value_type))
    return pa.binary() if kind == pa.float16() else kind


def read_parquet(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    table = open_parquet(files, columns, source.columns)
    cells = {field.name: _cell(field.name, field.dataType) for field in table.schema.fields[:-2]}
    return [as_rows(table, cells, F.to_json(F.struct(*cells)), F.lit(None))]


def _cell(name: str, kind: DataType) -> Column:
    if name == "candidates" and isinstance(kind, ArrayType):
        return F.to_json(F.col(name).cast("array<string>"))
    return (as_id if name == "id" else as_text)(F.col(name), kind)
