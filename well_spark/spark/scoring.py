"""Every detector on every item, keeping the rows that are asked for; and how good those scores are."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from scipy.special import expit, logit

from well_spark.detectors import Detectors
from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.bags import Bags
from well_spark.learning.top import Pairs, Sieve, likeliest
from well_spark.spark.cluster import Batches
from well_spark.spark.features import Features
from well_spark.spark.matching import has_times
from well_spark.text.terms import EXPANSIONS
from well_spark.vectors import bags_in, unpack

CUTOFFS = (3, 5, 10)
_ITEMS_AT_ONCE = 1024


class Items(NamedTuple):
    """A batch after the shared step."""

    segments: Bags
    columns: pa.RecordBatch  # `id`, and their `own_words` if these count


class Scored(NamedTuple):
    ids: pa.Array
    scores: Floats
    with_text: Floats | None
    spoken: Bools | None = None


Work = Callable[[Iterator[Items]], Batches]


class Limits(NamedTuple):
    top_per_concept: int | None = None
    top_per_item: int | None = None
    min_score: float | None = None
    min_probability: float | None = None

    def least(self, detectors: Detectors) -> Floats:
        slopes, intercepts, _ = detectors.curves
        by_chance = (logit(self.min_probability or 0.0) - intercepts) / slopes
        return np.maximum(by_chance, -np.inf if self.min_score is None else self.min_score)


def own_words(items: DataFrame) -> DataFrame:
    """From scanned items to each one's `id`, its `words`, and the concepts that it has `named` or `spoken` of."""
    columns = {"named": named_in(F.col("matches"))}
    if has_times(items):
        columns["spoken"] = named_in(F.filter("matches", lambda one: F.size(one["times"]) > 0))
    return items.select("id", "words", *(column.alias(name) for name, column in columns.items()))


def named_in(matches: Column) -> Column:
    return F.filter(matches, lambda one: (one["score"] > 0) & ~one["matcher"].isin(*EXPANSIONS))["concept"]


def merged(texts: DataFrame) -> DataFrame:
    """Own words, where an id may be on several rows."""
    lists = (F.flatten(F.collect_list(name)).alias(name) for name in texts.columns[2:])
    return texts.groupBy("id").agg(F.concat_ws(" ", F.collect_list("words")).alias("words"), *lists)


def map_items(
    features: Features, only: DataFrame | None, texts: DataFrame | None, detectors: Detectors, work: Work, schema: str
) -> DataFrame:
    """What `work` makes of batches of items. `texts` are their `own_words`, if these are to count."""
    if texts is None:
        return features.map(lambda batches: work(items_of(detectors, batches)), schema, only)
    # Only the short rows of the shared step are shuffled.
    rows = features.packed(only, detectors.shared.apply).hint("merge").join(texts, "id", "left")
    is_timed = features.segments > 0
    return rows.mapInArrow(lambda batches: work(items_of(detectors, batches, is_timed)), schema)


def items_of(detectors: Detectors, batches: Batches, is_timed: bool = False) -> Iterator[Items]:
    """From raw `features` or a shared step's `vector`."""
    for whole in batches:
        for batch in (whole.slice(start, _ITEMS_AT_ONCE) for start in range(0, len(whole), _ITEMS_AT_ONCE)):
            if "vector" in batch.schema.names:
                yield Items(unpack(batch["vector"], detectors.weights.shape[1], is_timed), batch)
            else:
                raw = bags_in(batch, detectors.catalogue.features.width)
                yield Items(raw._replace(rows=detectors.shared.apply(raw.rows)), batch)


def scores_of(detectors: Detectors, items: Items) -> Scored:
    """All scores of a few detectors."""
    scores, batch = detectors.weigh_items(items.segments), items.columns
    if "words" not in batch.schema.names:
        return Scored(batch["id"], scores, None)
    spoken = _marked(detectors, batch["spoken"]) if "spoken" in batch.schema.names else None
    return Scored(batch["id"], scores, with_text(detectors, scores, batch["words"], batch["named"]), spoken)


def with_text(detectors: Detectors, scores: Floats, words: pa.Array, named: pa.Array) -> Floats:
    return detectors.with_text(scores, words.fill_null(""), _marked(detectors, named))


