"""Features in NAME.npy, with their ids in NAME.ids.txt or in a table of the metadata."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.fs import FileSystem, LocalFileSystem
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import MetadataSource
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.dataframes import cluster
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import as_id, trimmed
from well_spark.dataframes.pooling import Keyframes, through
from well_spark.inputs.columns import Columns
from well_spark.inputs.parquet import open_typed
from well_spark.inputs.rows import not_utf8, reader_of
from well_spark.model.vectors import to_lists
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch

HEAD_BYTES = 10_000
IDS = ".ids.txt"
_BYTES_PER_TASK = 2**27
_BYTES_PER_READ = 2**23


@dataclass(frozen=True)
class Array(InputFile):
    """A .npy file with the file of its ids. It counts as changed when either of them does."""

    ids: StoragePath = field(kw_only=True)  # a list, or a table
    renamed: Mapping[Any, str] = field(kw_only=True)


def is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def with_ids(session: Session, arrays: Sequence[InputFile], metadata: MetadataSource | None) -> list[Array]:
    found, tables = [], None
    for file in arrays:
        listed = file.path.at(file.path.uri[: -len(".npy")] + IDS)
        if not (ids := listed.files()):
            tables = paired_tables(session, arrays, metadata) if tables is None else tables
            if file.path.uri not in tables:
                raise InputError(f"{listed}: no such file. List the ids of {file.path} there, one a line.")
            ids = [tables[file.path.uri]]
        renamed = {name: own for name, own in metadata.columns.items() if name == "id"} if metadata else {}
        found.append(Array(file.path, file.size, file.modified + ids[0].modified, ids=ids[0].path, renamed=renamed))
    return found


def paired_tables(
    session: Session, arrays: Sequence[InputFile], metadata: MetadataSource | None
) -> dict[str, InputFile]:
    """Pairs each array with the metadata's Parquet file of the same name or last number, if all of them have one."""
    if metadata is None or metadata.table:
        return {}
    tables = [file for file in session.at(metadata.path).files() if file.path.name.endswith(".parquet")]
    ours, theirs = (
        {re.sub(r".*[-_]0*(?=\d+$)", "", one.path.name.rpartition(".")[0]): one for one in side}
        for side in (arrays, tables)
    )
    is_paired = len(ours) == len(arrays) and len(theirs) == len(tables) and ours.keys() <= theirs.keys()
    return {array.path.uri: theirs[key] for key, array in ours.items()} if is_paired else {}


class Layout(NamedTuple):
    rows: int
    width: int
    kind: np.dtype
    by_column: bool
    start: int


def layout_of(head: bytes, size: int, path: object) -> Layout:
    stream = io.BytesIO(head)
    try:
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read_header(stream)
    except ValueError:
        raise InputError(f"{path}: not a NumPy file. Write it with numpy.save.") from None
    # A network leaves axes of length 1, as in (rows, 2048, 1, 1).
    if len(shape) < 2 or math.prod(shape[1:]) != max(shape[1:]) or dtype.kind not in "fiub" or 0 in shape:
        raise InputError(f"{path}: holds {dtype} values of shape {shape}. Save numbers, one row a keyframe.")
    if size < stream.tell() + math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path}: the file ends before its {shape[0]:,} rows do. Copy or save it again.")
    return Layout(shape[0], max(shape[1:]), dtype, by_column, stream.tell())


def read_npy(file: Array, scratch: Scratch) -> Keyframes:
    layout, spark = layout_of(file.path.read(HEAD_BYTES), file.size, file.path), file.path.spark
    numbered, found = _listed_ids(file.ids, scratch) if file.ids.name.endswith(IDS) else _table_ids(file)
    if found != layout.rows:
        raise InputError(
            f"{file.path} has {layout.rows:,} rows, but {file.ids} has {found:,} ids. "
            "Give one id for each row, in their order and with no header."
        )
    tasks = max(cluster.cores(spark), math.ceil(layout.rows * layout.width * 4 / _BYTES_PER_TASK))
    in_order = numbered.repartitionByRange(tasks, "row").sortWithinPartitions("row")
    if file.path.arrow and (file.path.is_local or not layout.by_column):
        system, array = file.path.arrow, cluster.SharedFile(file.path.arrow_path)
    else:
        system, array = None, cluster.send(spark, f"{fingerprint(file.stamp)}.npy", file.path.download)
    read = partial(_read_rows, system, array, layout)
    rows = in_order.mapInArrow(read, "id string, features array<float>, row long")
    rest = {"file": F.lit(file.path.in_spark[0])} | dict.fromkeys(("start", "end"), F.lit(None).cast("double"))
    ids = numbered.withColumns(rest).select("id", "file", "start")
    return Keyframes(ids, rows.withColumns(rest), layout.width, through(in_order, read))


def _table_ids(file: Array) -> tuple[DataFrame, int]:
    table = open_typed(file.ids.files(), Columns("metadata", ("id",)), file.renamed)[0].rows
    return table.select(trimmed(as_id(F.col("id"), table.schema["id"].dataType)).alias("id"), "row"), table.count()


def _listed_ids(listing: StoragePath, scratch: Scratch) -> tuple[DataFrame, int]:
    lines = reader_of([InputFile(listing, 0, 0)]).text(listing.uri)
    if lines.where(not_utf8(F.col("value"))).first():
        raise InputError(f"{listing}: not UTF-8 text. Save it as UTF-8.")
    ids = lines.select(trimmed(F.col("value")).alias("id"), F.col("_metadata.file_block_start").alias("start"))
    ids = scratch.stage(ids.where("id is not null").withColumn("serial", F.monotonically_increasing_id()))
    # Numbers the lines from their positions in each block of the file. A window would sort all ids in one task.
    shifts, total = [], 0
    for start, first, count in sorted(ids.groupBy("start").agg(F.min("serial"), F.count("*")).collect()):
        shifts.append((start, total - first))
        total += count
    shift = F.create_map(*(F.lit(value).cast("long") for pair in shifts or [(0, 0)] for value in pair))
    return ids.select("id", (F.col("serial") + shift[F.col("start")]).alias("row")), total


def _read_rows(system: FileSystem | None, array: cluster.SharedFile, layout: Layout, batches: Batches) -> Batches:
    """Reads the vectors of a task's rows, whose numbers are consecutive."""
    step, size = max(1, _BYTES_PER_READ // (4 * layout.width)), layout.width * layout.kind.itemsize
    path = array.name if system else array.path()
    with (system or LocalFileSystem()).open_input_file(path) as file:
        for part in (batch.slice(start, step) for batch in batches for start in range(0, len(batch), step)):
            if layout.by_column:
                values = np.load(path, mmap_mode="r")[part["row"].to_numpy()]
            else:
                offset = layout.start + part["row"][0].as_py() * size
                values = np.frombuffer(file.read_at(len(part) * size, offset), layout.kind)
            if values.dtype == np.float16:  # Arrow widens them several times as fast
                values = pa.array(values.ravel()).cast(pa.float32()).to_numpy()
            with np.errstate(over="ignore"):
                vectors = to_lists(values.reshape(len(part), -1))
            yield pa.record_batch({"id": part["id"], "features": vectors, "row": part["row"]})
