"""Keyframes' feature vectors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BinaryType, NumericType

from well_spark.config.sources import FeatureSource, MetadataSource
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches, Step
from well_spark.dataframes.columns import PADDING, as_floats, as_id, trimmed
from well_spark.dataframes.features import MAX_WIDTH, check_width, first_width
from well_spark.dataframes.pooling import Keyframes
from well_spark.inputs import npy
from well_spark.inputs.columns import FEATURES
from well_spark.inputs.item_arrays import item_arrays, read_item_arrays
from well_spark.inputs.parquet import FileGroup, open_typed
from well_spark.inputs.tables import input_files
from well_spark.model.vectors import batch_rows
from well_spark.storage.filesystem import InputFile, readable
from well_spark.storage.locations import Session
from well_spark.storage.parquet_files import Piece, can_map, map_pieces
from well_spark.storage.scratch import Scratch
from well_spark.storage.wide_rows import size_batches

MAX_SECONDS = 1_000_000


def feature_files(session: Session, source: FeatureSource, metadata: MetadataSource | None) -> list[InputFile]:
    if not source.table and (folder := item_arrays(session, session.at(source.path), metadata)):
        return [folder]
    files = [file for file in input_files(session, source, "features") if not file.path.name.endswith(npy.IDS)]
    if not files:
        raise InputError(f"{source.path}: holds no Parquet or .npy file. Correct `features.path`.")
    arrays = npy.with_ids(session, [file for file in files if npy.is_npy(file.path.name)], metadata)
    tables = {array.ids.uri for array in arrays}
    return [*arrays, *(file for file in files if not npy.is_npy(file.path.name) and file.path.uri not in tables)]


def read_keyframes(
    files: Sequence[InputFile], source: FeatureSource, scratch: Scratch, may_lack: bool = False, usual: int = 0
) -> Keyframes:
    """With `may_lack`, an item may have no values in this feature set. `usual` is the width if there are no rows."""
    if files[0].is_folder:
        parts = [read_item_arrays(files[0].path, scratch)]
    else:
        parts = [npy.read_npy(file, scratch) for file in files if isinstance(file, npy.Array)]
        if tables := [file for file in files if not isinstance(file, npy.Array)]:
            parts.append(_read_tables(open_typed(tables, FEATURES, source.columns), source, may_lack, usual))
    check_width(parts[0].width, source.path)
    return Keyframes.union(parts)


def _read_tables(groups: list[FileGroup], source: FeatureSource, may_lack: bool, usual: int) -> Keyframes:
    parts = [_typed(group.rows, source, may_lack) for group in groups]
    size_batches(groups[0].rows.sparkSession, MAX_WIDTH)
    width = _first_width(groups[0]) or first_width(Keyframes.union(parts).rows, source.path, usual)

    def route(group: FileGroup, work: Step, schema: str) -> DataFrame:
        read = partial(_read_vectors, _stored_names(group), batch_rows(width), may_lack)
        return map_pieces(group.files, lambda pieces: work(read(pieces)), schema)

    routes = (partial(route, group) if _is_plain(group) else None for group in groups)
    return Keyframes.union([replace(part, width=width, route=own) for part, own in zip(parts, routes, strict=True)])


def _typed(table: DataFrame, source: FeatureSource, may_lack: bool) -> Keyframes:
    dtype = table.schema["features"].dataType
    table = table.where(F.size("features") > 0) if may_lack and isinstance(dtype, ArrayType) else table
    identifier = trimmed(as_id(F.col("id"), table.schema["id"].dataType))
    table = table.withColumns({"id": identifier, "start": _seconds(table, "start", "time")})
    rows = table.select("id", "features", "row", "file", "start", _seconds(table, "end").alias("end"))
    if isinstance(dtype, ArrayType) and isinstance(dtype.elementType, BinaryType):
        rows = rows.mapInArrow(
            _widen, "id string, features array<float>, row long, file string, start double, end double"
        )
    else:
        rows = rows.withColumn("features", as_floats(F.col("features"), dtype, source.path))
    return Keyframes(table.select("id", "file", "start"), rows, 0)


def _is_plain(group: FileGroup) -> bool:
    """Whether Arrow can read these files without Spark, and give the same result."""
    if not (group.files and can_map(group.files)):
        return False
    ids, values = group.stored["id"].type, getattr(group.stored["features"].type, "value_type", pa.null())
    is_text = ids in (pa.string(), pa.large_string())
    return bool((is_text or pa.types.is_integer(ids)) and (pa.types.is_floating(values) or pa.types.is_integer(values)))


def _stored_names(group: FileGroup) -> list[str]:
    return [group.stored[name].name for name in ("id", "features")]


def _first_width(group: FileGroup) -> int:
    """Reads the first vector's width with Arrow, or returns 0. Spark would load a whole row group for it."""
    if not (_is_plain(group) and (path := group.files[0].path).arrow):
        return 0
    first = next(_read_vectors(_stored_names(group), 1, False, [Piece(path.uri, path.arrow)]), None)
    return 0 if first is None else len(first["features"].flatten())


def _read_vectors(names: list[str], rows: int, may_lack: bool, pieces: Iterable[Piece]) -> Batches:
    for piece in pieces:
        try:
            with piece.open() as file:
                groups = list(piece.groups(file))
                for batch in file.iter_batches(rows, groups, names, use_threads=False) if groups else ():
                    ids, vectors = pc.utf8_trim(batch[names[0]].cast(pa.string()), PADDING), batch[names[1]]
                    vectors = vectors.cast(pa.list_(pa.float32()), safe=False)
                    found = pa.record_batch({"id": pc.if_else(pc.equal(ids, ""), None, ids), "features": vectors})
                    yield found.filter(pc.greater(pc.list_value_length(vectors), 0)) if may_lack else found
        except (OSError, pa.ArrowInvalid) as error:
            if "AWS Error" in str(error):
                raise  # the store's fault, which a retry may mend
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"{readable(piece.uri)}: cannot be read ({cause}). Write or copy the file again."
            ) from None


def _seconds(table: DataFrame, *names: str) -> Column:
    """Returns the first numeric column of these names. A value outside any video, such as a date, is null."""
    found = [name for name in names if name in table.columns and isinstance(table.schema[name].dataType, NumericType)]
    seconds = (F.col(found[0]) if found else F.lit(None)).cast("double")
    return F.when(seconds.between(0, MAX_SECONDS), seconds)


def _widen(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Converts float16 features, each of which Spark reads as two bytes, to float32."""
    for batch in batches:
        halves = batch["features"].cast(pa.list_(pa.binary(2))).view(pa.list_(pa.float16()))
        yield batch.set_column(1, "features", halves.cast(pa.list_(pa.float32())))