def _marked(detectors: Detectors, names: pa.Array) -> Bools:
    marked = np.zeros((len(names), len(detectors.bias)), bool)
    marked.flat[_places({name: at for at, name in enumerate(detectors.concepts)}, names)] = True
    return marked


def _places(columns: dict[str, int], names: pa.Array) -> Ints:
    """In a flat matrix of items × concepts."""
    column = np.array([columns.get(name, -1) for name in names.flatten().to_pylist()], np.int64)
    item = np.repeat(np.arange(len(names)), pc.list_value_length(names).fill_null(0))
    return (item * len(columns) + column)[column >= 0]


def score_schema(has_text: bool) -> str:
    return "id string, concept string, score float, probability float, shows boolean" + ", with_text float" * has_text


def scored(
    features: Features, only: DataFrame | None, texts: DataFrame | None, detectors: Detectors, limits: Limits
) -> DataFrame:
    schema = score_schema(texts is not None)
    scores = map_items(features, only, texts, detectors, partial(score_rows, detectors, limits), schema)
    return best_of_concepts(scores, limits.top_per_concept) if limits.top_per_concept else scores


def best_of_concepts(scores: DataFrame, count: int) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("concept").orderBy(F.desc("score"), "id"))
    return scores.withColumn("place", place).where(F.col("place") <= count).drop("place")


def score_rows(detectors: Detectors, limits: Limits, batches: Iterator[Items]) -> Batches:
    """With `top_per_concept`, these are all that may be among the best."""
    names, (slopes, intercepts, thresholds) = pa.array(detectors.concepts), detectors.curves
    sieve = Sieve(limits.least(detectors), limits.top_per_concept)
    places = {name: at for at, name in enumerate(detectors.concepts)}
    for segments, batch in batches:
        tiles, has_words = detectors.tiles(segments), "words" in batch.schema.names
        if has_words:
            expected, named = detectors.expected(batch["words"].fill_null("")), _places(places, batch["named"])
        found: Iterable[Pairs] = sieve.of_tiles(tiles)
        if limits.top_per_item:
            found = [sieve.of_pairs(likeliest(tiles, slopes, intercepts, limits.top_per_item))]
        for item, concept, score in found:
            columns = {"id": batch["id"].take(item), "concept": names.take(concept), "score": score}
            columns["probability"] = expit(score * slopes[concept] + intercepts[concept])
            columns["shows"] = score >= thresholds[concept]
            if has_words:
                fits = _products(expected, detectors.weights, item, concept)
                columns["with_text"] = score + detectors.said(
                    fits, np.isin(item * len(names) + concept, named), concept
                )
            yield pa.record_batch(columns)


def _products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """Some entries of left @ right.T. Past a share of them, computing all is the cheaper."""
    first, last = columns.min(initial=len(right)), columns.max(initial=0)
    if 32 * len(rows) > len(left) * (last - first) >= 0:
        return (left @ right[first : last + 1].T)[rows, columns - first]
    return np.einsum("ij,ij->i", left[rows], right[columns])


def scored_segments(timelines: Features, only: DataFrame | None, detectors: Detectors, limits: Limits) -> DataFrame:
    """Of the limits, only the least score and probability apply."""
    schema = "id string, concept string, start double, end double, score float"
    return map_items(timelines, only, None, detectors, partial(_segment_rows, detectors, limits), schema)


def _segment_rows(detectors: Detectors, limits: Limits, batches: Iterator[Items]) -> Batches:
    names, sieve = pa.array(detectors.concepts), Sieve(limits.least(detectors), None)
    for items, batch in batches:
        timed = np.flatnonzero(~np.isnan(items.spans[:, 0]))
        owners, spans = np.repeat(np.arange(len(batch)), items.sizes)[timed], items.spans[timed].astype(float).round(3)
        for row, concept, score in sieve.of_tiles(detectors.tiles(Bags(items.rows[timed]))):
            columns = {"id": batch["id"].take(owners[row]), "concept": names.take(concept)}
            yield pa.record_batch(columns | {"start": spans[row, 0], "end": spans[row, 1], "score": score})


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
