"""Answers turn a detector toward the items that it got wrong, and tell which to ask about next.

    log odds = (1 + a) · the line's log odds + b + δ·x,    with normal priors at 0 on a, b and δ

Only the direction δ is kept. How answers were chosen shows in a and b, and `answers` alone decides what they say of
the line. The scores keep their mean and spread, so the line still applies to them.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit, ndtr

from well_spark.learning.arrays import Bools, Floats, Ints, lowest
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.counts import Scale
from well_spark.learning.label_model.selection import agreement
from well_spark.learning.logistic import Precision, laplace

CANDIDATES = 300  # the items nearest to even odds, among which questions are chosen


class Answered(NamedTuple):
    rows: Floats  # projected
    scores: Floats
    says: Bools | Floats  # a judge's may be the probability of its yes
    false_alarms: Floats | float = 0.0  # as in `laplace`
    hits: Floats | float = 1.0


class Turn(NamedTuple):
    """The new score is  stretch · score + direction · x + shift."""

    stretch: float
    direction: Floats
    shift: float
    held_out: Floats  # each answered item's new score, without its own answer
    precision: Precision  # of δ, a and b, in their prior deviations
    scores: Floats  # the sample's new ones

    def apply(self, rows: Floats, scores: Floats) -> Floats:
        return self.stretch * scores + rows @ self.direction + self.shift

    def detector(self, weights: Floats, bias: float) -> tuple[Floats, float]:
        direction = np.pad(self.direction, (0, len(weights) - len(self.direction)))
        return (self.stretch * weights + direction).astype(np.float32), self.stretch * bias + self.shift


def _steepness() -> float:
    """The priors of a and b are wider than those of the line, to allow for how the answers were chosen."""
    return 2 * constants.SLOPE_ERROR


def _design(rows: Floats, log_odds: Floats) -> Floats:
    return np.column_stack(
        [constants.DIRECTION_ERROR * rows, _steepness() * log_odds, np.full(len(rows), 3 * constants.LEVEL_ERROR)]
    )


def turn(answered: Answered, slope: float, intercept: float, rows: Floats, scores: Floats) -> Turn:
    """`slope` and `intercept` give a score's log odds. `rows` and `scores` are of a fair sample of the collection."""
    width, log_odds = rows.shape[1], slope * answered.scores + intercept
    design = _design(answered.rows, log_odds)
    mode, precision, errors, curvature = laplace(design, log_odds, *answered[2:])
    if not len(log_odds):
        return Turn(1.0, np.zeros(width, np.float32), 0.0, log_odds, precision, scores)
    # Answers that only contradict the detector were chosen for that, and their direction is its own, reversed.
    says = 1.0 * answered.says
    agrees = float(ndtr(agreement(1.0 * answered.scores.argsort().argsort(), says, 1 - says) + 1.5))
    slope *= max(1, 1 + _steepness() * float(mode[width])) / max(agrees, 1e-6)
    direction = (constants.DIRECTION_ERROR * mode[:width] / slope).astype(np.float32)
    (mean, spread), (new_mean, new_spread) = Scale.of(scores), Scale.of(moved := scores + rows @ direction)
    stretch = spread / new_spread
    shift = mean - stretch * new_mean
    # One Newton step takes each answer's pull on the direction out again.
    solved = precision.solve(design.T).T * design
    pulls = solved[:, :width].sum(axis=1) * errors / (1 - curvature * solved.sum(axis=1)) / slope
    held_out = stretch * (answered.scores + answered.rows @ direction - pulls) + shift
    return Turn(stretch, np.float32(stretch) * direction, shift, held_out, precision, stretch * moved + shift)


def questions(rows: Floats, log_odds: Floats, precision: Precision, taken: Ints, count: int) -> Ints:
    """The items whose answers would help most, but for those `taken`."""
    distance = np.abs(log_odds)
    distance[taken] = np.inf
    near = lowest(distance, min(max(CANDIDATES, 2 * count), len(rows) - len(taken)) if count else 0)
    return near[most_helpful(_design(rows[near], log_odds[near]), expit(log_odds[near]), precision, count)]


def most_helpful(design: Floats, probabilities: Floats, precision: Precision, count: int) -> Ints:
    """One by one, the item whose answer would most narrow the uncertainty about all these, given earlier picks."""
    covariance = design @ precision.solve(design.T)
    curvature, chosen = probabilities * (1 - probabilities), list[int]()
    reach = curvature @ covariance**2
    for _ in range(min(count, len(design))):
        shrinkage = curvature / (1 + curvature * np.diag(covariance))
        gains = reach * shrinkage
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        step = np.sqrt(shrinkage[best]) * covariance[best]
        reach += step * (step * (curvature @ step**2) - 2 * (curvature * step) @ covariance)
        covariance = linalg.blas.dger(-1, step, step, a=covariance.T, overwrite_a=True).T
    return np.array(chosen, np.int64)
