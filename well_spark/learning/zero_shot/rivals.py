"""Zero-shot detectors for one collection, from the concepts' names and its unlabelled pictures.

How well a name fits a picture depends on the collection: any product photo fits any product's name. So an item is
likely to show a concept if it fits better than other items do, and better than the rival names fit it. One step of
linear discriminant analysis on those soft labels then moves the detector from the words toward the pictures.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.logistic import soft_platt

MOST_ROWS, _CONCEPTS_AT_ONCE = 8192, 512
# Log odds for a deviation of the score and for its log share among the rivals, and the level. Fitted on three
# collections, also with shorter lists and absent concepts. `benchmarks.constants` holds each out.
STANDING, SHARE, LEVEL = 0.75, 0.52, -0.9
SHARPNESS = 2.0  # of the softmax, for scores in deviations of the reference words'
MOST_RIVALS = 64  # a longer list has more names for each thing, so it counts for no more
FROM_PICTURES = 0.6
_HALF_ROWS = 100  # the rows that earn half of that


class ZeroShot(NamedTuple):
    """A concept's weights for an embedding, and its log odds as a line in the standardised score."""

    weights: Floats
    slope: float
    intercept: float


def evidence(embeddings: Floats, names: Floats, total: Floats, damping: float) -> tuple[Floats, Floats]:
    """For each item and name: the standardised score, and the log of the name's share of the `total` fit."""
    own = _fits(embeddings, names)
    return _standard(embeddings @ names.T), np.log(own / (total[:, None] + (1 - damping) * own))


def total_fit(embeddings: Floats, names: Floats, reference_words: Floats) -> tuple[Floats, float]:
    """Of all rivals to each item, and how much a listed name counts in it."""
    damping = min(1, MOST_RIVALS / len(names))
    listed = sum(_fits(embeddings, some).sum(axis=1) for some in _chunks(names))
    return damping * listed + _fits(embeddings, reference_words).sum(axis=1), damping


def by_feature_set(embeddings: Floats, names: Floats, widths: Ints) -> Floats:
    """Gives more weight to the part of each name whose feature set spreads the items further apart.

    A model that cannot see a concept, as one of still pictures cannot in the dark, gives all items much the same score.
    """
    embeddings, edges = np.asarray(embeddings[:: 1 + len(embeddings) // MOST_ROWS]), np.cumsum(widths)[:-1]
    sides = zip(np.hsplit(embeddings, edges), np.hsplit(names, edges), strict=True)
    variances = np.array([np.einsum("ij,ij->i", own @ np.cov(seen.T, ddof=0), own) for seen, own in sides]) + 1e-12
    weights = variances**2
    return (names * np.repeat(weights / weights.mean(axis=0), widths, axis=0).T).astype(np.float32)


def fit_zero_shot(embeddings: Floats, names: Floats, reference_words: Floats) -> list[ZeroShot]:
    """`names` and `reference_words` are from `ZeroShotHead.zero_shot`."""
    embeddings = np.asarray(embeddings[:: 1 + len(embeddings) // MOST_ROWS])
    rivals, centred = total_fit(embeddings, names, reference_words), embeddings - embeddings.mean(axis=0)
    covariance = (centred.T @ centred).astype(np.float64)
    whitening = linalg.cho_factor(covariance + (covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance)))
    share, found = FROM_PICTURES * len(centred) / (len(centred) + _HALF_ROWS), list[ZeroShot]()
    for some in _chunks(names):
        standing, log_share = evidence(embeddings, some, *rivals)
        probabilities = expit(STANDING * standing + SHARE * log_share + LEVEL).astype(np.float32)
        sides = some.T, linalg.cho_solve(whitening, centred.T @ probabilities).astype(np.float32)
        words, pictures = (side / (centred @ side).std(axis=0).clip(min=1e-9) for side in sides)
        weights = ((1 - share) * words + share * pictures).astype(np.float32)
        found += map(
            ZeroShot, weights.T, *(one.tolist() for one in soft_platt(_standard(centred @ weights), probabilities))
        )
    return found


def _fits(embeddings: Floats, names: Floats) -> Floats:
    """Half of a name's mean score is taken for a bias of the name, and half for a sign that it is common."""
    scores = (embeddings @ names.T).astype(np.float64)
    return np.exp((SHARPNESS * (scores - scores.mean(axis=0) / 2)).clip(-200, 200))


def _standard(scores: Floats) -> Floats:
    return (scores - scores.mean(axis=0)) / scores.std(axis=0).clip(min=1e-9)


def _chunks(names: Floats) -> list[Floats]:
    return np.array_split(names, -(-len(names) // _CONCEPTS_AT_ONCE))
