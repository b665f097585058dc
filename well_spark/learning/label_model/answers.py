"""People and judges as annotators: what their answers say of each concept's line.

    P(yes | log odds) = f + (r − f) · sigmoid(log odds + lean)

The false-alarm rate f, the hit rate r and the lean are the annotator's style. A judge has them because it errs. A
person's labels are true, but have them because of how they were chosen: someone who lists missed items says yes at
every score, as f = r = 1 does. Such labels then say nothing of how common the concept is. An annotator has one usual
style, which all concepts help to tell.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.posterior import Posterior

# The grids that are summed over: of a line's errors in level, in log slope and in what concepts share, and of styles.
_STEP, _REACH = 0.5, 20
_LEVELS, _LOG_SLOPES, _SHARED = _STEP * np.arange(-_REACH, _REACH + 1), np.linspace(-1, 1, 9), np.linspace(-4, 4, 17)
_RATES, _LEANS = np.array([0.005, 0.1, 0.25, 0.5, 0.75, 0.9, 0.995]), np.array([-3, -1.5, 0, 1.5, 3])
_FALSE_ALARMS, _HITS = (rates.ravel() for rates in np.meshgrid(_RATES, _RATES))
_LEANED = (np.arange(len(_LEVELS)) + np.rint(_LEANS / _STEP).astype(int)[:, None]).clip(0, len(_LEVELS) - 1)
_TRUE_RATES, _NO_LEAN = (_RATES[0] == _FALSE_ALARMS) & (_RATES[-1] == _HITS), _LEANS == 0


class Style(NamedTuple):
    """Its mean under the posterior, for each concept."""

    false_alarms: Floats
    hits: Floats
    lean: Floats


def _mixture(*parts: tuple[float, Floats]) -> Floats:
    return np.sum([probability * weights / weights.sum() for probability, weights in parts], axis=0)


def exact() -> Floats:
    """The prior over styles, by rates and lean, for answers that are known to be true and a random sample."""
    return 1.0 * np.outer(_TRUE_RATES, _NO_LEAN)


def person(fair: float) -> Floats:
    """Unless they are `fair`, the labels are all of one answer, or any mixture of those and fair ones."""
    one_sided = (_FALSE_ALARMS == _HITS) & np.isin(_HITS, _RATES[[0, -1]])
    chosen = (((1 - fair) / 2, np.outer(rates, _NO_LEAN)) for rates in (one_sided, _HITS >= _FALSE_ALARMS))
    return _mixture((fair, exact()), *chosen)


def judge() -> Floats:
    """It guesses or it has some skill, with even odds."""
    guessing, skilled = np.outer(_HITS == _FALSE_ALARMS, _NO_LEAN), _HITS > _FALSE_ALARMS
    return _mixture((0.5, guessing), (0.5, np.outer(skilled, _normal(_LEANS, 1))))


def _normal(values: Floats, deviation: float) -> Floats:
    return softmax(-((values / deviation) ** 2) / 2, axis=-1)


def _joint(concept: Posterior, scores: Floats, yes: Floats, no: Floats, possible: Bools) -> tuple[Floats, Floats]:
    """The likelihood by style, level and slope, times the slope's prior; and the level's prior by shared error."""
    used, has_rates = np.flatnonzero(yes + no), possible.any(axis=1)
    log_odds = np.exp(_LOG_SLOPES)[:, None] * (concept.slope * scores[used] + concept.intercept)
    shows = expit(_LEVELS[:, None, None] + log_odds).astype(np.float32)
    false_alarms, hits = (rates[has_rates, None, None, None].astype(np.float32) for rates in (_FALSE_ALARMS, _HITS))
    says = false_alarms + (hits - false_alarms) * shows
    logarithms = (np.log(says) @ np.float32(yes[used]) + np.log1p(-says) @ np.float32(no[used])).astype(float)
    likelihood = np.exp((logarithms - logarithms.max()).clip(min=-300)) * _normal(
        _LOG_SLOPES, float(concept.slope_error)
    )
    levels = _normal(_LEVELS - concept.shared_error * _SHARED[:, None], max(float(concept.own_error), _STEP / 2))
    rates, lean = np.nonzero(possible[has_rates])
    return likelihood[rates[:, None], _LEANED[lean]], levels


def after_answers(
    before: Posterior, scores: Floats, yes: Floats, no: Floats, styles: Floats
) -> tuple[Posterior, Style]:
    """`yes` and `no` count each concept's answers at each of `scores`. `styles` is the annotator's prior."""
    if not len(answered := np.flatnonzero((yes + no).any(axis=1))):
        return before, Style(*np.zeros((3, len(yes))))
    rates, lean = np.nonzero(possible := styles > 0)
    styles, values = styles[possible], np.array([_FALSE_ALARMS[rates], _HITS[rates], _LEANS[lean]])

    @lru_cache(1)  # for a concept alone
    def joint(at: int) -> tuple[Floats, Floats]:
        return _joint(before.of(at), scores, yes[at], no[at], possible)

    def evidence(likelihood: Floats, levels: Floats) -> Floats:
        """By usual style and shared error."""
        own = likelihood.sum(axis=2) @ levels.T
        return (1 - constants.UNUSUAL) * own + constants.UNUSUAL * styles @ own + 1e-300

    total = np.log(np.outer(styles, _normal(_SHARED, 1)))
    for at in answered:
        total += np.log(evidence(*joint(at)))
    collection = softmax(total)
    shared = collection.sum(axis=0)
    centre, spread = _moments(shared, _SHARED)

    # A concept without answers moves with the shared error alone.
    level, log_slope, style = before.shared_error * centre, np.zeros(len(yes)), np.zeros((3, len(yes)))
    errors = np.array([before.slope_error, before.shared_error * spread, before.own_error])
    style += (values @ collection.sum(axis=1))[:, None]
    for at in answered:
        likelihood, levels = joint(at)
        others = softmax(total - np.log(evidence(likelihood, levels)))
        prior = (1 - constants.UNUSUAL) * others + constants.UNUSUAL * np.outer(styles, others.sum(axis=0))
        posterior = (prior @ levels)[..., None] * likelihood
        style[:, at] = values @ posterior.sum(axis=(1, 2)) / posterior.sum()
        level[at], level_error = _moments(posterior.sum(axis=(0, 2)), _LEVELS)
        log_slope[at], slope_error = _moments(posterior.sum(axis=(0, 1)), _LOG_SLOPES)
        both = (prior.T @ likelihood.sum(axis=2)) * levels
        with_shared = (_SHARED - centre) @ both @ _LEVELS / both.sum() / spread
        errors[:, at] = slope_error, with_shared, np.sqrt(max(level_error**2 - with_shared**2, 0))
    stretch = np.exp(log_slope)
    return Posterior(stretch * before.slope, stretch * before.intercept + level, *errors), Style(*style)


def _moments(weights: Floats, grid: Floats) -> tuple[float, float]:
    """The mean and the deviation, which is never less than the grid can tell."""
    mean = float(np.average(grid, weights=weights))
    return mean, float(np.sqrt(max(np.average((grid - mean) ** 2, weights=weights), (grid[1] - grid[0]) ** 2 / 12)))
