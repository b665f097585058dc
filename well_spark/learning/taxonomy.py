"""A parent is at least as probable as each of its children, and reaches its threshold whenever one of them does.

A child raises its parent. A member of a group cannot be raised, since the group's probabilities add up to at most 1.
It holds its descendants down instead.
"""

from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats, Ints

_MARGIN = 1e-3  # in log odds, so that rounding never puts a child above its parent


class Taxonomy(NamedTuple):
    """Each array has an entry for each concept."""

    parent: Ints  # or -1
    is_grouped: Bools

    @property
    def levels(self) -> list[Ints]:
        """The concepts that have a parent, level by level from the top."""
        found, level = list[Ints](), self.parent < 0
        while (level := (self.parent >= 0) & level[self.parent]).any():
            found.append(np.flatnonzero(level))
        return found

    def consistent(self, scores: Floats, curves: Floats) -> Floats:
        """`scores` are items by concepts, and `curves` their slopes, intercepts and thresholds."""
        slopes, intercepts, thresholds = curves[:, :, None]
        bars, levels, scores = slopes * thresholds + intercepts, self.levels, scores.T.copy()

        def log_odds(at: Ints) -> tuple[Floats, Bools]:
            return (own := scores[at]) * slopes[at] + intercepts[at], own >= thresholds[at]

        for level in reversed(levels):
            children = level[~self.is_grouped[self.parent[level]]]
            children = children[np.argsort(self.parent[children])]
            parents, starts = np.unique(self.parent[children], return_index=True)
            odds, shows = log_odds(children)
            np.maximum(odds, bars[self.parent[children]], out=odds, where=shows)
            least = np.array([own.max(axis=0) for own in np.split(odds, starts)[1:]]).reshape(-1, scores.shape[1])
            scores[parents] = np.maximum(scores[parents], (least + _MARGIN - intercepts[parents]) / slopes[parents])
        is_held = self.is_grouped.copy()
        for level in levels:
            is_held[children := level[is_held[self.parent[level]]]] = True
            most, shows = log_odds(self.parent[children])
            np.minimum(most, bars[children], out=most, where=~shows)
            scores[children] = np.minimum(scores[children], (most - _MARGIN - intercepts[children]) / slopes[children])
        return scores.T
