"""Scores every item with every detector, in tasks, and keeps only the rows that are asked for."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import Batches
from well_spark.learning.arrays import Bools
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Decisions, Items, Limits, decide
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import unpack

TAG_SCHEMA = "id string, concept string"
SEGMENT_SCHEMA = "id string, concept string, start double, end double, score float"
_ITEMS_AT_ONCE = 1024


def items_in(detectors: Detectors, batches: Batches, most: int = _ITEMS_AT_ONCE) -> Iterator[Items]:
    """Unpacks batches of `id, vector` into at most `most` items at a time, with any other columns of `Items`."""
    for whole in batches:
        for batch in (whole.slice(start, most) for start in range(0, len(whole), most)):
            others = {name: batch[name] for name in batch.schema.names if name in Items._fields}
            yield Items(unpack(batch["vector"], detectors.weights.shape[1]), **others)


def score_schema(has_text: bool) -> str:
    return "id string, concept string, score float, probability float, shows boolean" + ", with_text float" * has_text


def score_rows(detectors: Detectors, limits: Limits, batches: Batches) -> Batches:
    """Yields rows of `score_schema`. With `top_per_concept` they are candidates for `best_of_concepts`."""
    names, score_filter = pa.array(detectors.concepts), limits.score_filter(detectors)
    for items in items_in(detectors, batches):
        for found in decide(detectors, items).within(score_filter, limits.top_per_item):
            columns = {"id": items.id.take(found.pairs.item), "concept": names.take(found.pairs.concept)}
            wanted = ("score", "probability", "shows", *["with_text"] * (items.words is not None))
            yield pa.record_batch(columns | {name: getattr(found, name) for name in wanted})


def tag_rows(
    detectors: Detectors, batches: Batches, chosen: Callable[[Decisions], Bools] = lambda some: some.is_tag
) -> Batches:
    """Yields the `id, concept` of each pair that `chosen` accepts."""
    names = pa.array(detectors.concepts)
    for items in items_in(detectors, batches):
        item, concept, _ = decide(detectors, items).tags(chosen).pairs
        yield pa.record_batch({"id": items.id.take(item), "concept": names.take(concept)})


def rank_in_concept(*order: Column | str) -> Column:
    return F.row_number().over(Window.partitionBy("concept").orderBy(*order))


def best_of_concepts(scores: DataFrame, count: int) -> DataFrame:
    return scores.withColumn("rank", rank_in_concept(F.desc("score"), "id")).where(F.col("rank") <= count).drop("rank")


def segment_rows(detectors: Detectors, limits: Limits, batches: Batches) -> Batches:
    """Yields rows of SEGMENT_SCHEMA. Of the limits, only the minimum score and probability apply."""
    names, score_filter = pa.array(detectors.concepts), limits._replace(top_per_concept=None).score_filter(detectors)
    for rows, ids, *_ in items_in(detectors, batches):
        timed = np.flatnonzero(~np.isnan(rows.spans[:, 0]))
        owners, spans = np.repeat(np.arange(len(ids)), rows.sizes)[timed], rows.spans[timed].astype(float).round(3)
        for found in decide(detectors, Items(Bags(rows.rows[timed]))).within(score_filter):
            row, concept, score = found.pairs
            columns = {"id": ids.take(owners[row]), "concept": names.take(concept)}
            yield pa.record_batch(columns | {"start": spans[row, 0], "end": spans[row, 1], "score": score})
