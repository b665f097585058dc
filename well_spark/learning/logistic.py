"""Small logistic regressions, by Newton's method."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from well_spark.learning.arrays import Bools, Floats


class Precision(NamedTuple):
    """I + rootᵀ · root, where `root` has a row for each answer."""

    root: Floats

    def solve(self, right: Floats) -> Floats:
        """Answers are usually far fewer than columns, and Woodbury's identity then gives the smaller system."""
        root, identity = self.root, np.eye(min(self.root.shape))
        if len(root) < root.shape[1]:
            return right - root.T @ np.linalg.solve(identity + root @ root.T, root @ right)
        return np.linalg.solve(identity + root.T @ root, right)


def laplace(
    design: Floats, offset: Floats, says: Bools | Floats, false_alarms: Floats | float = 0.0, hits: Floats | float = 1.0
) -> tuple[Floats, Precision, Floats, Floats]:
    """Under a standard normal prior: the mode, the precision there, and each answer's gradient and curvature.

    An answer is yes at the rate `hits` where its item shows the concept, and at `false_alarms` where it does not.
    """
    mode, precision = np.zeros(design.shape[1]), Precision(design)
    errors = curvature = np.zeros(len(says))
    for _ in range(50 if len(says) else 0):  # Fisher's scoring, since with wrong answers the likelihood is not concave
        probabilities = expit(offset + design @ mode)
        rise, yes = (
            (hits - false_alarms) * probabilities * (1 - probabilities),
            false_alarms + (hits - false_alarms) * probabilities,
        )
        pull = np.divide(rise, yes * (1 - yes), out=np.ones(len(yes)), where=yes * (1 - yes) > 0)
        errors, curvature = pull * (says - yes), pull * rise
        precision = Precision(design * np.sqrt(curvature)[:, None])
        step = precision.solve(design.T @ errors - mode)
        mode += step / max(1, np.abs(design @ step).max() / 2)  # it overshoots on a flat sigmoid
        if np.abs(step).max() < 1e-4:
            break
    return mode, precision, errors, curvature


def soft_platt(standard: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """For each column of standardised scores, the slope and intercept of the sigmoid that fits best."""
    slopes, intercepts = np.ones(standard.shape[1], np.float32), logit(probabilities.mean(axis=0).clip(1e-6, 1 - 1e-6))
    for _ in range(30):  # a weak prior keeps a slope finite
        fitted = expit(slopes * standard + intercepts)
        curvature, error = fitted * (1 - fitted), probabilities - fitted
        aa, ab, bb = (
            (curvature * standard**power).sum(axis=0) + prior for power, prior in ((2, 0.1), (1, 0), (0, 1e-3))
        )
        a, b = (error * standard).sum(axis=0) - 0.1 * slopes, error.sum(axis=0)
        step = np.array([bb * a - ab * b, aa * b - ab * a]) / (aa * bb - ab**2)
        slopes, intercepts = np.array([slopes, intercepts]) + step / np.abs(step / 1.5).max(axis=0).clip(min=1)
        if np.abs(step).max() < 1e-2:
            break
    return slopes, intercepts
