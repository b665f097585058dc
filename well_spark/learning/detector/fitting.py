"""Gathers one concept's examples from its labels and the negative sample, and fits its detector."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.detector.labels import Labels
from well_spark.learning.detector.methods import Fitted, fit_detector
from well_spark.learning.detector.thinning import seen
from well_spark.learning.label_model import uploads
from well_spark.learning.preprocessing.negative_sample import (
    NegativeSample,
)
from well_spark.learning.preprocessing.step import ConceptContext
from well_spark.learning.problem import Examples, Segments
from well_spark.learning.settings import Settings
from well_spark.learning.video.bags import Bags, around, means

AROUND = 8.0  # seconds before and after a mention, which it labels
MENTIONED = 2.0  # how much likelier a segment is to be the one that a title means, if the concept is spoken of there
_COMPARED_NEGATIVES = 1024


class Evidence(NamedTuple):
    """All that one concept's detector rests on, but for the negative sample."""

    context: ConceptContext
    labels: Labels  # perhaps only the best
    places: Ints  # of their items in the negative sample, or -1
    outside: Bags  # the rows of those that it lacks, from the preprocessing
    masked: Ints  # the negative sample's items that have any label for it, and so are no negatives
    importance: Floats | float = 1.0


def fit_concept(
    name: str, evidence: Evidence, negative_sample: NegativeSample, settings: Settings, seed: int, questions: int
) -> Fitted:
    """Its weights are for the rows of the preprocessing."""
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
    if len(negative_sample.refits):  # an item outside the negative sample may stand in any fold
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
        already_answered=places[(labels.trusted != 0) & (places >= 0) & (places < len(absence))],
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
    first = np.flatnonzero(absence[:_COMPARED_NEGATIVES])
    others = negative_sample.rows[negative_sample.starts[first] if len(negative_sample.starts) else first]
    counts[web] = uploads.independent(rows[web], sources[:, web], float(negative_sample.near_copy[0]), others)
    return counts


def _eligible(items: Bags, labels: Labels) -> Floats:
    eligible = np.ones(len(items.rows), np.float32)
    for at, mentions in enumerate(() if labels.mentions is None else labels.mentions):
        own = slice(*items.starts[at : at + 2])
        if mentions and (near := around(items.spans[own], mentions.times, AROUND, AROUND)).any():
            eligible[own] = near if mentions.is_all else np.where(near, MENTIONED, 1)
    return eligible
