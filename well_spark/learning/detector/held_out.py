"""Scores in which an item's own label has no part, as a test item's label has none.

The SVM's left-out scores undo a row's direct pull. A label also reaches its own score in two other ways, which would
lift even shuffled labels by more than a standard deviation: through the projection, which is stretched toward the
item's words, and through pacing, which gives more weight to the rows that it has pulled up.
"""

from itertools import pairwise

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.problem import Examples, Problem, Round


def held_out(problem: Problem, kept: Round, examples: Examples) -> Round:
    pulls = (kept.scores - kept.left_out) * _feedback(problem, kept)
    return kept._replace(left_out=kept.scores - pulls + _refitted(problem, kept, examples))


def _feedback(problem: Problem, kept: Round) -> float:
    """Weights that rise with the score take curvature out of the loss, and so give each row more leverage."""
    scores, costs = kept.left_out[problem.positives], (kept.c * kept.belief * problem.importance)[problem.positives]
    if len(scores) < 2 or not scores.var():
        return 1.0
    rise = (costs - costs.mean()) @ scores / scores.var()  # of all costs together, for one unit of every score
    lost = np.clip(2 * np.maximum(0, 1 - kept.scores[problem.positives]).mean() * rise, 0, kept.curvature)
    paced, plain = (problem.rows.inverse_hessian(kept.curvature - less) for less in (lost, 0))
    return float(paced @ problem.rows.second_moments / (plain @ problem.rows.second_moments))


def _refitted(problem: Problem, kept: Round, examples: Examples) -> Floats | float:
    """How each score would change if the projection had not seen its fold, by the objective's quadratic model."""
    if examples.folds is None:
        return 0.0
    weights, moments, refits = kept.weights[:-1], problem.rows.second_moments[:-1].astype(np.float32), examples.refits
    pull = (weights * (1 + kept.curvature * moments)).astype(np.float32)
    solved = (pull @ refits) / (1 + kept.curvature * (moments @ refits**2))
    changes, rows = ((refits @ solved[..., None])[..., 0] - weights).astype(np.float32), problem.rows
    own, folds = np.split(examples.folds, [len(rows.labelled)])
    runs = pairwise([*np.flatnonzero(np.diff(folds, prepend=-1)), len(folds)])
    moves = (rows.negative_sample[start:stop] @ changes[folds[start]] for start, stop in runs)
    return np.concatenate([np.einsum("ij,ij->i", rows.labelled, changes[own]), *moves])
