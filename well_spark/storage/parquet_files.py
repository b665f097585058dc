"""Reads Parquet with Arrow, on the driver or in tasks, because Spark hands lists to Python one value at a time.

Arrow opens the files that it can reach. On any other store, Spark passes each file's bytes to a task.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem
from pyspark.sql import DataFrame

from well_spark.core.errors import InputError
from well_spark.dataframes import cluster
from well_spark.dataframes.cluster import Batches
from well_spark.storage.filesystem import InputFile, arrow_path

_PIECE_BYTES, _TASK_BYTES = 2**25, 2**28
_MAX_PASSED_BYTES = 2**26  # in one file, since they pass through the executor's heap


class Piece(NamedTuple):
    """Some row groups of a file."""

    uri: str
    source: FileSystem | pa.Buffer
    part: int = 0
    parts: int = 1

    def open(self) -> pq.ParquetFile:
        if isinstance(self.source, pa.Buffer):
            return pq.ParquetFile(pa.BufferReader(self.source), page_checksum_verification=True)
        file = self.source.open_input_file(arrow_path(self.uri))
        return pq.ParquetFile(file, buffer_size=2**23, pre_buffer=False, page_checksum_verification=True)

    def groups(self, file: pq.ParquetFile) -> range:
        return range(*(file.num_row_groups * part // self.parts for part in (self.part, self.part + 1)))


def pieces_of(files: Sequence[InputFile]) -> list[Piece]:
    counts = [math.ceil(file.size / _PIECE_BYTES) for file in files]
    return [
        Piece(file.path.uri, file.path.arrow, part, count)
        for file, count in zip(files, counts, strict=True)
        for part in range(count)
    ]


def whole(file: InputFile) -> Piece:
    """A whole file as one piece, which the driver can open on any store."""
    return Piece(file.path.uri, file.path.arrow or pa.py_buffer(file.path.read()))


def footers(files: Sequence[InputFile]) -> Iterator[pq.FileMetaData]:
    def footer(file: InputFile) -> pq.FileMetaData:
        try:
            if file.path.arrow:
                return pq.read_metadata(file.path.arrow_path, filesystem=file.path.arrow)
            length = int.from_bytes(file.path.tail(8)[:4], "little")
            return pq.read_metadata(pa.BufferReader(file.path.tail(min(8 + length, 2**28))))
        except pa.ArrowInvalid:
            raise InputError(f"{file.path}: not a whole Parquet file. Write or copy it again.") from None

    with ThreadPoolExecutor(16) as threads:
        for start in range(0, len(files), 256):
            yield from threads.map(footer, files[start : start + 256])


def can_map(files: Sequence[InputFile]) -> bool:
    return all(file.path.arrow or file.size <= _MAX_PASSED_BYTES for file in files)


def map_pieces(
    files: Sequence[InputFile], work: Callable[[Iterable[Piece]], Batches], schema: str, most: float = math.inf
) -> DataFrame:
    """Runs `work` on the files' pieces in Spark tasks.

    `most` bounds the bytes that it will read, and so the number of tasks: skipping a piece costs less than a task.
    """
    spark = files[0].path.spark
    if files[0].path.arrow:
        pieces, cores = pieces_of(files), cluster.cores(spark)
        size = min(sum(file.size for file in files), max(most, 1))
        tasks = min(len(pieces), cores * math.ceil(size / _TASK_BYTES / cores))
        rows = spark.range(len(pieces), numPartitions=tasks)
        find: Callable[[Batches], Iterable[Piece]] = partial(_numbered, pieces)
    else:
        rows = spark.read.format("binaryFile").load([file.path.literal for file in files]).select("path", "content")
        find = _from_contents
    # Spark takes the rows for as small as the range, and would broadcast them in a join.
    return rows.mapInArrow(lambda batches: work(find(batches)), schema).hint("merge")


def _numbered(pieces: list[Piece], numbers: Batches) -> Iterable[Piece]:
    return [pieces[at] for batch in numbers for at in batch["id"].to_pylist()]


def _from_contents(batches: Batches) -> Iterable[Piece]:
    for batch in batches:
        yield from (Piece(uri.as_py(), content.as_buffer()) for uri, content in zip(*batch.columns, strict=True))


def groups_with(file: pq.ParquetFile, groups: range, wanted: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    """The row groups that hold any `wanted` id, each with those ids."""
    column = next(at for at in range(len(file.schema)) if file.schema.column(at).path == "id")
    least, most = pc.min_max(wanted).as_py().values()
    if least is None:
        return
    for group in groups:
        span = file.metadata.row_group(group).column(column).statistics
        if not (span and span.has_min_max and (span.max < least or most < span.min)):
            ids = file.read_row_group(group, ["id"], use_threads=False)["id"].combine_chunks()
            # Arrow hashes the second argument of `is_in`, so that should be the shorter.
            few, many = sorted((ids, wanted), key=len)
            if len(here := many.filter(pc.is_in(many, few))):
                yield group, here


def read_pieces(pieces: Iterable[Piece], columns: Sequence[str], wanted: pa.Array | None, rows: int) -> Batches:
    for piece in pieces:
        with piece.open() as file:
            groups = piece.groups(file)
            for group, here in zip(groups, repeat(None)) if wanted is None else groups_with(file, groups, wanted):
                for batch in file.iter_batches(rows, [group], list(columns), use_threads=False):
                    # On long lists, `filter` takes three times as long.
                    kept = batch if here is None else batch.take(pc.indices_nonzero(pc.is_in(batch["id"], here)))
                    if len(kept):
                        yield kept
