"""Reads our own Parquet tables, in Spark tasks (`scan`) or on the driver (`take`)."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType
from threadpoolctl import threadpool_limits

from well_spark.dataframes import cluster
from well_spark.dataframes.cluster import Batches, Step
from well_spark.dataframes.features import MOST_HELD_IDS
from well_spark.learning.arrays import Floats
from well_spark.model.vectors import batch_rows, from_lists
from well_spark.storage.filesystem import HIDDEN, InputFile, StoragePath
from well_spark.storage.parquet_files import Piece, can_map, footers, map_pieces, pieces_of, read_pieces, whole
from well_spark.storage.scratch import Scratch
from well_spark.storage.task_files import to_driver
from well_spark.storage.wide_rows import size_batches

MOST_READ_HERE = 2**32  # bytes; past this, the cluster's cores are worth starting Spark for
_MOST_FROM_CLUSTER = 2**19  # the limit on a running cluster, where all that the driver reads crosses its one link
_ROW_COST, _MOST_FILES_HERE = 2048, 256  # looking up a row takes as long as reading so many bytes
_FIRST_ROWS = 1024
Schema = StructType | str
Ids: TypeAlias = pa.Array | DataFrame | None  # None means all items


def as_frame(spark: SparkSession, ids: Ids) -> Any:
    """The ids as a DataFrame, or None for all items."""
    return F.broadcast(cluster.from_arrow(spark, pa.table({"id": ids}))) if isinstance(ids, pa.Array) else ids


def read_table(folder: StoragePath, schema: Schema | None = None) -> DataFrame:
    """A column of the `schema` that a file lacks is null. Given a schema, a missing folder has no rows."""
    walk = (InputFile(folder.at(uri), size, at) for uri, size, at in folder.walk(HIDDEN))
    files = folder.files() if folder.listed else [*islice(walk, 1)]
    if files and schema is None:
        schema = from_arrow_schema(next(footers(files[:1])).schema.to_arrow_schema())
    paths = [file.path.literal if folder.listed else folder.literal for file in files]
    return folder.spark.read.option("recursiveFileLookup", True).schema(schema or "id string").parquet(*paths)


def read_whole(folder: StoragePath, columns: Sequence[str] | None = None) -> Iterable[pa.Table]:
    """Reads on the driver, a file at a time, since a Spark job would wait behind those that are running."""
    for file in folder.files():
        with whole(file).open() as opened:
            yield opened.read(columns, use_threads=False)


def count_rows(files: Sequence[InputFile]) -> int:
    return sum(footer.num_rows for footer in footers(files))


def fits_on_driver(folder: StoragePath, most: float = np.inf) -> bool:
    most = min(most, _MOST_FROM_CLUSTER if folder.has_other_hosts else MOST_READ_HERE)
    return folder.arrow is not None and (not folder.has_spark or folder.size() <= most)


def are_few(files: Sequence[InputFile]) -> bool:
    """Whether the driver reads these files' narrow columns in less time than a Spark job takes to start."""
    if len(files) > _MOST_FILES_HERE or any(file.path.has_other_hosts or not file.path.arrow for file in files):
        return False
    return count_rows(files) <= MOST_READ_HERE // _ROW_COST


def narrow_rows(files: Sequence[InputFile], schema: pa.Schema) -> pa.Table:
    """Of files that `are_few`. A column that a file lacks is null."""
    tables = [schema.empty_table()]
    for file in files:
        with whole(file).open() as opened:
            tables.append(opened.read(schema.names))
    return pa.concat_tables(tables, promote_options="permissive").cast(schema)


@dataclass(frozen=True)
class Table:
    folder: StoragePath
    columns: Sequence[str]
    width: int = 1  # the most values in a row
    prepare: Step = iter  # applied to the batches before any other work

    @property
    def is_read_here(self) -> bool:
        """Whether the driver reads it sooner than tasks would. The columns that it leaves out cost nothing."""
        return fits_on_driver(self.folder) or (self.width == 1 and are_few(self.folder.files()))

    def scan(self, work: Step, schema: str, only: Ids = None) -> DataFrame:
        """Applies `work` in Spark tasks to all items, or `only` to some ids."""
        files, prepare, held = self.folder.files(), self.prepare, only
        if isinstance(held, DataFrame):
            held = cluster.to_arrow(held.select("id").limit(MOST_HELD_IDS + 1))["id"].combine_chunks()
        if files and can_map(files) and (held is None or len(held) <= MOST_HELD_IDS):
            read, most = self._reader(held), np.inf if held is None else 4 * len(held) * self.width
            return map_pieces(files, lambda pieces: work(prepare(read(pieces))), schema, most)
        size_batches(self.folder.spark, self.width)
        rows = read_table(self.folder).select(*self.columns)
        rows = rows if only is None else rows.join(as_frame(self.folder.spark, only), "id", "semi")
        return rows.mapInArrow(lambda batches: work(prepare(batches)), schema)

    def take(self, work: Step, ids: pa.Array | None, scratch: Scratch | None = None) -> Batches:
        """Applies `work` to some items or all, and yields the result on the driver. A large one needs a `scratch`."""
        if not self.is_read_here:
            yield from to_driver(lambda write, schema: self.scan(lambda rows: write(work(rows)), schema, ids), scratch)
            return
        pieces, read, count = iter(pieces_of(self.folder.files())), self._reader(ids), min(4, os.cpu_count() or 1)
        with ThreadPoolExecutor(count) as threads, threadpool_limits(1):
            while some := list(islice(pieces, count)):
                yield from chain(*threads.map(lambda piece: list(work(self.prepare(read([piece])))), some))

    def head(self) -> Batches:
        """Reads lazily on the driver, for a caller that wants only the first rows."""
        files = self.folder.files()
        pieces = pieces_of(files) if self.folder.arrow else map(whole, files)
        return self.prepare(self._reader(None)(pieces))

    def _reader(self, ids: pa.Array | None) -> partial[Batches]:
        return partial(read_pieces, columns=self.columns, wanted=ids, rows=batch_rows(self.width))


def first_rows(folder: StoragePath, width: int) -> Floats:
    """A few of the `features` in each of some files, for their statistics."""
    files = folder.files()
    if some := [Piece(file.path.uri, file.path.arrow) for file in files[:: 1 + len(files) // 8] if file.path.arrow]:
        heads = (islice(read_pieces([piece], ["features"], None, _FIRST_ROWS // len(some)), 1) for piece in some)
        batches = list(chain(*heads))
    else:
        size_batches(folder.spark, width)
        batches = cluster.to_arrow(read_table(folder, "features array<float>").limit(_FIRST_ROWS)).to_batches()
    return np.concatenate([np.empty((0, width)), *(from_lists(batch[0], width) for batch in batches)])
