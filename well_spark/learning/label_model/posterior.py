"""What is believed of each concept's line, and how uncertain that is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import constants


class Posterior(NamedTuple):
    """Each field has an entry for each concept. With standard normal ξ, ε and η, of which all concepts share ξ:

    log odds = exp(slope_error · η) · (slope · score + intercept) + shared_error · ξ + own_error · ε
    """

    slope: Floats
    intercept: Floats
    slope_error: Floats
    shared_error: Floats
    own_error: Floats

    @classmethod
    def around(cls, slope: Floats, intercept: Floats, level_error: float | None = None) -> "Posterior":
        """Before any answer, as uncertain as a line is that no person has checked."""
        errors = constants.SLOPE_ERROR, *[level_error or constants.LEVEL_ERROR] * 2
        return cls(*np.broadcast_arrays(np.asarray(slope, float), np.asarray(intercept, float), *errors))

    @classmethod
    def joined(cls, parts: Sequence["Posterior"]) -> "Posterior":
        return cls(*np.concatenate(parts, axis=1))

    def of(self, concepts: Any) -> "Posterior":
        return Posterior(*(field[concepts] for field in self))

    @property
    def level_error(self) -> Floats:
        return np.hypot(self.shared_error, self.own_error)

    def line(self, scores: Floats) -> Floats:
        """A row of log odds for each concept."""
        return self.slope[:, None] * scores + self.intercept[:, None]

    def draws(self, scores: Floats, shared: Floats, own: Floats, slope: Floats) -> Floats:
        """Log odds by concept, draw and score. The draws of ξ, ε and η may differ by concept."""
        level = self.shared_error[:, None] * shared + self.own_error[:, None] * own
        return np.exp(self.slope_error[:, None] * slope)[..., None] * self.line(scores)[:, None] + level[..., None]


class Model(NamedTuple):
    """Each field has an entry for each concept."""

    posterior: Posterior
    is_visible: Bools  # whether its web labels follow the pictures at all
    gains: Floats  # of log odds, where an item's text names the concept and where it does not

    def of(self, concepts: slice | list[int]) -> "Model":
        return Model(self.posterior.of(concepts), self.is_visible[concepts], self.gains[concepts])
