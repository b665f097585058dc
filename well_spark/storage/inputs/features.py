"""Keyframes' feature vectors."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BinaryType, DataType, DoubleType, FloatType, NumericType, UserDefinedType

from well_spark.config.sources import FeatureSource
from well_spark.errors import InputError
from well_spark.storage.filesystem import HadoopPath, InputFile
from well_spark.storage.inputs.columns import FEATURES
from well_spark.storage.inputs.keyframes import Keyframes
from well_spark.storage.inputs.npy import ids_of, read_npy
from well_spark.storage.inputs.parquet import as_text, open_parquet
from well_spark.storage.inputs.parquet_vectors import read_vectors
from well_spark.storage.inputs.rows import trimmed
from well_spark.storage.inputs.tables import input_files
from well_spark.storage.output import Output
from well_spark.storage.vectors import batch_rows, size_batches

MAX_WIDTH = 131_072


def is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def feature_files(spark: SparkSession, source: FeatureSource) -> list[InputFile]:
    """An array counts as changed when its list of ids does."""
    files = []
    for file in input_files(spark, source.path, "features"):
        if is_npy(file.path.name):
            listed = HadoopPath(spark, ids_of(file.path.uri)).files()
            files.append(InputFile(file.path, file.size, file.modified + sum(ids.modified for ids in listed)))
        elif not file.path.name.endswith(".ids.txt"):
            files.append(file)
    if not files:
        raise InputError(f"{source.path}: holds no Parquet or .npy file. Correct `features.path`.")
    return files


def read_keyframes(files: Sequence[InputFile], source: FeatureSource, output: Output) -> Keyframes:
    parts = [read_npy(file, output) for file in files if is_npy(file.path.name)]
    if tables := [file for file in files if not is_npy(file.path.name)]:
        parts.append(_read_parquet(tables, source))
    width = parts[0].width
    if width > MAX_WIDTH:
        raise InputError(f"{source.path}: rows of {width:,} values; the limit is {MAX_WIDTH:,}. Reduce them.")
    return Keyframes.union(parts)


def _read_parquet(files: Sequence[InputFile], source: FeatureSource) -> Keyframes:
    table = open_parquet(files, FEATURES, source.columns)
    identifier = trimmed(as_text("id", table.schema["id"].dataType)).alias("id")
    kind = table.schema["features"].dataType
    values = kind.elementType if isinstance(kind, ArrayType) else None
    if isinstance(values, BinaryType):
        halves = table.select(identifier, "features", "row", "file")
        rows = halves.mapInArrow(_widen, "id string, features array<float>, row long, file string")
    else:
        rows = table.select(identifier, _as_floats(kind, source.path).alias("features"), "row", "file")
    size_batches(table.sparkSession, MAX_WIDTH)
    first = rows.select(F.size("features").alias("width")).where("width > 0").first()
    if first is None:
        raise InputError(f"{source.path}: no row has any values. Check the job that extracts the features.")
    if files[0].path.is_local and isinstance(values, BinaryType | FloatType | DoubleType):
        read = partial(read_vectors, table.schema["features"].metadata["stored"], batch_rows(first.width))
        return Keyframes(table.select(identifier), rows, first.width, [(table.select(identifier, "row", "file"), read)])
    return Keyframes(table.select(identifier), rows, first.width, [(rows.select("id", "features"), iter)])


def _widen(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark reads each float16 as two bytes."""
    for batch in batches:
        halves = batch["features"].cast(pa.list_(pa.binary(2))).view(pa.list_(pa.float16()))
        yield batch.set_column(1, "features", halves.cast(pa.list_(pa.float32())))


def _as_floats(kind: DataType, place: str) -> Column:
    if isinstance(kind, UserDefinedType):
        from pyspark.ml.functions import vector_to_array  # slow to import, and seldom needed

        return F.when(F.col("features").isNotNull(), vector_to_array(F.col("features"), "float32"))
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
        return F.col("features").cast("array<float>")
    raise InputError(f"{place}: the features are of type {kind.simpleString()}. Store lists of numbers.")
