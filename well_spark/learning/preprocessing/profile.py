"""Tells from their statistics whether two sets of rows come from the same extractor.

Other pictures move the columns' means, spreads and correlations a little. Another extractor has other columns.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Floats

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS, NEIGHBOURS = 64, 2048, 512, 8
RELIABLE = 0.6  # the agreement of two halves of one set, for a statistic to say anything
RELATED = 0.25  # the agreement of two sets that one extractor made, at least; a single subject lowers it to about .4
STRONGER = 1.5  # times the earlier pattern of means or correlations, at most
UNEVEN = 0.2  # the deviation of the log spreads, at least; one subject gives whitened features up to .16
MIXED = 0.01  # under this shift, a set is not of one subject
SHIFTED = 0.25  # the squared distance between two sets' means, as a share of their variance
DRIFTED = 0.1
_SPREADS = slice(1, 2)


class Comparison(NamedTuple):
    is_foreign: bool = False
    shift: float = 0.0


def profile(rows: Floats, widths: Sequence[int]) -> Floats:
    """For each feature set and each half of the rows: means, log spreads, and correlations with the next columns."""
    rows = rows[:: 1 + len(rows) // MOST_ROWS]
    found = np.full((len(widths), 2, 2 + NEIGHBOURS, MOST_COLUMNS), np.nan, np.float32)
    for statistics, (start, stop) in zip(found, pairwise(np.cumsum([0, *widths])), strict=True):
        own = rows[~np.isnan(rows[:, start]), start : stop : -(-(stop - start) // MOST_COLUMNS)].astype(np.float64)
        if len(own) < FEWEST_ROWS:
            continue
        own /= np.sqrt(np.mean(own**2)) or 1
        for half, some in zip(statistics, (own[::2], own[1::2]), strict=True):
            centre, spread = some.mean(axis=0), some.std(axis=0) + 0.01
            standard = (some - centre) / spread
            half[:2, : len(centre)] = centre, np.log(spread)
            for step in range(1, min(1 + NEIGHBOURS, len(centre))):
                half[1 + step, : len(centre) - step] = np.mean(standard[:, step:] * standard[:, :-step], axis=0)
    return found


def compare(earlier: Floats, later: Floats) -> Comparison:
    results = [
        _compare(*pair)
        for pair in zip(earlier, later, strict=True)
        if not np.isnan([one[0, 0, 0] for one in pair]).any()
    ]
    return Comparison(any(one.is_foreign for one in results), max((one.shift for one in results), default=0.0))


def _compare(earlier: Floats, later: Floats) -> Comparison:
    # The product of two independent estimates has no bias from chance.
    moved = earlier[:, 0] - later[:, 0]
    shift = np.nansum(moved[0] * moved[1]) / np.nansum(np.exp(2 * earlier[0, 1]))
    agreements = []
    for part in (slice(0, 1), _SPREADS, slice(2, None)):
        halves = np.concatenate([earlier[:, part], later[:, part]]).reshape(4, -1)
        halves = halves[:, ~np.isnan(halves[0])]
        if halves.shape[1] >= 8 and halves.std(axis=1).all():
            between, (then, now) = np.corrcoef(halves), np.linalg.norm(halves[::2], axis=1)
            # One subject adds a pattern of its own, which drowns a faint one.
            is_telling = halves.std(axis=1).max() > UNEVEN if part == _SPREADS else now < STRONGER * then
            if (is_telling or shift < MIXED) and min(between[0, 1], between[2, 3]) > RELIABLE:
                agreements.append((between[:2, 2:].mean() / np.sqrt(between[0, 1] * between[2, 3]), halves.shape[1]))
    values, counts = np.array(agreements).reshape(-1, 2).T
    if counts.sum() < 32:
        return Comparison(False, float(shift))
    # A few columns agree in part by chance.
    return Comparison(
        bool(np.average(values, weights=np.sqrt(counts)) < RELATED + 2 / np.sqrt(counts.sum())), float(shift)
    )
