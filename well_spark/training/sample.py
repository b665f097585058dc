"""The shared step, on a sample of the training items."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from well_spark.dataframes.cluster import from_arrow, to_arrow
from well_spark.dataframes.features import Features
from well_spark.dataframes.sampling import hash_sample, sampling_key
from well_spark.learning.arrays import Ints
from well_spark.learning.preprocessing import relations
from well_spark.learning.preprocessing.negative_sample import (
    NegativeSample,
    Transform,
    absence_of,
    budget_of,
    commonest,
    draw_negative_sample,
)
from well_spark.learning.preprocessing.step import Preprocessing, ReferenceWords, Words
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.text.terms import EXPANSIONS
from well_spark.text.topics import sample_characters, words_of_sample


@dataclass(frozen=True)
class Sample:
    items: pa.Table  # the background's, as they were drawn
    negative_sample: NegativeSample
    preprocessing: Preprocessing
    segments: int  # the most of one item that are trained on
    stale: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # rows whose items have since changed or gone

    @property
    def ids(self) -> pa.Array:
        return self.items["id"].combine_chunks()

    @property
    def current(self) -> pa.Table:
        """`id, row` of those that are not stale."""
        rows = np.delete(np.arange(len(self.items), dtype=np.int32), self.stale)
        return pa.table({"id": self.ids.take(rows), "row": rows})


class Population(NamedTuple):
    """The items to learn from, wherever they lie."""

    size: int
    first: Callable[[int], pa.Table]  # by their sampling keys: `id`, and `length` if labels were matched in the text
    words: Callable[[pa.Array, int], pa.Table] | None  # some items' `id, words`, up to so many characters a row
    labels: Callable[[pa.Array], pa.Table]  # their `id, concept, matcher`

    @classmethod
    def of(cls, items: DataFrame, texts: DataFrame | None, labels: DataFrame, seed: int) -> "Population":
        def among(rows: DataFrame, ids: pa.Array) -> pa.Table:
            return to_arrow(rows.join(F.broadcast(from_arrow(rows.sparkSession, pa.table({"id": ids}))), "id", "semi"))

        def words(ids: pa.Array, most: int) -> pa.Table:
            assert texts is not None
            return among(texts.select("id", F.left("words", F.lit(most)).alias("words")), ids)

        size, named = items.count(), partial(among, labels.select("id", "concept", "matcher"))
        return cls(size, lambda count: hash_sample(items, count, size, seed), None if texts is None else words, named)


def in_share(rows: DataFrame, settings: TrainSettings, seed: int) -> DataFrame:
    return rows.where(sampling_key(seed, "share") <= settings.share) if settings.share < 1 else rows


def direct(labels: pa.Table) -> pa.Table:
    return labels.filter(~pc.field("matcher").isin(list(EXPANSIONS)))


def draw_sample(
    features: Features,
    population: Population,
    reference_words: ReferenceWords | None,
    settings: TrainSettings,
    seed: int,
) -> Sample | None:
    """There is no sample of no items."""
    if not population.size:
        return None
    widths = features.provenance.widths
    budget = budget_of(settings, widths, reference_words, population.size, features.segments)
    first = population.first(budget.items)
    ids, has_text = first["id"].combine_chunks(), "length" in first.schema.names
    absence = absence_of(first["length"].to_numpy()) if has_text else np.ones(len(ids), np.float32)
    drawn = _Drawn(ids, features, population)
    preprocessing, negative_sample = draw_negative_sample(
        drawn, absence, population.size, widths, budget, reference_words, settings, seed
    )
    return Sample(first[: len(negative_sample.absence)], negative_sample, preprocessing, budget.segments)


@dataclass(frozen=True)
class _Drawn:
    ids: pa.Array
    features: Features
    population: Population

    def rows(self, start: int, stop: int, segments: int, transform: Transform) -> Bags:
        return self.features.gather(self.ids[start:stop], transform, segments)

    def words(self, count: int) -> Words | None:
        if self.population.words is None:
            return None
        found = self.population.words(self.ids[:count], sample_characters(count))
        found = found.group_by("id").aggregate([("words", "max")])
        places = pc.index_in(self.ids[:count], found["id"].combine_chunks())
        return words_of_sample(found["words_max"].take(places).combine_chunks())

    def matches(self, count: int) -> relations.Matches | None:
        labels = direct(self.population.labels(self.ids[:count]))
        counts = (part.to_pylist() for part in pc.value_counts(labels["concept"]).flatten())
        if not (names := commonest(dict(zip(*counts, strict=True)))):
            return None
        labels = labels.filter(pc.field("concept").isin(names))
        places = [pc.index_in(labels[key], among) for key, among in (("id", self.ids), ("concept", pa.array(names)))]
        ones = np.ones(len(labels), np.float32)
        return relations.Matches(names, sparse.csc_matrix((ones, tuple(map(np.asarray, places))), (count, len(names))))
