"""Labels that came in one upload are not independent, so they count as a few."""

import numpy as np

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.label_model import constants

_COMPARED = 256  # rows, that all others are compared with
_ROWS_AT_ONCE = 8192


def _spaced(rows: Floats, count: int) -> Floats:
    return np.asarray(rows[:: -(-len(rows) // count) or 1])


def _distances(rows: Floats, others: Floats) -> Floats:
    """Squared."""
    return np.einsum("ij,ij->i", rows, rows)[:, None] + np.einsum("ij,ij->i", others, others) - 2 * rows @ others.T


def near_copy_distance(rows: Floats) -> float:
    """By the upper quartile, since copies may be most of a collection."""
    distances = _distances(sample := _spaced(rows, 4 * _COMPARED), sample)
    np.fill_diagonal(distances, np.inf)
    return constants.NEAR_COPY * float(np.quantile(distances.min(axis=1), 0.75)) if len(sample) > 1 else 0.0


def shares(rows: Floats, distance: float) -> Floats:
    """How much each row counts, so that a crowd of near copies counts as a few."""
    others = _spaced(rows, _COMPARED)
    parts = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
    near = np.concatenate([np.count_nonzero(_distances(part, others) <= distance, axis=1) for part in parts])
    return np.where(near > constants.FEW, constants.FEW * len(others) / np.maximum(near * len(rows), 1), 1)


def independent(rows: Floats, sources: Ints, distance: float, unlabelled: Floats) -> Bools:
    """The labels that count. `sources` has a row of numbers for the texts, and one for the uploaders; 0 is unknown.

    Near copies count as a few. So do the many labels of one source, unless the other labels' pictures bear them out.
    """
    counting = shares(rows, distance)
    batches = [own == key for own in sources for key in _commonest(own, 4 * constants.FEW)]
    weights = np.min([counting, *(np.where(batch, constants.FEW / batch.sum(), 1) for batch in batches)], axis=0)
    if batches and len(unlabelled) > 1:  # whitened, so that a product with the labels' mean is a fair detector
        variances = unlabelled.var(axis=0)
        rows = (rows - unlabelled.mean(axis=0)) / np.sqrt(variances + variances.mean() / 4 + 1e-12)
    for batch in batches:
        if not _is_borne_out(rows, batch, weights * ~batch):
            counting = np.where(batch, weights, counting)
    return evenly(counting)


def evenly(shares: Floats) -> Bools:
    """Keeps so much of each row, by a running sum and so with no chance in it."""
    total = np.cumsum(np.where(shares < 1, shares, 0))
    return (shares >= 1) | (np.diff(np.ceil(total), prepend=0) > 0)


def _commonest(keys: Ints, least: int) -> Ints:
    distinct, counts = np.unique(keys[keys != 0], return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= least), _COMPARED // 8)]]


def _is_borne_out(rows: Floats, batch: Bools, others: Floats) -> bool:
    """Whether its mean points the way of the `others`, which are weights; or they agree too little to tell."""
    if (total := others.sum()) < constants.FEW:
        return True
    # Each row's product with itself is left out, since it would lengthen a mean by its noise.
    mean, lengths = (others @ rows / total).astype(np.float32), np.einsum("ij,ij->i", rows, rows)
    products = rows @ mean - others * lengths / total
    squared = np.average(products, weights=others)
    if squared <= 2 * np.sqrt(2 * np.average((products - squared) ** 2, weights=others) / total):
        return True
    own = rows[batch].mean(axis=0)
    return bool(
        own @ mean >= constants.BORNE_OUT * np.sqrt(squared * max(own @ own - lengths[batch].mean() / batch.sum(), 0))
    )
