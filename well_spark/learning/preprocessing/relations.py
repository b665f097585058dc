"""A non-linear feature map that all concepts share, made of their relations to one another.

An item's similarity to each concept's mean is rectified, and a ridge regression predicts all concepts from that and the
item. Each further layer does the same from the last one's predictions, and so learns that "guitar" speaks for
"concert" and against "piano". A sampled item's own labels are left out of every layer.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from well_spark.learning import precision
from well_spark.learning.arrays import Bools, Floats, in_order
from well_spark.learning.metrics import average_precision
from well_spark.learning.preprocessing import feature_sets
from well_spark.learning.preprocessing.projection import Projection, unit

FEWEST_ITEMS, FEWEST_CONCEPTS, FEWEST_MATCHES = 20_000, 32, 20  # in the sample, for it to be worth a trial
MOST_ITEMS, MOST_CONCEPTS = 50_000, 512  # the driver holds several matrices of that shape
DIMENSIONS, LAYERS = 1024, 3
LEAST_GAIN = 1.05  # in left-out AP, over a linear model of the projection
_NEAR_NONE, _NEAR_ALL = 0.03, 0.3
_EVEN = math.log(_NEAR_NONE / _NEAR_ALL)
_ROWS_AT_ONCE = 4096


class Matches(NamedTuple):
    concepts: list[str]
    of_items: sparse.csc_matrix  # 1 where an item of the sample matches a concept


@dataclass(frozen=True)
class Relations:
    concepts: list[str]
    projection: Projection | feature_sets.FeatureSets
    means: Floats  # of each concept's matches, scaled so that an arbitrary item's similarity has a deviation of 1
    layers: list[Floats]  # the last row of each is its intercept
    spreads: Floats  # of each layer's predictions

    def apply(self, raw: Floats) -> Floats:
        rows = self.projection.apply(raw)
        similarity, earlier = rows @ self.means.T, None
        for layer, spread in zip(self.layers, self.spreads, strict=True):
            earlier = _design(rows, similarity, earlier) @ layer, spread
        assert earlier is not None
        return _as_log_odds(earlier[0])

    def to_arrays(self) -> dict[str, Any]:
        own = {"concepts": np.array(self.concepts), "means": self.means, "spreads": self.spreads}
        own |= {f"layer{at}": layer for at, layer in enumerate(self.layers)}
        return {f"relations_{name}": array for name, array in own.items()} | feature_sets.to_arrays(
            self.projection, "wide"
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Relations":
        names, means, spreads = (arrays[f"relations_{name}"] for name in ("concepts", "means", "spreads"))
        layers = [arrays[f"relations_layer{at}"] for at in range(len(spreads))]
        return cls(names.tolist(), feature_sets.from_arrays(arrays, "wide"), means, layers, spreads)


def fit_relations(
    sample: Floats, widths: Sequence[int], projected: Floats, matches: Matches, paced: bool, seed: int
) -> tuple[Relations, Floats] | None:
    """With the sample's left-out rows. None, unless they predict the web labels better than `projected` does."""
    projection, targets = feature_sets.fit_feature_sets(sample, None, widths, DIMENSIONS, seed), matches.of_items
    rows = np.concatenate([projection.apply(sample[some]) for some in _chunks(len(sample))])
    means, similarity = _similarity(rows, targets)
    soft = _soft_labels(similarity, targets) if paced else targets
    layers, spreads, earlier = list[Floats](), list[Floats](), None
    for _ in range(LAYERS):

        def design(some: slice, earlier: Any = earlier) -> Floats:
            return _design(rows[some], similarity[some], earlier and (earlier[0][some], earlier[1]))

        layer, left_out = _ridge(design, soft, targets.nnz / soft.sum())
        if not layers:
            plain = _ridge(lambda some: _with_ones(projected[some]), soft, 1.0)[1]
            if _mean_precision(left_out, targets) < LEAST_GAIN * _mean_precision(plain, targets):
                return None
        layers.append(layer)
        spreads.append(left_out.std(axis=0).clip(min=1e-6))
        earlier, soft = (left_out, spreads[-1]), _soft_labels(left_out, targets) if paced else targets
    return Relations(matches.concepts, projection, means, layers, np.array(spreads)), _as_log_odds(left_out)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))


