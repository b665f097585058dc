"""Let the pictures confirm the terms that are only related to a concept's name."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from well_spark.learning import precision, selection
from well_spark.learning.arrays import in_order
from well_spark.learning.problem import Problem

FEWEST_ITEMS = 3
LEAST_MARGIN = 0.5  # of the direct matches' margin over the negative sample
RAMP = 0.5  # the width of the ramp around that bar, as a share of it. At a step, chance would decide a near case
IMPORTANCE = 0.5
COMPLETE, MOSTLY_COMPLETE = 0.9, 0.75  # the direct matches' recall, from which expansions count for nothing, and less


def confirm_expansions(problem: Problem, name_line: tuple[float, float] | None, rng: np.random.Generator) -> Problem:
    """Keep, at a lower importance, the terms whose items look like the direct matches; ignore the others.

    With the `name_line` of a zero-shot score, they must also fit the concept's name.
    """
    expansions = problem.matches & (problem.expansion > 0)
    direct = problem.positives & ~expansions
    if not expansions.any():
        return problem
    _, term_of, counts = np.unique(problem.expansion[expansions], return_inverse=True, return_counts=True)
    importance = problem.importance.copy()
    if name_line and problem.zero_shot is not None:
        probabilities = expit(name_line[0] * problem.standardised(problem.zero_shot) + name_line[1]).clip(min=1e-9)
        usual = np.average(sample := problem.of_sample(probabilities), weights=sample)  # of an item that shows it
        importance[expansions] *= (np.bincount(term_of, probabilities[expansions]) / counts > LEAST_MARGIN * usual)[
            term_of
        ]
    if np.count_nonzero(direct) < FEWEST_ITEMS:
        # Too few to judge by, so the expansions serve as labels.
        return replace(problem, importance=importance, expansion=np.zeros_like(problem.expansion))
    scores = problem.solve(selection.SMALL_C * ~expansions, rng).left_out
    margins = np.bincount(term_of, 0.5 - problem.p_values(scores, expansions)) / (counts + FEWEST_ITEMS)
    bar = LEAST_MARGIN * max(np.mean(0.5 - problem.p_values(scores, direct)), 0.1)
    confirmed = (np.clip(0.5 + (margins / bar - 1) / RAMP, 0, 1) * (counts >= FEWEST_ITEMS))[term_of]
    # Where uploaders name the concept whenever it shows, an item that they call otherwise is something else.
    recall = precision.recall(scores[direct], in_order(scores[problem.negatives | expansions]))
    confirmed *= np.clip((COMPLETE - recall) / (COMPLETE - MOSTLY_COMPLETE), 0, 1)
    importance[expansions] *= IMPORTANCE * confirmed
    return replace(problem, importance=importance)
