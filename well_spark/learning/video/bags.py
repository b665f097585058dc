"""Videos as bags of timed segments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from well_spark.learning.arrays import Bools, Floats, Ints


class Bags(NamedTuple):
    """Each item's rows in turn. Where items are no timelines, each has one row, and `starts` and `spans` are empty."""

    rows: Floats
    starts: Ints = np.zeros(0, np.int64)  # each item's first row, then the number of rows
    spans: Floats = np.zeros((0, 2), np.float32)  # each row's start and end in seconds; NaN for a still picture

    @classmethod
    def joined(cls, parts: Sequence["Bags"]) -> "Bags":
        rows = np.concatenate([part.rows for part in parts])
        if not parts[0].is_timed:
            return cls(rows)
        starts = starts_of(np.concatenate([part.sizes for part in parts]))
        return cls(rows, starts, np.concatenate([part.spans for part in parts]))

    @property
    def is_timed(self) -> bool:
        return len(self.starts) > 0

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts) if self.is_timed else np.ones(len(self.rows), np.int64)

    def take(self, items: Ints) -> "Bags":
        if not self.is_timed:
            return Bags(self.rows[items])
        sizes = self.starts[items + 1] - self.starts[items]
        starts = starts_of(sizes)
        rows = np.repeat(self.starts[items] - starts[:-1], sizes) + np.arange(starts[-1])
        return Bags(self.rows[rows], starts, self.spans[rows])

    def coarser(self, most: int) -> "Bags":
        """With neighbours averaged, so that no item has more than `most` rows."""
        sizes = self.sizes
        if sizes.max(initial=0) <= most:
            return self
        counts = np.minimum(sizes, most)
        starts, item = starts_of(counts), np.repeat(np.arange(len(counts)), counts)
        cuts = self.starts[item] + (np.arange(starts[-1]) - starts[item]) * sizes[item] // counts[item]
        cuts = np.append(cuts, len(self.rows))
        spans = np.column_stack([self.spans[cuts[:-1], 0], self.spans[cuts[1:] - 1, 1]])
        return Bags(means(self.rows, cuts), starts, spans)


def starts_of(sizes: Ints) -> Ints:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def summed(values: Floats, starts: Ints, weights: Floats | None = None) -> Floats:
    """Many times faster than `np.add.reduceat` on rows."""
    weights = np.ones(len(values), np.float32) if weights is None else weights.astype(np.float32)
    return np.asarray(
        sparse.csr_matrix((weights, np.arange(len(values)), starts), (len(starts) - 1, len(values))) @ values
    )


def means(rows: Floats, starts: Ints) -> Floats:
    """Of each item's rows. A value that some of them lack is the mean of the others."""
    if not (lacking := np.isnan(rows)).any():
        return summed(rows, starts) / np.diff(starts).astype(np.float32)[:, None]
    with np.errstate(invalid="ignore"):
        return summed(np.nan_to_num(rows), starts) / summed(1 - lacking.astype(np.float32), starts)


def peaks(scores: Floats, starts: Ints) -> Floats:
    return np.maximum.reduceat(scores, starts[:-1]) if len(scores) else scores


def of_items(scores: Floats, starts: Ints, peak: Floats | float) -> Floats:
    """An item's score: its best segment's for the share `peak`, and the mean of all for the rest."""
    mean = means(scores.reshape(len(scores), -1), starts).reshape(-1, *scores.shape[1:]) if len(scores) else scores
    return (peak * peaks(scores, starts) + (1 - peak) * mean).astype(np.float32)


def item_rows(rows: Floats, scores: Floats, starts: Ints, peak: float) -> Floats:
    """For each item, the row to which a linear detector gives the score `of_items`."""
    sizes = np.diff(starts)
    best = scores == np.repeat(peaks(scores, starts), sizes)
    return summed(
        rows, starts, peak * best / np.repeat(summed(best, starts), sizes) + (1 - peak) / np.repeat(sizes, sizes)
    )


def by_item(rows: Floats, scores: Floats, starts: Ints, peak: float | None) -> tuple[Floats, Floats]:
    """Each item's row and score. Without a `peak`, the rows are items already."""
    if peak is None or not len(scores):
        return rows, scores
    return item_rows(rows, scores, starts, peak), of_items(scores, starts, peak)


def around(spans: Floats, mentions: Sequence[float], before: float, after: float) -> Bools:
    """The segments within so many seconds of a moment at which something is said."""
    times = np.append(np.sort(mentions), np.inf)
    return times[np.searchsorted(times, np.nan_to_num(spans[:, 0]) - after, "right")] < spans[:, 1] + before
