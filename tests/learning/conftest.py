from typing import NamedTuple

import numpy as np
import pytest

from well_spark.learning.metrics import average_precision
from well_spark.learning.problem import Examples

WIDTH = 48
OTHER, CONCEPT, LOOK_ALIKE, NARROWER = range(4)


class World(NamedTuple):
    """Items of about unit length, of which each kind but the first lies along a direction of its own."""

    rng: np.random.Generator

    def draw(self, other=0, concept=0, look_alike=0, narrower=0):
        kinds = np.repeat(np.arange(4), [other, concept, look_alike, narrower])
        centres = np.zeros((4, WIDTH))
        centres[CONCEPT, 0] = centres[LOOK_ALIKE, 1] = centres[NARROWER, 2] = 3
        centres[NARROWER, 0] = 1.5
        return ((centres[kinds] + self.rng.standard_normal((len(kinds), WIDTH))) / WIDTH**0.5).astype("f4")

    def examples(self, labelled, confidence=1.0, trusted=0, expansion=0, negative_sample=None):
        if negative_sample is None:
            negative_sample = self.draw(other=2000, concept=20, look_alike=20)
        columns = (np.broadcast_to(column, len(labelled)).copy() for column in (confidence, trusted, expansion))
        return Examples(labelled, *columns, negative_sample, np.ones(len(negative_sample), "f4"))

    def quality(self, fitted):
        """AP on fresh items, the same ones at each call."""
        rows = World(np.random.default_rng(99)).draw(other=3000, concept=300, look_alike=300)
        return average_precision(np.repeat([0, 1, 0], [3000, 300, 300]), rows @ fitted.weights)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def world(rng):
    return World(rng)
