"""The squared hinge, by L-BFGS on the primal (Nocedal, 1980).

The preprocessing has diagonalised the rows' covariance, which is all concepts' Hessian but for its scale. So the first
step is nearly Newton's, and a few passes over the rows, in the order in which they lie, are enough.
"""

from typing import Any

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.compiling import compiled
from well_spark.learning.svm.prefetch import AHEAD, prefetch
from well_spark.learning.svm.rows import Rows, Solution

MAX_PASSES, MEMORY = 2000, 20
MARGIN = 10  # the decrement only estimates what is left to gain
SUFFICIENT = 1e-4  # Armijo's share of the promised descent
_EPSILON = float(np.finfo(np.float32).eps)


def fit(rows: Rows, labels: Floats, costs: Floats, warm_start: Solution | None, tolerance: float) -> Solution:
    start = warm_start.weights.astype(np.float64) if warm_start else np.zeros(rows.width)
    problem = rows.labelled, rows.negative_sample, labels, costs
    return Solution(*_descend(problem, rows.second_moments, start, tolerance))


@compiled(error_model="numpy")
def _descend(problem: Any, second_moments: Floats, start: Floats, tolerance: float) -> Any:
    """Compiled whole, so that other threads need not wait for the interpreter's lock between the passes."""
    solution, value, curvature, gradient = _evaluate(problem, start)
    steps, changes = np.empty((MEMORY, len(start))), np.empty((MEMORY, len(start)))
    for done in range(MAX_PASSES):
        direction = _direction(gradient, 1 / (1 + curvature * second_moments), steps, changes, done)
        descent, length = -(gradient @ direction), 1.0
        if descent <= 0 or (done and MARGIN * descent / 2 <= tolerance * value):
            break
        new = _evaluate(problem, solution[0] + direction)
        while new[1] > value - SUFFICIENT * length * descent:
            # To the lowest point of the parabola through what is known.
            length *= max(0.1, length * descent / (2 * (new[1] - value + length * descent)))
            if length * descent < _EPSILON * value:
                return solution
            new = _evaluate(problem, solution[0] + length * direction)
        step, change = steps[done % MEMORY], changes[done % MEMORY]
        for j in range(len(step)):
            step[j], change[j] = np.float64(new[0][0][j]) - solution[0][j], new[3][j] - gradient[j]
        solution, value, curvature, gradient = new
        if step @ change <= 0:
            break
    return solution


@compiled(error_model="numpy")
def _evaluate(problem: Any, point: Floats) -> Any:
    """The solution at that point, the objective, the curvature of the rows within the margin, and the gradient."""
    labelled, negative_sample, labels, costs = problem
    weights, duals, scores = point.astype(np.float32), np.empty_like(costs), np.empty_like(costs)
    gradient = weights.astype(np.float64)
    value, curvature = (gradient @ gradient) / 2, 0.0
    for matrix, first in ((labelled, 0), (negative_sample, len(labelled))):
        loss, stiffness = _pass(matrix, first, labels, costs, weights, duals, scores, gradient)
        value, curvature = value + loss, curvature + stiffness
    return (weights, duals, scores), value, curvature, gradient


@compiled(error_model="numpy")
def _direction(gradient: Floats, inverse_hessian: Floats, steps: Floats, changes: Floats, done: int) -> Floats:
    """The two-loop recursion, over the latest steps, which lie in a ring."""
    direction, shares, oldest = -gradient, np.empty(MEMORY), max(0, done - MEMORY)
    for number in range(done - 1, oldest - 1, -1):
        step, change = steps[number % MEMORY], changes[number % MEMORY]
        share = shares[number % MEMORY] = (step @ direction) / (step @ change)
        for j in range(len(direction)):
            direction[j] -= share * change[j]
    for j in range(len(direction)):
        direction[j] *= inverse_hessian[j]
    for number in range(oldest, done):
        step, change = steps[number % MEMORY], changes[number % MEMORY]
        share = shares[number % MEMORY] - (change @ direction) / (step @ change)
        for j in range(len(direction)):
            direction[j] += share * step[j]
    return direction


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _pass(
    matrix: Floats,
    first: int,
    labels: Floats,
    costs: Floats,
    weights: Floats,
    duals: Floats,
    scores: Floats,
    gradient: Floats,
) -> tuple[float, float]:
    """Over the rows from `first` on. Fills `duals` and `scores`, adds to `gradient`, and gives loss and curvature."""
    labels, costs, duals, scores = labels[first:], costs[first:], duals[first:], scores[first:]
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
    return value, curvature
