"""The best candidate of each bag: argmax of F(z) over z in Z."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from well_spark.candidates.method.bags import PackedBags, Rule, Shares
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled


def best_candidates(scores: Floats, bags: PackedBags) -> Ints:
    """A class for each slot, given `scores[slot, class]`."""
    labeling = np.full(len(scores), bags.null, np.int64)
    _best_listed(scores, bags, labeling)
    has_names = (bags.rule != Rule.LISTED) & (np.diff(bags.entry_start) > 0)
    start, entry_start, rule = bags.start.tolist(), bags.entry_start.tolist(), bags.rule.tolist()
    for b in np.flatnonzero(has_names).tolist():
        slots = slice(start[b], start[b + 1])
        names = bags.entries[entry_start[b] : entry_start[b + 1]]
        gain = scores[slots, names] - scores[slots, bags.null, None]
        assign = _assign_caption if rule[b] == Rule.CAPTION else _assign_video
        assign(gain, names, labeling[slots])
    return labeling


def soften(labeling: Ints, scores: Floats, bags: PackedBags, temperature: float) -> Shares:
    """Weigh listed candidates by exp(F / temperature). Bags with names keep their best `labeling`."""
    start, label, _ = bags.uniform
    share = (label == np.repeat(labeling, np.diff(start))).astype(np.float64)
    _mix_listed(scores, bags, labeling, temperature, share)
    return Shares(start, label, share)


def _assign_caption(gain: Floats, names: Ints, labeling: Ints) -> None:
    """`gain[m, n]` is what instance m gains by taking name n in place of null."""
    instance, name = linear_sum_assignment(np.maximum(gain, 0), maximize=True)
    pays = gain[instance, name] > 0
    if pays.any():
        labeling[instance[pays]] = names[name[pays]]
    else:  # all-null is no candidate
        m, n = divmod(int(gain.argmax()), len(names))
        labeling[m] = names[n]


def _assign_video(gain: Floats, names: Ints, labeling: Ints) -> None:
    """Each instance takes what it likes best, except one witness a name, chosen to give up the least."""
    best = gain.max(axis=1)
    labeling[best > 0] = names[gain.argmax(axis=1)[best > 0]]
    witness, name = linear_sum_assignment(np.maximum(best, 0)[:, None] - gain)
    labeling[witness] = names[name]


@compiled()
def _best_listed(scores: Floats, bags: PackedBags, labeling: Ints) -> None:
    for b in range(len(bags.rule)):
        if bags.rule[b] != Rule.LISTED.value:
            continue
        first, size = bags.start[b], bags.start[b + 1] - bags.start[b]
        best = -np.inf
        for vector in range(bags.entry_start[b], bags.entry_start[b + 1], size):
            value = 0.0
            for m in range(size):
                value += scores[first + m, bags.entries[vector + m]]
            if value > best:
                best = value
                for m in range(size):
                    labeling[first + m] = bags.entries[vector + m]


@compiled()
def _mix_listed(scores: Floats, bags: PackedBags, best: Ints, temperature: float, share: Floats) -> None:
    start, label, _ = bags.uniform
    for b in range(len(bags.rule)):
        if bags.rule[b] != Rule.LISTED.value:
            continue
        first, size = bags.start[b], bags.start[b + 1] - bags.start[b]
        share[start[first] : start[first + size]] = 0.0
        total = 0.0
        for vector in range(bags.entry_start[b], bags.entry_start[b + 1], size):
            regret = 0.0
            for m in range(size):
                regret += scores[first + m, best[first + m]] - scores[first + m, bags.entries[vector + m]]
            weight = np.exp(-regret / temperature)
            total += weight
            for m in range(size):
                for i in range(start[first + m], start[first + m + 1]):
                    if label[i] == bags.entries[vector + m]:
                        share[i] += weight
        for i in range(start[first], start[first + size]):
            share[i] /= total
