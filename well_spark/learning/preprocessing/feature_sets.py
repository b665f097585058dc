"""Several feature sets, such as pictures and sound. An item that lacks a feature set has NaN in all of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg, sparse

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.preprocessing.projection import FOLDS, Projection, fit_projection


@dataclass(frozen=True)
class FeatureSets:
    """Each feature set is projected on its own. One that is lacking counts as the average."""

    parts: list[Projection]
    scales: Floats

    @property
    def edges(self) -> Ints:
        return np.cumsum([0, *(part.edges[-1] for part in self.parts)])

    @property
    def blocks(self) -> Ints:
        return np.cumsum([0, *(len(part.centre) for part in self.parts)])

    @property
    def refits(self) -> Floats | None:
        if all(part.refits is None for part in self.parts):
            return None
        own = ([np.eye(len(part.centre))] * FOLDS if part.refits is None else part.refits for part in self.parts)
        return np.array([linalg.block_diag(*fold) for fold in zip(*own, strict=True)], np.float32)

    def apply(self, raw: Floats) -> Floats:
        pieces = zip(self.parts, np.hsplit(raw, self.edges[1:-1]), self.scales, strict=True)
        return np.nan_to_num(np.hstack([scale * part.apply(own) for part, own, scale in pieces]), copy=False)

    def is_outlier(self, raw: Floats) -> Bools:
        pieces = zip(self.parts, np.hsplit(raw, self.edges[1:-1]), strict=True)
        return np.logical_or.reduce([part.is_outlier(own) for part, own in pieces])


def projected_widths(widths: Sequence[int], dimensions: int) -> list[int]:
    """The widest feature set gets all the dimensions that it would get alone, so another takes nothing from it."""
    return [min(width, int(np.ceil(dimensions * np.sqrt(width / max(widths))))) for width in widths]


def fit_feature_sets(
    sample: Floats, words: sparse.csr_matrix | None, widths: Sequence[int], dimensions: int, seed: int
) -> Projection | FeatureSets:
    if len(widths) == 1:
        return fit_projection(sample, words, dimensions, seed)
    parts, directions = [], []
    for (start, stop), most in zip(
        pairwise(np.cumsum([0, *widths])), projected_widths(widths, dimensions), strict=True
    ):
        has = np.flatnonzero(~np.isnan(sample[:, start]))
        own = sample[has, start:stop] if len(has) else np.zeros((1, stop - start), np.float32)
        parts.append(fit_projection(own, None if words is None or not len(has) else words[has], most, seed))
        variances = parts[-1].apply(own[:: 1 + len(own) // 4096]).var(axis=0)
        directions.append(variances.sum() ** 2 / max(variances @ variances, 1e-30))
    # Each direction that a set spreads in gets equal variance. With equal totals, a narrow set drowns the others.
    return FeatureSets(parts, np.sqrt(np.array(directions) / max(sum(directions), 1e-30)).astype(np.float32))


def to_arrays(projection: Projection | FeatureSets, prefix: str) -> dict[str, Any]:
    if isinstance(projection, Projection):
        return {f"{prefix}_{name}": array for name, array in vars(projection).items() if name != "refits"}
    parts = [to_arrays(part, f"{prefix}{at}") for at, part in enumerate(projection.parts)]
    return {f"{prefix}_scales": projection.scales} | {name: array for part in parts for name, array in part.items()}


def from_arrays(arrays: dict[str, Any], prefix: str) -> Projection | FeatureSets:
    def part(prefix: str) -> Projection:
        names = {one.name: f"{prefix}_{one.name}" for one in fields(Projection)}
        return Projection(**{name: arrays[stored] for name, stored in names.items() if stored in arrays})

    if (scales := arrays.get(f"{prefix}_scales")) is None:
        return part(prefix)
    return FeatureSets([part(f"{prefix}{at}") for at in range(len(scales))], scales)
