"""The two variants of WELL. `Settings` may swap single parts of either, for ablations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.problem import Problem, Round
from well_spark.learning.settings import Regulariser, Settings
from well_spark.learning.trust import precision
from well_spark.learning.well import curriculum, loop, v_step
from well_spark.learning.well.loop import Recipe

CAUTION = 0.7  # a right label lost costs more than a wrong one kept, so more are kept than seem right
LEAST_KEPT = 0.3

_REGIONS = {"confidence": curriculum.by_confidence, "matched": curriculum.matches_first, "none": curriculum.unordered}
_LEFT_OUT, _IN_SAMPLE = attrgetter("left_out"), attrgetter("scores")


@dataclass(frozen=True)
class GrowingAge:
    """Line 5 as published: λ ← λ + μ."""

    first: float
    step: float
    doubts_negatives: bool

    @property
    def grows(self) -> bool:
        return self.step > 0

    def doubted(self, problem: Problem) -> Bools:
        return problem.matches | (problem.negatives & ~problem.trusted & self.doubts_negatives)

    def losses(self, problem: Problem, scores: Floats, paced: Bools) -> Floats:
        return problem.losses(scores)[paced]

    def age(self, problem: Problem, scores: Floats, paced: Bools, losses: Floats, iteration: int) -> float:
        return self.first + iteration * self.step


@dataclass(frozen=True)
class AgeFromPrecision:
    """Line 5 from the data: λ is such that the v-step keeps about as many matches as are right."""

    regulariser: Regulariser
    grows = False

    def doubted(self, problem: Problem) -> Bools:
        return problem.matches

    def losses(self, problem: Problem, scores: Floats, paced: Bools) -> Floats:
        if not paced.any():
            return scores[paced]
        # A well regularised detector of a rare concept leaves every positive short of the margin of 1,
        # so the hinge's knee moves to the lower quartile of the right labels' scores.
        return np.maximum(0, np.quantile(scores[paced], 1 - 0.75 * _right(problem, scores, paced)) - scores[paced])

    def age(self, problem: Problem, scores: Floats, paced: Bools, losses: Floats, iteration: int) -> float:
        if not paced.any():
            return np.nan
        right = _right(problem, scores, paced)
        # Where labels are good but few, the odd-looking ones are what tells of the rest of the concept.
        recall = precision.recall(scores[paced], scores[problem.negatives], thinning=problem.thinning)
        severity = CAUTION * recall**right**4
        return v_step.age_keeping(min(right**severity, precision.MOST), losses, self.regulariser)


def _right(problem: Problem, scores: Floats, paced: Bools) -> float:
    return min(precision.estimate(problem.p_values(scores, paced)), precision.MOST)


def _fixed_cost(c: float, belief: Floats, iteration: int) -> float:
    return c


def _rising_cost(c: float, belief: Floats, iteration: int) -> float:
    """Wrong labels dilute a signal, and the best C goes with its square; so C rises as they lose weight.

    It does so by degrees, since a supple detector would only confirm the first, rough weights.
    """
    return c / max(float(belief.mean()), LEAST_KEPT) ** min(2, iteration / 2) if len(belief) else c


def default(regulariser: Regulariser) -> Recipe:
    """Judges matches by left-out scores, and keeps about as many as seem right."""
    return Recipe(curriculum.by_confidence, _rising_cost, _LEFT_OUT, regulariser, AgeFromPrecision(regulariser))


def paper(regulariser: Regulariser, age: GrowingAge) -> Recipe:
    """Judges samples by their in-sample losses, under an age that grows by fixed steps."""
    return Recipe(curriculum.matches_first, _fixed_cost, _IN_SAMPLE, regulariser, age)


def well(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    if settings.age is None:
        recipe = default(settings.regulariser)
    else:
        recipe = paper(settings.regulariser, GrowingAge(settings.age, settings.age_step, settings.pace_negatives))
    recipe = replace(
        recipe,
        region=_REGIONS[settings.curriculum],
        cost=_fixed_cost if settings.c else _rising_cost,
        scores=_LEFT_OUT if settings.leave_one_out else _IN_SAMPLE,
    )
    return loop.rounds(problem, recipe, settings, rng)
