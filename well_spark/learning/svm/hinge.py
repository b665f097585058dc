"""The plain hinge, by dual coordinate descent (Hsieh et al., 2008)."""

import numpy as np

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled
from well_spark.learning.svm.prefetch import AHEAD, prefetch
from well_spark.learning.svm.rows import Rows, Solution

MAX_EPOCHS = 2000


def fit(
    rows: Rows, labels: Floats, costs: Floats, rng: np.random.Generator, warm_start: Solution | None, tolerance: float
) -> Solution:
    if warm_start is None:
        weights, duals = np.zeros(rows.width, np.float32), np.zeros(len(rows), np.float32)
    else:
        weights, duals = warm_start.weights.copy(), warm_start.duals.copy()
    squared_lengths = np.zeros(len(rows), np.float32)  # the first sweep fills them in, since it reads each row anyway

    def sweep(order: Ints, slack: float) -> tuple[Ints, float, float]:
        kept, gap, violation = _sweep(
            rows.labelled, rows.negative_sample, squared_lengths, labels, costs, order, slack, weights, duals
        )
        return order[:kept], gap, violation

    # A row that has lost its cost first gives back its share of the weights.
    sweep(np.flatnonzero((costs == 0) & (duals > 0)), np.inf)
    costly: Ints = np.flatnonzero(costs)
    active, slack, whole_gap = costly, np.inf, np.inf
    for _ in range(MAX_EPOCHS):
        saw_all = len(active) == len(costly)
        active, gap, slack = sweep(rng.permutation(active), slack)
        enough = tolerance * (duals.sum() - weights @ weights / 2)
        if saw_all:
            if gap <= enough:
                break
            whole_gap = gap
        elif gap <= max(enough, whole_gap / 10):
            active = costly  # a row that was set aside may have come back into the margin
    return Solution(weights, duals, rows.scores(weights))


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(
    labelled: Floats,
    negative_sample: Floats,
    squared_lengths: Floats,
    labels: Floats,
    costs: Floats,
    order: Ints,
    slack: float,
    weights: Floats,
    duals: Floats,
) -> tuple[int, float, float]:
    """Minimise over each dual in `order`, in place, and move the rows still in play to its front.

    Returns their number, the sum of the duality gaps that the rows had when met, and the slack for
    the next sweep: a dual at a bound is set aside if its gradient holds it there by more than that.
    """
    first, width = labelled.shape
    kept, gap, violation, moved = 0, 0.0, 0.0, 0
    for position, i in enumerate(order):
        if position + AHEAD < len(order):
            k = order[position + AHEAD]
            prefetch(labelled if k < first else negative_sample, k if k < first else k - first)

        x = labelled[i] if i < first else negative_sample[i - first]
        score = weights[width]
        for j in range(width):
            score += weights[j] * x[j]
        if squared_lengths[i] == 0:
            length = np.float32(1)
            for j in range(width):
                length += x[j] * x[j]
            squared_lengths[i] = length

        cost, old = costs[i], duals[i]
        shortfall = 1.0 - labels[i] * score
        # A warm start may lie outside the new box, where no gap is defined.
        gap += cost * max(shortfall, 0.0) - old * shortfall if old <= cost else np.inf
        duals[i] = min(max(old + shortfall / squared_lengths[i], 0.0), cost)
        step = labels[i] * (duals[i] - old)
        if step != 0:
            violation += shortfall * shortfall
            moved += 1
            for j in range(width):
                weights[j] += step * x[j]
            weights[width] += step
        elif (old == 0 or old == cost) and abs(shortfall) > slack:
            continue
        order[kept] = i
        kept += 1
    return kept, gap, 2 * np.sqrt(violation / (moved + 1))
