"""The learner: a shared step, then a step for each concept.

`learn` does both in one process. On Spark, the driver does the first and tasks call `fit_concept`.
"""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.detector.labels import Labels, best_labels, most_labels, why_untrainable
from well_spark.learning.detector.methods import Fitted, fit_detector
from well_spark.learning.detector.thinning import seen
from well_spark.learning.label_model import uploads
from well_spark.learning.preprocessing.negative_sample import (
    NegativeSample,
    Transform,
    absence_of,
    budget_of,
    commonest,
    draw_negative_sample,
)
from well_spark.learning.preprocessing.relations import Matches
from well_spark.learning.preprocessing.step import ConceptContext, Preprocessing, TextEmbeddings, Words
from well_spark.learning.problem import Examples, Segments
from well_spark.learning.settings import Settings, TrainSettings
from well_spark.learning.video.bags import Bags, around, means

AROUND = 8.0  # seconds before and after a mention, which it labels
MENTIONED = 2.0  # how much likelier a segment is to be the one that a title means, if the concept is spoken of there
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Collection:
    items: Bags
    widths: Sequence[int]  # of the kinds of features that lie side by side in a row
    words: Callable[[Ints], Words] | None = None  # of the given items
    word_counts: Ints | None = None  # of the text that the labels were matched in
    importance: Floats | None = None
    text_embeddings: TextEmbeddings | None = None
    texts: Ints | None = None  # a hash of each item's, or 0


class Learned(NamedTuple):
    preprocessing: Preprocessing
    fitted: dict[str, tuple[Labels, Fitted]]  # with the labels that it learned from. Its questions are items
    skipped: dict[str, str]
    collection: Collection
    negative_sample: NegativeSample
    places: Ints  # of each item in the background, or past its end


class Evidence(NamedTuple):
    """All that one concept's detector rests on, but for the background."""

    context: ConceptContext
    labels: Labels  # perhaps only the best
    places: Ints  # of their items in the background, or -1
    outside: Bags  # the rows of those that it lacks, from the shared step
    masked: Ints  # the background's items that have any label for it, and so are no negatives
    importance: Floats | float = 1.0


def fit_concept(
    name: str, evidence: Evidence, negative_sample: NegativeSample, settings: Settings, seed: int, questions: int
) -> Fitted:
    """Its weights are for the rows of the shared step."""
    (matches, has_enough, zero_shot, related, c), labels, places, outside, masked, importance = evidence
    order = np.argsort(np.argsort(places < 0, kind="stable"))
    items = Bags.joined([negative_sample.take(places[places >= 0]), outside]).take(order)
    negative_sample = seen(negative_sample, len(labels.item))
    rows, embeddings = np.hsplit(items.rows, [negative_sample.rows.shape[1]])
    sides, absence = (embeddings, negative_sample.embeddings), np.array(negative_sample.absence)
    absence[masked[masked < len(absence)]] = 0
    score_weights = np.zeros((2, embeddings.shape[1]))
    zero_shot_scores = related_scores = None
    if zero_shot is not None:
        score_weights[0, : len(zero_shot.weights)] = zero_shot.weights
        zero_shot_scores = np.concatenate([side[:, : len(zero_shot.weights)] @ zero_shot.weights for side in sides])
    if related is not None:
        score_weights[1, related], related_scores = 1, np.concatenate([side[:, related] for side in sides])
    counts = _independent(means(rows, items.starts) if items.is_timed else rows, labels, negative_sample, absence)
    folds = None
    if len(negative_sample.refits):  # an item outside the background may stand in any fold
        sizes = np.diff(negative_sample.starts) if items.is_timed else 1
        folds = np.append(
            negative_sample.folds[places.clip(min=0)], np.repeat(negative_sample.folds[: len(absence)], sizes)
        )
    examples = Examples(
        rows,
        labels.confidence,
        labels.trusted,
        labels.expansion,
        negative_sample.rows,
        absence,
        oversampling=min(1, max(len(labels.item), 1) / max(matches, 1)) * negative_sample.population / len(absence),
        importance=importance * counts,
        marked=places[(labels.trusted != 0) & (places >= 0) & (places < len(absence))],
        zero_shot=zero_shot_scores,
        zero_shot_curve=zero_shot and zero_shot[1:],
        fields=labels.field,
        blocks=negative_sample.blocks,
        related=related_scores,
        score_weights=score_weights,
        has_enough=has_enough,
        c=c,
        refits=negative_sample.refits,
        folds=folds,
    )
    segments = Segments(items.starts, negative_sample.starts, _eligible(items, labels)) if items.is_timed else None
    # Seeded by its name, so that it does not matter which task trains a concept, or after which others.
    own_seed = int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:4])
    return replace(fit_detector(examples, settings, own_seed, questions, segments), bulk=np.flatnonzero(~counts))


