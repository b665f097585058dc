"""The pooled features of an output, as the DataFrames layer takes them."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from threadpoolctl import threadpool_limits

from well_spark.learning.arrays import Floats
from well_spark.provenance import Provenance
from well_spark.spark.cluster import Batches, Step, from_arrow, to_arrow
from well_spark.spark.features import MOST_HELD_IDS, Features
from well_spark.storage.filesystem import Place
from well_spark.storage.output import Output
from well_spark.storage.parquet_files import Piece, can_map, map_pieces, pieces_of, read_pieces
from well_spark.storage.tables import files_of, is_near, read_table
from well_spark.storage.task_files import brought
from well_spark.storage.wide_rows import size_batches
from well_spark.vectors import batch_rows, from_lists

TIMELINES = "timelines"
_FIRST_ROWS = 1024


def provenance_of(output: Output) -> Provenance:
    return Provenance(**output.require("features").details["provenance"])


class Table(NamedTuple):
    """`features`, or `timelines`."""

    name: str
    columns: list[str]
    width: int  # the most values in a row
    segments: float

    def read(self, pieces: Iterable[Piece], wanted: pa.Array | None = None) -> Batches:
        return read_pieces(pieces, self.columns, wanted, batch_rows(self.width))


def table_of(output: Output, timed: bool) -> Table:
    """The timelines, if they are wanted and there are any."""
    width = provenance_of(output).width
    if not (timed and (stored := output.manifest(TIMELINES))):
        return Table("features", ["id", "features"], width, 0)
    facts = stored.facts
    return Table(
        TIMELINES, ["id", "features", "start", "end"], width * int(facts["longest"]), facts["segments"] / facts["items"]
    )


def pooled_features(output: Output, timed: bool = False, batches: Sequence[str] | None = None) -> Features:
    table = table_of(output, timed)
    folder, files = output.folder(table.name), files_of(output.folder(table.name), batches)

    def map_rows(work: Step, schema: str, only: DataFrame | None) -> DataFrame:
        held = None if only is None else to_arrow(only.select("id").limit(MOST_HELD_IDS + 1))["id"].combine_chunks()
        if can_map(files) and (held is None or len(held) <= MOST_HELD_IDS):
            return map_pieces(files, lambda pieces: work(table.read(pieces, held)), schema)
        size_batches(folder.spark, table.width)
        rows = read_table(folder, batches).select(*table.columns)
        return (rows if only is None else rows.join(only, "id", "semi")).mapInArrow(work, schema)

    def read_here(work: Step, ids: pa.Array) -> Batches:
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as threads, threadpool_limits(1):
            for found in threads.map(lambda piece: list(work(table.read([piece], ids))), pieces_of(files)):
                yield from found

    def read_there(work: Step, ids: pa.Array) -> Batches:
        only = from_arrow(folder.spark, pa.table({"id": ids}))
        return brought(lambda write, schema: map_rows(lambda rows: write(work(rows)), schema, only), output.scratch())

    ids = read_table(output.folder("features"), batches).select("id")
    return Features(ids, provenance_of(output), map_rows, table.segments, read_here if is_near(folder) else read_there)


def first_rows(folder: Place, width: int) -> Floats:
    """A few of each of some files, for their statistics."""
    files = folder.files()
    if not (some := [file for file in files[:: 1 + len(files) // 8] if file.path.arrow]):
        size_batches(folder.spark, width)
        return from_lists(to_arrow(read_table(folder).select("features").limit(_FIRST_ROWS))[0].combine_chunks(), width)
    heads = (islice(read_pieces(pieces_of([file]), ["features"], None, _FIRST_ROWS // len(some)), 1) for file in some)
    return np.concatenate([np.empty((0, width)), *(from_lists(batch[0], width) for head in heads for batch in head)])
