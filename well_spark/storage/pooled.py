"""The pooled features of an output, as the DataFrames layer takes them."""

import math
from functools import partial
from typing import NamedTuple

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.provenance import Provenance
from well_spark.spark import cluster
from well_spark.spark.cluster import Batches, Step
from well_spark.spark.features import MOST_HELD_IDS, Features
from well_spark.storage.filesystem import Place
from well_spark.storage.output import Output
from well_spark.storage.tables import count_rows, read_pieces
from well_spark.storage.wide_rows import size_batches
from well_spark.vectors import batch_rows

Piece = tuple[str, int, int]

TIMELINES = "timelines"
_PIECE_BYTES, _TASK_BYTES = 2**25, 2**28


def provenance_of(output: Output) -> Provenance:
    return Provenance(**output.require("features").details["provenance"])


class Table(NamedTuple):
    """`features`, or `timelines`."""

    name: str
    columns: list[str]
    width: int  # the most values in a row
    segments: float


def table_of(output: Output, timed: bool) -> Table:
    """The timelines, if they are wanted and there are any."""
    width = provenance_of(output).width
    if not (timed and (stored := output.manifest(TIMELINES))):
        return Table("features", ["id", "features"], width, 0)
    facts = stored.facts
    return Table(
        TIMELINES, ["id", "features", "start", "end"], width * int(facts["longest"]), facts["segments"] / facts["items"]
    )


def pooled_features(output: Output, timed: bool = False) -> Features:
    table = table_of(output, timed)
    return Features(
        output.table("features").select("id"), provenance_of(output), partial(_map, output, table), table.segments
    )


def pieces_of(folder: Place) -> list[Piece]:
    steps = {str(file.path): math.ceil(file.size / _PIECE_BYTES) for file in folder.files()}
    return [(path, first, step) for path, step in steps.items() for first in range(step)]


def _map(output: Output, table: Table, work: Step, schema: str, only: DataFrame | None) -> DataFrame:
    """Spark decodes lists one value at a time, so where Arrow can open the files, each task reads its own."""
    spark, folder, listed = output.root.spark, output.folder(table.name), output.scratch()
    if only is not None:
        only.select("id").write.parquet(listed.uri)
        only = spark.read.schema("id string").parquet(listed.literal)
    few = only is None or count_rows(listed) <= MOST_HELD_IDS
    if not (folder.is_local and few):
        size_batches(spark, table.width)
        rows = output.table(table.name).select(*table.columns)
        rows = rows if only is None else rows.join(F.broadcast(only) if few else only, "id", "semi")
        return rows.mapInArrow(work, schema)

    pieces, cores = pieces_of(folder), cluster.cores(spark)
    tasks = min(len(pieces), cores * math.ceil(folder.size() / _TASK_BYTES / cores))
    read = partial(_read, pieces, None if only is None else str(listed), table)
    rows = spark.range(len(pieces), numPartitions=tasks).mapInArrow(lambda numbers: work(read(numbers)), schema)
    return rows.hint("merge")  # Spark takes them for as small as the range, and would broadcast them in a join


def _read(pieces: list[Piece], only: str | None, table: Table, numbers: Batches) -> Batches:
    wanted = None if only is None else pq.read_table(only, partitioning=None)["id"]
    own = [pieces[at] for batch in numbers for at in batch["id"].to_pylist()]
    return read_pieces(own, table.columns, wanted, batch_rows(table.width))
