"""Counts each concept's labels, and caps them."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.core.errors import InputError, none_trainable
from well_spark.dataframes.cluster import Batches, from_arrow
from well_spark.dataframes.columns import or_empty
from well_spark.dataframes.hashing import UPLOAD_KEYS
from well_spark.dataframes.sampling import sampling_key
from well_spark.learning.detector.labels import best_labels, most_labels, why_untrainable
from well_spark.learning.settings import TrainSettings
from well_spark.text.terms import EXPANSIONS
from well_spark.training.sample import Sample

# Where a label was matched, and the version of what it rests on, if it says so.
_TOLD = {"field": "string", "times": "array<double>", "stamp": "long"}


class LabelCounts(NamedTuple):
    """One concept's labels, in numbers."""

    concept: str
    labels: int = 0
    matches: int = 0  # training items with features and a web label
    masked: int = 0  # background items that are no negatives
    confirmed: int = 0  # trusted positives
    refuted: int = 0
    digest: int = 0  # of their stamps
    inner_digest: int = 0  # of those of the marks, and of the labels of background items
    kept: int = 0
    has_enough: bool = True  # labels to learn from

    @property
    def outside(self) -> int:
        """The most that are kept, and are not in the background."""
        return min(self.labels - self.masked, self.kept)


def one_label_each(human_labels: DataFrame, place: str) -> DataFrame:
    """From `concept, id` and a boolean `label` to `concept, id, trusted`, which is 1 or -1."""
    pairs = human_labels.groupBy("concept", "id").agg(F.min("label").alias("all"), F.max("label").alias("any"))
    if both := pairs.where(F.col("all") != F.col("any")).first():
        raise InputError(f'{place}: item "{both.id}" is both 1 and 0 for "{both.concept}". Keep one row.')
    return pairs.select("concept", "id", F.when(F.col("all"), 1).otherwise(-1).alias("trusted"))


def with_human_labels(labels: DataFrame, trusted: DataFrame | None, sample: Sample) -> DataFrame:
    """Rows `concept, id, confidence, trusted, expansion, field, times, stamp`, and the `row` in the background.

    Both inputs have their items' UPLOAD_KEYS, and so has the result.
    """
    expansion = F.when(F.col("matcher").isin(*EXPANSIONS), F.col("term")).alias("expansion")
    told = (
        (F.col(name) if name in labels.columns else F.lit(None)).cast(kind).alias(name) for name, kind in _TOLD.items()
    )
    labels = labels.select("concept", "id", F.col("score").alias("confidence"), expansion, *told, *UPLOAD_KEYS)
    if trusted is None:
        labels = labels.withColumn("trusted", F.lit(0))
    else:
        twins = {name: f"trusted_{name}" for name in UPLOAD_KEYS}
        labels = labels.join(trusted.withColumnsRenamed(twins | {"stamp": "marked"}), ["concept", "id"], "full")
        labels = labels.withColumns({name: F.coalesce(name, twin) for name, twin in twins.items()}).drop(
            *twins.values()
        )
    stamp = F.xxhash64(*(name for name in ("id", "trusted", "expansion", "stamp", "marked") if name in labels.columns))
    labels = labels.fillna({"confidence": 0.0, "trusted": 0}).withColumn("stamp", stamp).drop("marked")
    return labels.join(F.broadcast(from_arrow(labels.sparkSession, sample.current)), "id", "left")


def totals_of(labels: DataFrame) -> list[LabelCounts]:
    totals = labels.groupBy("concept").agg(
        F.count("*"),
        F.count_if(F.col("confidence") > 0),
        F.count("row"),
        F.count_if(F.col("trusted") > 0),
        F.count_if(F.col("trusted") < 0),
        F.bit_xor("stamp"),
        F.bit_xor(F.expr("if(trusted != 0 or row is not null, stamp, 0)")),
    )
    return [LabelCounts(*row) for row in totals.collect()]


def trainable_concepts(
    names: Sequence[str], totals: Sequence[LabelCounts], sample: Sample, settings: TrainSettings
) -> tuple[list[LabelCounts], dict[str, str]]:
    """The concepts that get a detector, and why each other one does not."""
    found, trainable, skipped = {one.concept: one for one in totals}, [], {}
    for one in (found.get(name, LabelCounts(name)) for name in names):
        reason = why_untrainable(
            one.labels, one.confirmed, one.refuted, one.masked, sample.negative_sample, settings.min_matches
        )
        if reason and sample.preprocessing.zero_shot_head is None:
            skipped[one.concept] = reason
        else:
            kept = min(one.labels, most_labels(settings, sample.negative_sample))
            trainable.append(one._replace(kept=kept, has_enough=not reason))
    if not trainable:
        raise none_trainable(skipped)
    return trainable, skipped


def capped(labels: DataFrame, concepts: Sequence[LabelCounts], seed: int) -> DataFrame:
    """Adds whether a label is `kept`. Those beyond the cap still keep their items from the negatives."""
    if not (most := max((one.kept for one in concepts if one.labels > one.kept), default=0)):
        return labels.withColumn("kept", F.lit(True))
    together = (
        labels.withColumn("tie", sampling_key(seed, "cap")).repartition("concept").sortWithinPartitions("concept")
    )
    kept = (
        or_empty(together).mapInArrow(partial(_best, most), together.schema).drop("tie").withColumn("kept", F.lit(True))
    )
    return kept.unionByName(labels.where("row is not null").withColumn("kept", F.lit(False)))


def _best(most: int, batches: Batches) -> Batches:
    """Each concept's labels come in a row, and are never held whole."""
    runs = (
        (name, batch.slice(end - count, count))
        for batch in batches
        for names, counts in [[part.to_pylist() for part in pc.value_counts(batch["concept"]).flatten()]]
        for name, count, end in zip(names, counts, np.cumsum(counts), strict=True)
    )
    for _, own in groupby(runs, lambda run: run[0]):
        held: list[pa.RecordBatch] = []
        for _, run in own:
            some = pa.Table.from_batches([*held, run])
            confidence, trusted, ties = (np.asarray(some[name]) for name in ("confidence", "trusted", "tie"))
            held = some.take(
                best_labels(confidence, trusted, np.asarray(some["expansion"].is_valid()), ties, most)
            ).to_batches()
        yield from held
