"""Pools keyframes' vectors by item. What is pooled can be pooled again with more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Floats, Ints


class Pooled(NamedTuple):
    ids: np.ndarray
    keyframes: Ints
    vectors: Floats

    def part(self, rows: slice) -> "Pooled":
        return Pooled(self.ids[rows], self.keyframes[rows], self.vectors[rows])


def pool_rows(parts: Sequence[Pooled], method: str) -> Pooled:
    """One row an id, in the order in which the ids first appear."""
    vectors = [row for part in parts for row in part.vectors]
    keyframes = np.concatenate([part.keyframes for part in parts])
    members: dict[str, list[int]] = {}
    for row, item in enumerate(np.concatenate([part.ids for part in parts])):
        members.setdefault(item, []).append(row)
    pooled = np.empty((len(members), len(vectors[0])), np.float32)
    for out, rows in zip(pooled, members.values(), strict=True):
        block, shares = np.array([vectors[row] for row in rows]), keyframes[rows] / keyframes[rows].sum()
        out[:] = block.max(axis=0) if method == "max" else shares.astype(np.float32) @ block
    counts = np.array([keyframes[rows].sum() for rows in members.values()], np.int32)
    return Pooled(np.array(list(members), object), counts, pooled)
