"""How right a detector's tags are likely to be, without the truth; and what to do about it."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from well_spark.learning.arrays import Floats
from well_spark.learning.trust.curve import Calibration

Verdict = Literal["good", "needs review", "unknown", "too little evidence", "not visible"]
Interval = tuple[float, float, float]  # an estimate, between the ends of its 80% interval

ENOUGH = 20  # matches or marks, to say anything
GOOD, LEAST_FOUND = 0.7, 0.25  # at the low ends of the intervals
REMEDIES: dict[Verdict, str] = {
    "good": f"At least {GOOD:.0%} of its tags should be right. Marks can still sharpen it.",
    "needs review": "Answer a few rounds of its questions with `well-spark review`.",
    "unknown": "It rests on what its name means, and nothing has checked that. Mark some with `well-spark review`.",
    "too little evidence": "Add aliases or items, or mark some with `well-spark review`.",
    "not visible": "Most of its matches look like any other items. Check its terms, and that a picture can show it.",
}
# From the log odds of what the probabilities promise to those of what is so, and the error: `benchmarks.tags verdicts`.
# The columns: level, slope, the weight of the labels' recall, and how far an 80% interval reaches below and above.
FITS = {
    "quality": (0.09, 1.04, 0.1, 1.92, 1.45),
    "tag_precision": (0.48, 0.81, 0.09, 0.91, 1.77),
    "share_found": (-0.42, 1.14, 0.27, 1.73, 1.58),
}
SUREST = 0.97  # nearer to 0 or 1, log odds say nothing more
_LEAST_MARGIN = 0.7  # after many marks


class Evidence(NamedTuple):
    matches: int
    support: float  # from 0, where its matches look like any other item, to 1
    recall: float  # the share of its items that have its label
    has_zero_shot: bool
    confirmed: int = 0
    refuted: int = 0


class Estimate(NamedTuple):
    verdict: Verdict
    quality: float | None = None  # the average precision, and its interval
    low: float | None = None
    high: float | None = None
    tag_precision: Interval | None = None
    share_found: Interval | None = None


def promised(scores: Floats, curve: Calibration) -> dict[str, float]:
    """What would be so on these items, if their probabilities were right."""
    chances = curve.probabilities(np.sort(scores)[::-1].astype(np.float64))
    found, flagged = np.cumsum(chances) + 1e-9, max(1, int(np.sum(scores >= curve.threshold)))
    # An item that shows the concept counts as right at its own rank.
    at_rank = (found - chances + 1) / np.arange(1, len(found) + 1)
    figures = chances @ at_rank / found[-1], found[flagged - 1] / flagged, found[flagged - 1] / found[-1]
    return dict(zip(FITS, logit(np.clip(figures, 1 - SUREST, SUREST)).tolist(), strict=True))


def estimate(scores: Floats, curve: Calibration, evidence: Evidence) -> Estimate:
    """From a fair sample's scores."""
    telling = 2 * min(evidence.confirmed, evidence.refuted)  # marks of one kind say little of a boundary
    if telling < ENOUGH / 2 and not (evidence.matches >= ENOUGH and evidence.support):
        if evidence.has_zero_shot:
            return Estimate("unknown")
        return Estimate("too little evidence" if evidence.matches < ENOUGH else "not visible")
    unchecked, found = ENOUGH / (ENOUGH + telling), dict[str, Interval]()
    for name, promise in promised(scores, curve).items():
        level, slope, by_recall, below, above = FITS[name]
        centre = promise + unchecked * (level + (slope - 1) * promise + by_recall * evidence.recall)
        below, above = (_LEAST_MARGIN + unchecked * (margin - _LEAST_MARGIN) for margin in (below, above))
        low, middle, high = expit([centre - below, centre, centre + above]).round(3).tolist()
        found[name] = low * (low > 1 - SUREST), middle, high if high < SUREST else 1.0
    (low, quality, high), precision, share = found.values()
    is_good = precision[0] >= GOOD and share[0] >= LEAST_FOUND and (evidence.support == 1 or telling >= ENOUGH)
    return Estimate("good" if is_good else "needs review", quality, low, high, precision, share)
