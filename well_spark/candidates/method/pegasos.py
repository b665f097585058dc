"""Pegasos for the convex problem that is left when each bag's best candidate is frozen."""

import numpy as np

from well_spark.candidates.method.bags import PackedBags, Shares
from well_spark.candidates.method.violator import most_violated
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled

CHECKPOINTS = 20  # the result is the mean of the later half
HEAD_START = 0.1  # the weight of the starting point, as a share of the steps


def pegasos(
    features: Floats,
    bags: PackedBags,
    frozen: Shares,
    weights: Floats,
    regularisation: float,
    epochs: int,
    rng: np.random.Generator,
) -> Floats:
    """Minimise λ/2 ‖W‖² + (sum of the bags' losses) / instances, starting from `weights`."""
    order = np.concatenate([rng.permutation(len(bags.rule)) for _ in range(epochs)])
    # Step 1 would erase the starting point, so the count starts later.
    t = 1 + int(HEAD_START * len(order))
    rate = len(bags.rule) / (regularisation * len(bags.rows))
    # With steps of 1/(λt), t·W changes only by subgradients, so no step has to shrink all of W.
    scaled = (t * weights).astype(np.float32)
    iterates = []
    for steps in np.array_split(order, CHECKPOINTS):
        _descend(features, bags, frozen, scaled, steps, t, rate)
        t += len(steps)
        iterates.append(scaled / t)
    return np.mean(iterates[CHECKPOINTS // 2 :], axis=0)


@compiled()
def bag_loss(scores: Floats, bags: PackedBags, b: int, frozen: Shares, slope: Floats) -> float:
    """Bag b's loss against its frozen labeling. `slope` receives a subgradient with respect to `scores`."""
    violator = np.empty(len(scores), np.int64)
    loss = most_violated(scores, bags, b, violator)
    slope[:] = 0.0
    for m in range(len(scores)):
        slot = bags.start[b] + m
        slope[m, violator[m]] = 1.0
        for i in range(frozen.start[slot], frozen.start[slot + 1]):
            loss -= frozen.share[i] * scores[m, frozen.label[i]]
            slope[m, frozen.label[i]] -= frozen.share[i]
    if loss <= 0:
        slope[:] = 0.0
    return max(loss, 0.0)


@compiled()
def total_loss(scores: Floats, bags: PackedBags, frozen: Shares) -> float:
    """The sum of the bags' losses, given `scores[slot, class]`."""
    total = 0.0
    for b in range(len(bags.rule)):
        own = scores[bags.start[b] : bags.start[b + 1]]
        total += bag_loss(own, bags, b, frozen, np.empty(own.shape))
    return total


@compiled()
def _descend(
    features: Floats, bags: PackedBags, frozen: Shares, scaled: Floats, steps: Ints, t: int, rate: float
) -> None:
    for b in steps:
        rows = bags.rows[bags.start[b] : bags.start[b + 1]]
        scores = np.empty((len(rows), bags.n_classes), np.float32)
        slope = np.empty(scores.shape)
        _score(features, rows, scaled, 1 / t, scores)
        if bag_loss(scores, bags, b, frozen, slope) > 0:
            for m in range(len(rows)):
                x = features[rows[m]]
                for k in range(bags.n_classes):
                    if slope[m, k] != 0:
                        step, w = np.float32(rate * slope[m, k]), scaled[k]
                        for j in range(len(x)):
                            w[j] -= step * x[j]
        t += 1


@compiled(fastmath={"reassoc", "contract"})
def _score(features: Floats, rows: Ints, weights: Floats, scale: float, scores: Floats) -> None:
    for m in range(len(rows)):
        for k in range(len(weights)):
            dot = np.float32(0)
            for j in range(features.shape[1]):
                dot += features[rows[m], j] * weights[k, j]
            scores[m, k] = scale * dot
