"""Keyframes' feature vectors."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BinaryType, DoubleType, FloatType, NumericType

from well_spark.config.sources import FeatureSource
from well_spark.errors import InputError
from well_spark.spark.columns import as_floats, as_id, trimmed
from well_spark.spark.features import MAX_WIDTH, check_width, first_width
from well_spark.spark.pooling import Keyframes
from well_spark.storage.filesystem import InputFile, Session
from well_spark.storage.inputs.columns import FEATURES
from well_spark.storage.inputs.npy import ids_of, read_npy
from well_spark.storage.inputs.parquet import open_parquet
from well_spark.storage.inputs.parquet_vectors import read_vectors
from well_spark.storage.inputs.tables import input_files
from well_spark.storage.output import Output
from well_spark.storage.wide_rows import size_batches
from well_spark.vectors import batch_rows

MAX_SECONDS = 1_000_000


def is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def feature_files(session: Session, source: FeatureSource) -> list[InputFile]:
    """An array counts as changed when its list of ids does."""
    files = []
    for file in input_files(session, source.path, "features"):
        if is_npy(file.path.name):
            listed = session.at(ids_of(file.path.uri)).files()
            files.append(InputFile(file.path, file.size, file.modified + sum(ids.modified for ids in listed)))
        elif not file.path.name.endswith(".ids.txt"):
            files.append(file)
    if not files:
        raise InputError(f"{source.path}: holds no Parquet or .npy file. Correct `features.path`.")
    return files


def read_keyframes(
    files: Sequence[InputFile], source: FeatureSource, output: Output, may_lack: bool = False
) -> Keyframes:
    """If an item `may_lack` this kind, a row with no values is no fault."""
    parts = [read_npy(file, output) for file in files if is_npy(file.path.name)]
    if tables := [file for file in files if not is_npy(file.path.name)]:
        parts.append(_read_parquet(tables, source, may_lack))
    check_width(parts[0].width, source.path)
    return Keyframes.union(parts)


def _read_parquet(files: Sequence[InputFile], source: FeatureSource, may_lack: bool) -> Keyframes:
    table = open_parquet(files, FEATURES, source.columns)
    table = (
        table.where(F.size("features") > 0)
        if may_lack and isinstance(table.schema["features"].dataType, ArrayType)
        else table
    )
    times = [_seconds(table, "start", "time").alias("start"), _seconds(table, "end").alias("end")]
    identifier = trimmed(as_id(F.col("id"), table.schema["id"].dataType)).alias("id")
    kind = table.schema["features"].dataType
    values = kind.elementType if isinstance(kind, ArrayType) else None
    if isinstance(values, BinaryType):
        halves = table.select(identifier, "features", "row", "file", *times)
        rows = halves.mapInArrow(
            _widen, "id string, features array<float>, row long, file string, start double, end double"
        )
    else:
        rows = table.select(
            identifier, as_floats(F.col("features"), kind, source.path).alias("features"), "row", "file", *times
        )
    size_batches(table.sparkSession, MAX_WIDTH)
    width, has_times = first_width(rows, source.path), bool({"start", "time"} & {*table.columns})
    if files[0].path.is_local and not may_lack and isinstance(values, BinaryType | FloatType | DoubleType):
        read = partial(read_vectors, table.schema["features"].metadata["stored"], batch_rows(width))
        return Keyframes(
            table.select(identifier), rows, width, [(table.select(identifier, "row", "file"), read)], has_times
        )
    return Keyframes(table.select(identifier), rows, width, [(rows.select("id", "features"), iter)], has_times)


def _seconds(table: DataFrame, *names: str) -> Column:
    """Null for what is no time within a video, such as the date of an upload."""
    found = [name for name in names if name in table.columns and isinstance(table.schema[name].dataType, NumericType)]
    seconds = (F.col(found[0]) if found else F.lit(None)).cast("double")
    return F.when(seconds.between(0, MAX_SECONDS), seconds)


def _widen(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark reads each float16 as two bytes."""
    for batch in batches:
        halves = batch["features"].cast(pa.list_(pa.binary(2))).view(pa.list_(pa.float16()))
        yield batch.set_column(1, "features", halves.cast(pa.list_(pa.float32())))
