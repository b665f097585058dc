"""What a finished detector thinks of the labels that it learned from."""

from typing import NamedTuple

import numpy as np

from well_spark.learning import precision
from well_spark.learning.arrays import Floats, Sorted
from well_spark.learning.precision import MOST_GROUPS, TIE_BREAK, group_by_confidence
from well_spark.learning.problem import Problem, Round


class Audit(NamedTuple):
    precision: float | None
    belief: Floats
    plausibility: Floats


def audit(problem: Problem, final: Round, null: Sorted) -> Audit:
    """Judge the labelled rows by their left-out scores and the precision of their confidence group."""
    count = len(problem.rows.labelled)
    if not (problem.positives.any() and problem.negatives.any()):  # zero-shot alone, with nothing to compare
        sure = (problem.labels[:count] > 0).astype(np.float64)
        return Audit(None, sure, np.where(problem.trusted[:count], sure, 0.5))
    scores = final.left_out[:count]
    p = precision.p_values(scores, null)
    trusted, used = problem.trusted[:count], problem.importance[:count] > 0
    web = problem.confidence[:count] > 0
    direct = web & (problem.expansion[:count] == 0)

    # Expansions, rejected expansions and rows without a web label each form a group of their own.
    groups = MOST_GROUPS + np.where(web, ~used, 2)
    groups[direct] = group_by_confidence(problem.confidence[:count][direct])
    plausibility = precision.probability_right(
        scores, final.left_out[problem.positives], null, precision.by_group(p, groups)
    )

    # The closed form gives many weights of exactly 0 or 1, which a reader wants in order too.
    belief = (1 - TIE_BREAK) * final.belief[:count] + TIE_BREAK * plausibility
    belief = np.where(trusted, problem.labels[:count] > 0, belief * used)

    judged, known = web & used & ~trusted, web & trusted
    right = precision.estimate(p[judged]) * judged.sum() + np.sum(problem.labels[:count][known] > 0)
    total = judged.sum() + known.sum()
    return Audit(float(right / total) if total else None, belief, plausibility)
