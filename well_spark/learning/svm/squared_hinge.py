"""The squared hinge, by L-BFGS on the primal (Nocedal, 1980).

The shared step has diagonalised the rows' covariance, which is all concepts' Hessian but for its scale. So the first
step is nearly Newton's, and a few passes over the rows, in the order in which they lie, are enough.
"""

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.compiling import compiled
from well_spark.learning.svm.prefetch import AHEAD, prefetch
from well_spark.learning.svm.rows import Rows, Solution

MAX_PASSES, MEMORY = 2000, 20
MARGIN = 10  # the decrement only estimates what is left to gain
SUFFICIENT = 1e-4  # Armijo's share of the promised descent


def fit(rows: Rows, labels: Floats, costs: Floats, warm_start: Solution | None, tolerance: float) -> Solution:
    def at(weights: Floats) -> tuple[Solution, float, float, Floats]:
        """With the objective, the curvature of the rows within the margin, and the gradient."""
        found = Solution(weights.astype(np.float32), *np.empty((2, len(rows)), np.float32))
        gradient, first = found.weights.astype(np.float64), len(rows.labelled)
        totals = np.array([gradient @ gradient / 2, 0])
        for matrix, own in ((rows.labelled, slice(first)), (rows.background, slice(first, None))):
            _pass(matrix, labels[own], costs[own], found.weights, found.duals[own], found.scores[own], gradient, totals)
        return found, float(totals[0]), float(totals[1]), gradient

    solution, value, curvature, gradient = at(warm_start.weights if warm_start else np.zeros(rows.width))
    pairs: list[tuple[Floats, Floats, float]] = []
    for _ in range(MAX_PASSES):
        direction = _direction(gradient, rows.inverse_hessian(curvature), pairs[-MEMORY:])
        descent, length = -float(gradient @ direction), 1.0
        if descent <= 0 or (pairs and MARGIN * descent / 2 <= tolerance * value):
            break
        while (new := at(solution.weights + length * direction))[1] > value - SUFFICIENT * length * descent:
            # To the lowest point of the parabola through what is known.
            length *= max(0.1, length * descent / (2 * (new[1] - value + length * descent)))
            if length * descent < np.finfo(np.float32).eps * value:
                return solution
        step, change = new[0].weights - solution.weights.astype(np.float64), new[3] - gradient
        solution, value, curvature, gradient = new
        if (product := float(step @ change)) <= 0:
            break
        pairs.append((step, change, product))
    return solution


def _direction(gradient: Floats, inverse_hessian: Floats, pairs: list[tuple[Floats, Floats, float]]) -> Floats:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, product in reversed(pairs):
        shares.append(step @ direction / product)
        direction -= shares[-1] * change
    direction *= inverse_hessian
    for step, change, product in pairs:
        direction += (shares.pop() - change @ direction / product) * step
    return direction


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _pass(
    matrix: Floats,
    labels: Floats,
    costs: Floats,
    weights: Floats,
    duals: Floats,
    scores: Floats,
    gradient: Floats,
    totals: Floats,
) -> None:
    """Fills `duals` and `scores`, and adds to the last two."""
    count, width = matrix.shape
    part, value, curvature, bias = np.zeros(width, np.float32), 0.0, 0.0, 0.0
    for i in range(count):
        prefetch(matrix, i + AHEAD)
        score = weights[width]
        for j in range(width):
            score += weights[j] * matrix[i, j]
        shortfall = max(np.float32(1) - labels[i] * score, np.float32(0))
        dual = np.float32(2) * costs[i] * shortfall
        scores[i], duals[i], pull = score, dual, labels[i] * dual
        value += 0.5 * dual * shortfall
        curvature += 2.0 * costs[i] * (shortfall > 0)
        bias += pull
        for j in range(width):
            part[j] += pull * matrix[i, j]
        if i % 1024 == 1023 or i == count - 1:  # a long sum in float32 would lose the small terms
            for j in range(width):
                gradient[j] -= part[j]
                part[j] = 0
    gradient[width] -= bias
    totals[0] += value
    totals[1] += curvature
