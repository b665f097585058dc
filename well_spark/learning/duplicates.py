"""Copies of a picture or video. Rows that are near each other are candidates, and their pixels decide."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.preprocessing.projection import unit

CELL_ITEMS, PROBES = 1000, 3  # the items of a cell, on average; the cells that each is compared in
NEIGHBOURS, LEAST_SIMILARITY = 12, 0.6  # of a candidate
# Without pixels: the similarity, and the distance as a share of that to the last neighbour.
LEAST_ALONE, MOST_RATIO, IDENTICAL = 0.85, 0.25, 1e-4
SIDE = 48  # of the pictures that are compared
MOST_RESIDUAL = 0.09  # of the full range, in all but a hundredth of the pixels
_MOST_UNALIGNED, _MARGIN, _STEPS = 0.05, 5, 8
_VALUES_AT_ONCE = 2**23


def fit_centres(sample: Floats, items: int) -> Floats:
    """Spherical k-means."""
    sample = unit(sample)
    centres = sample[np.random.default_rng(0).permutation(len(sample))[: 1 + items // CELL_ITEMS]]
    # Rounding would scatter equal rows among equal centres, and so split their group.
    parts = np.array_split(centres, 1 + len(centres) ** 2 // _VALUES_AT_ONCE)
    centres = centres[np.unique(np.hstack([np.argmax(part @ centres.T >= 1 - IDENTICAL, axis=1) for part in parts]))]
    for _ in range(4):
        sums = centres.copy()
        np.add.at(sums, cells_of(sample, centres)[:, 0], sample)
        centres = unit(sums)
    return centres


def cells_of(rows: Floats, centres: Floats) -> Ints:
    """Each row's nearest centres, the nearest first."""
    parts = np.array_split(rows, 1 + len(rows) * len(centres) // _VALUES_AT_ONCE)
    return np.vstack([_highest(part @ centres.T, PROBES) for part in parts])


def copies_in(
    rows: Floats, own: Ints, seconds: Floats, picture: Callable[[int], Floats | None], most: int = NEIGHBOURS
) -> Iterator[tuple[int, int, float]]:
    """The copies of a cell's `own` rows among all its rows, with their similarity. Pictures last 0 `seconds`.

    Only each one's `most` nearest are looked at.
    """
    lengths, is_grouped = np.einsum("ij,ij->i", rows, rows), np.zeros(len(rows), bool)
    while len(own := own[~is_grouped[own]]):
        some, own = np.split(own, [max(1, _VALUES_AT_ONCE // len(rows))])
        # For rows of unit length, one less this is their cosine.
        distances = (lengths[some, None] + lengths - 2 * rows[some] @ rows.T) / 2
        distances[np.arange(len(some)), some] = np.inf
        for at, apart, nearest in zip(some, distances, _highest(-distances, NEIGHBOURS), strict=True):
            if is_grouped[at]:
                continue
            usual = apart[nearest[-1]] if len(rows) > NEIGHBOURS else 1.0
            if usual <= IDENTICAL:
                # More equal rows than that, as of a placeholder, form a group at once and are compared no more.
                equal = np.flatnonzero((apart <= IDENTICAL) & _is_as_long(seconds[at], seconds))
                joining = np.union1d(equal[:1], equal[~is_grouped[equal]]).tolist()
                is_grouped[equal] = True
                yield from ((at, other, min(1.0, 1 - float(apart[other]))) for other in joining)
                continue
            nearest = nearest[:most][_is_as_long(seconds[at], seconds[nearest[:most]])]
            for other in nearest[apart[nearest] <= 1 - LEAST_SIMILARITY].tolist():
                if not seconds[at] and (ours := picture(at)) is not None and (theirs := picture(other)) is not None:
                    is_copy = residual(ours, theirs) <= MOST_RESIDUAL
                else:
                    is_copy = apart[other] <= min(1 - LEAST_ALONE, MOST_RATIO * usual)
                if is_copy:
                    yield at, other, min(1.0, 1 - float(apart[other]))


def _is_as_long(own: float, others: Floats) -> Bools:
    return np.abs(own - others) <= 0.05 * np.maximum(own, others)


def smoothed(pixels: np.ndarray) -> Floats:
    """From SIDE × SIDE × 3 bytes, with the colours first."""
    return gaussian_filter(pixels.transpose(2, 0, 1) / np.float32(255), (0, 0.7, 0.7))


def residual(ours: Floats, theirs: Floats) -> float:
    """How far two `smoothed` pictures differ once Lucas and Kanade's method has shifted and scaled one to fit."""
    if np.abs((ours - theirs).reshape(3, 4, SIDE // 4, 4, SIDE // 4).mean((2, 4))).mean() > _MOST_UNALIGNED:
        return np.inf
    inner = np.s_[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    places = np.arange(SIDE, dtype=np.float32)
    wanted, (down, across) = places[inner[1]], (np.gradient(ours, axis=axis)[inner] for axis in (1, 2))
    offsets = wanted - wanted.mean()
    slopes = np.stack([down, down * offsets[:, None], across, across * offsets]).reshape(4, -1)
    step, warp = np.linalg.pinv(slopes @ slopes.T) @ slopes, np.zeros((2, 2), np.float32)
    for _ in range(_STEPS):
        sampled = (wanted + warp[:, :1] + warp[:, 1:] * offsets).clip(0, SIDE - 1)
        rows, columns = np.maximum(0, 1 - np.abs(sampled[:, :, None] - places))
        error = ours[inner] - rows @ theirs @ columns.T
        warp += (change := step @ error.ravel()).reshape(2, 2)
        if np.abs(change * [1, SIDE / 2, 1, SIDE / 2]).max() < 0.05:
            break
    return float(np.quantile(np.abs(error).max(axis=0), 0.99))


def _highest(values: Floats, count: int) -> Ints:
    count = min(count, values.shape[1])
    some = np.argpartition(-values, count - 1, axis=1)[:, :count]
    return np.take_along_axis(some, np.argsort(-np.take_along_axis(values, some, 1), axis=1, kind="stable"), 1)
