"""Training on a collection in memory. Each item's id is its row number."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from well_spark.core.hashing import keys_of, lowest_keys, rows_in_share, sampling_keys
from well_spark.core.provenance import FeatureSet, Provenance
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.detector.labels import Labels
from well_spark.learning.metrics import Iteration
from well_spark.learning.preprocessing.negative_sample import Transform
from well_spark.learning.preprocessing.step import TextEmbeddings
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import pack
from well_spark.text.settings import SPEECH
from well_spark.training.assembly import Trained
from well_spark.training.on_driver import DriverLabels
from well_spark.training.sample import Plan, Population, Sample, draw_sample
from well_spark.training.task import trained_of
from well_spark.training.train import MemoryStore, train

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Collection:
    items: Bags
    widths: Sequence[int]  # of the feature sets that lie side by side in a row
    words: pa.Array | None = None  # each item's, between spaces
    word_counts: Ints | None = None  # given if the labels were matched in those words
    importance: Floats | None = None
    text_embeddings: TextEmbeddings | None = None
    model: str | None = None  # the vision-language model that the features are embeddings of


class ConceptFit(NamedTuple):
    """What training made of one concept's labels."""

    trained: Trained
    items: Ints  # those whose labels it learned from
    belief: Floats
    plausibility: Floats
    history: list[Iteration]
    questions: Ints  # the items whose human labels would help most


class Learned(NamedTuple):
    detectors: Detectors
    fits: dict[str, ConceptFit]
    sample: Sample


def learn(
    collection: Collection,
    labels: Mapping[str, Labels],
    settings: TrainSettings,
    seed: int,
    workers: int = 1,
    questions: int = 0,
    group_of: Mapping[str, str | None] = {},
) -> Learned:
    features = Provenance(
        kinds=[FeatureSet(width=one, model=collection.model) for one in collection.widths], pooling="mean"
    )
    plan = Plan([*labels], features, settings, seed, collection.text_embeddings, questions)
    store = MemoryStore(partial(map, _with_row_numbers))
    outcome = train(plan, _ArraySource(collection, labels, plan, workers), store)
    sampled, fits = numbers_of(outcome.sample.ids), {}
    for name in outcome.concepts:
        row = store.fits[name]
        history = [Iteration(**point) for point in row["history"]]
        judged = row["label_ids"], row["belief"], row["plausibility"]
        fits[name] = ConceptFit(trained_of(row), *judged, history, sampled[row["questions"]])
    return Learned(store.detectors(plan, outcome, group_of, collection.word_counts is not None), fits, outcome.sample)


def _with_row_numbers(results: pa.RecordBatch) -> pa.RecordBatch:
    numbers = results["label_ids"].cast(pa.list_(pa.int64()))
    return results.drop_columns("label_ids").append_column("label_ids", numbers)


def numbers_of(ids: pa.Array) -> Ints:
    return np.asarray(ids.cast(pa.int64()))


@dataclass(frozen=True)
class _ArraySource:
    collection: Collection
    concepts: Mapping[str, Labels]
    plan: Plan
    workers: int

    @cached_property
    def _items(self) -> pa.Table:
        """The `id`, `weight` and any `length` of the items to learn from."""
        collection, count = self.collection, len(self.collection.items.sizes)
        weight = np.ones(count, np.float32) if collection.importance is None else collection.importance
        length = {} if collection.word_counts is None else {"length": collection.word_counts}
        items = pa.table({"id": pa.array(np.arange(count)).cast(pa.string()), "weight": weight} | length)
        return rows_in_share(items.filter(weight > 0), self.plan.settings.share, self.plan.seed).combine_chunks()

    @cached_property
    def _labels(self) -> pa.Table:
        labels = pa.concat_tables(_as_table(name, own) for name, own in self.concepts.items())
        weight = self._items["weight"].take(pc.index_in(labels["id"], self._items["id"].combine_chunks()))
        labels = labels.append_column("weight", weight).filter(weight.is_valid())
        words = self.collection.words
        keys = pa.nulls(len(labels), pa.int64()) if words is None else keys_of(words).take(numbers_of(labels["id"]))
        return labels.append_column("text_key", keys)

    def sample(self, plan: Plan) -> Sample:
        first = partial(lowest_keys, self._items, sampling_keys(self._items["id"], plan.seed))
        words = None if self.collection.words is None else self._words
        return draw_sample(plan, Population(self, len(self._items), first, words, self._matches))

    def labels(self, sample: Sample) -> DriverLabels:
        def projected(ids: pa.Array) -> pa.Table:
            return pa.table({"id": ids, "vector": pack(self.gather(ids, sample.preprocessing.apply, sample.segments))})

        rows = self._labels.append_column("row", pc.index_in(self._labels["id"], sample.ids))
        return DriverLabels(rows, sample, self.workers, projected)

    @property
    def segments(self) -> float:
        return self.collection.items.sizes.mean() if self.collection.items.is_timed else 0

    def gather(self, ids: pa.Array, transform: Transform, segments: int) -> Bags:
        def part(items: Ints) -> Bags:
            found = self.collection.items.take(items).coarser(segments)
            return found._replace(rows=transform(found.rows))

        chunks = np.array_split(numbers_of(ids), min(len(ids), 1 + len(ids) * segments // _ROWS_AT_ONCE))
        with threadpool_limits(1), ThreadPoolExecutor(self.workers) as threads:
            return Bags.joined([*threads.map(part, chunks)])

    def _words(self, ids: pa.Array, most: int) -> pa.Table:
        assert self.collection.words is not None
        return pa.table({"id": ids, "words": self.collection.words.take(numbers_of(ids))})

    def _matches(self, ids: pa.Array) -> pa.Table:
        is_direct = (pc.field("confidence") > 0) & pc.field("expansion").is_null()
        return self._labels.filter(is_direct & pc.field("id").isin(ids))


def _as_table(concept: str, labels: Labels) -> pa.Table:
    count = len(labels.item)

    def numbered(values: Ints | None) -> pa.Array:
        return pa.nulls(count, pa.int64()) if values is None else pa.array(values, pa.int64(), mask=values == 0)

    field, times = numbered(labels.field).cast(pa.string()), pa.nulls(count, pa.list_(pa.float64()))
    if labels.mentions is not None:
        field = pc.if_else(pa.array([bool(one and one.is_all) for one in labels.mentions], pa.bool_()), SPEECH, field)
        times = pa.array([one and one.times for one in labels.mentions], times.type)
    columns = {
        "id": pa.array(labels.item, pa.int64()).cast(pa.string()),
        "concept": pa.repeat(concept, count),
        "confidence": pa.array(labels.confidence, pa.float64()),
        "trusted": pa.array(labels.trusted, pa.int32()),
        "expansion": numbered(labels.expansion),
        "field": field,
        "times": times,
        "uploader_key": numbered(labels.uploader),
        "stamp": np.zeros(count, np.int64),
    }
    return pa.table(columns)
