"""Chooses each concept's labels, and counts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.errors import InputError, none_trainable
from well_spark.learning.background import most_matches, why_untrainable
from well_spark.learning.settings import TrainSettings
from well_spark.spark.cluster import JobGroup
from well_spark.spark.sampling import sampling_key
from well_spark.spark.training.sample import Sample
from well_spark.text.terms import EXPANSIONS

_TOLD = {"field": "string", "times": "array<double>"}  # where a label was matched, if it says so


@dataclass(frozen=True)
class Census:
    """One concept's labels, in numbers."""

    concept: str
    matches: int = 0  # training items with features and a web label
    positives: int = 0
    kept: int = 0
    outside: int = 0  # kept, and not in the background
    masked: int = 0  # background items that are no negatives
    refuted: int = 0  # trusted negatives
    digest: int = 0
    marks: int = 0  # the digest of its trusted labels
    has_enough: bool = True  # labels to learn from


def one_verdict_each(marks: DataFrame, place: str) -> DataFrame:
    """From `concept, id` and a boolean `label` to `concept, id, trusted`, which is 1 or -1."""
    pairs = marks.groupBy("concept", "id").agg(F.min("label").alias("all"), F.max("label").alias("any"))
    if both := pairs.where(F.col("all") != F.col("any")).first():
        raise InputError(f'{place}: item "{both.id}" is both 1 and 0 for "{both.concept}". Keep one row.')
    return pairs.select("concept", "id", F.when(F.col("all"), 1).otherwise(-1).alias("trusted"))


def choose_labels(
    group: JobGroup, labels: DataFrame, trusted: DataFrame | None, sample: Sample, settings: TrainSettings, seed: int
) -> tuple[DataFrame, dict[str, Census]]:
    """Rows `concept, id, confidence, trusted, expansion, field, times, kept, row`: to learn from, or only to mask."""
    expansion = F.when(F.col("matcher").isin(*EXPANSIONS), F.col("term"))
    told = [
        (F.col(name) if name in labels.columns else F.lit(None)).cast(kind).alias(name) for name, kind in _TOLD.items()
    ]
    labels = labels.select("concept", "id", F.col("score").alias("confidence"), expansion.alias("expansion"), *told)
    labels = (
        labels.withColumn("trusted", F.lit(0)) if trusted is None else labels.join(trusted, ["concept", "id"], "full")
    )
    labels = group.keep(labels.fillna({"confidence": 0.0, "trusted": 0}).join(sample.numbered(labels), "id", "left"))
    totals = labels.groupBy("concept").agg(
        F.count_if(F.col("confidence") > 0).alias("matches"),
        F.count_if(F.col("trusted") >= 0).alias("positives"),
        F.count("*").alias("kept"),
        F.count_if(F.col("row").isNull()).alias("outside"),
        F.count("row").alias("masked"),
        F.count_if(F.col("trusted") < 0).alias("refuted"),
        F.bit_xor(F.xxhash64("id", "confidence", "trusted", "expansion", *_TOLD)).alias("digest"),
        F.bit_xor(F.when(F.col("trusted") != 0, F.xxhash64("id", "trusted")).otherwise(0)).alias("marks"),
    )
    found, most = [Census(**row.asDict()) for row in totals.collect()], most_matches(settings, sample.background)
    chosen = (
        _capped(labels, most, seed) if any(one.kept > most for one in found) else labels.withColumn("kept", F.lit(True))
    )
    return chosen, {
        one.concept: replace(one, kept=min(one.kept, most), outside=min(one.outside, most)) for one in found
    }


def triage(
    names: Sequence[str], found: dict[str, Census], sample: Sample, settings: TrainSettings
) -> tuple[list[Census], dict[str, str]]:
    """The concepts that get a detector, and why each other one does not."""
    trainable, skipped = [], {}
    for name in names:
        one = found.get(name, Census(name))
        reason = why_untrainable(one.positives, len(sample.ids) - one.masked + one.refuted, settings.min_matches)
        if reason and sample.shared.meaning is None:
            skipped[name] = reason
        else:
            trainable.append(replace(one, has_enough=not reason))
    if not trainable:
        raise none_trainable(skipped)
    return trainable, skipped


def _capped(labels: DataFrame, most: int, seed: int) -> DataFrame:
    """The most confident labels of each concept. Those beyond the cap still keep their items from the negatives."""
    best_first = [
        F.col("trusted") == 0,
        F.col("expansion").isNotNull(),
        F.desc("confidence"),
        sampling_key(seed, "cap"),
        F.col("id"),
    ]
    place = F.row_number().over(Window.partitionBy("concept").orderBy(*best_first))
    kept = labels.withColumn("place", place).where(F.col("place") <= most).drop("place")
    masks = labels.where(F.col("row").isNotNull())
    return kept.withColumn("kept", F.lit(True)).unionByName(masks.withColumn("kept", F.lit(False)))
