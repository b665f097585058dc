"""The losses, the age and C of each iteration. A given age is the paper's schedule; else it follows the data."""

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.problem import Problem
from well_spark.learning.settings import Settings
from well_spark.learning.trust import precision
from well_spark.learning.well import v_step

SEVERITY = 0.7  # a right label lost costs more than a wrong one kept, so more are kept than seem right
LEAST_KEPT = 0.3


def losses(problem: Problem, scores: Floats, paced: Bools, settings: Settings) -> Floats:
    if settings.age is not None or not paced.any():
        return problem.losses(scores)[paced]
    # A well regularised detector of a rare concept leaves every positive short of the margin of 1,
    # so the hinge's knee moves to the lower quartile of the right labels' scores.
    return np.maximum(0, np.quantile(scores[paced], 1 - 0.75 * _right(problem, scores, paced)) - scores[paced])


def age(problem: Problem, scores: Floats, paced: Bools, losses: Floats, settings: Settings, iteration: int) -> float:
    """Line 5. As published, λ ← λ + μ. From the data, λ is such that about as many matches are kept as are right."""
    if settings.age is not None:
        return settings.age + iteration * settings.age_step
    if not paced.any():
        return np.nan
    right = _right(problem, scores, paced)
    # Where labels are good but few, the odd-looking ones are what tells of the rest of the concept.
    recall = precision.recall(scores[paced], scores[problem.negatives], thinning=problem.thinning)
    severity = SEVERITY * recall**right**4
    return v_step.age_keeping(min(right**severity, precision.MOST), losses, settings.regulariser)


def rising_c(c: float, belief: Floats, iteration: int) -> float:
    """Wrong labels dilute a signal, and the best C goes with its square; so C rises as they lose weight.

    It does so by degrees, since a weakly regularised detector would only confirm the first, rough weights.
    """
    return c / max(float(belief.mean()), LEAST_KEPT) ** min(2, iteration / 2) if len(belief) else c


def _right(problem: Problem, scores: Floats, paced: Bools) -> float:
    return min(precision.estimate(problem.p_values(scores, paced)), precision.MOST)
