"""Finds users' columns, and converts them to the types that the rest of the package expects."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    FloatType,
    MapType,
    NumericType,
    StructType,
    UserDefinedType,
)

from well_spark.core.errors import InputError, some

PADDING = " \t\r\n\0\u00a0\ufeff"
NO_ID = "no id, or one stored as a rounded number (store ids as text)"
NO_SPLIT = "the split is not train, valid or test"

_SPLITS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}


def find(rows: DataFrame, name: str) -> str | None:
    """Finds a column whatever its case, and returns its name as the DataFrame spells it."""
    found = [column for column in rows.columns if column.lower() == name.lower()]
    if len(found) > 1:
        raise InputError(f'{len(found)} columns are named "{name}". Keep one.')
    return found[0] if found else None


def require(rows: DataFrame, name: str, remedy: str) -> tuple[Column, DataType]:
    if (own := find(rows, name)) is None:
        raise InputError(f'The DataFrame has no column "{name}"; its columns are {some(rows.columns, 20)}. {remedy}')
    return F.col(f"`{own.replace('`', '``')}`"), rows.schema[own].dataType


def require_free(rows: DataFrame, name: str, parameter: str) -> None:
    if find(rows, name):
        raise InputError(f'The DataFrame has a column "{name}" already. Drop it, or set `{parameter}` to another name.')


def or_empty(rows: DataFrame) -> DataFrame:
    """Replaces null lists and maps by empty ones. Spark takes quadratic time to send a run of nulls to Python."""
    empty = {ArrayType: F.array, MapType: F.create_map}
    nested = [field for field in rows.schema if type(field.dataType) in empty]
    return rows.withColumns({one.name: F.coalesce(one.name, empty[type(one.dataType)]()) for one in nested})


def trimmed(cell: Column) -> Column:
    """The cell without padding, or null if nothing is left."""
    return F.nullif(F.btrim(cell, F.lit(PADDING)), F.lit(""))


def key_of(text: Column) -> Column:
    """As `hashing.keys_of`, in Spark."""
    return F.when(F.length(text) > 0, F.xxhash64(text))


def as_text(cell: Column, kind: DataType) -> Column:
    """Converts a cell to text. Objects, and lists of objects, become JSON."""
    if isinstance(kind.elementType if isinstance(kind, ArrayType) else kind, StructType | MapType):
        return F.to_json(cell)
    if isinstance(kind, ArrayType):
        return F.array_join(cell.cast("array<string>"), ", ")
    # pandas turns an empty column into NaN.
    return (F.when(~F.isnan(cell), cell) if isinstance(kind, DoubleType | FloatType) else cell).cast("string")


def as_id(cell: Column, kind: DataType) -> Column:
    if isinstance(kind, DoubleType | FloatType):
        # pandas turns whole numbers into floats. Past the mantissa they are no longer the ids that were meant.
        exact = (F.abs(cell) <= 2 ** (53 if isinstance(kind, DoubleType) else 24)) & (cell == F.rint(cell))
        return F.when(exact, cell.cast("long").cast("string"))
    return as_text(cell, kind)


def as_split(cell: Column) -> Column:
    """Returns null for a value that names no split. Taking it for train could leak a test item."""
    typed = F.lower(trimmed(cell))
    return F.coalesce(*(F.when(typed.isin(*spellings), name) for name, spellings in _SPLITS.items()))


def as_floats(cell: Column, kind: DataType, source: str) -> Column:
    if isinstance(kind, UserDefinedType):
        from pyspark.ml.functions import vector_to_array  # slow to import, and seldom needed

        return F.when(cell.isNotNull(), vector_to_array(cell, "float32"))
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
        return cell.cast("array<float>")
    raise InputError(f"{source}: the features are of type {kind.simpleString()}. Store lists of numbers.")


def is_test() -> Column:
    return F.col("split").eqNullSafe("test")


def ids_of(rows: DataFrame, name: str) -> Column:
    return as_id(*require(rows, name, "Add one that names each item.")).alias("id")


def features_of(rows: DataFrame, name: str) -> Column:
    return as_floats(*require(rows, name, "Add one of arrays or vectors."), f'column "{name}"').alias("features")


def training_rows(rows: DataFrame, id_name: str, split_name: str) -> DataFrame:
    """Returns all but the test items. Refuses rows with no id, and splits that are unknown or conflicting."""
    ids = ids_of(rows, id_name)
    if rows.where(ids.isNull()).select(ids).take(1):
        raise InputError(f'column "{id_name}": a row has {NO_ID}.')
    if not find(rows, split_name):
        return rows
    split = as_split(given := as_text(*require(rows, split_name, "")))
    if unknown := rows.where(split.isNull()).select(ids, given).take(1):
        raise InputError(f'item "{unknown[0][0]}": {NO_SPLIT}, but {unknown[0][1]!r}. Correct it, or drop the column.')
    sides = rows.select(ids, (split == "test").alias("test")).groupBy("id").agg(F.min("test"), F.max("test"))
    if conflicting := sides.where(sides[1] != sides[2]).take(1):
        raise InputError(f'item "{conflicting[0].id}" is in the test split and in another. Give each item one split.')
    return rows.where(split != "test")


def no_common_ids(left: DataFrame, left_name: str, right: DataFrame, right_name: str) -> InputError:
    ours, theirs = (some([row.id for row in side.select("id").take(3)]) for side in (left, right))
    return InputError(
        f"No id in common between {left_name} ({ours}) and {right_name} ({theirs}). Use the same ids in both."
    )