def _with_ones(*parts: Floats) -> Floats:
    return np.hstack([*parts, np.ones((len(parts[0]), 1), np.float32)])


def _design(rows: Floats, similarity: Floats, earlier: tuple[Floats, Floats] | None) -> Floats:
    def rectified(deviations: Floats) -> Floats:
        return np.maximum(deviations - 1, 0) * np.float32(2 / np.sqrt(deviations.shape[1]))

    more = [] if earlier is None else [rectified(earlier[0] / earlier[1]), np.clip(earlier[0] - 0.15, 0, 0.5)]
    return _with_ones(rows, rectified(similarity), *more)


def _as_log_odds(predictions: Floats) -> Floats:
    """A regression's predictions are probabilities, but for straying past 0 and 1. Those ends are rounded off."""
    return np.arcsinh(predictions / _NEAR_NONE) - np.arcsinh((1 - predictions) / _NEAR_ALL) + _EVEN


def _similarity(rows: Floats, targets: sparse.csc_matrix) -> tuple[Floats, Floats]:
    sums = np.asarray(targets.T @ rows)
    similarity, (item, concept) = rows @ unit(sums).T, targets.nonzero()
    lengths, own = np.linalg.norm(sums, axis=1)[concept], np.einsum("ij,ij->i", rows, rows)[item]
    products = similarity[item, concept] * lengths
    similarity[item, concept] = (products - own) / np.sqrt(np.maximum(lengths**2 - 2 * products + own, 1e-9))
    spread = max(float(similarity.std()), 1e-9)
    similarity /= spread
    return unit(sums) / spread, similarity


def _ridge(design: Callable[[slice], Floats], targets: sparse.csc_matrix, ridge: float) -> tuple[Floats, Floats]:
    """The weights, and each row's prediction from all other rows. One factorisation serves all concepts."""
    by_row, gram, moments = targets.tocsr(), np.zeros((1, 1)), np.zeros((1, 1))
    for some in _chunks(targets.shape[0]):
        part = design(some)
        gram, moments = gram + part.T @ part, moments + by_row[some].T @ part
    factor = linalg.cholesky(gram + ridge * np.eye(len(part.T)), lower=True)
    weights = np.ascontiguousarray(linalg.cho_solve((factor, True), moments.T), np.float32)
    factor, left_out = factor.astype(np.float32), np.empty(targets.shape, np.float32)
    for some in _chunks(len(left_out)):
        part = design(some)
        leverage = np.sum(linalg.solve_triangular(factor, part.T, lower=True, check_finite=False) ** 2, axis=0)[:, None]
        left_out[some] = (part @ weights - leverage * by_row[some].toarray()) / (1 - leverage)
    return weights, left_out


def _soft_labels(scores: Floats, targets: sparse.csc_matrix) -> sparse.csc_matrix:
    """The probability that each match is right. −log p is exponential, with mean 1 if it is wrong, and more if not."""
    soft, step = targets.copy(), 1 + len(scores) // 10_000
    for concept, spaced in enumerate(np.ascontiguousarray(scores[::step].T)):
        own = slice(*targets.indptr[concept : concept + 2])
        items = targets.indices[own]
        p = precision.p_values(scores[items, concept], in_order(np.delete(spaced, items[items % step == 0] // step)))
        right, surprisal = min(precision.estimate(p), precision.MOST), -np.log(p)
        mean = max((surprisal.mean() - 1 + right) / right, 1.2)
        odds = right / (1 - right) * np.exp(surprisal * (1 - 1 / mean)) / mean
        soft.data[own] = odds / (1 + odds)
    return soft


def _mean_precision(scores: Floats, targets: sparse.csc_matrix) -> float:
    return float(np.mean([average_precision(_column(targets, at), scores[:, at]) for at in _spaced(targets)]))


def _spaced(targets: sparse.csc_matrix) -> range:
    return range(0, targets.shape[1], 1 + targets.shape[1] // 128)


def _column(targets: sparse.csc_matrix, concept: int) -> Bools:
    return targets[:, [concept]].toarray().ravel() > 0
