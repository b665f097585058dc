"""What a concept's name means to a vision-language model, beside the labels' detector."""

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.detector.labels import FEWEST_EXAMPLES
from well_spark.learning.label_model import blend, constants
from well_spark.learning.label_model.counts import Scale
from well_spark.learning.problem import Examples, Problem, Round


def alone(problem: Problem) -> Round:
    """For a concept with too few labels to learn from."""
    scores, weights = problem.zero_shot, np.zeros(problem.rows.width, np.float32)
    assert scores is not None
    return Round(weights, 0, np.ones(len(scores)), scores, scores, np.nan, zero_shot_weight=1)


def is_known(problem: Problem, examples: Examples) -> float:
    """The probability that the model knows the name. Only examples can show that it does not."""
    if problem.zero_shot is None or examples.zero_shot_curve is None:
        return 0.0
    given = problem.standardised(problem.zero_shot)[problem.trusted & (problem.labels > 0)]
    if (
        np.count_nonzero((problem.confidence > 0) & (problem.expansion == 0)) >= constants.FEW
        or len(given) < FEWEST_EXAMPLES
    ):
        return 1.0
    return blend.is_known(given, examples.zero_shot_curve[0])


def blended(problem: Problem, base: Round, rows: Floats, known: float) -> Round:
    """`rows` weigh each item as in `counts.Row`."""
    if problem.zero_shot is None:
        return base
    if np.count_nonzero(rows[1]) >= constants.FEW and known == 1:
        weight = blend.labels_weight(
            problem.standardised(base.left_out),
            problem.standardised(problem.zero_shot),
            rows,
            1 - constants.UNUSUAL / 10,
        )
    else:
        weight = blend.examples_weight(problem.importance[problem.positives].sum(), known)
    own, other = weight / _spread(problem, base.left_out), (1 - weight) / _spread(problem, problem.zero_shot)
    return base._replace(
        weights=own * base.weights,
        scores=own * base.scores + other * problem.zero_shot,
        left_out=own * base.left_out + other * problem.zero_shot,
        zero_shot_weight=other,
        related=own * base.related,
    )


def share(problem: Problem, final: Round) -> float:
    """How much of a detector's spread is the zero-shot score's."""
    if problem.zero_shot is None:
        return 0.0
    ours = abs(final.zero_shot_weight) * _spread(problem, problem.zero_shot)
    return ours / (ours + _spread(problem, final.scores - final.zero_shot_weight * problem.zero_shot))


def _spread(problem: Problem, scores: Floats) -> float:
    return Scale.of(problem.of_sample(scores)).spread
