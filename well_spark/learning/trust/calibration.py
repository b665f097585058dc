"""From scores to probabilities, and a threshold."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.problem import Problem
from well_spark.learning.trust import precision
from well_spark.learning.trust.curve import Calibration, best_threshold

BINS = 512
# Where labels say little, these keep the two rates apart, so that the sigmoid stays determined.
CAUTION, LEAST_LIFT = 0.7, 3.0
HALF_SURE, PRIOR_MATCHES = 15, 30  # the matches that earn half of a curve's steepness, and those that a prior is worth
RELATED_MATCHES = 1000  # what all other concepts' matches are worth
SUREST = 0.05  # of the labels. One concept cannot rest its recall on so few, but many can
LEAST_SURE, USUAL_SHARE = 0.1, 0.03
STEEPEST = 3.0  # log odds for a deviation of the scores, where matches are few
CHANCE_WINS, CLEAR_WINS = (
    0.62,
    0.7,
)  # the share of the negatives that a match outscores; left-out scores flatter a little


def calibrate(
    problem: Problem, left_out: Floats, oversampling: float = 1.0, usual: Floats | None = None
) -> Calibration:
    """Fit to the web labels, and say no more than their number supports.

    `usual` is the median `plain_curve` of other concepts whose scores are on the same scale.
    """
    used, matches = problem.importance > 0, int(problem.positives.sum())
    slope, intercept, recall = plain_curve(left_out[used], problem.positives[used], 0.25 if usual is None else SUREST)
    if usual is not None:
        # Where labels are usually complete, a low recall only tells of a hard concept, and would inflate its odds.
        own = (1 - usual[-1]) * matches / (matches + HALF_SURE)
        slope, intercept, recall = (own * np.array([slope, intercept, recall]) + (1 - own) * usual).tolist()
        matches += RELATED_MATCHES
    counts = np.where(problem.positives[used], 1 / oversampling, 1.0)
    # Of the items that show the concept, the matched ones are commoner here than in the collection.
    intercept += float(np.log(recall / oversampling + 1 - recall))

    # A few matches can be told from the rest by a cliff. The curve is drawn toward the flat one of knowing nothing.
    count = matches + (PRIOR_MATCHES if problem.prior is not None else 0)
    steepest = (STEEPEST + count / HALF_SURE) / max(float(problem.of_background(left_out).std()), 1e-9)
    sure = max(LEAST_SURE, support(problem, left_out) * count / (count + HALF_SURE))
    flat = logit(np.clip(np.average(problem.positives[used], weights=counts), USUAL_SHARE, 1 - USUAL_SHARE))
    kept = sure * min(1, steepest / slope)
    slope, intercept = kept * slope, kept * intercept + (1 - sure) * float(flat)
    return Calibration(slope, intercept, best_threshold(left_out[used], slope, intercept, counts))


def plain_curve(scores: Floats, labelled: Bools, best: float = SUREST) -> tuple[float, float, float]:
    """The slope and intercept, allowing for wrong and missing labels; and the recall, as the `best` labels show it."""
    positives, negatives = scores[labelled], scores[~labelled]
    false_alarms = CAUTION * precision.false_alarms(positives, negatives)
    recall = min(1.0, max(precision.recall(positives, negatives, best), LEAST_LIFT * false_alarms))
    return *platt(scores, labelled, recall, min(false_alarms, recall / LEAST_LIFT)), recall


def support(problem: Problem, left_out: Floats) -> float:
    """Whether the positives outscore the negatives: 0 if no more than shuffled labels do, and 1 if clearly."""
    if not (problem.positives.any() and problem.negatives.any()):
        return 0.0
    judged = problem.direct if problem.direct.any() else problem.positives
    wins = 1 - problem.p_values(left_out, judged).mean()
    return float(np.clip((wins - CHANCE_WINS - 0.3 / np.sqrt(judged.sum())) / (CLEAR_WINS - CHANCE_WINS), 0, 1))


def platt(scores: Floats, labelled: Bools, recall: float = 1.0, false_alarms: float = 0.0) -> tuple[float, float]:
    """The slope and intercept of the most likely rising sigmoid.

    An item is labelled with chance `recall` if it shows the concept, and `false_alarms` if not.
    """
    centre, spread = float(scores.mean()), float(scores.std()) or 1.0
    standard = (scores.astype(np.float64) - centre) / spread
    counts, edges = np.histogram(standard, BINS)
    middles = (edges[:-1] + edges[1:]) / 2
    hits = np.histogram(standard[labelled], edges)[0]
    # Platt's softened targets keep the slope finite where the classes are separable.
    ones, zeros = hits.sum(), counts.sum() - hits.sum()
    targets = hits * (ones + 1) / (ones + 2) + (counts - hits) / (zeros + 2)

    def log_loss(line: Floats) -> tuple[float, Floats]:
        shown = expit(line[0] * middles + line[1])
        chance = np.clip(false_alarms + (recall - false_alarms) * shown, 1e-12, 1 - 1e-12)
        error = (counts * chance - targets) / (chance * (1 - chance))
        error *= (recall - false_alarms) * shown * (1 - shown)
        loss = -targets @ np.log(chance) - (counts - targets) @ np.log1p(-chance)
        return loss, np.array([error @ middles, error.sum()])

    start = [1.0, np.log((ones + 1) / (zeros + 1))]
    slope, intercept = minimize(log_loss, start, jac=True, bounds=[(1e-3, 50), (None, None)]).x
    return float(slope / spread), float(intercept - slope * centre / spread)
