"""Every detector on every item, keeping the rows that are asked for; and how good those scores are."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import Batches
from well_spark.learning.arrays import Bools
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Decisions, Items, Limits, decide
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import unpack

CUTOFFS = (3, 5, 10)
TAG_SCHEMA = "id string, concept string"
SEGMENT_SCHEMA = "id string, concept string, start double, end double, score float"
_ITEMS_AT_ONCE = 1024


def items_in(detectors: Detectors, batches: Batches, most: int = _ITEMS_AT_ONCE) -> Iterator[Items]:
    """From packed rows, with any other columns of `Items`."""
    for whole in batches:
        for batch in (whole.slice(start, most) for start in range(0, len(whole), most)):
            others = {name: batch[name] for name in batch.schema.names if name in Items._fields}
            yield Items(unpack(batch["vector"], detectors.weights.shape[1]), **others)


def score_schema(has_text: bool) -> str:
    return "id string, concept string, score float, probability float, shows boolean" + ", with_text float" * has_text


def score_rows(detectors: Detectors, limits: Limits, batches: Batches) -> Batches:
    """With `top_per_concept`, these are all that may be among the best."""
    names, score_filter = pa.array(detectors.concepts), limits.score_filter(detectors)
    for items in items_in(detectors, batches):
        for found in decide(detectors, items).within(score_filter, limits.top_per_item):
            columns = {"id": items.id.take(found.pairs.item), "concept": names.take(found.pairs.concept)}
            wanted = ("score", "probability", "shows", *["with_text"] * (items.words is not None))
            yield pa.record_batch(columns | {name: getattr(found, name) for name in wanted})


def tag_rows(
    detectors: Detectors, batches: Batches, chosen: Callable[[Decisions], Bools] = lambda some: some.is_tag
) -> Batches:
    names = pa.array(detectors.concepts)
    for items in items_in(detectors, batches):
        item, concept, _ = decide(detectors, items).tags(chosen).pairs
        yield pa.record_batch({"id": items.id.take(item), "concept": names.take(concept)})


def best_of_concepts(scores: DataFrame, count: int) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("concept").orderBy(F.desc("score"), "id"))
    return scores.withColumn("place", place).where(F.col("place") <= count).drop("place")


def segment_rows(detectors: Detectors, limits: Limits, batches: Batches) -> Batches:
    """Of the limits, only the least score and probability apply."""
    names, score_filter = pa.array(detectors.concepts), limits._replace(top_per_concept=None).score_filter(detectors)
    for rows, ids, *_ in items_in(detectors, batches):
        timed = np.flatnonzero(~np.isnan(rows.spans[:, 0]))
        owners, spans = np.repeat(np.arange(len(ids)), rows.sizes)[timed], rows.spans[timed].astype(float).round(3)
        for found in decide(detectors, Items(Bags(rows.rows[timed]))).within(score_filter):
            row, concept, score = found.pairs
            columns = {"id": ids.take(owners[row]), "concept": names.take(concept)}
            yield pa.record_batch(columns | {"start": spans[row, 0], "end": spans[row, 1], "score": score})


def count_tags(tags: DataFrame, truth: DataFrame) -> dict[str, tuple[int, int]]:
    """How many tags each concept has, and how many of them are right."""
    marked = tags.join(truth.withColumn("hit", F.lit(1)), ["id", "concept"], "left")
    return {row[0]: (row[1], row[2]) for row in marked.groupBy("concept").agg(F.count("*"), F.count("hit")).collect()}


def measure(scores: DataFrame, truth: DataFrame) -> dict[str, dict[str, float]]:
    """Tied scores share one precision, as in scikit-learn. A true item with no score is never retrieved."""
    marked = scores.join(truth.withColumn("hit", F.lit(1)), ["id", "concept"], "left").fillna({"hit": 0})
    by_concept = Window.partitionBy("concept")
    marked = marked.withColumn("place", F.row_number().over(by_concept.orderBy(F.desc("score"), "id")))
    marked = marked.withColumn("precision", F.avg("hit").over(by_concept.orderBy(F.desc("score"))))
    sums = (
        marked.where("hit = 1")
        .groupBy("concept")
        .agg(
            F.sum("precision").alias("precisions"),
            *(F.count_if(F.col("place") <= k).alias(f"top{k}") for k in CUTOFFS),
        )
    )
    totals = truth.groupBy("concept").agg(F.count("*").alias("positives")).join(sums, "concept", "left").fillna(0)
    return {
        row.concept: {
            "ap": row.precisions / row.positives,
            **{f"p_at_{k}": row[f"top{k}"] / k for k in CUTOFFS},
            "positives": row.positives,
        }
        for row in totals.collect()
    }
