"""The curve from a detector's score to a probability, as it is stored."""

from typing import NamedTuple

from scipy.special import expit

from well_spark.learning.arrays import Floats

NEVER = 1e9  # the threshold of a detector that is no better than chance


class Calibration(NamedTuple):
    """The probability of a score is sigmoid(slope * score + intercept)."""

    slope: float
    intercept: float
    threshold: float  # the score from which an item counts as showing the concept

    def probabilities(self, scores: Floats) -> Floats:
        return expit(self.slope * scores + self.intercept)
