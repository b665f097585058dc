"""Map raw features to the short, decorrelated rows that detectors are trained on."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy import linalg  # scipy has its own BLAS, whose idle threads would take the cores from these
from scipy import sparse

from well_spark.learning.arrays import Bools, Floats, Ints

SAMPLE_VALUES = 2**26  # the most raw values that a projection learns from
WIDEST_EXACT = 1024  # above this, a randomised decomposition is much the cheaper
WIDEST_PLAIN = 64
FEWEST_DIRECTIONS = 8
OUTLIER = 2  # times the range of the bounds, beyond them
SHARPENING = 0.05  # leading components are a little more likely to carry a concept
FEWEST_ITEMS = 10  # for a word to count
FULL_TEXT = 12  # words; an item with fewer says less about what it lacks
RIDGE = 15.0
STRENGTH = 0.2  # of the stretch toward words
FLOOR = 0.01  # few words span few directions, and a concept may lie along another
FOLDS = 10


@dataclass(frozen=True)
class Projection:
    """Scale each spherical feature set to unit length, apply an affine map, rescale likewise, and centre.

    Training gives each feature set a projection of its own, but a stored one may cover several.
    """

    edges: Ints  # the columns at which the feature sets begin and end
    spherical: Bools  # for each feature set, whether only a row's direction counts
    matrix: Floats
    offset: Floats
    centre: Floats
    bounds: Floats = field(default_factory=lambda: np.array([[-np.inf], [np.inf]], np.float32))  # of raw values
    # If words have stretched it: for each fold of the sample, the map from projected rows to the decorrelated rows
    # that the other folds' words alone would give. Only training needs these, so they are not stored.
    refits: Floats | None = None

    @property
    def blocks(self) -> Ints:
        """The projected columns at which the feature sets that are kept apart begin and end."""
        return np.array([0, len(self.centre)])

    def apply(self, raw: Floats) -> Floats:
        raw = np.asarray(raw, np.float32)
        raw = raw if self.spherical.all() else raw.clip(*self.bounds)  # unit length bounds a outlier too
        rows = np.tile(-self.offset, (len(raw), 1))
        for (start, stop), spherical in zip(pairwise(self.edges), self.spherical, strict=True):
            part = raw[:, start:stop] @ self.matrix[start:stop]
            rows += part * _inverse_lengths(raw[:, start:stop]) if spherical else part
        if self.spherical.any():
            rows *= _inverse_lengths(rows)
        rows -= self.centre
        return rows

    def is_outlier(self, raw: Floats) -> Bools:
        """Whether a row has a value so far out of bounds that it is most likely a fault."""
        low, high = self.bounds
        margin = np.where(high > low, OUTLIER * (high - low), np.inf)
        least, most = (raw, raw) if len(low) > 1 else (raw.min(1, keepdims=True), raw.max(1, keepdims=True))
        return ((least < low - margin) | (most > high + margin)).any(axis=1)


def fit_projection(sample: Floats, words: sparse.csr_matrix | None, dimensions: int, seed: int) -> Projection:
    """Learn at most `dimensions` columns from a sample of training items and, if any, their words."""
    bounds = _bounds(sample := np.asarray(sample, np.float32))
    spherical = _is_spherical(sample[:: max(1, len(sample) // 512)].clip(*bounds))
    rows: Floats = sample * _inverse_lengths(sample) if spherical else sample.clip(*bounds)
    means, scales = _standardise(rows, spherical)

    def resized(projected: Floats) -> Floats:
        return projected * (_inverse_lengths(projected) if spherical else _inverse_size(projected))

    matrix = _principal_axes(rows, dimensions, seed)
    rows = rows @ matrix
    stretch = np.diag(np.mean(rows**2, axis=0) ** SHARPENING)
    toward, *refitted = [np.eye(len(stretch))] if words is None else _stretches(resized(rows @ stretch), words)
    stretch = stretch @ toward.astype(np.float32)
    rows = rows @ stretch
    stretch *= _inverse_size(rows)
    rows = resized(rows)
    centre = rows.mean(axis=0)
    rows -= centre
    # Leave-one-out scores take the covariance to be diagonal.
    variances, rotation = (part[..., ::-1] for part in linalg.eigh(rows.T @ rows))
    refits = [linalg.solve(toward @ rotation, other) for other in refitted]
    refits = [one @ linalg.eigh((one.T * variances) @ one)[1] for one in refits]
    matrix = scales[:, None] * (matrix @ stretch @ rotation)
    return Projection(
        edges=np.array([0, len(means)]),
        spherical=np.array([spherical]),
        matrix=np.ascontiguousarray(matrix, np.float32),
        offset=(means.astype(np.float64) @ matrix).astype(np.float32),
        centre=(centre @ rotation).astype(np.float32),
        bounds=bounds,
        refits=np.array(refits, np.float32) if refits else None,
    )


def _bounds(sample: Floats) -> Floats:
    """Half as far again as all but the most extreme rows reach: of each plain column, or else of all together."""
    ends = (sample, sample) if sample.shape[1] <= WIDEST_PLAIN else (sample.min(1)[:, None], sample.max(1)[:, None])
    extreme = min(len(sample) // 50, 2 + len(sample) // 5000)
    low, high = np.sort(ends[0], axis=0)[extreme], np.sort(ends[1], axis=0)[-1 - extreme]
    return np.array([low - (high - low) / 2, high + (high - low) / 2], np.float32)


def folds_of(count: int) -> Ints:
    """Each fold is a run of rows, so that a video's segments stay together."""
    return np.arange(count) * FOLDS // max(count, 1)


