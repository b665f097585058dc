"""Parquet files, and other tables whose columns have types. The files of one input may differ in their schemas."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type
from pyspark.sql.types import ArrayType, AtomicType, DataType

from well_spark.config.sources import TableSource
from well_spark.dataframes.columns import as_id, as_text
from well_spark.dataframes.media_cells import bytes_and_path, id_of_cell
from well_spark.inputs.columns import OWN, Columns, named_columns
from well_spark.inputs.managed import ManagedTable, rows_holding, rows_of_parts
from well_spark.inputs.rows import as_map, as_rows, file_name, reader_of, uris
from well_spark.storage.filesystem import InputFile
from well_spark.storage.parquet_files import footers

NANOSECONDS = "spark.sql.legacy.parquet.nanosAsLong"
Fields = tuple[tuple[str, pa.Field], ...]


class FileGroup(NamedTuple):
    """Files whose wanted columns have the same names and types."""

    files: list[InputFile]
    stored: dict[str, pa.Field]  # by our names
    rows: DataFrame  # those columns under our names, then `file` and the `row` in it


def open_typed(files: Sequence[InputFile], columns: Columns, renamed: Mapping[Any, str]) -> list[FileGroup]:
    if isinstance(table := files[0], ManagedTable):
        parts = cast(Sequence[ManagedTable], files)
        indices, rows = columns.locate(table.rows.columns, renamed, table.name), rows_holding(parts)
        wanted = [rows[at].alias(name) for name, at in indices.items()]
        if columns.keeps_own:
            dtypes = {name: (rows[at], rows.schema[at].dataType) for name, at in named_columns(rows.columns).items()}
            wanted.append(_own({name: one for name, one in dtypes.items() if _is_filterable(one[1])}))
        rows = rows_of_parts(parts, rows, wanted).withColumn("row", F.lit(0).cast("long"))
        return [FileGroup([], {}, rows)]
    groups: dict[tuple[Fields, Fields | None], list[InputFile]] = defaultdict(list)
    headers = {}
    for file, footer in zip(files, footers(files), strict=True):
        schema = pa.schema(
            (field.name, field.type) for field in footer.schema.to_arrow_schema()
        )  # without field metadata
        headers[tuple(schema.names)] = file
        found = columns.positions(schema.names, renamed)
        if {*columns.required} <= found.keys():
            fields = tuple((name, schema.field(indices[0])) for name, indices in found.items())
            groups[fields, _own_fields(file, footer, schema) if columns.keeps_own else None].append(file)
        elif footer.num_rows:  # a file with no rows may have been saved with no columns
            columns.locate(schema.names, renamed, file.path)
    # A file may lack a column of text, as long as some file has one.
    best = min(headers, key=lambda header: len(columns.lacking(header, renamed)))
    columns.locate(best, renamed, headers[best].path)
    return [_open(alike, dict(fields), own) for (fields, own), alike in groups.items()]


def _own_fields(file: InputFile, footer: pq.FileMetaData, schema: pa.Schema) -> Fields:
    """Returns the fields that a filter can use, with the types that Spark reads. It reads nanoseconds as numbers."""
    physical, found = {column.path: column.physical_type for column in footer.schema}, []
    for name, field in ((name, schema.field(at)) for name, at in named_columns(schema.names).items()):
        dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_timestamp(dtype):
            if dtype.unit != "ns" or physical[field.name] == "INT96":
                zone = "UTC" if dtype.tz or dtype.unit == "ns" else None
                found.append((name, field.with_type(pa.timestamp("us", zone))))
            elif file.path.spark.conf.get(NANOSECONDS) == "true":
                found.append((name, field))
        elif (dtype := _spark_readable(dtype)) is not None and not isinstance(dtype, pa.Decimal256Type):
            with suppress(PySparkException):
                found += [(name, field.with_type(dtype))] if _is_filterable(from_arrow_type(dtype)) else []
    return tuple(found)


def _is_filterable(dtype: DataType) -> bool:
    return dtype.typeName() not in ("binary", "void") and (
        isinstance(dtype, AtomicType) or dtype.simpleString() == "array<string>"
    )


def _own(cells: Mapping[str, tuple[Column, DataType]]) -> Column:
    return as_map({name: as_text(*cell) for name, cell in cells.items()}).alias(OWN)


def _open(files: list[InputFile], stored: dict[str, pa.Field], own: Fields | None) -> FileGroup:
    # Spark lacks some of Arrow's types, such as float16 and nanoseconds. Given a schema, it does not infer them.
    dtypes = {name: dtype for name, field in stored.items() if (dtype := _spark_readable(field.type)) is not None}
    read = {field.name: pa.int64() if _in_nanoseconds(field) else field.type for _, field in own or ()}
    read |= {stored[name].name: dtype for name, dtype in dtypes.items()}
    schema = from_arrow_schema(pa.schema(read), prefer_timestamp_ntz=True)
    is_vector = "features" in dtypes and pa.types.is_struct(
        dtypes["features"]
    )  # only Spark's own metadata tells ML vectors
    table = (reader_of(files) if is_vector else reader_of(files).schema(schema)).parquet(*uris(files))
    cells = {name: F.lit(None).cast("array<float>" if name == "features" else "string") for name in stored}
    cells |= {name: table[table.columns.index(stored[name].name)] for name in dtypes}
    for name in (name for name in dtypes if stored[name].type in (pa.uuid(), pa.binary(16))):
        cells[name] = F.regexp_replace(F.lower(F.hex(cells[name])), "(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    wanted, others = [cell.alias(name) for name, cell in cells.items()], {}
    for name, field in own or ():
        cell = table[table.columns.index(field.name)]
        cell = _after_epoch(cell) if _in_nanoseconds(field) else cell
        others[name] = cell, table.schema[field.name].dataType
    wanted += [] if own is None else [_own(others)]
    return FileGroup(files, stored, table.select(*wanted, file_name(), F.col("_metadata.row_index").alias("row")))


def _after_epoch(nanoseconds: Column) -> Column:
    """Converts nanoseconds to a timestamp without a time zone, as it was stored."""
    return F.expr("timestamp_ntz'1970-01-01'") + F.expr("interval 1 second") * (nanoseconds / 1e9)


def _in_nanoseconds(field: pa.Field) -> bool:
    return getattr(field.type, "unit", None) == "ns"


def _spark_readable(dtype: pa.DataType) -> pa.DataType | None:
    """Returns the nearest type that Spark can read, or None for a column that holds nothing of use."""
    if pa.types.is_dictionary(dtype) or isinstance(dtype, pa.BaseExtensionType):
        return _spark_readable(dtype.value_type if pa.types.is_dictionary(dtype) else dtype.storage_type)
    if isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return None if (inner := _spark_readable(dtype.value_type)) is None else pa.list_(inner)
    if pa.types.is_unsigned_integer(dtype):
        return {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20)}[dtype.bit_width]
    if pa.types.is_struct(dtype):
        return pa.struct({field.name: inner for field in dtype if (inner := _spark_readable(field.type)) is not None})
    if dtype == pa.float16() or pa.types.is_fixed_size_binary(dtype) or dtype == pa.binary_view():
        return pa.binary()
    if dtype == pa.string_view():
        return pa.string()
    return None if dtype == pa.null() or (pa.types.is_temporal(dtype) and not pa.types.is_date32(dtype)) else dtype


def read_parquet(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    parts = []
    for _, _, table in open_typed(files, columns, source.columns):
        if "id" in source.columns and source.columns["id"] == source.columns.get("image"):
            # A table of pictures without ids. `extract` counts its rows that have no picture.
            item = id_of_cell(*bytes_and_path(F.col("id"), table.schema["id"].dataType, source.path))
            table = table.withColumn("id", item).where("id is not null")
        cells = {field.name: _cell(field.name, field.dataType) for field in table.schema.fields[:-2]}
        parts.append(as_rows(table, cells, F.to_json(F.struct(*(name for name in cells if name != OWN))), F.lit(None)))
    return parts


def _cell(name: str, dtype: DataType) -> Column:
    if name == OWN:
        return F.col(name)
    if name == "candidates" and isinstance(dtype, ArrayType):
        return F.to_json(F.col(name).cast("array<string>"))
    return (as_id if name in ("id", "uploader") else as_text)(F.col(name), dtype)
