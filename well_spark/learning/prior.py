"""What a concept's name means to a vision-language model, as prior knowledge beside the web labels."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Floats
from well_spark.learning.problem import Problem, Round

LIKELY, STEEPNESS = 1.0, 3.0  # in deviations of the collection's own prior scores
FULL_SAY, HALF_SAY = 1.5, 20  # the labels' weight beside the prior's, and the matches that earn half of it
ALL_BUT_ALONE = 0.85  # its share of a detector
CHANCE_LEAD = 0.5  # left-out scores are approximate, and lift even shuffled labels about this far
USUAL_LEAD, USUAL_MATCHES = 1.5, 10  # how far a prior is taken to lift right labels, until matches say otherwise


def excuse(problem: Problem) -> Problem:
    """Missing labels are the main fault of tags, so an item that the prior finds likely is hardly a negative."""
    if problem.prior is None:
        return problem
    likely = expit(STEEPNESS * (_standard(problem, problem.prior) - LIKELY))
    excused = min(1, _prior_lead(problem) / USUAL_LEAD) * likely * (problem.negatives & ~problem.trusted)
    return replace(problem, importance=(problem.importance * (1 - 0.99 * excused)).astype(np.float32))


def blend(problem: Problem, web: Round) -> Round:
    """Each side counts by how far it lifts the matches, and the labels the less the fewer they are."""
    if problem.prior is None:
        return web
    count = float(problem.importance[problem.positives].sum())
    lead = max(0.0, _lead(problem, web.left_out) - CHANCE_LEAD - 1 / np.sqrt(count))
    earned = FULL_SAY * lead * count / (count + HALF_SAY)
    say = earned / (earned + max(_prior_lead(problem), CHANCE_LEAD - earned))  # where both fail, the prior stays
    own, reliance = say / _spread(problem, web.left_out), (1 - say) / _spread(problem, problem.prior)
    return web._replace(
        weights=own * web.weights,
        scores=own * web.scores + reliance * problem.prior,
        left_out=own * web.left_out + reliance * problem.prior,
        reliance=reliance,
        related=own * web.related,
    )


def share(problem: Problem, final: Round) -> float:
    """How much of a detector's spread is the prior's."""
    if problem.prior is None:
        return 0.0
    ours = abs(final.reliance) * _spread(problem, problem.prior)
    return ours / (ours + _spread(problem, final.scores - final.reliance * problem.prior))


def _prior_lead(problem: Problem) -> float:
    """A name that the model does not know, such as a project's, lifts its matches no more than any other item."""
    assert problem.prior is not None
    count = float(problem.importance[problem.positives].sum())
    return max(0.0, (count * _lead(problem, problem.prior) + USUAL_MATCHES * USUAL_LEAD) / (count + USUAL_MATCHES))


def _lead(problem: Problem, scores: Floats) -> float:
    positives = problem.positives
    return float(np.average(_standard(problem, scores)[positives], weights=problem.importance[positives]))


def _standard(problem: Problem, scores: Floats) -> Floats:
    return (scores - problem.of_background(scores).mean()) / _spread(problem, scores)


def _spread(problem: Problem, scores: Floats) -> float:
    return max(float(problem.of_background(scores).std()), 1e-9)
