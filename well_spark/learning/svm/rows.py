"""What an SVM is fitted to, and what comes of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats

MOMENT_ROWS = 1024


class Rows:
    """Two matrices that act as one, with a last column of ones that carries the bias."""

    def __init__(self, labelled: Floats, negative_sample: Floats, counted: Bools | None = None) -> None:
        """Rows of the negative sample that are not `counted` will never have a cost."""
        self.labelled = _read_only(labelled)
        self.negative_sample = _read_only(negative_sample)
        self.width: int = self.negative_sample.shape[1] + 1
        self.counted = np.ones(len(negative_sample), bool) if counted is None else counted

    def __len__(self) -> int:
        return len(self.labelled) + len(self.negative_sample)

    def scores(self, weights: Floats) -> Floats:
        """Each row's product with weights whose last entry is the bias."""
        slope = weights[:-1].astype(np.float32)
        return np.concatenate([self.labelled @ slope, self.negative_sample @ slope]) + np.float32(weights[-1])

    def inverse_hessian(self, curvature: float) -> Floats:
        """Its diagonal, where the rows' losses have so much curvature in all."""
        return 1 / (1 + curvature * self.second_moments)

    @cached_property
    def second_moments(self) -> Floats:
        """Each column's mean square, from evenly spaced rows."""
        step = max(1, len(self) // MOMENT_ROWS)
        labelled, counted = self.labelled[::step], self.counted[::step].astype(np.float32)
        sums = np.square(labelled).sum(axis=0) + counted @ np.square(self.negative_sample[::step])
        return np.append(sums / max(len(labelled) + counted.sum(), 1), 1.0)


def _read_only(matrix: Floats) -> Floats:
    # numba compiles anew for each mix of writable and read-only arguments.
    view = np.ascontiguousarray(matrix, dtype=np.float32).view()
    view.flags.writeable = False
    return view


class Solution(NamedTuple):
    weights: Floats  # the last is the bias
    duals: Floats  # α, with weights = Σ α_i y_i x_i at the optimum
    scores: Floats
