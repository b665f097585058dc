"""Whether a person's labels may be a sample, or were chosen for their answers and so say nothing of a concept's share.

A file of labels does not tell how they were chosen. But questions and random items are chosen before their answers
are known, and the usual other ways leave traces in how the labelled items rank.
"""

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model.verdicts import ENOUGH


def may_be_samples(items: Floats, yes: Floats, no: Floats) -> Bools:
    """For each concept, from its counts by score. What holds for all concepts together is taken to hold for each."""
    ranks = (items.cumsum(axis=1) - items / 2) / items.sum(axis=1, keepdims=True) - 0.5

    def lift(labels: Floats, axis: int | None = 1) -> Floats:
        """Above arbitrary items, in standard errors."""
        return (ranks * labels).sum(axis=axis) / np.sqrt(labels.sum(axis=axis) / 12 + 1e-9)

    enough, has_both = (yes + no).sum(axis=1) >= ENOUGH / 2, yes.any(axis=1) & no.any(axis=1)
    # Corrections: the items that a person says yes to rank below those that they say no to.
    agreements = agreement(np.cumsum(yes + no, axis=1) - (yes + no) / 2, yes, no)
    are_corrections = (agreements < -2) | (agreements.sum() < -2 * np.sqrt(has_both.sum()))
    # Examples of each answer: the negative ones rank as arbitrary items do, but all together rank too high.
    arbitrary, all_arbitrary = (
        ((no * (ranks < -0.25)).sum(axis=axis) > no.sum(axis=axis) / 10) & (lift(no, axis) < 3) for axis in (1, None)
    )
    arbitrary |= all_arbitrary & (lift(no) < 3)  # a concept's few may all lie above the lowest quarter by chance
    are_examples = arbitrary & ((lift(yes + no) > 3) | (lift((yes + no) * arbitrary[:, None], None) > 3))
    # The top results, where they end well above the threshold, and so tell little of it.
    count, above = np.sum(yes + no, axis=1), items[:, ::-1].cumsum(axis=1)[:, ::-1] - items
    are_top = ((yes + no) * (above < count[:, None])).sum(axis=1) > count / 2
    are_top &= yes[are_top].sum() > 3 * no[are_top].sum()
    return enough & (has_both & enough).any() & ~(are_corrections | are_examples | are_top)


def agreement(ranks: Floats, yes: Floats, no: Floats) -> Floats:
    """The correlation of rank and answer along the last axis, in standard errors."""
    count = (yes + no).sum(axis=-1, keepdims=True).clip(min=1)
    centred, share = ranks - (ranks * (yes + no)).sum(-1, keepdims=True) / count, yes.sum(-1, keepdims=True) / count
    return (centred * yes).sum(axis=-1) / np.sqrt((share * (1 - share) * centred**2 * (yes + no)).sum(axis=-1) + 1e-9)
