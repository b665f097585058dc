"""What a concept's name means to a vision-language model, beside the web labels: a zero-shot detector."""

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Floats
from well_spark.learning.problem import Examples, Problem, Round
from well_spark.learning.trust.curve import UNNAMED

FULL_WEIGHT, HALF_WEIGHT = 1.5, 20  # the labels' weight beside zero-shot's, and the matches that earn half of it
COMPLETE_GAIN, COMPLETE_MATCHES = 40, 400  # more weight for labels that miss no items, and the matches for half of it
CHANCE_SEPARATION = 0.5  # left-out scores are approximate, and lift even shuffled labels about this far
USUAL_SEPARATION, USUAL_MATCHES = 1.5, 10  # how far zero-shot lifts right labels, until matches show otherwise
EXAMPLES_SEPARATION, HALF_EXAMPLES = 2.0, 16  # how far marked examples lift others, and how many earn half of that
CLEAR_SEPARATION = 1.5
KNOWN_ODDS, ALIKE = 0.5, 0.15  # that the model knows a name; the correlation of two examples' zero-shot scores


def alone(problem: Problem) -> Round:
    """For a concept with too few labels to learn from."""
    scores, weights = problem.zero_shot, np.zeros(problem.rows.width, np.float32)
    assert scores is not None
    return Round(weights, 0, np.ones(len(scores)), scores, scores, np.nan, zero_shot_weight=1)


def blend(problem: Problem, base: Round, examples: Examples) -> Round:
    """Each side counts by how far it lifts the matches, and the labels the less the fewer they are."""
    if problem.zero_shot is None:
        return base
    count = float(problem.importance[problem.positives].sum())
    lift, marks = _separation(problem, base.left_out), int(np.sum(problem.positives & problem.trusted))
    earned = FULL_WEIGHT * max(0.0, lift - CHANCE_SEPARATION - 1 / np.sqrt(count)) * count / (count + HALF_WEIGHT)
    # Labels that most items lack teach what uploaders like to name, and zero-shot corrects that. Complete ones do not.
    expected = _chances(problem, examples).sum() * examples.oversampling
    earned *= 1 + COMPLETE_GAIN * min(1, count / expected) ** 2 * count**2 / (count**2 + COMPLETE_MATCHES**2)
    if marks and not problem.matches.any():  # they need not prove that they are right
        # A meaningless name may lift them a little by chance, and a real one lifts them far.
        half = HALF_EXAMPLES * np.clip(_separation(problem, problem.zero_shot) / CLEAR_SEPARATION, 0, 1) ** 4
        earned = max(earned, max(lift, EXAMPLES_SEPARATION) * marks / (marks + half))
    # Where both fail, zero-shot stays.
    named = (count * _separation(problem, problem.zero_shot) + USUAL_MATCHES * USUAL_SEPARATION) / (
        count + USUAL_MATCHES
    )
    weight = earned / (earned + max(is_known(problem, examples) * named, CHANCE_SEPARATION - earned, 0))
    own = weight / _spread(problem, base.left_out)
    zero_shot_weight = (1 - weight) / _spread(problem, problem.zero_shot)
    return base._replace(
        weights=own * base.weights,
        scores=own * base.scores + zero_shot_weight * problem.zero_shot,
        left_out=own * base.left_out + zero_shot_weight * problem.zero_shot,
        zero_shot_weight=zero_shot_weight,
        related=own * base.related,
    )


def is_known(problem: Problem, examples: Examples) -> float:
    """The chance that the model knows the name. If not, as with a project's, it lifts no marked example."""
    assert problem.zero_shot is not None
    standard, chances = _standard(problem, problem.zero_shot), _chances(problem, examples)
    if not len(marked := standard[problem.trusted & (problem.labels > 0)]):
        return 1.0
    lift = np.average(problem.of_background(standard), weights=chances)
    independent = len(marked) / (1 + ALIKE * (len(marked) - 1))
    return float(expit(np.log(KNOWN_ODDS) + independent * lift * (marked.mean() - lift / 2)))


def expected_curve(problem: Problem, examples: Examples) -> Floats | None:
    """The log odds before any web label, as a line in the standardised score."""
    if examples.zero_shot_curve is None:
        return None
    return UNNAMED + is_known(problem, examples) * (np.array(examples.zero_shot_curve) - UNNAMED)


def _chances(problem: Problem, examples: Examples) -> Floats:
    """Of the background's items, by zero-shot."""
    assert problem.zero_shot is not None and examples.zero_shot_curve is not None
    slope, intercept = examples.zero_shot_curve
    return expit(slope * problem.of_background(_standard(problem, problem.zero_shot)) + intercept).clip(min=1e-9)


def share(problem: Problem, final: Round) -> float:
    """How much of a detector's spread is the zero-shot score's."""
    if problem.zero_shot is None:
        return 0.0
    ours = abs(final.zero_shot_weight) * _spread(problem, problem.zero_shot)
    return ours / (ours + _spread(problem, final.scores - final.zero_shot_weight * problem.zero_shot))


def _separation(problem: Problem, scores: Floats) -> float:
    positives = problem.positives
    return float(np.average(_standard(problem, scores)[positives], weights=problem.importance[positives]))


def _standard(problem: Problem, scores: Floats) -> Floats:
    return (scores - problem.of_background(scores).mean()) / _spread(problem, scores)


def _spread(problem: Problem, scores: Floats) -> float:
    return max(float(problem.of_background(scores).std()), 1e-9)
