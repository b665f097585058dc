"""Draws the negative sample from the training items, and learns the preprocessing from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from well_spark.core.errors import InputError
from well_spark.core.provenance import Provenance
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
from well_spark.learning.preprocessing.step import Preprocessing, TextEmbeddings, Words
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.text.topics import sample_characters, words_of_sample


class Plan(NamedTuple):
    """What to train."""

    concepts: Sequence[str]
    features: Provenance
    settings: TrainSettings
    seed: int
    text_embeddings: TextEmbeddings | None = None
    questions: int = 0  # how many items to propose for human labels, for each concept


@dataclass(frozen=True)
class Sample:
    items: pa.Table  # those of the negative sample, in the order in which they were drawn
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


class Gatherable(Protocol):
    """The items' raw features."""

    @property
    def segments(self) -> float:
        """Their mean number in an item, or 0 where each item is one vector."""

    def gather(self, ids: pa.Array, transform: Transform, segments: int) -> Bags:
        """The transformed features of some items, in their order, with at most so many segments each."""


class Population(NamedTuple):
    """The items to learn from, wherever they are."""

    features: Gatherable
    size: int
    # The first items by their sampling keys: `id`, any `weight`, and `length` if labels were matched in their text.
    first: Callable[[int], pa.Table]
    words: Callable[[pa.Array, int], pa.Table] | None  # some items' `id, words`, up to so many characters a row
    matches: Callable[[pa.Array], pa.Table]  # some items' `id, concept`, without those of expansion terms


def draw_sample(plan: Plan, population: Population) -> Sample:
    if not population.size:
        raise InputError("No training item has features. Check the `split` column, and the `share` to learn from.")
    settings, widths = plan.settings, plan.features.widths
    reference_words = plan.text_embeddings.reference_words if plan.text_embeddings else None
    budget = budget_of(settings, widths, reference_words, population.size, population.features.segments)
    first = population.first(budget.items)
    absence = absence_of(first["length"].to_numpy()) if "length" in first.column_names else np.ones(len(first), "f4")
    if "weight" in first.column_names:
        absence *= first["weight"].to_numpy()
    drawn = _Drawn(first["id"].combine_chunks(), population)
    preprocessing, negative_sample = draw_negative_sample(
        drawn, absence, population.size, widths, budget, reference_words, settings, plan.seed
    )
    return Sample(first[: len(negative_sample.absence)], negative_sample, preprocessing, budget.segments)


@dataclass(frozen=True)
class _Drawn:
    ids: pa.Array
    population: Population

    def rows(self, start: int, stop: int, segments: int, transform: Transform) -> Bags:
        return self.population.features.gather(self.ids[start:stop], transform, segments)

    def words(self, count: int) -> Words | None:
        if self.population.words is None:
            return None
        found = self.population.words(self.ids[:count], sample_characters(count))
        found = found.group_by("id").aggregate([("words", "max")])
        places = pc.index_in(self.ids[:count], found["id"].combine_chunks())
        return words_of_sample(found["words_max"].take(places).combine_chunks())

    def matches(self, count: int) -> relations.Matches | None:
        labels = self.population.matches(self.ids[:count])
        counts = (part.to_pylist() for part in pc.value_counts(labels["concept"]).flatten())
        if not (names := commonest(dict(zip(*counts, strict=True)))):
            return None
        labels = labels.filter(pc.field("concept").isin(names))
        places = [pc.index_in(labels[key], among) for key, among in (("id", self.ids), ("concept", pa.array(names)))]
        ones = np.ones(len(labels), np.float32)
        return relations.Matches(names, sparse.csc_matrix((ones, tuple(map(np.asarray, places))), (count, len(names))))
