"""From raw features to the ones that the weights see: centred, of unit mean square norm, with a bias term."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics.pairwise import rbf_kernel

from well_spark.learning.arrays import Floats

LANDMARKS = 1000
BIAS = 0.5  # the value of the last feature
BLOCK = 4096  # rows mapped at a time
CLIP = 6.0  # standard deviations
_EMPTY: Floats = np.empty((0, 0), np.float32)


class FeatureMap(NamedTuple):
    """Standardisation, and then Nyström's map of the RBF kernel if there are landmarks."""

    mean: Floats
    scale: Floats
    gamma: float = 0.0
    landmarks: Floats = _EMPTY
    kernel_mean: Floats = _EMPTY
    projection: Floats = _EMPTY

    @property
    def width(self) -> int:
        """The number of mapped features."""
        return 1 + (self.projection.shape[1] if len(self.landmarks) else len(self.mean))

    def transform(self, X: Floats) -> Floats:
        features = np.full((len(X), self.width), BIAS, np.float32)
        for first in range(0, len(X), BLOCK):
            block = self.standardise(X[first : first + BLOCK])
            if len(self.landmarks):
                kernel = rbf_kernel(block, self.landmarks, gamma=self.gamma)
                block = (kernel - self.kernel_mean) @ self.projection
            features[first : first + BLOCK, :-1] = block
        return features

    def standardise(self, X: Floats) -> Floats:
        # One outlier would throw a subgradient step far off.
        clipped = np.clip((X - self.mean) / self.scale, -CLIP, CLIP)
        return (clipped / np.sqrt(len(self.mean))).astype(np.float32)


def linear_map(sample: Floats) -> FeatureMap:
    deviation = sample.std(axis=0, dtype=np.float64)
    varies = np.ptp(sample, axis=0) > 0
    # A feature that is constant in the sample has no known scale, so it is mapped to 0.
    return FeatureMap(sample.mean(axis=0, dtype=np.float64), np.where(varies, deviation, np.inf))


def rbf_map(sample: Floats, gamma: float, seed: int, n_landmarks: int = LANDMARKS) -> FeatureMap:
    """The kernel is exp(−γ ‖x − x′‖²) between standardised rows, whose mean square norm is 1."""
    linear = linear_map(sample)
    chosen = np.random.default_rng(seed).permutation(len(sample))[:n_landmarks]
    landmarks = linear.standardise(sample[chosen])
    kernel = rbf_kernel(landmarks.astype(np.float64), gamma=gamma)
    values, vectors = eigh(kernel, driver="evd")
    # Directions below float32's precision would only magnify its rounding.
    kept = values > 1e-6 * values[-1]
    variance, kernel_mean = max(1 - kernel.mean(), 1e-6), kernel.mean(axis=0).astype(np.float32)
    projection = (vectors[:, kept] / np.sqrt(values[kept]) / np.sqrt(variance)).astype(np.float32)
    return linear._replace(gamma=gamma, landmarks=landmarks, kernel_mean=kernel_mean, projection=projection)
