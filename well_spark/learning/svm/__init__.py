"""The w-step: a weighted linear SVM, and its left-out scores.

    minimise  ½‖w‖² + Σ cost_i · loss(y_i w·x_i)

The bias is the weight of a constant feature, so it is regularised like the others.
"""

import numpy as np

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled
from well_spark.learning.settings import Loss
from well_spark.learning.svm import hinge, squared_hinge
from well_spark.learning.svm.prefetch import AHEAD, prefetch
from well_spark.learning.svm.rows import Rows, Solution

LEAST_REMAINDER = 0.1  # of 1 − k h, which the diagonal may put at or below 0 on tiny sets


def losses(margins: Floats, loss: Loss) -> Floats:
    shortfall = np.maximum(0, 1 - margins)
    return shortfall**2 if loss == "squared_hinge" else shortfall


def objective(weights: Floats, margins: Floats, costs: Floats, loss: Loss) -> float:
    return float(weights @ weights / 2 + (costs * losses(margins, loss)).sum(dtype=np.float64))


def fit(
    rows: Rows,
    labels: Floats,
    costs: Floats,
    loss: Loss,
    rng: np.random.Generator,
    warm_start: Solution | None = None,
    tolerance: float = 5e-4,
) -> Solution:
    """Descends until the objective is within `tolerance` of its least, as a share of it."""
    labels, costs = labels.astype(np.float32), costs.astype(np.float32)  # numba compiles anew for other layouts
    if loss == "hinge":
        return hinge.fit(rows, labels, costs, rng, warm_start, tolerance)
    return squared_hinge.fit(rows, labels, costs, warm_start, tolerance)


def curvature(costs: Floats, solution: Solution) -> float:
    return 2 * float(costs @ (solution.duals > 0))


def left_out(rows: Rows, labels: Floats, costs: Floats, solution: Solution) -> Floats:
    """The score that each row would get from an SVM trained without it.

    An SVM bends toward a wrong label and then reports a small loss for it. One Newton step undoes that:
    row i's pull on its own score is y_i α_i h_i / (1 − k_i h_i), where k_i is the curvature of its loss
    and h_i = x_i' H⁻¹ x_i its leverage. The projection decorrelates the features, so H's diagonal serves.
    The curvature is the squared hinge's; for the hinge it stands in for the support vectors' stiffness.
    """
    labels, costs = labels.astype(np.float32), costs.astype(np.float32)
    inverse_hessian = rows.inverse_hessian(curvature(costs, solution)).astype(np.float32)
    scores, first = solution.scores.copy(), len(rows.labelled)
    for matrix, own in ((rows.labelled, slice(first)), (rows.negative_sample, slice(first, None))):
        duals = solution.duals[own]
        _undo_pulls(matrix, inverse_hessian, (duals > 0).nonzero()[0], labels[own], costs[own], duals, scores[own])
    return scores


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _undo_pulls(
    matrix: Floats, inverse_hessian: Floats, pulling: Ints, labels: Floats, costs: Floats, duals: Floats, scores: Floats
) -> None:
    width = matrix.shape[1]
    for position, i in enumerate(pulling):
        prefetch(matrix, pulling[min(position + AHEAD, len(pulling) - 1)])
        leverage = inverse_hessian[width]
        for j in range(width):
            leverage += inverse_hessian[j] * matrix[i, j] * matrix[i, j]
        scores[i] -= labels[i] * duals[i] * leverage / max(1 - 2 * costs[i] * leverage, LEAST_REMAINDER)
