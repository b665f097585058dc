"""How many web labels are right, and which, without knowing the truth.

A wrong label sits on an arbitrary item, so it scores like the negative sample; a right one scores higher.
"""

import numpy as np
from scipy.special import expit, logit

from well_spark.learning.arrays import Floats, Ints, Sorted, quantile

LEAST = 0.05
MOST = 0.98  # no estimate rules out a wrong label
SHRINKAGE = 20  # items; a smaller group leans on the precision of all
TIE_BREAK = 1e-3  # the part of a stored weight that orders those which are equal
STEEPEST = 10.0
MOST_GROUPS, SMALLEST_GROUP = 4, 4
EVEN = 0.4  # how far from wrong to right labels a score speaks for neither
GROUP_WEIGHT = 0.4  # an estimated precision is itself uncertain


def p_values(scores: Floats, negative_sample: Sorted) -> Floats:
    """The share of the negative sample that outscores each item, ties counting half."""
    below = negative_sample.searchsorted(scores, "left") + negative_sample.searchsorted(scores, "right")
    return 1 - (below + 1) / (2 * len(negative_sample) + 2)


def estimate(p: Floats) -> float:
    """Storey's estimate: half of the wrong labels, and hardly a right one, fall below the median."""
    return max(1 - 2 * np.count_nonzero(p > 0.5) / len(p), LEAST) if len(p) else 1.0


def recall(scores: Floats, negative_sample: Sorted, best: float = 0.5, thinning: float = 1.0) -> float:
    """The share of a concept's items that have its label. It errs low.

    Every item that scores like the `best` share of the right labels is taken to show the concept.
    """
    bar = quantile(scores, 1 - best * estimate(p_values(scores, negative_sample)))
    labelled = np.count_nonzero(scores >= bar)
    return float(labelled / (labelled + thinning * np.count_nonzero(negative_sample >= bar)))


def false_alarms(scores: Floats, negative_sample: Sorted) -> float:
    """The share of the other items that have the label, read off the lower half of the ranking."""
    low = np.sum(p_values(scores, negative_sample) > 0.5)
    return float(low / (low + len(negative_sample) / 2))


def group_by_confidence(confidence: Floats) -> Ints:
    """A few groups of match scores, the best numbered 0. Only their order counts; ties stay together."""
    ahead = np.searchsorted(np.sort(-confidence), -confidence)
    cuts = np.unique(ahead[(ahead >= SMALLEST_GROUP) & (ahead <= len(confidence) - SMALLEST_GROUP)])
    if len(cuts) >= MOST_GROUPS:
        # Each group is about twice all before it, since it is the most confident few that need telling apart.
        wanted = len(confidence) / 3.0 ** np.arange(1, MOST_GROUPS)
        cuts = np.unique(cuts[np.abs(np.log(cuts / wanted[:, None])).argmin(axis=1)])
    return np.searchsorted(cuts, ahead, side="right")


def by_group(p: Floats, groups: Ints) -> Floats:
    """For each item, the precision of its group."""
    low = (np.bincount(groups, p > 0.5) + SHRINKAGE * np.mean(p > 0.5)) / (np.bincount(groups) + SHRINKAGE)
    return (1 - 2 * low)[groups]


def probability_right(scores: Floats, matched: Floats, negative_sample: Sorted, precision: Floats) -> Floats:
    """Bayes' rule for two normal classes, made cautious. `precision` is that of each item's group."""
    wrong = float(negative_sample[len(negative_sample) // 2])
    right = quantile(matched, 1 - estimate(p_values(matched, negative_sample)) / 2)
    distance = max(right - wrong, 1e-6)
    # Real scores have heavier tails than normal ones, so a wide gap does not make a verdict certain.
    steepness = min(distance**2 / max(float(negative_sample.var()), 1e-12), STEEPEST)
    position = (scores.astype(np.float64) - wrong) / distance
    return expit(steepness * (position - EVEN) + GROUP_WEIGHT * logit(np.clip(precision, 0.1, 0.9)))
