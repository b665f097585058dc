"""The methods that the paper compares WELL with. Each yields one detector a round."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from well_spark.learning import selection
from well_spark.learning.arrays import Floats
from well_spark.learning.problem import Problem, Round
from well_spark.learning.settings import Settings
from well_spark.learning.well import v_step

FIRST_SHARE = 0.3
LARGEST_VOTE, LARGEST_EXPONENT = 20.0, 30.0
NEGATIVES_PER_POSITIVE, FEWEST_NEGATIVES = 10, 2000
FEWEST_SEEDS, SEED_SHARE = 20, 0.1
SURE_OF_MATCH = 0.1  # the share of the negatives that may outscore a match
SURE_OF_UNMATCHED = 0.9  # the share of the positives that an unmatched item must outscore
MOST_UNMATCHED = 0.1  # added in one round, as a share of the positives


def batch(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    """BatchTrain: one SVM that believes every web label."""
    belief = np.ones(len(problem.rows))
    c, detector = selection.choose_c(problem, belief, rng, settings.c)
    yield detector.as_round(c, belief)


def spl(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    """Self-paced learning (Kumar et al., 2010): easy samples first, with no curriculum and no dropout."""
    c, detector = selection.choose_c(problem, np.ones(len(problem.rows)), rng, settings.c)
    for share in np.linspace(FIRST_SHARE, 1, settings.iterations):
        losses = problem.losses(detector.scores)
        # The scale of the losses moves with C, so the age grows through their quantiles in each class.
        limit = max(
            v_step.age_keeping(share, losses[side], "binary") for side in (problem.positives, problem.negatives)
        )
        belief = np.where(problem.trusted, 1, v_step.weights("binary", losses, limit))
        detector = problem.solve(c * belief, rng, detector)
        yield detector.as_round(c, belief, limit)


def adaboost(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    """Confidence-rated AdaBoost (Schapire and Singer, 1999) over linear SVMs, whose sum is again linear."""
    used, positives = problem.importance > 0, problem.positives
    c, base = selection.choose_c(problem, np.ones(len(used)), rng, settings.c)
    weights = np.zeros(problem.rows.width, np.float32)
    scores, left_out = np.zeros((2, len(used)), np.float32)
    emphasis = np.ones(len(used))
    for boost in range(settings.iterations):
        if boost:
            emphasis = np.exp(np.clip(-problem.labels * scores, -LARGEST_EXPONENT, LARGEST_EXPONENT))
            # The positives cost as much as in the first round, so that C keeps its meaning.
            emphasis /= emphasis[positives].mean()
            base = problem.solve(c * emphasis, rng, base)
        vote, log_loss = _vote(
            (problem.labels * scores)[used],
            (problem.labels * base.scores)[used],
            problem.importance[used],
        )
        weights = weights + vote * base.solution.weights
        scores, left_out = scores + vote * base.scores, left_out + vote * base.left_out
        yield Round(
            weights, c, np.minimum(emphasis, 1), scores, left_out, float(np.exp(log_loss)), curvature=base.curvature
        )


def _vote(margins: Floats, gains: Floats, importance: Floats) -> tuple[float, float]:
    """The multiple of `gains` that minimises the exponential loss, and the logarithm of that loss."""
    best = minimize_scalar(
        lambda vote: logsumexp(-margins - vote * gains, b=importance),
        bounds=(1e-3, LARGEST_VOTE),
        options={"xatol": 1e-2},
    )
    return float(best.x), float(best.fun)


def hard_negatives(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    """Start with random negatives, and add those that the detector scores highest."""
    positives = int(problem.positives.sum())
    first = max(NEGATIVES_PER_POSITIVE * positives, FEWEST_NEGATIVES)
    chosen = problem.positives | problem.trusted
    chosen[rng.permutation(np.flatnonzero(problem.negatives))[:first]] = True
    c, detector = settings.c, None
    for _ in range(settings.iterations):
        belief = chosen.astype(np.float64)
        c, detector = selection.choose_c(problem, belief, rng, c, detector)
        yield detector.as_round(c, belief)
        rest = np.flatnonzero(problem.negatives & ~chosen)
        chosen[rest[np.argsort(-detector.scores[rest])[: first // 4]]] = True


def baby_learning(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    """BabyLearning (Liang et al., 2015): start from the best text hits, and add what the detector is sure of."""
    matches = rng.permutation(np.flatnonzero(problem.matches))
    seeds = max(FEWEST_SEEDS, int(SEED_SHARE * len(matches)))
    belief = (~problem.matches).astype(np.float64)
    belief[matches[np.argsort(-problem.confidence[matches], kind="stable")[:seeds]]] = 1
    grown = problem
    for _ in range(settings.iterations):
        # The positives multiply from round to round, so C is chosen anew.
        c, detector = selection.choose_c(grown, belief, rng, settings.c)
        yield detector.as_round(c, np.where(grown.labels == problem.labels, belief, 0))

        scores = detector.left_out
        known = scores[grown.positives & (belief > 0)]
        belief[np.flatnonzero(problem.matches)[grown.p_values(scores, problem.matches) < SURE_OF_MATCH]] = 1
        found = np.flatnonzero(grown.negatives & ~grown.trusted & (scores > np.quantile(known, SURE_OF_UNMATCHED)))
        most = min(int(MOST_UNMATCHED * len(known)), np.count_nonzero(grown.negatives) // 2)
        labels = grown.labels.copy()
        labels[found[np.argsort(-scores[found])[:most]]] = 1
        grown = replace(grown, labels=labels)
