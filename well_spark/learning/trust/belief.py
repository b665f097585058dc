"""How far to believe a judge on each concept, without the truth.

A judge says yes at one rate where a picture shows the concept, and at another where it does not. Its answers tell the
two apart as far as they follow the detector's odds, which may themselves be off in level and in steepness. A concept's
rates are drawn around the judge's usual ones, so that what it shows on some concepts counts for the others.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import expit, softmax

from well_spark.learning.arrays import Floats
from well_spark.learning.trust.marks import COMMON_LEVEL, OWN_LEVEL, Rates

# In log odds: how much likelier a yes is where the concept shows, and how likely it is halfway between.
_SKILL, _LENIENCE = (one.ravel() for one in np.meshgrid(np.arange(0, 7.1, 0.75), np.arange(-4, 4.1, 0.5)))
_FALSE_ALARMS, _HITS = expit(_LENIENCE - _SKILL / 2), expit(_LENIENCE + _SKILL / 2)
_SPREADS = (0.3, 1.0, 2.0)  # of the concepts around the usual
GUESSING, ODD = 0.3, 0.05  # the prior chance of a judge that has no skill, and of a concept unlike all others
# The detectors' errors: in steepness, in level, and the part of that which all concepts share.
_STEEPNESSES, _LEVELS, _COMMON = np.array([0.5, 0.75, 1.1, 1.6]), np.linspace(-4, 4, 11), np.linspace(-2, 2, 5)


def likelihoods(log_odds: Floats, says: Floats) -> Floats:
    """Of one concept's answers, up to a factor, for each common error in level and each pair of rates."""
    chances = expit(_STEEPNESSES[:, None] * log_odds + _LEVELS[:, None, None]).astype(np.float32)
    yes = (_FALSE_ALARMS + (_HITS - _FALSE_ALARMS) * chances[..., None]).astype(np.float32)
    logarithms = says @ np.log(yes) + (1 - says) @ np.log1p(-yes)
    levels = softmax(-(((_LEVELS - _COMMON[:, None]) / OWN_LEVEL) ** 2) / 2, axis=1)
    return levels @ np.exp(logarithms.astype(np.float64) - logarithms.max()).sum(axis=1)


@cache
def _judges() -> tuple[Floats, Floats]:
    """For each kind of judge, its concepts' chances of each pair of rates; and the prior chance of that kind."""
    guesses = _SKILL == 0
    broad = np.exp(-((_LENIENCE / 2) ** 2) / 2)
    broad *= np.where(guesses, GUESSING / broad[guesses].sum(), (1 - GUESSING) / broad[~guesses].sum())
    distances = (_SKILL[:, None] - _SKILL) ** 2 / 2 + (_LENIENCE[:, None] - _LENIENCE) ** 2
    distances[np.ix_(guesses, ~guesses)] = np.inf
    near = np.vstack([softmax(-distances / (2 * spread**2), axis=1) for spread in _SPREADS])
    return (1 - ODD) * near + ODD * broad, np.tile(broad, len(_SPREADS))


def rates_of(concepts: Sequence[Floats]) -> list[Rates]:
    """From each concept's `likelihoods`."""
    (kinds, prior), found = _judges(), []
    before = np.log(prior) - (_COMMON[:, None] / COMMON_LEVEL) ** 2 / 2
    chances = softmax(before + sum(np.log(own @ kinds.T) for own in concepts))
    for own in concepts:
        weights = ((chances / (own @ kinds.T)) @ kinds * own).sum(axis=0)
        found.append(Rates(float(weights @ _FALSE_ALARMS), float(weights @ _HITS)))
    return found
