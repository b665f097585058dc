"""Lays the keyframes of several feature sets on one timeline, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.video.bags import Bags, means

MOST_VALUES = 2**22  # in one item's timeline: five hours, at 1,152 values every five seconds


def most_segments(width: int) -> int:
    return max(16, MOST_VALUES // width)


class Track:
    """One item's keyframes of one feature set, in the order of time. Past `most`, neighbours are averaged."""

    def __init__(self, most: int) -> None:
        self._most, self._stride = most, 1
        self._sums: list[Floats] = []
        self._counts: list[int] = []
        self._spans: list[tuple[float, float]] = []

    def add(self, start: float, end: float, vector: Floats) -> None:
        if len(self._sums) == self._most and self._counts[-1] >= self._stride:
            pairs = [slice(at, at + 2) for at in range(0, self._most, 2)]
            self._sums = [np.sum(self._sums[pair], axis=0) for pair in pairs]
            self._counts = [sum(self._counts[pair]) for pair in pairs]
            self._spans = [(self._spans[pair][0][0], self._spans[pair][-1][1]) for pair in pairs]
            self._stride *= 2
        if self._counts and self._counts[-1] < self._stride:
            self._sums[-1] += vector
            self._counts[-1] += 1
            self._spans[-1] = self._spans[-1][0], end
        else:
            self._sums.append(np.array(vector, np.float32))
            self._counts.append(1)
            self._spans.append((start, end))

    def segments(self) -> Bags:
        """One that has no end lasts until the next, or as long as the one before it."""
        rows, spans = np.array(self._sums) / np.array(self._counts, np.float32)[:, None], np.array(self._spans)
        following = np.append(spans[1:, 0], spans[-1, 0] + (spans[-1, 0] - spans[-2, 0] if len(spans) > 1 else 1))
        spans[:, 1] = np.where(np.isnan(spans[:, 1]), following, spans[:, 1])
        return Bags(rows, np.array([0, len(rows)]), spans.astype(np.float32))


def timeline(tracks: Sequence[Track | None], widths: Sequence[int]) -> Bags:
    """The first feature set that has times gives the segments. A feature set without times holds for all of them."""
    sets = [track.segments() if track else None for track in tracks]
    timed = [one for one in sets if one and not np.isnan(one.spans).any()]
    spans = timed[0].spans if timed else np.full((1, 2), np.nan, np.float32)
    parts = []
    for one, width in zip(sets, widths, strict=True):
        if one is None:
            parts.append(np.full((len(spans), width), np.nan, np.float32))
        elif np.isnan(one.spans).any():
            parts.append(np.repeat(means(one.rows, one.starts), len(spans), axis=0))
        else:
            parts.append(one.rows if one is timed[0] else _during(one, spans))
    return Bags(np.hstack(parts), np.array([0, len(spans)]), spans)


def _during(one: Bags, spans: Floats) -> Floats:
    """The mean of the rows that overlap each span; NaN where none does."""
    first = np.searchsorted(np.maximum.accumulate(one.spans[:, 1]), spans[:, 0], "right")
    last = np.maximum(first, np.searchsorted(one.spans[:, 0], spans[:, 1]))
    totals = np.cumsum(np.pad(one.rows, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return ((totals[last] - totals[first]) / (last - first)[:, None]).astype(np.float32)
