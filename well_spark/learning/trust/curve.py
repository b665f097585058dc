"""The curve from a detector's score to a probability."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Floats


class Calibration(NamedTuple):
    """The probability of a score is sigmoid(slope * score + intercept)."""

    slope: float
    intercept: float
    threshold: float  # the score from which an item counts as showing the concept

    def scaled(self, factor: float) -> "Calibration":
        """For scores that are `factor` times as large."""
        return Calibration(self.slope / factor, self.intercept, self.threshold * factor)

    def probabilities(self, scores: Floats) -> Floats:
        return expit(self.slope * scores + self.intercept)


# For zero-shot alone. Its score counts deviations above an everyday word's fit, so one curve serves any concept.
ALONE = Calibration(slope=1.4, intercept=-3.2, threshold=2.0)


def best_threshold(scores: Floats, slope: float, intercept: float, counts: Floats | float = 1.0) -> float:
    """The score from which the expected F1 is highest, if the probabilities are right.

    Each score stands for `counts` items.
    """
    order = np.argsort(-scores)
    ranked, counts = scores[order].astype(np.float64), np.broadcast_to(counts, scores.shape)[order]
    found = np.cumsum(counts * expit(slope * ranked + intercept))
    last = int(np.argmax(found / (np.cumsum(counts) + found[-1])))
    return float(ranked[last : last + 2].mean())
