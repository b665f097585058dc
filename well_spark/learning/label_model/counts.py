"""A concept's items and labels, counted by score. The model needs no more, however many items there are."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Floats

BINS = 64
TAIL = 2.0  # standard deviations, beyond which the scale rises with the logarithm of the score
_LOWEST, WIDTH = -3.0, 0.16
SCORES = _LOWEST + WIDTH * (np.arange(BINS) + 0.5)  # at the middle of each bin, on the model's scale
STANDARDISED = TAIL * np.sinh(SCORES / TAIL)


class Row(IntEnum):
    """The rows of an array of counts, which has a column for each bin."""

    ITEMS = 0  # a fair sample of the collection
    NAMED = 1  # those with a web label
    SILENT = 2  # those without, each as far as its text is long enough to mean that
    YES = 3  # human labels
    NO = 4
    JUDGED_YES = 5
    JUDGED_NO = 6


class Scale(NamedTuple):
    """The model's scale: a detector's score is standardised, and its long upper tail is compressed."""

    mean: float
    spread: float

    @classmethod
    def of(cls, scores: Floats, items: Floats | None = None) -> "Scale":
        mean = float(np.average(scores, weights=items))
        return cls(mean, max(float(np.sqrt(np.average((scores - mean) ** 2, weights=items))), 1e-9))

    def standardised(self, scores: Floats) -> Floats:
        return (scores - self.mean) / self.spread

    def apply(self, scores: Floats) -> Floats:
        standard = self.standardised(scores) / TAIL
        # This is arcsinh, for which numpy has no vector instructions on most processors.
        return TAIL * np.copysign(np.log(np.abs(standard) + np.sqrt(standard * standard + 1)), standard)

    def invert(self, scaled: Floats | float) -> Floats:
        return self.mean + self.spread * TAIL * np.sinh(scaled / TAIL)

    def chord(self, slope: float, intercept: float, start: float) -> tuple[float, float]:
        """The line in the detector's score that meets one on this scale at `start`, and where it has risen by 1."""
        ends = np.array([start, min(start + 1 / slope, SCORES[-1] + 1)])
        low, high = self.invert(ends).tolist()
        rise = slope * float(ends[1] - start) / (high - low)
        return rise, slope * start + intercept - rise * low


def on_scale(slope: float, intercept: float) -> tuple[float, float]:
    """A line in the standardised score as one on the model's scale, at even odds."""
    even = -intercept / (slope := max(slope, 1e-6))
    rise = slope * math.hypot(1, even / TAIL)
    return rise, -rise * TAIL * math.asinh(even / TAIL)


def counted(scaled: Floats, weights: Floats) -> Floats:
    """A row of counts for each row of `weights`."""
    bins = ((scaled - _LOWEST) / WIDTH).clip(0, BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, row, BINS) for row in weights], np.float32)
