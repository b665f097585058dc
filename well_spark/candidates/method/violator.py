"""The most violated labeling of a bag: argmax of Δ(z̄, Z) + F(z̄) over z̄ outside Z.

Δ counts the instances whose label no candidate gives them, and is at least 1. That is a lower bound
on the Hamming distance to Z, and it leaves two cases, neither of which lists labelings:

- the count decides, and then each instance is maximised alone;
- Δ is 1, and then the answer is the non-candidate with the highest F.

All searches work on *regrets*: what an instance loses by taking a label in place of its best one.
Each offers labelings to `z` and returns the least total regret so far, which starts as `bound`.
"""

import numpy as np

from well_spark.candidates.method.bags import PackedBags, Rule
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled


@compiled()
def most_violated(scores: Floats, bags: PackedBags, b: int, z: Ints) -> float:
    """Write the labeling to `z` and return its Δ + F, or −∞ if every labeling is a candidate."""
    size, n_classes = scores.shape
    top = np.empty(size, np.int64)
    regret = np.empty((size, n_classes))
    margin = np.empty(n_classes)
    top_score, augmented, count = 0.0, 0.0, 0.0
    for m in range(size):
        slot = bags.start[b] + m
        margin[:] = 1.0
        for i in range(bags.uniform.start[slot], bags.uniform.start[slot + 1]):
            margin[bags.uniform.label[i]] = 0.0
        top[m] = z[m] = 0
        for k in range(n_classes):
            if scores[m, k] > scores[m, top[m]]:
                top[m] = k
            if scores[m, k] + margin[k] > scores[m, z[m]] + margin[z[m]]:
                z[m] = k
        for k in range(n_classes):
            regret[m, k] = scores[m, top[m]] - scores[m, k]
        top_score += scores[m, top[m]]
        augmented += scores[m, z[m]] + margin[z[m]]
        count += margin[z[m]]

    # A labeling with Δ = 1 wins only with less regret than this.
    bound = top_score + 1 - augmented if count > 0 else np.inf
    if bound > 0:
        entries = bags.entries[bags.entry_start[b] : bags.entry_start[b + 1]]
        if bags.rule[b] == Rule.LISTED.value:
            bound = _leave_listed(regret, top, entries, z, bound)
        else:
            bound = _use_unlisted(regret, top, bags, b, z, bound)
            if bags.rule[b] == Rule.VIDEO.value and size >= len(entries):
                bound = _omit_name(regret, top, entries, z, bound)
            elif len(entries) > 0:
                bound = _repeat_name(regret, top, entries, z, bound)
                bound = _all_null(regret, bags.null, z, bound)
    return top_score + 1 - bound


@compiled()
def _copy(source: Ints, z: Ints) -> None:
    # A slice assignment would triple the time to compile this module.
    for m in range(len(z)):
        z[m] = source[m]


@compiled()
def _leave_listed(regret: Floats, top: Ints, vectors: Ints, z: Ints, bound: float) -> float:
    """A non-candidate follows some candidates at first, takes a label that none of them has, then is free.

    The vectors are sorted, so those with one prefix are a run.
    """
    size, n_classes = regret.shape
    n_vectors = len(vectors) // size
    prefix = np.zeros(n_vectors)
    branch = np.full(n_vectors + 1, size)  # where a vector first differs from the one before it
    branch[n_vectors] = -1
    taken = np.zeros(n_classes, np.bool_)
    for m in range(size):
        for v in range(n_vectors):
            label = vectors[v * size + m]
            taken[label] = True
            if branch[v + 1] < m:  # the run ends here
                for k in range(n_classes):
                    if not taken[k] and prefix[v] + regret[m, k] < bound:
                        bound = prefix[v] + regret[m, k]
                        for i in range(size):
                            z[i] = vectors[v * size + i] if i < m else top[i]
                        z[m] = k
                    taken[k] = False
            elif vectors[(v + 1) * size + m] != label:
                branch[v + 1] = m
            prefix[v] += regret[m, label]
    return bound


@compiled()
def _use_unlisted(regret: Floats, top: Ints, bags: PackedBags, b: int, z: Ints, bound: float) -> float:
    """One instance takes a label that no candidate gives. In a bag with names, those are the same for all."""
    size, n_classes = regret.shape
    listed = np.zeros(n_classes, np.bool_)
    for i in range(bags.uniform.start[bags.start[b]], bags.uniform.start[bags.start[b] + 1]):
        listed[bags.uniform.label[i]] = True
    for m in range(size):
        for k in range(n_classes):
            if not listed[k] and regret[m, k] < bound:
                bound = regret[m, k]
                _copy(top, z)
                z[m] = k
    return bound


@compiled()
def _repeat_name(regret: Floats, top: Ints, names: Ints, z: Ints, bound: float) -> float:
    """The two instances that mind it least take the same name."""
    if len(top) < 2:
        return bound
    for name in names:
        first, second = (0, 1) if regret[0, name] <= regret[1, name] else (1, 0)
        for m in range(2, len(top)):
            if regret[m, name] < regret[first, name]:
                first, second = m, first
            elif regret[m, name] < regret[second, name]:
                second = m
        if regret[first, name] + regret[second, name] < bound:
            bound = regret[first, name] + regret[second, name]
            _copy(top, z)
            z[first] = z[second] = name
    return bound


@compiled()
def _all_null(regret: Floats, null: int, z: Ints, bound: float) -> float:
    total = 0.0
    for m in range(len(z)):
        total += regret[m, null]
    if total < bound:
        z[:] = null
    return min(total, bound)


@compiled()
def _omit_name(regret: Floats, top: Ints, names: Ints, z: Ints, bound: float) -> float:
    """Every instance that likes one name best takes its second choice."""
    size, n_classes = regret.shape
    without = np.empty(size, np.int64)
    for name in names:
        total = 0.0
        for m in range(size):
            without[m] = top[m]
            if top[m] == name:
                for k in range(n_classes):
                    if k != name and (without[m] == name or regret[m, k] < regret[m, without[m]]):
                        without[m] = k
                total += regret[m, without[m]]
        if total < bound:
            bound = total
            _copy(without, z)
    return bound
