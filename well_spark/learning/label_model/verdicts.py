"""From a posterior to the threshold, to how right the exported tags will be, and to what to do about that."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, ndtri

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.counts import SCORES
from well_spark.learning.label_model.posterior import Posterior

Verdict = Literal["good", "needs review", "unknown", "too little evidence", "not visible"]
Interval = tuple[float, float, float]  # an estimate, between the ends of its 80% interval

QUANTILES = np.array([0.1, 0.5, 0.9])
ENOUGH = 20  # web labels, or human labels with both answers, to say anything
GOOD, LEAST_FOUND = 0.7, 0.25  # at the low ends of the intervals
REMEDIES: dict[Verdict, str] = {
    "good": f"At least {GOOD:.0%} of its tags should be right. Human labels can still sharpen it.",
    "needs review": "Answer a few rounds of its questions with `well-spark review`.",
    "unknown": "Too few labels have checked what the model makes of its name. Label some with `well-spark review`.",
    "too little evidence": "Add aliases or items, or label some with `well-spark review`.",
    "not visible": "Its matches look like any other items. Check its terms, and that a picture can show it.",
}
# Evenly spread draws from a lattice: of a normal level and slope, and of a uniform share.
*_NORMAL, _SHARES = (np.arange(47) * np.array([[1], [18], [10]]) % 47 + 0.5) / 47
_LEVELS, _SLOPES = ndtri(_NORMAL)


class Estimate(NamedTuple):
    verdict: Verdict
    quality: float | None = None  # the average precision, and its interval
    low: float | None = None
    high: float | None = None
    tag_precision: Interval | None = None
    share_found: Interval | None = None


def _draws(posterior: Posterior, scores: Floats) -> Floats:
    level = posterior._replace(shared_error=posterior.level_error)
    return level.draws(scores, _LEVELS, np.zeros(1), _SLOPES).astype(np.float32)


def thresholds(posterior: Posterior, items: Floats) -> Floats:
    """For each concept, the score from which the F1 is highest, as a mean over the posterior."""
    probabilities = expit(_draws(posterior, SCORES))
    right, taken = ((items[:, None] * one)[..., ::-1].cumsum(axis=2)[..., ::-1] for one in (probabilities, 1))
    weights = 1 / (taken + right[..., :1] + 1e-9)
    best = (right * weights).mean(axis=1).argmax(axis=1)[:, None, None]
    right, weights = (np.take_along_axis(one, best, 2) for one in (right, weights))
    # Between the bins: an item adds to the F1 if its probability is over half of it.
    gains = np.log((weights * probabilities).mean(axis=1) + 1e-30) - np.log((weights**2 * right).mean(axis=1) + 1e-30)
    return np.array([np.interp(0, rising, SCORES) for rising in gains])


def figures(posterior: Posterior, items: Floats, tagged: Floats, gains: Floats, answers: Floats) -> Floats:
    """For each concept, the intervals of the average precision, the tags' precision and the share that they find.

    `items` counts them by concept, by whether their text names it, and by score. `tagged` is the share of those that
    are tagged, and `gains` is what being named, or not, adds to their log odds.
    """
    shown = items[:, None] * expit(_draws(posterior, SCORES)[:, :, None] + gains[:, None, :, None])
    total, right = shown.sum(axis=(2, 3)) + 1e-9, (shown * tagged[:, None]).sum(axis=(2, 3))
    # By the features alone. An item that shows the concept is right at its own rank, halfway down its bin.
    hits, count = shown.sum(axis=2)[..., ::-1], items.sum(axis=1)[:, None, ::-1]
    at_rank = (hits.cumsum(axis=2) - hits / 2 + 0.5) / (count.cumsum(axis=2) - count / 2 + 0.5)
    tags = (items * tagged).sum(axis=(1, 2))[:, None] + 1e-9
    found = np.array([(hits * at_rank).sum(axis=2) / total, right / tags, right / total]).clip(0, 1)
    # No line fits exactly, so each figure is only as sure as a sample of a limited size.
    size = 1 / (1 / tags + 1 / (constants.SUREST + answers[:, None]))
    return np.quantile(betaincinv(size * found + 0.25, size * (1 - found) + 0.25, _SHARES), QUANTILES, axis=2).T


def estimates(found: Floats, matches: Floats, answers: Floats, is_visible: Bools, has_name: Bools) -> list[Estimate]:
    """From each concept's `figures`, its web labels, and its human labels if they include both answers."""

    def estimate(found: Floats, matches: float, answers: float, is_visible: bool, has_name: bool) -> Estimate:
        if answers < ENOUGH / 2 and not (is_visible and matches >= ENOUGH):
            return Estimate("unknown" if has_name else "too little evidence" if matches < ENOUGH else "not visible")
        (low, quality, high), precision, share = map(tuple, found.round(3).tolist())
        is_good = precision[0] >= GOOD and share[0] >= LEAST_FOUND and max(is_visible * matches, answers) >= ENOUGH
        return Estimate("good" if is_good else "needs review", quality, low, high, precision, share)

    return list(map(estimate, found, matches, answers, is_visible, has_name))
