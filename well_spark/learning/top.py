"""Keeps the wanted scores of items × concepts, which come tile by tile and are never held whole."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Floats, Ints

Tiles = Iterable[tuple[slice, Floats]]


class Pairs(NamedTuple):
    item: Ints
    concept: Ints
    score: Floats

    @classmethod
    def of(cls, at: slice, scores: Floats, kept: np.ndarray) -> "Pairs":
        item, column = np.divmod(np.flatnonzero(kept), scores.shape[1])
        return cls(item, column + at.start, scores[item, column])

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def part(self, kept: np.ndarray) -> "Pairs":
        return Pairs(*(column[kept] for column in self))


def likeliest(tiles: Tiles, slopes: Floats, intercepts: Floats, count: int) -> Pairs:
    """Each item's best concepts by their odds, since two concepts' scores are not on one scale."""
    held: list[Pairs] = []
    bar = None
    for number, (at, scores) in enumerate(tiles, 1):
        odds = scores * slopes[at]
        odds += intercepts[at]
        if bar is None:
            enough = odds.shape[1] >= count
            bar = np.partition(odds, -count)[:, -count] if enough else np.full(len(odds), -np.inf, np.float32)
        held.append(Pairs.of(at, scores, odds >= bar[:, None]))
        if number > 1 and number.bit_count() == 1:  # the bar rises ever more slowly
            pairs = Pairs.joined(held)
            held = [pairs.part(_best(pairs.item, _odds(pairs, slopes, intercepts), count, bar))]
    pairs = Pairs.joined(held)
    return pairs.part(_best(pairs.item, _odds(pairs, slopes, intercepts), count))


def _odds(pairs: Pairs, slopes: Floats, intercepts: Floats) -> Floats:
    return pairs.score * slopes[pairs.concept] + intercepts[pairs.concept]


def _best(groups: Ints, values: Floats, count: int, bar: Floats | None = None) -> Ints:
    """The places of each group's highest values. A group that has `count` gets the last of them as its `bar`."""
    order = np.lexsort((-values, groups))
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    if bar is not None:
        bar[groups[order[rank == count - 1]]] = values[order[rank == count - 1]]
    return order[rank < count]


class ScoreFilter:
    """Lets a stream's pairs through if they reach `least`, and may yet be among their concept's best."""

    def __init__(self, least: Floats, per_concept: int | None) -> None:
        self._least, self._count = least.astype(np.float32), per_concept
        self._held: list[Pairs] = []
        self._size = 0

    def of_tiles(self, tiles: Tiles) -> Iterator[Pairs]:
        for at, scores in tiles:
            if self._count and len(scores) > self._count and np.isinf(self._least[at]).any():
                self._least[at] = np.maximum(self._least[at], np.partition(scores, -self._count, axis=0)[-self._count])
            yield self._noted(Pairs.of(at, scores, scores >= self._least[at]))

    def of_pairs(self, pairs: Pairs) -> Pairs:
        return self._noted(pairs.part(pairs.score >= self._least[pairs.concept]))

    def _noted(self, pairs: Pairs) -> Pairs:
        if self._count:
            self._held.append(pairs)
            self._size += len(pairs.item)
            if self._size > 2 * self._count * len(self._least):
                held = Pairs.joined(self._held)
                self._held = [held.part(_best(held.concept, held.score, self._count, self._least))]
                self._size = len(self._held[0].item)
        return pairs
