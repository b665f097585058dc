"""How good a detector is likely to be, without the truth; and what to do about it."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Bools, Floats

Verdict = Literal["good", "needs review", "too little evidence", "not visible"]

REMEDIES: dict[Verdict, str] = {
    "good": "Nothing to do. Marks can still sharpen it.",
    "needs review": "Answer a few rounds of its questions with `well-spark review`.",
    "too little evidence": "Add aliases or items, or mark some with `well-spark review`.",
    "not visible": "Most of its matches look like any other items. Check its terms, and that a picture can show it.",
}
ENOUGH = 20  # matches or marks, to say anything
GOOD = 0.5  # the least AP, at the low end of the interval
# AP rises with a concept's share of the items, and with how far they stand out. Fitted on three real collections.
_LEVEL, _SHARE, _SEPARATION = 2.56, 1.41, 0.86
_FEW, _BLIND = 8, 1.7  # the evidence at which half of a blind guess's error is left, and that error
_ERROR, _LEAST_ERROR = 0.65, 0.45  # in log odds: before any marks, and after many
_DEVIATIONS = 1.2816  # an 80% interval


class Estimate(NamedTuple):
    """Of the average precision."""

    quality: float
    low: float
    high: float
    verdict: Verdict


def estimate(
    scores: Floats, chances: Floats, matches: int, support: float, has_zero_shot: bool, marks: Bools
) -> Estimate:
    share = max(float(chances.mean()), 1e-6)
    separation = float(np.mean(chances * (scores - scores.mean()))) / share / max(float(scores.std()), 1e-12)
    centre = _LEVEL + _SHARE * np.log(share) + _SEPARATION * min(separation, 6)
    telling = 2 * min(int(marks.sum()), int((~marks).sum()))  # marks of one kind say little of a boundary
    unknown = (_ERROR**2 - _LEAST_ERROR**2) * ENOUGH / (ENOUGH + telling)
    unknown += (_BLIND * _FEW / (_FEW + matches * support + telling)) ** 2
    margin = _DEVIATIONS * np.sqrt(_LEAST_ERROR**2 + unknown)
    middle, low, high = expit([centre, centre - margin, centre + margin]).tolist()

    verdict: Verdict = "needs review"
    if telling >= ENOUGH or (matches >= ENOUGH and support == 1):
        verdict = "good" if low >= GOOD else "needs review"
    elif matches < ENOUGH and not has_zero_shot:
        verdict = "too little evidence"
    elif support == 0 and not has_zero_shot:
        verdict = "not visible"
    return Estimate(middle, low, high, verdict)
