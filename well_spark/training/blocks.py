"""Packs concepts into blocks of about equal cost, and trains each block in a task of its own."""

import heapq
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.dataframes import cluster
from well_spark.dataframes.columns import or_empty
from well_spark.dataframes.features import MOST_HELD_IDS
from well_spark.training.census import LabelCounts, capped
from well_spark.training.sample import Sample
from well_spark.training.task import INPUT, RESULT, Training

MOST_CONCEPTS = 64  # in a block, unless that would make more waves
MOST_WAVES = 32  # each reads all blocks' labels to find its own
LABEL_BYTES = 100
Packed = Callable[[DataFrame | None], DataFrame]  # the projected rows of some `id`s, or of all


def block_bytes(census: LabelCounts, dimensions: int) -> int:
    return census.outside * 4 * dimensions + (census.kept + census.masked) * LABEL_BYTES


def pack(
    concepts: Sequence[LabelCounts], negative_sample: int, dimensions: int, budget: float, slots: int
) -> list[list[str]]:
    """Dearest concept first, each to the cheapest block. Whole waves of blocks keep all slots busy."""
    needed = max(
        min(len(concepts) / MOST_CONCEPTS, MOST_WAVES * slots),
        sum(block_bytes(one, dimensions) for one in concepts) / budget,
    )
    blocks: list[list[str]] = [[] for _ in range(math.ceil(needed / slots) * slots)]
    loads = [(0, 0, at) for at in range(len(blocks))]  # cost, bytes, block
    for one in sorted(concepts, key=lambda one: -one.kept):
        size = block_bytes(one, dimensions)
        if loads[0][1] and loads[0][1] + size > budget:
            heapq.heappush(loads, (0, 0, len(blocks)))
            blocks.append([])
        cost, held, at = loads[0]
        heapq.heapreplace(loads, (cost + negative_sample + one.kept, held + size, at))
        blocks[at].append(one.concept)
    return [block for block in blocks if block]


def train_blocks(
    group: cluster.JobGroup,
    packed: Packed,
    sample: Sample,
    labels: DataFrame,
    concepts: Sequence[LabelCounts],
    training: Training,
    take: Callable[[DataFrame], None],
) -> None:
    """Trains in waves of blocks, so that finished ones can be kept. `take` gets each wave's RESULT."""
    settings, seed = training.settings, training.seed
    negative_sample, slots = sample.negative_sample, cluster.slots(group.spark)
    width = math.ceil(negative_sample.width * len(negative_sample.rows) / len(sample.ids))  # of an item
    blocks = pack(concepts, len(negative_sample.rows), width, settings.block_mb * 2**20, slots)
    size = slots * math.ceil(len(blocks) / slots / MOST_WAVES)
    rows = _deal(group, packed, capped(labels, concepts, seed), blocks, sum(one.outside for one in concepts))
    if len(blocks) > size:
        rows = group.keep(rows.sortWithinPartitions("block"))
        rows.count()
    files = [group.share(array) for array in negative_sample.arrays]
    counted = {one.concept: one for one in concepts}

    def train_wave(first: int) -> None:
        task = training.of(
            (counted[name] for block in blocks[first : first + size] for name in block), sample.preprocessing
        )
        own = rows.where(F.col("block").between(first, first + size - 1))
        own = cluster.partition_by(own, F.col("block") - first, min(size, len(blocks) - first))
        take(
            or_empty(own.select(*INPUT)).mapInArrow(
                partial(task.on_executor, files, negative_sample.population), from_arrow_schema(RESULT)
            )
        )

    # The next wave waits in Spark's queue, and takes each core as it comes free.
    with ThreadPoolExecutor(2) as threads:
        waves = [threads.submit(group.in_thread(partial(train_wave, at))) for at in range(0, len(blocks), size)]
        try:
            for wave in as_completed(waves):
                wave.result()
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            group.cancel()
            raise


def _deal(
    group: cluster.JobGroup, packed: Packed, labels: DataFrame, blocks: list[list[str]], outside: int
) -> DataFrame:
    """Each block's labels, and once each the projected rows that the background does not hold."""
    members = pa.Table.from_pylist(
        [{"concept": name, "block": at} for at, names in enumerate(blocks) for name in names]
    )
    listed = cluster.from_arrow(group.spark, members)
    # A row without an item brings a concept to its task even if it has no labels.
    rows = labels.join(F.broadcast(listed), "concept").unionByName(listed.withColumn("kept", F.lit(False)), True)
    if not outside:
        return rows.withColumn("vector", F.lit(None).cast("binary"))
    wanted = group.keep(rows.where(F.col("kept") & F.col("row").isNull()).select("id", "block").distinct())
    only = wanted.select("id") if outside <= MOST_HELD_IDS else None
    vectors = packed(only).hint("merge").join(wanted, "id")
    return rows.unionByName(vectors, allowMissingColumns=True)
