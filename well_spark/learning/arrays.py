"""Names for the array types of the maths."""

from typing import Any, NewType

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Sorted = NewType("Sorted", Floats)


def in_order(values: Floats) -> Sorted:
    return Sorted(np.sort(values))


def quantile(values: Floats, share: float) -> float:
    """As numpy's, whose checks take ten times as long as this on a concept's labels."""
    return float(np.interp(share * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def lowest(values: Floats, count: int) -> Ints:
    """The first places of a stable sort, without sorting the rest."""
    near = (
        np.flatnonzero(values <= np.partition(values, count)[count]) if count < len(values) else np.arange(len(values))
    )
    return near[np.argsort(values[near], kind="stable")[:count]]
