"""The v-step in closed form: the weights that minimise Σ v_i ℓ_i + f(v; λ), for each self-paced regulariser f."""

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.settings import Regulariser

SMALLEST = 1e-6


def weights(regulariser: Regulariser, losses: Floats, age: float | Floats) -> Floats:
    if regulariser == "binary":
        return (losses < age).astype(np.float64)  # equation 2
    return np.maximum(0, 1 - losses / age)  # equation 3


def penalty(regulariser: Regulariser, belief: Floats, age: float | Floats) -> Floats:
    """Each sample's term of f(v; λ)."""
    if regulariser == "binary":
        return -age * belief
    return age * (belief**2 / 2 - belief)


def age_keeping(share: float, losses: Floats, regulariser: Regulariser) -> float:
    """The age at which the v-step's weights have a mean of `share` < 1, or as little above it as they can."""
    if regulariser == "binary":
        return float(np.quantile(losses, share, method="higher")) * (1 + SMALLEST) + SMALLEST
    # With the k least losses below the age, the weights add up to k − their sum / age. The true k gives the least age.
    spare = np.arange(1, len(losses) + 1) - share * len(losses)
    return max(SMALLEST, float(np.min(np.sort(losses).cumsum()[spare > 0] / spare[spare > 0])))


def dropout(labels: Floats, keep_positives: float, keep_negatives: float, rng: np.random.Generator) -> Bools:
    """Equation 4: which samples stay. A class that would vanish stays whole, since an SVM needs both."""
    kept = np.ones(len(labels), bool)
    for members, rate in ((labels > 0, keep_positives), (labels < 0, keep_negatives)):
        if rate < 1:
            drawn = rng.random(np.count_nonzero(members)) < rate
            kept[members] = drawn if drawn.any() else True
    return kept
