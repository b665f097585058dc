"""Every detector on every item, keeping the rows that are asked for; and how good those scores are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.detectors import Detectors
from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.bags import Bags
from well_spark.spark.cluster import Batches
from well_spark.spark.features import Features
from well_spark.spark.matching import has_times
from well_spark.text.terms import LEADS
from well_spark.vectors import bags_in, batch_rows, unpack

CUTOFFS = (3, 5, 10)
_SCHEMA = "id string, concept string, score float, probability float, shows boolean"


class Scored(NamedTuple):
    ids: pa.Array
    scores: Floats
    with_text: Floats | None
    spoken: Bools | None = None


Work = Callable[[Iterator[Scored]], Batches]


class Limits(NamedTuple):
    top_per_concept: int | None = None
    top_per_item: int | None = None
    min_score: float | None = None
    min_probability: float | None = None


def own_words(items: DataFrame) -> DataFrame:
    """From scanned items to each one's `id`, its `words`, and the concepts that it has `named` or `spoken` of."""
    columns = {"named": named_in(F.col("matches"))}
    if has_times(items):
        columns["spoken"] = named_in(F.filter("matches", lambda one: F.size(one["times"]) > 0))
    return items.select("id", "words", *(column.alias(name) for name, column in columns.items()))


def named_in(matches: Column) -> Column:
    return F.filter(matches, lambda one: (one["score"] > 0) & ~one["matcher"].isin(*LEADS))["concept"]


def merged(texts: DataFrame) -> DataFrame:
    """Own words, where an id may be on several rows."""
    lists = (F.flatten(F.collect_list(name)).alias(name) for name in texts.columns[2:])
    return texts.groupBy("id").agg(F.concat_ws(" ", F.collect_list("words")).alias("words"), *lists)


def map_scores(
    features: Features, only: DataFrame | None, texts: DataFrame | None, detectors: Detectors, work: Work, schema: str
) -> DataFrame:
    """What `work` makes of batches of scored items. `texts` are their `own_words`, if these are to count."""
    if texts is None:
        return features.map(lambda batches: work(scores_of(detectors, batches)), schema, only)
    # Only the short rows of the shared step are shuffled.
    rows = features.packed(only, detectors.shared.apply).hint("merge").join(texts, "id", "left")
    is_timed = features.segments > 0
    return rows.mapInArrow(lambda batches: work(scores_of(detectors, batches, is_timed)), schema)


def scores_of(detectors: Detectors, batches: Batches, is_timed: bool = False) -> Iterator[Scored]:
    """From raw `features` or a shared step's `vector`, with or without own words."""
    for whole in batches:
        for start in range(0, len(whole), step := batch_rows(4 * len(detectors.weights))):
            batch = whole.slice(start, step)
            if "vector" in batch.schema.names:
                items = unpack(batch["vector"], detectors.weights.shape[1], is_timed)
            else:
                items = _projected(detectors, batch)
            scores = detectors.weigh_items(items)
            if "words" not in batch.schema.names:
                yield Scored(batch["id"], scores, None)
                continue
            spoken = _marked(detectors, batch["spoken"]) if "spoken" in batch.schema.names else None
            yield Scored(batch["id"], scores, with_text(detectors, scores, batch["words"], batch["named"]), spoken)


def _projected(detectors: Detectors, batch: pa.RecordBatch) -> Bags:
    items = bags_in(batch, detectors.catalogue.features.width)
    return items._replace(rows=detectors.shared.apply(items.rows))


def with_text(detectors: Detectors, scores: Floats, words: pa.Array, named: pa.Array) -> Floats:
    return detectors.with_text(scores, words.fill_null(""), _marked(detectors, named))


def _marked(detectors: Detectors, names: pa.Array) -> Bools:
    column = pc.index_in(names.flatten(), pa.array(detectors.concepts)).fill_null(-1).to_numpy()
    marked = np.zeros((len(names), len(detectors.bias) + 1), bool)  # the last takes concepts without a detector
    marked[np.repeat(np.arange(len(names)), pc.list_value_length(names).fill_null(0)), column] = True
    return marked[:, :-1]


def scored(
    features: Features, only: DataFrame | None, texts: DataFrame | None, detectors: Detectors, limits: Limits
) -> DataFrame:
    schema = _SCHEMA if texts is None else f"{_SCHEMA}, with_text float"
    scores = map_scores(features, only, texts, detectors, partial(_rows, detectors, limits), schema)
    if limits.top_per_concept:
        place = F.row_number().over(Window.partitionBy("concept").orderBy(F.desc("score"), "id"))
        scores = scores.withColumn("place", place).where(F.col("place") <= limits.top_per_concept).drop("place")
    return scores


def _rows(detectors: Detectors, limits: Limits, batches: Iterator[Scored]) -> Batches:
    names = pa.array(detectors.concepts)
    best: Floats = np.empty((0, len(names)), np.float32)
    floor = np.full(len(names), -np.inf)
    for ids, scores, informed, _ in batches:
        probabilities = detectors.probabilities(scores)
        kept = _wanted(scores, probabilities, limits)
        if top := limits.top_per_concept:
            # Only what is among this task's best so far can be among the best of all.
            best = np.concatenate([best, np.where(kept, scores, -np.inf)])
            if len(best) > 2 * top:
                best = np.partition(best, -top, axis=0)[-top:]
                floor = best.min(axis=0)
            kept &= scores >= floor
        item, concept = np.nonzero(kept)
        columns = {"id": ids.take(item), "concept": names.take(concept), "score": scores[kept]}
        columns |= {"probability": probabilities[kept], "shows": scores[kept] >= detectors.thresholds[concept]}
        yield pa.record_batch(columns if informed is None else columns | {"with_text": informed[kept]})


def scored_segments(timelines: Features, only: DataFrame | None, detectors: Detectors, limits: Limits) -> DataFrame:
    """Of the limits, only the least score and probability apply."""
    schema = "id string, concept string, start double, end double, score float"
    return timelines.map(partial(_segment_rows, detectors, limits._replace(top_per_item=None)), schema, only)


def _segment_rows(detectors: Detectors, limits: Limits, batches: Batches) -> Batches:
    names, step = pa.array(detectors.concepts), batch_rows(4 * len(detectors.weights))
    for batch in batches:
        items = _projected(detectors, batch)
        item, timed = np.repeat(np.arange(len(batch)), items.sizes), np.flatnonzero(~np.isnan(items.spans[:, 0]))
        for some in np.split(timed, range(step, len(timed), step)):
            scores = detectors.weigh(items.rows[some])
            row, concept = np.nonzero(kept := _wanted(scores, detectors.probabilities(scores), limits))
            start, end = items.spans[some[row]].astype(np.float64).round(3).T
            ids, concepts = batch["id"].take(item[some[row]]), names.take(concept)
            yield pa.record_batch({"id": ids, "concept": concepts, "start": start, "end": end, "score": scores[kept]})


def _wanted(scores: Floats, probabilities: Floats, limits: Limits) -> Bools:
    kept = np.ones(scores.shape, bool)
    if limits.top_per_item and limits.top_per_item < scores.shape[1]:
        # Scores of two concepts are not on one scale; probabilities are.
        others = np.argpartition(-probabilities, limits.top_per_item, axis=1)[:, limits.top_per_item :]
        np.put_along_axis(kept, others, False, axis=1)
    if limits.min_score is not None:
        kept &= scores >= limits.min_score
    if limits.min_probability is not None:
        kept &= probabilities >= limits.min_probability
    return kept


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