def _stretches(rows: Floats, words: sparse.csr_matrix) -> list[Floats]:
    """Concepts lie along the directions that predict people's words. Lengthened, an SVM penalises them less.

    The first stretch is learned from all rows, and each further one without a fold of them.
    """
    identity = np.eye(rows.shape[1], dtype=np.float32)
    counts = np.asarray(words.sum(axis=0)).ravel()
    common = np.flatnonzero((counts >= FEWEST_ITEMS) & (counts <= len(rows) - FEWEST_ITEMS))
    if not len(common):
        return [identity]
    weights = np.sqrt(np.minimum(np.asarray(words.sum(axis=1)).ravel(), FULL_TEXT), dtype=np.float32)
    weights /= weights.mean()
    centred = rows - np.average(rows, axis=0, weights=weights)
    weighted, words = centred * weights[:, None], words[:, common]
    share = counts[common] / len(rows)
    folds = [slice(*ends) for ends in pairwise(folds_of(len(rows)).searchsorted(np.arange(FOLDS + 1)))]
    grams = [centred[fold].T @ weighted[fold] for fold in folds]
    # Halfway to equal variances: frequent words lead, without drowning the rest.
    covariances = [(words[fold].T @ weighted[fold]).T / (share * (1 - share)) ** 0.25 for fold in folds]

    def stretch(gram: Floats, covariance: Floats) -> Floats:
        predictors = linalg.inv(gram + RIDGE * identity) @ covariance
        energy, directions = linalg.eigh(predictors @ predictors.T)
        return directions * np.maximum(energy / energy.mean(), FLOOR) ** STRENGTH if energy.mean() > 0 else identity

    gram, covariance = np.sum(grams, axis=0), np.sum(covariances, axis=0)
    left_out = zip([0, *grams], [0, *covariances], strict=True)
    return [stretch(gram - own_gram, covariance - own_covariance) for own_gram, own_covariance in left_out]


def _is_spherical(rows: Floats) -> bool:
    """A row's length is a nuisance where the data spread in many directions, and signal where in few."""
    if rows.shape[1] <= WIDEST_PLAIN:
        return False
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    gram = centred @ centred.T
    return bool(np.trace(gram) ** 2 > FEWEST_DIRECTIONS * np.sum(gram**2))


def _standardise(rows: Floats, spherical: bool) -> tuple[Floats, Floats]:
    """Give a feature set zero mean and a total variance of 1, in place. Returns its columns' means and scales."""
    scales = np.ones(rows.shape[1], np.float32)
    if not spherical:  # plain columns may each have a unit of their own
        ranges = np.ptp(rows, axis=0)
        scales = np.divide(1, ranges, out=np.zeros_like(ranges), where=ranges > 1e-30)
    means = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= means
    if not spherical:
        rows *= scales
    size = _inverse_size(rows)
    rows *= size
    return means, scales * size


def _principal_axes(rows: Floats, dimensions: int, seed: int) -> Floats:
    count = min(dimensions, *rows.shape)
    if rows.shape[1] <= WIDEST_EXACT:
        return linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count]
    from sklearn.utils.extmath import randomized_svd  # slow to import, and executors only apply a projection

    return randomized_svd(rows, count, n_oversamples=32, n_iter=2, random_state=seed % 2**32)[2].T


def _inverse_lengths(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _inverse_size(rows: Floats) -> float:
    """One over the root mean square length."""
    size = float(np.sqrt(np.einsum("ij,ij->i", rows, rows).mean()))
    return 1 / size if size > 0 else 1.0


def unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-9)
