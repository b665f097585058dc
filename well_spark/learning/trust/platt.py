"""The sigmoid that fits scores to labels, some of which are wrong or missing."""

import numpy as np
from scipy.optimize import fmin_l_bfgs_b
from scipy.special import expit

from well_spark.learning.arrays import Floats, Sorted
from well_spark.learning.trust import precision

BINS = 512
# Where labels say little, these keep the two rates apart, so that the sigmoid stays determined.
CAUTION, LEAST_LIFT = 0.7, 3.0
SUREST = 0.05  # of the labels. One concept cannot rest its recall on so few, but many can


def plain_curve(positives: Floats, negatives: Sorted, best: float = SUREST) -> tuple[float, float, float]:
    """The slope and intercept, allowing for wrong and missing labels; and the recall, as the `best` labels show it."""
    false_alarms = CAUTION * precision.false_alarms(positives, negatives)
    recall = min(1.0, max(precision.recall(positives, negatives, best), LEAST_LIFT * false_alarms))
    return *platt(positives, negatives, recall, min(false_alarms, recall / LEAST_LIFT)), recall


def platt(positives: Floats, negatives: Sorted, recall: float = 1.0, false_alarms: float = 0.0) -> tuple[float, float]:
    """The slope and intercept of the most likely rising sigmoid.

    An item is labelled with chance `recall` if it shows the concept, and `false_alarms` if not.
    """
    scores = np.concatenate([positives, negatives])
    centre, spread = float(scores.mean()), float(scores.std()) or 1.0
    edges = np.linspace(scores.min(), scores.max(), BINS + 1)
    hits, misses = (
        np.diff(one.searchsorted(edges[1:-1]), prepend=0, append=len(one)) for one in (np.sort(positives), negatives)
    )
    counts, middles = hits + misses, ((edges[:-1] + edges[1:]) / 2 - centre) / spread
    # Platt's softened targets keep the slope finite where the classes are separable.
    ones, zeros = len(positives), len(negatives)
    targets = hits * (ones + 1) / (ones + 2) + misses / (zeros + 2)

    def log_loss(line: Floats) -> tuple[float, Floats]:
        shown = expit(line[0] * middles + line[1])
        chance = np.clip(false_alarms + (recall - false_alarms) * shown, 1e-12, 1 - 1e-12)
        error = (counts * chance - targets) / (chance * (1 - chance))
        error *= (recall - false_alarms) * shown * (1 - shown)
        loss = -targets @ np.log(chance) - (counts - targets) @ np.log1p(-chance)
        return loss, np.array([error @ middles, error.sum()])

    start = [1.0, np.log((ones + 1) / (zeros + 1))]
    slope, intercept = fmin_l_bfgs_b(log_loss, start, bounds=[(1e-3, 50), (None, None)])[0]
    return float(slope / spread), float(intercept - slope * centre / spread)