def _independent(rows: Floats, labels: Labels, negative_sample: NegativeSample, absence: Floats) -> Bools:
    """Human labels always count."""
    web, counts = labels.trusted == 0, np.ones(len(rows), bool)
    sources = np.array([0 * labels.item if keys is None else keys for keys in (labels.text, labels.uploader)])
    first = np.flatnonzero(absence[: _ROWS_AT_ONCE // 8])
    others = negative_sample.rows[negative_sample.starts[first] if len(negative_sample.starts) else first]
    counts[web] = uploads.independent(rows[web], sources[:, web], float(negative_sample.near_copy[0]), others)
    return counts


def _eligible(items: Bags, labels: Labels) -> Floats:
    eligible = np.ones(len(items.rows), np.float32)
    for at, said in enumerate(() if labels.said is None else labels.said):
        own = slice(*items.starts[at : at + 2])
        if said and (near := around(items.spans[own], said.times, AROUND, AROUND)).any():
            eligible[own] = near if said.is_all else np.where(near, MENTIONED, 1)
    return eligible


@dataclass(frozen=True)
class _Drawn:
    collection: Collection
    concepts: dict[str, Labels]
    order: Ints

    def rows(self, start: int, stop: int, segments: int, transform: Transform) -> Bags:
        return self.of(self.order[start:stop], segments, transform)

    def of(self, items: Ints, segments: int, transform: Transform) -> Bags:
        chunks = np.array_split(items, 1 + len(items) * segments // _ROWS_AT_ONCE)
        parts = (self.collection.items.take(some).coarser(segments) for some in chunks)
        return Bags.joined([part._replace(rows=transform(part.rows)) for part in parts])

    def words(self, count: int) -> Words | None:
        return self.collection.words(self.order[:count]) if self.collection.words else None

    def matches(self, count: int) -> Matches | None:
        has = {
            name: np.isin(self.order[:count], own.item[(own.confidence > 0) & (own.expansion == 0)], kind="table")
            for name, own in self.concepts.items()
        }
        names = commonest({name: int(own.sum()) for name, own in has.items()})
        return Matches(names, sparse.csr_matrix([has[name] for name in names], dtype=np.float32).T) if names else None


def learn(
    collection: Collection,
    concepts: dict[str, Labels],
    settings: TrainSettings,
    seed: int,
    threads: int = 1,
    questions: int = 0,
) -> Learned:
    sizes, text_embeddings, widths = collection.items.sizes, collection.text_embeddings, collection.widths
    importance = np.ones(len(sizes), np.float32) if collection.importance is None else collection.importance
    order = np.random.default_rng(seed).permutation(np.flatnonzero(importance))
    order = order[: max(2, round(settings.share * len(order)))]
    reference_words, drawn = (
        text_embeddings.reference_words if text_embeddings else None,
        _Drawn(collection, concepts, order),
    )
    budget = budget_of(settings, widths, reference_words, len(order), sizes.mean() * collection.items.is_timed)
    first = order[: budget.items]
    absence = importance[first] * (1 if collection.word_counts is None else absence_of(collection.word_counts[first]))
    preprocessing, negative_sample = draw_negative_sample(
        drawn, absence, len(order), widths, budget, reference_words, settings, seed
    )
    size, place = len(negative_sample.absence), np.full(len(sizes), len(sizes))
    place[order], zero_shots = (
        np.arange(len(order)),
        preprocessing.zero_shot(negative_sample.embeddings, text_embeddings),
    )

    def fit_one(name: str) -> tuple[Labels, Fitted] | str:
        known = concepts[name].part(place[concepts[name].item] < len(order))
        masked = place[known.item][place[known.item] < size]
        confirmed, refuted = (int(np.sum(known.trusted == sign)) for sign in (1, -1))
        reason = why_untrainable(
            len(known.item), confirmed, refuted, len(masked), negative_sample, settings.min_matches
        )
        context = ConceptContext.of(
            name, int(np.sum(known.confidence > 0)), not reason, preprocessing, zero_shots.get(name)
        )
        if reason and context.zero_shot is None:
            return reason
        most = most_labels(settings, negative_sample)
        kept = known.part(best_labels(known.confidence, known.trusted, known.expansion > 0, place[known.item], most))
        kept = kept if collection.texts is None else kept._replace(text=collection.texts[kept.item])
        places = np.where(place[kept.item] < size, place[kept.item], -1)
        outside = drawn.of(kept.item[places < 0], budget.segments, preprocessing.apply)
        evidence = Evidence(context, kept, places, outside, masked, importance[kept.item])
        fitted = fit_concept(name, evidence, negative_sample, settings, seed, questions)
        return kept, replace(fitted, questions=order[fitted.questions])

    with threadpool_limits(1), ThreadPoolExecutor(threads) as workers:
        results = dict(zip(concepts, workers.map(fit_one, concepts), strict=True))
    return Learned(
        preprocessing,
        {name: result for name, result in results.items() if not isinstance(result, str)},
        {name: result for name, result in results.items() if isinstance(result, str)},
        collection,
        negative_sample,
        place,
    )
