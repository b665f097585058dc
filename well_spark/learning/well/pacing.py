"""The losses, the age and C of each iteration. A given age is the paper's schedule; else it follows the data."""

import numpy as np

from well_spark.learning import precision
from well_spark.learning.arrays import Bools, Floats, Ints, quantile
from well_spark.learning.problem import Problem
from well_spark.learning.settings import Settings
from well_spark.learning.well import curriculum, v_step

SEVERITY = 0.7  # a right label lost costs more than a wrong one kept, so more are kept than seem right
LEAST_KEPT = 0.3


def losses_and_age(
    problem: Problem, scores: Floats, paced: Bools, groups: Ints, settings: Settings, iteration: int
) -> tuple[Floats, float]:
    """The paced rows' losses within the curriculum, and line 5.

    As published, λ ← λ + μ. From the data, λ is such that about as many matches are kept as are right.
    """
    own, importance = scores[paced], problem.importance[paced]
    if settings.age is not None or not len(own):
        losses = curriculum.constrained(problem.losses(scores)[paced], groups, importance)
        return losses, np.nan if settings.age is None else settings.age + iteration * settings.age_step
    right = min(precision.estimate(precision.p_values(own, null := problem.null(scores))), precision.MOST)
    # A well regularised detector of a rare concept leaves every positive short of the margin of 1,
    # so the hinge's knee moves to the lower quartile of the right labels' scores.
    losses = curriculum.constrained(np.maximum(0, quantile(own, 1 - 0.75 * right) - own), groups, importance)
    # Where labels are good but few, the odd-looking ones are what tells of the rest of the concept.
    severity = SEVERITY * precision.recall(own, null, thinning=problem.thinning) ** right**4
    return losses, v_step.age_keeping(min(right**severity, precision.MOST), losses, settings.regulariser)


def rising_c(c: float, belief: Floats, iteration: int) -> float:
    """Wrong labels dilute a signal, and the best C goes with its square; so C rises as they lose weight.

    It does so by degrees, since a weakly regularised detector would only confirm the first, rough weights.
    """
    return c / max(float(belief.mean()), LEAST_KEPT) ** min(2, iteration / 2) if len(belief) else c
