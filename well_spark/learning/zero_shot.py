"""What a concept's name means to a vision-language model, beside the web labels: a zero-shot detector."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Floats
from well_spark.learning.problem import Problem, Round

LIKELY, STEEPNESS = 1.0, 3.0  # in deviations of the collection's own zero-shot scores
FULL_WEIGHT, HALF_WEIGHT = 1.5, 20  # the labels' weight beside zero-shot's, and the matches that earn half of it
DOMINANT_SHARE = 0.85  # of a detector, from which the labels hardly count
CHANCE_SEPARATION = 0.5  # left-out scores are approximate, and lift even shuffled labels about this far
USUAL_SEPARATION, USUAL_MATCHES = 1.5, 10  # how far zero-shot lifts right labels, until matches show otherwise


def alone(problem: Problem) -> Round:
    """For a concept with too few labels to learn from."""
    scores, weights = problem.zero_shot, np.zeros(problem.rows.width, np.float32)
    assert scores is not None
    return Round(weights, 0, np.ones(len(scores)), scores, scores, np.nan, zero_shot_weight=1)


def downweight_likely_negatives(problem: Problem) -> Problem:
    """Missing labels are the main fault of tags, so an item that zero-shot finds likely is hardly a negative."""
    if problem.zero_shot is None:
        return problem
    likely = expit(STEEPNESS * (_standard(problem, problem.zero_shot) - LIKELY))
    discount = 0.99 * min(1, _zero_shot_separation(problem) / USUAL_SEPARATION) * likely
    discount *= problem.negatives & ~problem.trusted
    return replace(problem, importance=(problem.importance * (1 - discount)).astype(np.float32))


def blend(problem: Problem, base: Round) -> Round:
    """Each side counts by how far it lifts the matches, and the labels the less the fewer they are."""
    if problem.zero_shot is None:
        return base
    count = float(problem.importance[problem.positives].sum())
    separation = max(0.0, _separation(problem, base.left_out) - CHANCE_SEPARATION - 1 / np.sqrt(count))
    earned = FULL_WEIGHT * separation * count / (count + HALF_WEIGHT)
    # Where both fail, zero-shot stays.
    weight = earned / (earned + max(_zero_shot_separation(problem), CHANCE_SEPARATION - earned))
    own = weight / _spread(problem, base.left_out)
    zero_shot_weight = (1 - weight) / _spread(problem, problem.zero_shot)
    return base._replace(
        weights=own * base.weights,
        scores=own * base.scores + zero_shot_weight * problem.zero_shot,
        left_out=own * base.left_out + zero_shot_weight * problem.zero_shot,
        zero_shot_weight=zero_shot_weight,
        related=own * base.related,
    )


def share(problem: Problem, final: Round) -> float:
    """How much of a detector's spread is the zero-shot score's."""
    if problem.zero_shot is None:
        return 0.0
    ours = abs(final.zero_shot_weight) * _spread(problem, problem.zero_shot)
    return ours / (ours + _spread(problem, final.scores - final.zero_shot_weight * problem.zero_shot))


def _zero_shot_separation(problem: Problem) -> float:
    """A name that the model does not know, such as a project's, lifts its matches no more than any other item."""
    assert problem.zero_shot is not None
    count = float(problem.importance[problem.positives].sum())
    total = count * _separation(problem, problem.zero_shot) + USUAL_MATCHES * USUAL_SEPARATION
    return max(0.0, total / (count + USUAL_MATCHES))


def _separation(problem: Problem, scores: Floats) -> float:
    positives = problem.positives
    return float(np.average(_standard(problem, scores)[positives], weights=problem.importance[positives]))


def _standard(problem: Problem, scores: Floats) -> Floats:
    return (scores - problem.of_background(scores).mean()) / _spread(problem, scores)


def _spread(problem: Problem, scores: Floats) -> float:
    return max(float(problem.of_background(scores).std()), 1e-9)
