"""A bag with its candidate set, and many bags packed into flat arrays for the compiled loops."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from math import comb, perm
from numbers import Real
from typing import NamedTuple

import numpy as np

from well_spark.core.errors import InputError
from well_spark.learning.arrays import Floats, Ints

Label = Hashable  # the user's name for a class; None is null

MAX_INSTANCES = 10_000
MAX_VECTORS = 10_000


class Rule(IntEnum):
    """How a bag's labels define its candidate set Z."""

    LISTED = 0  # Z is written out
    CAPTION = 1  # a name goes to at most one instance, and not all instances are null
    VIDEO = 2  # a name goes to any number of instances, and as many names are used as can be


@dataclass(frozen=True, slots=True)
class Bag:
    """Rows of X whose true label vector is one of a set of candidates."""

    key: Hashable
    rows: Sequence[int]
    rule: Rule
    names: Sequence[Label] = ()  # for CAPTION and VIDEO: distinct, without null
    vectors: Sequence[Sequence[Label]] = ()  # for LISTED

    def __post_init__(self) -> None:
        size = len(self.rows)
        if not 0 < size <= MAX_INSTANCES:
            raise self.error(f"it has {size:,} instances. A bag holds 1 to {MAX_INSTANCES:,}.")
        if self.rule != Rule.LISTED:
            return
        if len(self.vectors) == 0:
            raise self.error("it has no candidates. List at least one, or None for null.")
        if len(self.vectors) > MAX_VECTORS:
            raise self.error(f"it has more than {MAX_VECTORS:,} candidate vectors. Split the bag.")
        for vector in self.vectors:
            if len(vector) != size:
                raise self.error(
                    f"a candidate vector has {len(vector)} labels for {size} instances. "
                    "Give one label for each instance."
                )

    def error(self, cause: str) -> InputError:
        return InputError(f'bag "{self.key}": {cause}')

    def labels(self) -> set[Label]:
        """The classes that a model of this bag needs."""
        if self.rule == Rule.LISTED:
            return {label for vector in self.vectors for label in vector}
        return {*self.names, None}


class Shares(NamedTuple):
    """A mean of labelings, as sparse rows: slot i gives `share[start[i]:start[i + 1]]` to those `label`s."""

    start: Ints
    label: Ints
    share: Floats


class PackedBags(NamedTuple):
    """Bag b fills the slots `start[b]:start[b + 1]`, and slot i holds row `rows[i]` of X."""

    rule: Ints
    start: Ints
    rows: Ints
    entry_start: Ints
    entries: Ints  # each bag's names, or its vectors end to end in lexicographic order
    uniform: Shares  # the mean of all candidates; it lists just the labels that some candidate gives
    n_classes: int
    null: int  # -1 where null is not a class


def sorted_classes(labels: Iterable[Label]) -> list[Label]:
    """The distinct labels in an order that does not depend on the data's: numbers, the rest, then null."""
    return sorted(
        set(labels),
        key=lambda label: (0, label) if isinstance(label, Real) else (1 + (label is None), str(label)),
    )


def pack(bags: Sequence[Bag], classes: Sequence[Label]) -> PackedBags:
    """Flatten bags. Shards packed with the same `classes` can share one weight matrix."""
    index = {label: k for k, label in enumerate(classes)}
    entries: list[int] = []
    entry_start = [0]
    slots: list[dict[int, float]] = []
    for bag in bags:
        if bag.rule == Rule.LISTED:
            vectors = sorted({tuple(index[label] for label in vector) for vector in bag.vectors})
            entries.extend(label for vector in vectors for label in vector)
            for column in zip(*vectors, strict=True):
                slots.append({label: n / len(vectors) for label, n in Counter(column).items()})
        else:
            names = sorted({index[name] for name in bag.names if name is not None})
            entries.extend(names)
            null_share = _null_share(bag.rule, len(bag.rows), len(names))
            shares = {name: (1 - null_share) / len(names) for name in names}
            if null_share:
                shares[index[None]] = null_share
            slots.extend([shares] * len(bag.rows))
        entry_start.append(len(entries))
    return PackedBags(
        rule=np.array([bag.rule for bag in bags], np.int64),
        start=np.cumsum([0, *(len(bag.rows) for bag in bags)]),
        rows=np.fromiter((row for bag in bags for row in bag.rows), np.int64),
        entry_start=np.array(entry_start, np.int64),
        entries=np.array(entries, np.int64),
        uniform=Shares(
            start=np.cumsum([0, *map(len, slots)]),
            label=np.fromiter((label for slot in slots for label in slot), np.int64),
            share=np.fromiter((share for slot in slots for share in slot.values()), np.float64),
        ),
        n_classes=len(classes),
        null=index.get(None, -1),
    )


@lru_cache(maxsize=4096)
def _null_share(rule: Rule, m: int, n: int) -> float:
    """The share of candidates that make a given instance null, among m instances with n names."""
    if n == 0:
        return 1.0
    # Those candidates are the candidates of the other m − 1 instances.
    if rule == Rule.CAPTION:
        return _count_captions(m - 1, n) / _count_captions(m, n)
    return _count_covers(m - 1, n) / _count_covers(m, n) if m > n else 0.0


def _count_captions(m: int, n: int) -> int:
    return sum(comb(m, j) * perm(n, j) for j in range(1, min(m, n) + 1))


def _count_covers(m: int, n: int) -> int:
    """Inclusion and exclusion over the j names that go unused."""
    return sum((-1) ** j * comb(n, j) * (n + 1 - j) ** m for j in range(n + 1))
