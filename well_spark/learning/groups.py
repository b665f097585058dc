"""Concepts of which an item shows at most one: P(concept) = P(any of the group) · P(this one, given any).

The first comes from the concepts' own detectors. The second is linear discriminant analysis on candidate labeling
sets, by expectation-maximisation: an item's matches favour some members, and the pictures choose among them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import log_expit, logsumexp, softmax

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.model import Model
from well_spark.learning.video.bags import Bags, of_items

ROUNDS = 4
_ABSENT = -30.0  # log odds
SHOWS = 1e-3  # the threshold in log odds, which only one member can pass
NAMED, CONFIRMED, REFUTED = 1, 2, -1


class Lines(NamedTuple):
    """Log odds that are linear in a row, one for each member."""

    weights: Floats
    bias: Floats

    def of(self, rows: Floats) -> Floats:
        return rows @ self.weights.T + self.bias


@dataclass(frozen=True)
class Group:
    """Each array has a row for each member's odds against none, and then one for each member's among the others."""

    concepts: list[str]
    lines: Lines
    mentions: Floats  # what a row gains where an item's text names the member, and where it does not
    peaks: Floats  # as in `bags.of_items`

    def linear(self, items: Bags) -> Floats:
        lines = self.lines.of(items.rows)
        return of_items(lines, items.starts, self.peaks) if items.sizes.max(initial=1) > 1 else lines

    def with_text(self, linear: Floats, named: Bools, has_words: Bools) -> Floats:
        return linear + np.where(np.tile(named, 2), self.mentions[:, 0], self.mentions[:, 1] * has_words[:, None])


def log_odds(linear: Floats) -> Floats:
    """Of each member, from what `Group.lines` give."""
    alone, among = np.hsplit(linear.astype(np.float64), 2)
    log_probability = log_expit(logsumexp(alone, 1, keepdims=True)) + among - logsumexp(among, 1, keepdims=True)
    return (log_probability - np.log(-np.expm1(log_probability.clip(max=-1e-15)))).astype(np.float32)


def fit_group(
    rows: Floats, projected: int, own: Lines, names: Lines | None, known: np.ndarray, model: Model, has_tags: Bools
) -> tuple[Lines, Floats]:
    """`own` are the members' detectors, and `names` how well their names fit. The first columns are `projected`.

    `known` says of each item and member whether it is NAMED, CONFIRMED or REFUTED.
    """
    own = own._replace(bias=own.bias + _ABSENT * ~has_tags)  # labels that say nothing take no item from the others
    prior = Lines(*(one / 4 + other / 2 for one, other in zip(own, names or own, strict=True)))
    named, confirmed, start = known == NAMED, known == CONFIRMED, prior.of(rows)
    ruled_out = -1e4 * ((known == REFUTED) | (confirmed.any(axis=1, keepdims=True) & ~confirmed))
    centre = rows[:, :projected].mean(axis=0)
    centred, (gain, loss) = rows[:, :projected] - centre, model.gains.T
    total, probabilities = centred.T @ centred, softmax(2 * start + named * (gain - loss) + ruled_out, 1)
    for _ in range(ROUNDS):
        counts = probabilities.sum(axis=0) + 1
        means = probabilities.T @ centred / counts[:, None]
        within = (total - (means.T * counts) @ means) / len(rows)
        weights = linalg.solve(within + (within.diagonal().mean() + 1e-9) * np.eye(projected), means.T).T / 2
        bias = np.log(counts) - np.einsum("ij,ij->i", means, weights) / 2
        right = (probabilities * named).sum(axis=0)
        recall, false_alarms = right / (counts + 1), (named.sum(axis=0) - right + 1) / (len(rows) + 3 - counts)
        gain, loss = (
            np.log(np.maximum(recall / false_alarms, 1)) * model.is_visible,
            np.log1p(-recall) * model.is_visible,
        )
        probabilities = softmax(start + centred @ weights.T + bias + np.where(named, gain, loss) + ruled_out, 1)
    among = (
        prior.weights + np.pad(weights, ((0, 0), (0, rows.shape[1] - projected))),
        prior.bias + bias - weights @ centre,
    )
    any_odds = constants.ANY_ODDS
    lines = Lines(
        np.vstack([own.weights, among[0] / constants.TEMPERATURE]),
        np.append(own.bias + any_odds, among[1] / constants.TEMPERATURE),
    )
    # Where most texts name a member, one that names none is most likely of none.
    against_none = np.column_stack([gain, loss]) - any_odds * named.any(axis=1).mean()
    told = np.vstack([against_none, np.column_stack([gain, loss])])
    return Lines(*(part.astype(np.float32) for part in lines)), told.astype(np.float32)
