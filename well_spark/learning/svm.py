"""The w-step: a weighted linear SVM, by dual coordinate descent (Hsieh et al., 2008), and its left-out scores.

    minimise  ½‖w‖² + Σ cost_i · loss(y_i w·x_i)

The bias is the weight of a constant feature, so it is regularised like the others.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.compiling import compiled
from well_spark.learning.settings import Loss

MAX_EPOCHS = 2000
AHEAD, CACHE_LINE = 8, 64
NO_COST = 1e-12  # a smaller cost counts as none, which keeps 1/cost finite in float32
MOMENT_ROWS = 1024
LEAST_REMAINDER = 0.1  # of 1 − k h, which the diagonal may put at or below 0 on tiny sets


class Rows:
    """Two matrices that act as one, with a last column of ones that carries the bias."""

    def __init__(self, labelled: Floats, background: Floats) -> None:
        self.labelled = _read_only(labelled)
        self.background = _read_only(background)
        self.width: int = self.background.shape[1] + 1

    def __len__(self) -> int:
        return len(self.labelled) + len(self.background)

    def scores(self, weights: Floats) -> Floats:
        """Each row's product with weights whose last entry is the bias."""
        slope = weights[:-1].astype(np.float32)
        return np.concatenate([self.labelled @ slope, self.background @ slope]) + np.float32(weights[-1])

    @cached_property
    def squared_lengths(self) -> Floats:
        """Filled in by the solver, which reads each row anyway; 0 until then."""
        return np.zeros(len(self), np.float32)

    @cached_property
    def second_moments(self) -> Floats:
        """Each column's mean square, from evenly spaced rows."""
        step = max(1, len(self) // MOMENT_ROWS)
        spaced = np.concatenate([self.labelled[::step], self.background[::step]])
        return np.append(np.mean(spaced**2, axis=0), 1.0)


def _read_only(matrix: Floats) -> Floats:
    # numba compiles anew for each mix of writable and read-only arguments.
    view = np.ascontiguousarray(matrix, dtype=np.float32).view()
    view.flags.writeable = False
    return view


class Solution(NamedTuple):
    weights: Floats  # the last is the bias
    duals: Floats  # α, with weights = Σ α_i y_i x_i


def losses(margins: Floats, loss: Loss) -> Floats:
    hinge = np.maximum(0, 1 - margins)
    return hinge**2 if loss == "squared_hinge" else hinge


def objective(weights: Floats, margins: Floats, costs: Floats, loss: Loss) -> float:
    return float(weights @ weights / 2 + np.sum(costs * losses(margins, loss), dtype=np.float64))


def fit(
    rows: Rows,
    labels: Floats,
    costs: Floats,
    loss: Loss,
    rng: np.random.Generator,
    warm_start: Solution | None = None,
    tolerance: float = 5e-4,
) -> Solution:
    """Descend until the duality gap is within `tolerance` of the objective."""
    labels = np.array(labels, np.float32)
    costs = np.where(costs > NO_COST, costs, 0).astype(np.float32)
    if warm_start is None:
        weights, duals = np.zeros(rows.width, np.float32), np.zeros(len(rows), np.float32)
    else:
        weights, duals = warm_start.weights.copy(), warm_start.duals.copy()

    def sweep(order: Ints, slack: float) -> tuple[Ints, float, float]:
        kept, gap, violation = _sweep(
            rows.labelled,
            rows.background,
            rows.squared_lengths,
            labels,
            costs,
            loss == "squared_hinge",
            order,
            slack,
            weights,
            duals,
        )
        return order[:kept], gap, violation

    # A row that has lost its cost first gives back its share of the weights.
    sweep(np.flatnonzero((costs == 0) & (duals > 0)), np.inf)
    costly: Ints = np.flatnonzero(costs)
    ridge = np.divide(0.25, costs, out=np.zeros_like(costs), where=(costs > 0) & (loss == "squared_hinge"))
    active, slack, whole_gap = costly, np.inf, np.inf
    for _ in range(MAX_EPOCHS):
        saw_all = len(active) == len(costly)
        active, gap, slack = sweep(rng.permutation(active), slack)
        dual_objective = duals.sum() - weights @ weights / 2 - ridge @ duals**2
        enough = tolerance * dual_objective
        if saw_all:
            if gap <= enough:
                break
            whole_gap = gap
        elif gap <= max(enough, whole_gap / 10):
            active = costly  # a row that was set aside may have come back into the margin
    return Solution(weights, duals)


def scores(rows: Rows, labels: Floats, costs: Floats, solution: Solution) -> tuple[Floats, Floats]:
    """Each row's score, and the one that it would get from an SVM trained without it.

    An SVM bends toward a wrong label and then reports a small loss for it. One Newton step undoes that:
    row i's pull on its own score is y_i α_i h_i / (1 − k_i h_i), where k_i is the curvature of its loss
    and h_i = x_i' H⁻¹ x_i its leverage. The projection decorrelates the features, so H's diagonal serves.
    The curvature is the squared hinge's; for the hinge it stands in for the support vectors' stiffness.
    """
    curvature = 2 * costs * (solution.duals > 0)
    inverse_hessian = (1 / (1 + curvature.sum() * rows.second_moments)).astype(np.float32)
    in_sample, leverage = np.empty((2, len(rows)), np.float32)
    first = len(rows.labelled)
    _score(rows.labelled, solution.weights, inverse_hessian, in_sample[:first], leverage[:first])
    _score(rows.background, solution.weights, inverse_hessian, in_sample[first:], leverage[first:])
    pull = solution.duals * leverage / np.maximum(1 - curvature * leverage, LEAST_REMAINDER)
    return in_sample, in_sample - labels * pull


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> tuple[Any, Callable[..., None]]:
    """Start loading the cache line at an integer address. It is a hint, so no address can fault."""
    read, keep_close, data = 0, 3, 1

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(read), word(keep_close), word(data)])

    return numba.types.void(numba.types.intp), emit


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(
    labelled: Floats,
    background: Floats,
    squared_lengths: Floats,
    labels: Floats,
    costs: Floats,
    squared: bool,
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
        # The order is random, so without a hint most of the time goes in waiting for memory.
        if position + AHEAD < len(order):
            k = order[position + AHEAD]
            address = np.intp((labelled[k] if k < first else background[k - first]).ctypes.data)
            for offset in range(0, min(4 * width, 1024), CACHE_LINE):
                _prefetch(address + offset)  # type: ignore[call-arg]

        x = labelled[i] if i < first else background[i - first]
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
        hinge = shortfall if shortfall > 0 else 0.0
        if squared and cost > 0:
            ridge, bound = 0.5 / cost, np.inf
            gap += cost * hinge * hinge + old * (0.5 * ridge * old - shortfall)
        else:
            ridge, bound = 0.0, cost
            # A warm start may lie outside the new box, where no gap is defined.
            gap += cost * hinge - old * shortfall if old <= cost else np.inf
        gradient = ridge * old - shortfall
        new = old - gradient / (squared_lengths[i] + ridge)
        new = 0.0 if new < 0 else bound if new > bound else new

        duals[i] = new
        step = labels[i] * (duals[i] - old)
        if step != 0:
            violation += gradient * gradient
            moved += 1
            for j in range(width):
                weights[j] += step * x[j]
            weights[width] += step
        elif (old == 0 or old == bound) and abs(gradient) > slack:
            continue
        order[kept] = i
        kept += 1
    return kept, gap, 2 * np.sqrt(violation / (moved + 1))


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _score(matrix: Floats, weights: Floats, inverse_hessian: Floats, score: Floats, leverage: Floats) -> None:
    """Both sums in one pass, since reading the rows costs more than the arithmetic."""
    count, width = matrix.shape
    for i in range(count):
        linear, quadratic = weights[width], inverse_hessian[width]
        for j in range(width):
            value = matrix[i, j]
            linear += weights[j] * value
            quadratic += inverse_hessian[j] * value * value
        score[i], leverage[i] = linear, quadratic
