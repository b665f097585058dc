"""Brings the pooled features to Python on the executors."""

import math
from collections.abc import Callable
from functools import partial

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.storage.output import Output
from well_spark.storage.vectors import Batches, batch_rows, size_batches

Piece = tuple[str, int, int]  # a file, and of its row groups the first and the step

MOST_HELD_IDS = 2_000_000  # that every task may hold
_PIECE_BYTES, _TASK_BYTES = 2**25, 2**28


def map_pooled(
    output: Output, work: Callable[[Batches], Batches], schema: str, width: int, only: DataFrame | None = None
) -> DataFrame:
    """What `work` makes of batches of `id, features`, for all items or for those whose `id` is in `only`.

    Batches are sized for `width` values a row. Spark decodes lists one value at a time, so where
    Arrow can open the files, each task reads its own.
    """
    spark, folder = output.root.spark, output.folder("features")
    output.require("features")
    listed = output.scratch()
    if only is not None:
        only.select("id").write.parquet(listed.uri)
        only = spark.read.schema("id string").parquet(listed.literal)
    few = only is None or only.count() <= MOST_HELD_IDS
    if not (folder.is_local and few):
        size_batches(spark, width)
        rows = output.table("features").select("id", "features")
        rows = rows if only is None else rows.join(F.broadcast(only) if few else only, "id", "semi")
        return rows.mapInArrow(work, schema)

    files = {uri.removeprefix("file:"): size for uri, size, _ in sorted(folder.walk(("_", ".")))}
    steps = {path: math.ceil(size / _PIECE_BYTES) for path, size in files.items()}
    pieces = [(path, first, step) for path, step in steps.items() for first in range(step)]
    slots = spark.sparkContext.defaultParallelism
    tasks = min(len(pieces), slots * math.ceil(sum(files.values()) / _TASK_BYTES / slots))
    read = partial(_read, pieces, None if only is None else str(listed), batch_rows(width))
    rows = spark.range(len(pieces), numPartitions=tasks).mapInArrow(lambda numbers: work(read(numbers)), schema)
    return rows.hint("merge")  # Spark takes them for as small as the range, and would broadcast them in a join


def _read(pieces: list[Piece], only: str | None, rows: int, numbers: Batches) -> Batches:
    wanted = None if only is None else pq.read_table(only, partitioning=None)["id"]
    for path, first, step in (pieces[at] for batch in numbers for at in batch["id"].to_pylist()):
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for group in range(first, file.num_row_groups, step):
                here = file.read_row_group(group, ["id"], use_threads=False)["id"]
                here = here if wanted is None else wanted.filter(pc.is_in(wanted, here.combine_chunks()))
                if len(here):
                    for batch in file.iter_batches(rows, [group], ["id", "features"], use_threads=False):
                        if len(kept := batch if wanted is None else batch.filter(pc.is_in(batch["id"], here))):
                            yield kept
