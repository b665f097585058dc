"""The most tags that are, together, as right as is asked. Spot checks correct their probabilities first.

    true log odds = (1 + a) · log odds + b + the concept's own error,    with wide normal priors at 0

Spot checks are a sample of the tags, so they need no annotator's style. Only a judge's do: they may be wrong, and may
all lean one way. The cut is where the low end of the precision's posterior interval still reaches the target.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.verdicts import QUANTILES, Interval
from well_spark.learning.logistic import laplace

EDGES = np.arange(-2, 8, 0.25)  # the lowest log odds of each bin. The first and the last have no bound outward
MOST_APART = 500  # concepts. More share one line and one cut
SURE = 0.8  # the probability that the target is met
FEWEST_ANSWERS = 30  # to call a precision measured
_MIDDLES, _DRAWS = EDGES + (EDGES[1] - EDGES[0]) / 2, 400


class Answers(NamedTuple):
    """To a random sample of each concept's tags."""

    concept: Ints
    bin: Ints
    says: Bools | Floats  # a judge's may be the probability of its yes

    def among(self, first_bin: Ints) -> Bools:
        return self.bin >= first_bin[self.concept]


class Cut(NamedTuple):
    first_bin: Ints  # of each concept's tags that are taken
    precision: Interval | None  # None if no tag is
    answers: int  # a person's, among those that are
    judged: int = 0  # a judge's, likewise


def bin_of(log_odds: Floats) -> Ints:
    return np.searchsorted(EDGES[1:], log_odds, "right")


def choose_cut(
    counts: Ints, confirmed: int, answers: Answers, target: float, seed: int, judged: Answers | None = None
) -> Cut:
    """`counts` has the tags of each concept and bin. Those that people have `confirmed` are taken anyway."""
    concepts, rng = len(counts), np.random.default_rng(seed)
    counts = counts if concepts <= MOST_APART else counts.sum(axis=0, keepdims=True)
    concept, bins = np.nonzero(counts)
    own = np.eye(len(counts))[np.arange(concepts) % len(counts)] * (concepts <= MOST_APART)

    def design(concept: Ints, bins: Ints, is_judged: bool = False) -> Floats:
        level = constants.NAME_ERROR * np.column_stack([np.ones(len(concept)), own[concept]])
        return np.column_stack([_MIDDLES[bins], level, level * is_judged])

    given = [answers, *([judged] if judged else [])]
    wrong = np.repeat([0, constants.UNUSUAL][: len(given)], [len(one.bin) for one in given])
    rows = np.vstack([design(one.concept, one.bin, one is judged) for one in given])
    asked, says = (np.concatenate(column) for column in [*zip(*given, strict=True)][1:])
    mode, precision, *_ = laplace(rows, _MIDDLES[asked], says, wrong, 1 - wrong)
    mode[0] = max(mode[0], -0.9)  # or a concept's worse tags would come before its better ones
    factor = linalg.cholesky(np.eye(len(mode)) + precision.root.T @ precision.root)
    draws = mode[:, None] + linalg.solve_triangular(factor, rng.normal(size=(len(mode), _DRAWS)))
    cells = design(concept, bins)
    order = np.argsort(-(_MIDDLES[bins] + cells @ mode), kind="stable")
    concept, bins, probabilities = concept[order], bins[order], expit(_MIDDLES[bins, None] + cells @ draws)[order]
    right, sizes = np.cumsum(counts[concept, bins, None] * probabilities, axis=0), counts[concept, bins].cumsum()
    shares = (confirmed + right) / (confirmed + sizes)[:, None]

    reaching = np.flatnonzero(np.quantile(shares, 1 - SURE, axis=1) >= target) if len(shares) else order
    taken, first = reaching[-1] + 1 if len(reaching) else 0, np.full(len(counts), len(EDGES))
    np.minimum.at(first, concept[:taken], bins[:taken])
    first = np.resize(first, concepts)
    if not taken:
        return Cut(first, (1.0, 1.0, 1.0) if confirmed else None, 0)
    count, shows = sizes[taken - 1], answers.says[answers.among(first)]
    found = np.quantile(right[taken - 1], QUANTILES) / count
    interval = tuple(((confirmed + count * found) / (confirmed + count)).tolist())
    return Cut(first, interval, len(shows), int(judged.among(first).sum()) if judged else 0)
