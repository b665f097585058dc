"""Fits blocks of concepts in Spark's tasks, from labels in a DataFrame."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.core.errors import InputError
from well_spark.core.hashing import UPLOAD_KEYS
from well_spark.dataframes import cluster
from well_spark.dataframes.cluster import Batches, JobGroup, SharedFile, from_arrow
from well_spark.dataframes.columns import or_empty
from well_spark.dataframes.features import MOST_HELD_IDS
from well_spark.dataframes.sampling import sampling_key
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.text.terms import EXPANSIONS
from well_spark.training.blocks import MOST_WAVES, LabelCounts, best_of_each, pack_blocks
from well_spark.training.sample import Sample
from well_spark.training.task import INPUT, RESULT, BlockTask

# Where a label was matched, and the version of what it rests on. Not all labels have these.
_OPTIONAL = {"field": "string", "times": "array<double>", "stamp": "long"}
Projected = Callable[[DataFrame | None], DataFrame]  # the `id, vector` of some `id`s, or of all


class SparkLabels:
    def __init__(
        self, group: JobGroup, web: DataFrame, human: DataFrame | None, sample: Sample, projected: Projected
    ) -> None:
        """`human` comes from `one_label_each`. Both tables of labels have their items' UPLOAD_KEYS."""
        self._group, self._sample, self._projected = group, sample, projected
        self.rows = group.keep(_joined(web, human, sample))

    def counts(self) -> list[LabelCounts]:
        totals = self.rows.groupBy("concept").agg(
            F.count("*"),
            F.count_if(F.col("confidence") > 0),
            F.count("row"),
            F.count_if(F.col("trusted") > 0),
            F.count_if(F.col("trusted") < 0),
            F.bit_xor("stamp"),
            F.bit_xor(F.expr("if(trusted != 0 or row is not null, stamp, 0)")),
        )
        return [LabelCounts(*row) for row in totals.collect()]

    def fit(self, task: BlockTask, add: Callable[[DataFrame], None]) -> None:
        """Trains in waves of blocks, so that the finished ones can be stored."""
        group, negative_sample, slots = self._group, self._sample.negative_sample, cluster.slots(self._group.spark)
        blocks = pack_blocks(task.counts, self._sample, task.settings, slots)
        size = slots * math.ceil(len(blocks) / slots / MOST_WAVES)
        rows = self._dealt(task, blocks)
        if len(blocks) > size:
            rows = group.keep(rows.sortWithinPartitions("block"))
            rows.count()
        files = [group.share(array) for array in negative_sample.arrays]

        def train_wave(first: int) -> None:
            wave = blocks[first : first + size]
            own = rows.where(F.col("block").between(first, first + size - 1))
            own = or_empty(cluster.partition_by(own, F.col("block") - first, len(wave)).select(*INPUT))
            own_task = task.only([name for block in wave for name in block])
            add(
                own.mapInArrow(
                    partial(_in_task, own_task, files, negative_sample.population), from_arrow_schema(RESULT)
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

    def _dealt(self, task: BlockTask, blocks: list[list[str]]) -> DataFrame:
        """Each block's labels, and once each the projected features that the negative sample does not hold."""
        members = [{"concept": name, "block": at} for at, names in enumerate(blocks) for name in names]
        listed = from_arrow(self._group.spark, pa.Table.from_pylist(members))
        rows = capped(self.rows, task.cap, task.seed).join(F.broadcast(listed), "concept")
        # A row without an item brings a concept to its task even if it has no labels.
        rows = rows.unionByName(listed.withColumn("kept", F.lit(False)), allowMissingColumns=True)
        if not (outside := sum(one.outside for one in task.counts)):
            return rows.withColumn("vector", F.lit(None).cast("binary"))
        wanted = self._group.keep(rows.where(F.col("kept") & F.col("row").isNull()).select("id", "block").distinct())
        vectors = self._projected(wanted.select("id") if outside <= MOST_HELD_IDS else None)
        return rows.unionByName(vectors.hint("merge").join(wanted, "id"), allowMissingColumns=True)


def _in_task(task: BlockTask, files: list[SharedFile], population: int, batches: Batches) -> Batches:
    if held := list(batches):
        context, mapped = TaskContext.get(), NegativeSample.mapped([file.path() for file in files], population)
        yield from task.train(pa.Table.from_batches(held), mapped, max(1, int(context.cpus())) if context else 1)


def contradiction(place: str, item: str, concept: str) -> InputError:
    return InputError(f'{place}: item "{item}" is both 1 and 0 for "{concept}". Keep one row.')


def one_label_each(human_labels: DataFrame, place: str) -> DataFrame:
    """From `concept, id` and a boolean `label` to `concept, id, trusted`, which is 1 or -1."""
    pairs = human_labels.groupBy("concept", "id").agg(F.min("label").alias("all"), F.max("label").alias("any"))
    if both := pairs.where(F.col("all") != F.col("any")).first():
        raise contradiction(place, both.id, both.concept)
    return pairs.select("concept", "id", F.when(F.col("all"), 1).otherwise(-1).alias("trusted"))


def _joined(labels: DataFrame, trusted: DataFrame | None, sample: Sample) -> DataFrame:
    """A row for each labelled pair of item and concept, with the item's `row` in the negative sample, if any."""
    expansion = F.when(F.col("matcher").isin(*EXPANSIONS), F.col("term")).alias("expansion")
    optional = (
        (F.col(name) if name in labels.columns else F.lit(None)).cast(kind).alias(name)
        for name, kind in _OPTIONAL.items()
    )
    labels = labels.select("concept", "id", F.col("score").alias("confidence"), expansion, *optional, *UPLOAD_KEYS)
    if trusted is None:
        labels = labels.withColumn("trusted", F.lit(0))
    else:
        twins = {name: f"trusted_{name}" for name in UPLOAD_KEYS}
        labels = labels.join(trusted.withColumnsRenamed(twins | {"stamp": "human_stamp"}), ["concept", "id"], "full")
        labels = labels.withColumns({name: F.coalesce(name, twin) for name, twin in twins.items()}).drop(
            *twins.values()
        )
    stamp = F.xxhash64(
        *(name for name in ("id", "trusted", "expansion", "stamp", "human_stamp") if name in labels.columns)
    )
    labels = labels.fillna({"confidence": 0.0, "trusted": 0}).withColumn("stamp", stamp).drop("human_stamp")
    return labels.join(F.broadcast(from_arrow(labels.sparkSession, sample.current)), "id", "left")


def capped(labels: DataFrame, cap: int | None, seed: int) -> DataFrame:
    """Adds whether a label is `kept`. Those beyond the cap still keep their items from being negatives."""
    if not cap:
        return labels.withColumn("kept", F.lit(True))
    tied = labels.withColumn("tie", sampling_key(seed, "cap")).repartition("concept").sortWithinPartitions("concept")
    best = or_empty(tied).mapInArrow(partial(best_of_each, cap), tied.schema).drop("tie")
    masked = labels.where("row is not null")
    return best.withColumn("kept", F.lit(True)).unionByName(masked.withColumn("kept", F.lit(False)))
