"""The one function that trains, for arrays, DataFrames and an output folder.

The three differ only in their `Source`, which says where items and labels come from, and in their `Store`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from well_spark.learning.preprocessing.step import ConceptContext
from well_spark.model.detectors import Detectors
from well_spark.training.assembly import Assembly
from well_spark.training.blocks import LabelCounts, trainable_concepts
from well_spark.training.sample import Plan, Sample
from well_spark.training.task import BlockTask, ConceptTask, rows_in, trained_of


class LabelTable(Protocol):
    """All concepts' labels, and the means to fit blocks of concepts where the labels are."""

    @property
    def rows(self) -> Any:
        """An Arrow table or a DataFrame."""

    def counts(self) -> list[LabelCounts]: ...

    def fit(self, task: BlockTask, add: Callable[[Any], None]) -> None:
        """Gives `add` the rows of `task.RESULT` part by part, as Arrow batches or as a DataFrame."""


class Source(Protocol):
    def sample(self, plan: Plan) -> Sample:
        """The negative sample, and the preprocessing that was learned from it."""

    def labels(self, sample: Sample) -> LabelTable: ...


class Store(Protocol):
    """Keeps each concept's fit."""

    def pending(self, concepts: list[ConceptTask], labels: LabelTable) -> list[ConceptTask]:
        """The concepts for which it holds no valid fit yet."""

    def add(self, results: Any) -> None: ...


class Outcome(NamedTuple):
    sample: Sample
    concepts: list[str]  # those that have a fit in the store
    skipped: dict[str, str]  # the others, each with the reason


def train(plan: Plan, source: Source, store: Store) -> Outcome:
    """Fits a linear detector for each concept that has enough labels, or a text embedding."""
    sample = source.sample(plan)
    labels = source.labels(sample)
    trainable, skipped = trainable_concepts(plan.concepts, labels.counts(), sample, plan.settings)
    zero_shots = sample.preprocessing.zero_shot(sample.negative_sample.embeddings, plan.text_embeddings)

    def task_of(counts: LabelCounts) -> ConceptTask:
        zero_shot, related = zero_shots.get(counts.concept), sample.preprocessing.related(counts.concept)
        return ConceptTask(counts, ConceptContext(counts.matches, counts.has_enough, zero_shot, related))

    if pending := store.pending(list(map(task_of, trainable)), labels):
        by_name = {one.counts.concept: one for one in pending}
        labels.fit(BlockTask(by_name, plan.settings, plan.seed, plan.questions), store.add)
    return Outcome(sample, [one.concept for one in trainable], skipped)


class MemoryStore:
    """The store of a fit that starts from nothing. `collect` brings a part of the results to the driver."""

    def __init__(self, collect: Callable[[Any], Iterable[pa.RecordBatch]] = iter) -> None:
        self._collect = collect
        self.fits: dict[str, dict[str, Any]] = {}

    def pending(self, concepts: list[ConceptTask], labels: LabelTable) -> list[ConceptTask]:
        return concepts

    def add(self, results: Any) -> None:
        for batch in self._collect(results):
            self.fits |= {row["concept"]: row for row in rows_in(batch)}

    def detectors(
        self, plan: Plan, outcome: Outcome, group_of: Mapping[str, str | None], is_from_text: bool
    ) -> Detectors:
        sample, trained = outcome.sample, [trained_of(self.fits[name]) for name in outcome.concepts]
        assembly = Assembly(sample.preprocessing, sample.negative_sample, plan.text_embeddings, group_of, is_from_text)
        return assembly.detectors(trained, outcome.skipped, plan.features, plan.settings.method)
