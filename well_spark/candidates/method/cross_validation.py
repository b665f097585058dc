"""Choose the feature map and the plan on a bounded sample of bags, without truth."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, with_config

from well_spark.candidates.method.bags import Bag, Label, PackedBags, Rule, pack
from well_spark.candidates.method.cccp import ROUNDS, TEMPERATURE, Plan, train
from well_spark.candidates.method.feature_map import FeatureMap, linear_map, rbf_map
from well_spark.learning.arrays import Floats, Ints

Kernel = Literal["linear", "rbf"]

SAMPLE_INSTANCES = 6000
FOLDS = 5
HELD_OUT_INSTANCES = 2000  # no more folds are run once they have held out this many
TRIAL_EPOCHS = 5
TRIAL_LANDMARKS = 300
# Each search starts in the middle of its grid.
GAMMAS = (1 / 32, 1 / 8, 1 / 2, 2.0, 8.0)
REGULARISATIONS = tuple(np.logspace(-1, -6, 11).tolist())
NULL_HANDICAPS = (0.15, 0.25, 0.4, 0.65, 1.0)
# In place of null, a false name is one more error on an unnamed instance and none on a named one.
FALSE_NAME_COST = 0.5


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(repr=False, eq=False)
class Hyperparameters:
    """The parameters of `MaximumMarginSet`. One that is None is chosen from the data."""

    kernel: Kernel = "linear"
    _: KW_ONLY
    regularisation: PositiveFloat | None = None
    gamma: PositiveFloat | None = None
    null_handicap: NonNegativeFloat | None = None
    temperature: NonNegativeFloat = TEMPERATURE
    rounds: PositiveInt = ROUNDS
    epochs: PositiveInt | None = None
    random_state: NonNegativeInt = 0


def tune(
    X: Floats, bags: Sequence[Bag], classes: Sequence[Label], given: Hyperparameters, total_instances: int
) -> tuple[FeatureMap, Plan]:
    """Fit the feature map, and choose whichever of γ, λ and the handicap is None, one after the other.

    `bags` may themselves be a sample of the `total_instances`.
    """
    is_rbf, seed, temperature = given.kernel == "rbf", given.random_state, given.temperature
    handicaps: Sequence[float] = NULL_HANDICAPS if any(bag.rule != Rule.LISTED for bag in bags) else (0.0,)
    X, bags = _sample(X, bags, np.random.default_rng(seed))
    folds = _folds(bags, classes)

    @cache
    def mapped(gamma: float) -> Floats:
        return (rbf_map(X, gamma, seed, TRIAL_LANDMARKS) if is_rbf else linear_map(X)).transform(X)

    @cache
    def cost(gamma: float, regularisation: float, null_handicap: float) -> float:
        plan, features, total = Plan(regularisation, null_handicap, temperature, TRIAL_EPOCHS, seed), mapped(gamma), 0.0
        for rest, held_out in folds:
            weights, _ = train(features, rest, plan)
            total += mistakes((features[held_out.rows] @ weights.T).argmax(axis=1), held_out)
        return total

    gammas = GAMMAS if given.gamma is None and is_rbf else (given.gamma or 0.0,)
    lambdas = REGULARISATIONS if given.regularisation is None else (given.regularisation,)
    handicaps = handicaps if given.null_handicap is None else (given.null_handicap,)
    g, h = gammas[len(gammas) // 2], handicaps[len(handicaps) // 2]
    # For names the cost is only an estimate, so a move has to gain about one standard error.
    noise = 0.5 * sum(_named_instances(held_out) for _, held_out in folds) ** 0.5
    lam = _descend(lambdas, lambda value: cost(g, value, h), noise)
    g = _descend(gammas, lambda value: cost(value, lam, h), noise)
    h = _descend(handicaps, lambda value: cost(g, lam, value), noise)
    if given.regularisation is None:
        # More data needs less regularisation; the square root is the rate of the generalisation bounds.
        lam *= (len(X) / total_instances) ** 0.5
    return rbf_map(X, g, seed) if is_rbf else linear_map(X), Plan(lam, h, temperature, given.epochs, seed)


def mistakes(predicted: Ints, bags: PackedBags) -> float:
    """Estimate the errors of a prediction, one class a slot, up to a constant.

    For listed vectors that is the Hamming distance to the nearest. For names the distance would praise
    "all null", so it is the cost of the false names less the true ones. A false name lands in a bag that lists
    it by chance, as often as the name is listed, so the names given outside their bags tell how many are false.
    """
    distance = 0
    listed, hits, misses = np.zeros((3, bags.n_classes))
    for b, rule in enumerate(bags.rule.tolist()):
        own = predicted[bags.start[b] : bags.start[b + 1]]
        entries = bags.entries[bags.entry_start[b] : bags.entry_start[b + 1]]
        if rule == Rule.LISTED:
            distance += int((entries.reshape(-1, len(own)) != own).sum(axis=1).min())
        else:
            given = np.bincount(own, minlength=bags.n_classes)
            listed[entries] += len(own)
            hits[entries] += given[entries]
            given[entries] = given[bags.null] = 0
            misses += given
    named_instances = _named_instances(bags)
    informative = listed < named_instances  # a name that every bag lists has no outside
    false = misses[informative] / (1 - listed[informative] / named_instances)
    true = (hits + misses)[informative] - false
    return distance + float(np.sum(FALSE_NAME_COST * false - true))


def _named_instances(bags: PackedBags) -> int:
    return int(np.diff(bags.start)[bags.rule != Rule.LISTED].sum())


def _sample(X: Floats, bags: Sequence[Bag], rng: np.random.Generator) -> tuple[Floats, list[Bag]]:
    """Whole bags in random order, with their rows renumbered."""
    rows: list[int] = []
    sample = []
    for b in rng.permutation(len(bags)):
        sample.append(replace(bags[b], rows=range(len(rows), len(rows) + len(bags[b].rows))))
        rows.extend(bags[b].rows)
        if len(rows) >= SAMPLE_INSTANCES:
            break
    return X[rows], sample


def _folds(bags: Sequence[Bag], classes: Sequence[Label]) -> list[tuple[PackedBags, PackedBags]]:
    folds: list[tuple[PackedBags, PackedBags]] = []
    for fold in range(min(FOLDS, len(bags))):
        rest = [bag for b, bag in enumerate(bags) if b % FOLDS != fold]
        if rest and sum(len(held_out.rows) for _, held_out in folds) < HELD_OUT_INSTANCES:
            folds.append((pack(rest, classes), pack(bags[fold::FOLDS], classes)))
    return folds


def _descend(grid: Sequence[float], cost: Callable[[float], float], noise: float) -> float:
    """Walk downhill from the middle of a grid, while a step gains more than `noise`."""

    def around(i: int) -> tuple[int, int, int]:
        return i, max(i - 1, 0), min(i + 1, len(grid) - 1)

    def smoothed(i: int) -> float:
        # Neighbouring settings give similar models, so their mean has less noise.
        return (cost(grid[i]) + sum(cost(grid[j]) for j in around(i))) / 4

    at = len(grid) // 2
    while len(grid) > 1 and smoothed(step := min(around(at), key=smoothed)) < smoothed(at) - noise:
        at = step
    return grid[at]
