"""Let the pictures confirm the terms that are only related to a concept's name."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from well_spark.learning import precision, selection
from well_spark.learning.arrays import Bools, Floats, in_order
from well_spark.learning.problem import Examples, Problem

FEWEST_ITEMS = 3
LEAST_MARGIN = 0.5  # of the direct matches' margin over the negative sample
RAMP = 0.5  # the width of the ramp around that bar, as a share of it. At a step, chance would decide a near case
IMPORTANCE = 0.5
COMPLETE, MOSTLY_COMPLETE = 0.9, 0.75  # the direct matches' recall, from which expansions count for nothing, and less
FEW_DIRECT = 30  # with fewer, the best terms may stand in for the concept's name
LEAST_CORRELATION = 0.4  # of such terms with the zero-shot probability
LEAST_PRECISION = 0.65  # of a further such term, as a share of that of the better ones
LEAST_OF_SURE = 0.28  # a label with a lower match score is a guess
BEST_GUESSES = 0.25  # of the highest score among them


def confirm_expansions(problem: Problem, examples: Examples, rng: np.random.Generator) -> Problem:
    """Keep, at a lower importance, the terms whose items look like the direct matches; ignore the others.

    With a zero-shot score, they must also fit the concept's name. Terms that stand in for it become direct matches.
    """
    expansions = problem.matches & (problem.expansion > 0)
    direct = problem.positives & ~expansions
    if not expansions.any():
        return problem
    importance, is_sure = problem.importance.copy(), problem.confidence >= LEAST_OF_SURE
    if (line := examples.zero_shot_curve) and problem.zero_shot is not None:
        probabilities = expit(line[0] * problem.standardised(problem.zero_shot) + line[1]).clip(min=1e-9)
        if direct.sum() < FEW_DIRECT and (best := _stand_ins(problem, probabilities, examples)).any():
            return replace(problem, importance=importance * (best | ~expansions), expansion=problem.expansion * ~best)
        usual = np.average(sample := problem.of_sample(probabilities), weights=sample)  # of an item that shows it
        _, term_of, counts = np.unique(problem.expansion[expansions], return_inverse=True, return_counts=True)
        importance[expansions] *= (np.bincount(term_of, probabilities[expansions]) / counts > LEAST_MARGIN * usual)[
            term_of
        ]
        importance[expansions & ~is_sure] = 0  # the zero-shot score alone does better than such guesses
    if np.count_nonzero(direct) < FEWEST_ITEMS:
        # Too few to judge by, so the best expansions serve as labels, and judge the others.
        expansions &= importance > 0
        if not (serve := expansions & is_sure).any():
            serve = expansions & (problem.confidence >= BEST_GUESSES * problem.confidence[expansions].max(initial=0))
        problem = replace(problem, importance=importance.copy(), expansion=problem.expansion * ~serve)
        direct, expansions = direct | serve, expansions & ~serve
    if expansions.any():
        importance[expansions] *= IMPORTANCE * _like_direct(problem, direct, expansions, rng)
    return replace(problem, importance=importance)


def from_terms(examples: Examples) -> Bools:
    """The labelled rows that have a term in a text field. A label from a whole text's similarity has none."""
    return np.zeros(len(examples.confidence), bool) if examples.fields is None else examples.fields > 0


def _like_direct(problem: Problem, direct: Bools, expansions: Bools, rng: np.random.Generator) -> Floats:
    """For each expansion, from 0 to 1: how far its term's items look like the direct matches."""
    _, term_of, counts = np.unique(problem.expansion[expansions], return_inverse=True, return_counts=True)
    scores = problem.solve(selection.SMALL_C * ~expansions, rng).left_out
    margins = np.bincount(term_of, 0.5 - problem.p_values(scores, expansions)) / (counts + FEWEST_ITEMS)
    bar = LEAST_MARGIN * max(np.mean(0.5 - problem.p_values(scores, direct)), 0.1)
    confirmed = (np.clip(0.5 + (margins / bar - 1) / RAMP, 0, 1) * (counts >= FEWEST_ITEMS))[term_of]
    # Where uploaders name the concept whenever it shows, an item that they call otherwise is something else.
    recall = precision.recall(scores[direct], in_order(scores[problem.negatives | expansions]))
    return confirmed * np.clip((COMPLETE - recall) / (COMPLETE - MOSTLY_COMPLETE), 0, 1)


def _stand_ins(problem: Problem, probabilities: Floats, examples: Examples) -> Bools:
    """The items of those terms that, with the direct matches, best follow the zero-shot probability, if they do.

    A correlation asks for precision and recall alike, and does not depend on the probabilities' level.
    """
    weights = problem.importance.astype(np.float64)
    weights[: len(problem.rows.labelled)] /= examples.oversampling
    weights /= weights.sum()
    centred = probabilities - weights @ probabilities
    products = weights * centred / np.sqrt(weights @ centred**2 + 1e-12)
    has_term = problem.matches & (problem.expansion > 0)
    has_term[: len(problem.rows.labelled)] &= from_terms(examples)
    terms, term_of = np.unique(problem.expansion[has_term], return_inverse=True)
    shares, sums = (np.bincount(term_of, one[has_term]) for one in (weights, products))
    order = np.argsort(-sums / shares)  # the most precise first
    share, total = (
        all_[problem.direct].sum() + np.append(0, own[order].cumsum())
        for all_, own in ((weights, shares), (products, sums))
    )
    correlations = total / np.sqrt(share * (1 - share) + 1e-12)
    # The zero-shot score also lifts look-alikes, which a broader term would bring in.
    means = np.bincount(term_of, (weights * probabilities)[has_term]) / shares
    so_far = np.cumsum((means * shares)[order]) / np.cumsum(shares[order])
    correlations[2:] *= np.cumprod(means[order][1:] >= LEAST_PRECISION * so_far[:-1])
    taken = correlations.argmax() * (correlations.max() >= LEAST_CORRELATION)
    return has_term & np.isin(problem.expansion, terms[order[:taken]])
