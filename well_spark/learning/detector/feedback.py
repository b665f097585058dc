"""Pseudo-relevance feedback: a few examples also learn from the unlabelled items that look most like them."""

import numpy as np
from scipy.special import expit

from well_spark.learning.problem import Problem, Round

STEEPNESS, LEVEL = 2.5, -7.0  # an item's weight, as log odds in its standardised score
# Of the detector. More would learn from look-alikes too, where many concepts are alike.
MOST_SHARE, HALF_EXAMPLES = 0.4, 20  # and the examples that halve it


def with_feedback(problem: Problem, base: Round, weight: float) -> Round:
    """One step of linear discriminant analysis on the detector's own soft labels."""
    count, rows = len(problem.rows.labelled), problem.rows
    unlabelled = problem.negatives[count:]
    if unlabelled.sum() < 2 or not (spread := (own := base.scores[count:]).std()):
        return base
    soft = (expit(STEEPNESS * (own - own.mean()) / spread + LEVEL) * unlabelled).astype(np.float32)
    variances = rows.second_moments[:-1]  # the projection has decorrelated the columns
    weights = np.append(soft @ rows.negative_sample / (variances + variances.mean()), 0)
    scores = rows.scores(weights)
    weights *= spread / max(float(scores[count:].std()), 1e-30)
    weights[-1] = own.mean()
    share = weight * MOST_SHARE * HALF_EXAMPLES / (HALF_EXAMPLES + int(problem.positives.sum()))
    scores = rows.scores(weights)
    return base._replace(
        weights=(base.weights + share * (weights - base.weights)).astype(np.float32),
        scores=base.scores + share * (scores - base.scores),
        left_out=base.left_out + share * (scores - base.left_out),
    )
