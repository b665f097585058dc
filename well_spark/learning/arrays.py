"""Names for the array types of the maths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def lowest(values: Floats, count: int) -> Ints:
    """The first places of a stable sort, without sorting the rest."""
    near = (
        np.flatnonzero(values <= np.partition(values, count)[count]) if count < len(values) else np.arange(len(values))
    )
    return near[np.argsort(values[near], kind="stable")[:count]]
