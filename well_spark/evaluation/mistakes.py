"""Sets the exported tags against the truth: how many are right, the surest mistakes, and the confused concepts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.learning.arrays import Bools, Ints
from well_spark.model.decisions import Decisions, decide
from well_spark.model.detectors import Detectors

SCHEMA = "id string, concept string, probability double, is_tag boolean, is_true boolean"
MOST_LISTED, MOST_EACH = 20, 5  # in all, and for each concept
_ITEMS_AT_ONCE = 1024


class Mistake(BaseModel):
    id: str
    concept: str
    probability: float


class Confusion(BaseModel):
    """So many `items` lack the tag of their true `concept`, and wrongly have the tag `taken_for`."""

    concept: str
    taken_for: str
    items: int
    example: str  # the id with the surest wrong tag


class Mistakes(BaseModel):
    confusions: list[Confusion] = []
    false_positives: list[Mistake] = []
    misses: list[Mistake] = []


@dataclass
class Tally:
    """Of one concept. Its `examples` are its surest false positives and misses, as `id, probability`."""

    tags: int = 0
    right_tags: int = 0
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {"false_positives": [], "misses": []})


def judged_rows(
    detectors: Detectors, is_taken: Callable[[Decisions], Bools], evaluated: Sequence[str], batches: Batches
) -> Batches:
    """Yields a row of SCHEMA for each pair that is a tag or true. Each item has its true concepts as `truth`."""
    names = pa.array(detectors.concepts)
    counts = np.asarray(pc.is_in(names, pa.array(evaluated)))

    def is_true(places: Ints, some: Decisions) -> Bools:
        return np.isin(some.pairs.item * len(names) + some.pairs.concept, places)

    def is_judged(places: Ints, some: Decisions) -> Bools:
        return (is_taken(some) | is_true(places, some)) & counts[some.pairs.concept]

    for batch in (whole.slice(at, _ITEMS_AT_ONCE) for whole in batches for at in range(0, len(whole), _ITEMS_AT_ONCE)):
        (items,), truth = items_in(detectors, iter([batch]), _ITEMS_AT_ONCE), batch["truth"]
        item = np.repeat(np.arange(len(batch)), pc.list_value_length(truth).fill_null(0))
        column = np.asarray(pc.index_in(truth.flatten(), names).fill_null(-1))
        places = (item * len(names) + column)[column >= 0]
        found = decide(detectors, items).tags(partial(is_judged, places))
        columns = {"id": items.id.take(found.pairs.item), "concept": names.take(found.pairs.concept)}
        facts = {"probability": found.probability_with_text, "is_tag": is_taken(found)}
        yield pa.record_batch(columns | facts | {"is_true": is_true(places, found)})


def tally(judged: DataFrame) -> Mapping[str, Tally]:
    found = defaultdict[str, Tally](Tally)
    counts = judged.where("is_tag").groupBy("concept").agg(F.count("*"), F.count_if("is_true"))
    found |= {concept: Tally(tags, right) for concept, tags, right in counts.collect()}
    doubt = F.when(F.col("is_tag"), -F.col("probability")).otherwise(F.col("probability"))
    place = F.row_number().over(Window.partitionBy("concept", "is_tag").orderBy(doubt, "id"))
    wrong = judged.where("is_tag != is_true").withColumn("place", place).where(F.col("place") <= MOST_EACH)
    for row in sorted(wrong.collect(), key=lambda row: row.place):
        example = {"id": row.id, "probability": float(f"{row.probability:.6g}")}
        found[row.concept].examples["false_positives" if row.is_tag else "misses"].append(example)
    return found


def surest(tallies: Mapping[str, Tally]) -> dict[str, list[Mistake]]:
    """Picks them from each concept's own, so that no one concept fills a list."""

    def of_all(kind: str, sign: int) -> list[Mistake]:
        found = (Mistake(concept=name, **one) for name, own in tallies.items() for one in own.examples[kind])
        return sorted(found, key=lambda one: (sign * one.probability, one.concept))[:MOST_LISTED]

    return {"false_positives": of_all("false_positives", -1), "misses": of_all("misses", 1)}


def confusions(judged: DataFrame) -> list[Confusion]:
    """Returns the commonest. An item that has its true tag too is no confusion, only a false positive."""
    missed = judged.where("not is_tag").select("id", "concept")
    wrong = judged.where("not is_true").selectExpr("id", "concept taken_for", "-probability doubt")
    example = F.min(F.struct("doubt", "id"))["id"].alias("example")
    pairs = missed.join(wrong, "id").groupBy("concept", "taken_for").agg(F.count("*").alias("items"), example)
    commonest = pairs.orderBy(F.desc("items"), "concept", "taken_for").limit(MOST_LISTED)
    return [Confusion(**row.asDict()) for row in commonest.collect()]
