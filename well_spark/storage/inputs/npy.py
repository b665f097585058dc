"""Features in NAME.npy, with their ids in NAME.ids.txt."""

import io
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.errors import InputError
from well_spark.formats import fingerprint
from well_spark.spark import cluster
from well_spark.spark.columns import trimmed
from well_spark.spark.pooling import Keyframes
from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.rows import not_utf8
from well_spark.storage.output import Output
from well_spark.vectors import to_lists

HEAD_BYTES = 10_000
_BYTES_PER_TASK = 2**27
_BYTES_PER_READ = 2**23


def ids_of(npy: str) -> str:
    return npy[: -len(".npy")] + ".ids.txt"


def array_shape(head: bytes, size: int, place: object) -> tuple[int, int]:
    stream = io.BytesIO(head)
    try:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except ValueError:
        raise InputError(f"{place}: not a NumPy file. Write it with numpy.save.") from None
    if len(shape) != 2 or dtype.kind not in "fiub" or 0 in shape:
        raise InputError(f"{place}: holds {dtype} values of shape {shape}. Save numbers, one row a keyframe.")
    if size < stream.tell() + math.prod(shape) * dtype.itemsize:
        raise InputError(f"{place}: the file ends before its {shape[0]:,} rows do. Copy or save it again.")
    return shape[0], shape[1]


def check_id_count(ids: int, rows: int, npy: object) -> None:
    if ids != rows:
        raise InputError(
            f"{npy} has {rows:,} rows, but {ids_of(str(npy))} has {ids:,} ids. "
            "Give one id a line for each row, with no header."
        )


def no_ids(npy: object) -> InputError:
    return InputError(f"{ids_of(str(npy))}: no such file. List the ids of {npy} there, one a line.")


def read_npy(file: InputFile, output: Output) -> Keyframes:
    spark = file.path.spark
    count, width = array_shape(file.path.read(HEAD_BYTES), file.size, file.path)
    listing = file.path.session.at(ids_of(file.path.uri))
    if not listing.exists():
        raise no_ids(file.path)
    lines = spark.read.text(listing.literal)
    if lines.where(not_utf8(F.col("value"))).first():
        raise InputError(f"{listing}: not UTF-8 text. Save it as UTF-8.")
    ids = lines.select(trimmed(F.col("value")).alias("id"), F.col("_metadata.file_block_start").alias("start"))
    ids = ids.where(F.col("id").isNotNull())
    numbered, found = _numbered(output.stage(ids.withColumn("serial", F.monotonically_increasing_id())))
    check_id_count(found, count, file.path)
    tasks = max(cluster.cores(spark), math.ceil(count * width * 4 / _BYTES_PER_TASK))
    in_order = numbered.repartitionByRange(tasks, "row").sortWithinPartitions("row")
    read = partial(_read_rows, _reachable(file))
    rows = in_order.mapInArrow(read, "id string, features array<float>, row long")
    rows = rows.withColumns(
        {"file": F.lit(file.path.uri)} | dict.fromkeys(("start", "end"), F.lit(None).cast("double"))
    )
    return Keyframes(ids.select("id"), rows, width, [(in_order, read)])


def _numbered(ids: DataFrame) -> tuple[DataFrame, int]:
    """Line numbers, from each line's place in its block of the file and the blocks' sizes."""
    blocks = ids.groupBy("start").agg(F.min("serial").alias("first"), F.count("*").alias("lines"))
    shifts, total = [], 0
    for block in sorted(blocks.collect()):
        shifts.append((block.start, total - block.first))
        total += block.lines
    shift = F.create_map(*(F.lit(value).cast("long") for pair in shifts or [(0, 0)] for value in pair))
    return ids.select("id", (F.col("serial") + shift[F.col("start")]).alias("row")), total


def _reachable(file: InputFile) -> cluster.Sent:
    """Spark's own readers, too, expect a local path on every host."""
    if file.path.is_local:
        return cluster.Sent(str(file.path))
    return cluster.send(file.path.spark, f"{fingerprint(file.stamp)}.npy", file.path.download)


def _read_rows(array: cluster.Sent, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    path = array.path()
    step = max(1, _BYTES_PER_READ // (4 * np.load(path, mmap_mode="r").shape[1]))
    for batch in batches:
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            # Mapped anew each time, so that pages already read leave this process.
            with np.errstate(over="ignore"):
                values = np.load(path, mmap_mode="r")[part["row"].to_numpy()].astype(np.float32)
            yield pa.record_batch({"id": part["id"], "features": to_lists(values), "row": part["row"]})
