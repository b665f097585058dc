"""Model selection without true labels: the SVM's C, and the iteration to stop at."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from well_spark.learning import precision
from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.metrics import Iteration, average_precision
from well_spark.learning.problem import Detector, Problem, Round

START, STEP = 0.04, 2.5
LOWEST, HIGHEST = 1e-3, 30.0
SMALL_C = 0.015  # for a first ranking, which strong regularisation never spoils
SHRINK = 7.0
HELD_OUT = 0.2
LEAST_TOLERANCE = 0.2  # as a share of the AP: about two standard errors, and wrong labels blur even many
FEWEST_POSITIVES = 10  # that a choice may rest on, where there are more to be had


class Stop(NamedTuple):
    kept: Round
    at: int
    history: list[Iteration]
    first_c: float = 0.0


def choose_c(
    problem: Problem,
    belief: Floats,
    rng: np.random.Generator,
    c: float | None = None,
    warm_start: Detector | None = None,
) -> tuple[float, Detector]:
    """C and its detector. Unless C is given, walk downhill on the leave-one-out loss until it turns."""
    if c := c or problem.c:
        return c, problem.solve(c * belief, rng, warm_start)
    detectors: dict[int, Detector] = {}
    risks: dict[int, float] = {}

    def risk(k: int) -> float:
        if not LOWEST <= START * STEP**k <= HIGHEST:
            return np.inf
        if k not in risks:
            nearest = detectors.get(k - 1) or detectors.get(k + 1) or warm_start
            detectors[k] = problem.solve(START * STEP**k * belief, rng, nearest)
            risks[k] = float(problem.losses(detectors[k].left_out) @ (belief * problem.importance))
        return risks[k]

    k = 0
    for direction in (-1, 1):
        while risk(k) > risk(k + direction):
            k += direction
    fall, rise = risk(k - 1) - risk(k), risk(k + 1) - risk(k)
    vertex = (fall - rise) / (2 * (fall + rise)) if 0 < fall + rise < np.inf else 0.0
    # People name a concept in its typical pictures. The more of it they leave unnamed, the less the
    # left-out labels stand for the whole, and the smoother the detector must be to reach the rest.
    scores = detectors[k].left_out
    recall = precision.recall(scores[problem.positives], problem.null(scores), thinning=problem.thinning)
    c = START * STEP ** (k + vertex) / SHRINK ** (1 - recall)
    return c, problem.solve(c * belief, rng, detectors.get(k - 1) or detectors[k])


def validating_rows(problem: Problem) -> Bools:
    """The rows that validate while they train: the best matches and the negatives."""
    direct = np.flatnonzero(problem.direct)
    groups = precision.group_by_confidence(problem.confidence[direct])
    last = np.searchsorted(np.cumsum(np.bincount(groups)), 5 * FEWEST_POSITIVES)
    validation = problem.negatives | (problem.positives & problem.trusted)
    validation[direct[groups <= last]] = True
    return validation


def hold_out(problem: Problem, rng: np.random.Generator) -> tuple[Problem, Bools]:
    """What is left to train on, and the rows that validate: trusted ones if any, else some web labels."""
    held = problem.trusted.copy()
    has_both = len(np.unique(problem.labels[held])) == 2
    if not (has_both and problem.matches.any() and (problem.negatives & ~held).any()):
        held[:] = False
        for members in map(np.flatnonzero, (problem.positives, problem.negatives)):
            if HELD_OUT * len(members) < 1:
                return problem, validating_rows(problem)
            held[rng.choice(members, int(HELD_OUT * len(members)), replace=False)] = True
    return replace(problem, importance=problem.importance * ~held), held


def choose_round(rounds: Iterable[Round], problem: Problem, validation: Bools, patient: bool) -> Stop:
    """Keep the round with the best AP. If `patient`, a later one wins unless it is clearly worse."""
    labels = problem.labels[validation]
    tolerance = max(2 / np.sqrt(np.count_nonzero(labels > 0)), LEAST_TOLERANCE) if patient else 0.0
    history: list[Iteration] = []
    best = first_c = 0.0
    for current in rounds:
        ap = average_precision(labels, current.left_out[validation])
        best, first_c = max(best, ap), first_c or current.c
        if ap >= best * (1 - tolerance):
            kept, index = current, len(history)
        history.append(
            Iteration(
                objective=current.objective,
                age=current.age,
                mean_loss=float(problem.losses(current.scores) @ problem.importance / problem.importance.sum()),
                positives_kept=float(current.belief[problem.positives].mean()),
                negatives_kept=float(current.belief[problem.negatives].mean()),
                validation_ap=ap,
            )
        )
    return Stop(kept, index, history, first_c)
