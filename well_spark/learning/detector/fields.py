"""Weighs the text fields by what the pictures say of their matches."""

from dataclasses import replace

import numpy as np

from well_spark.learning import precision, selection
from well_spark.learning.arrays import Ints
from well_spark.learning.problem import Problem

FEWEST_MATCHES = 10  # in each of two fields, for them to be compared
STANDARD_ERRORS = 2.0


def weigh_fields(problem: Problem, fields: Ints | None, rng: np.random.Generator) -> Problem:
    """A field whose matches are clearly more often wrong than another's counts for less, and comes later."""
    direct = np.flatnonzero(problem.direct)
    if fields is None or np.sum((counts := np.bincount(fields[direct])) >= FEWEST_MATCHES) < 2:
        return problem
    # Each field teaches the judge equally, or the largest would be right by its own account.
    costs = np.ones(len(problem.rows))
    costs[direct] = np.minimum(len(direct) / np.count_nonzero(counts) / counts[fields[direct]], 3)
    p = problem.p_values(problem.solve(selection.SMALL_C * costs, rng).left_out, problem.direct)
    # A wrong label has a mean p of a half, and a right one of nearly 0.
    right = 1 - 2 * np.bincount(fields[direct], p) / counts.clip(min=1)
    error = np.where(counts > 0, STANDARD_ERRORS * 2 * p.std() / np.sqrt(counts.clip(min=1)), np.inf)
    worth = np.clip((right + error) / max((right - error / 2).max(), precision.LEAST), precision.LEAST, 1)
    importance, confidence = problem.importance.copy(), problem.confidence.copy()
    importance[direct] *= worth[fields[direct]]
    confidence[direct] *= worth[fields[direct]] ** 2
    return replace(problem, importance=importance, confidence=confidence)
