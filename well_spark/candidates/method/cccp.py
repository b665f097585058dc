"""The concave-convex procedure, one round and one shard at a time.

A driver that holds many shards calls `cccp_round` on each with the same weights, and `average`s the results.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from math import ceil

import numpy as np

from well_spark.candidates.method.bags import PackedBags, Shares
from well_spark.candidates.method.best import best_candidates, soften
from well_spark.candidates.method.feature_map import BIAS
from well_spark.candidates.method.pegasos import pegasos, total_loss
from well_spark.learning.arrays import Floats, Ints

ROUNDS = 8
TEMPERATURE = 0.6  # in units of the margin
COOLING = 0.8
# Pegasos needs a number of steps, not of passes: shards with few bags get more epochs.
STEPS = 40_000
MIN_EPOCHS, MAX_EPOCHS = 5, 30


@dataclass(frozen=True)
class Plan:
    """The settings that all shards share.

    Every instance of a caption may be null, so the loss lowers the names' scores and never null's, and
    CCCP drifts towards calling everything null. Each round therefore ends by taking `null_handicap` off
    null's score.

    A model also confirms its own early mistakes. So listed candidates that nearly tie are frozen as a
    mixture, at a `temperature` that falls each round. With both at 0 the method is the published one.
    """

    regularisation: float
    null_handicap: float = 0.0
    temperature: float = TEMPERATURE
    epochs: int | None = None  # None: by the size of the shard
    seed: int = 0


@dataclass(frozen=True)
class Totals:
    """How a set of weights fits some bags. All fields are sums, so the totals of shards add up."""

    bags: int = 0
    instances: int = 0
    loss: float = 0.0
    agreeing: int = 0  # instances whose top-scoring class is the one that the best candidate gives them
    null: int = 0  # instances that the best candidate leaves null

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def metrics(self, weights: Floats, regularisation: float) -> dict[str, float]:
        """Means over instances, for the weights that were assessed."""
        loss = self.loss / self.instances
        return {
            "objective": regularisation / 2 * float(np.square(weights).sum()) + loss,
            "loss": loss,
            "agreement": self.agreeing / self.instances,
            "null_share": self.null / self.instances,
        }


def assess(features: Floats, bags: PackedBags, weights: Floats) -> tuple[Ints, Totals]:
    """The class that the best candidate gives each slot (row `bags.rows[slot]`), and the totals."""
    return _assess_scores(_slot_scores(features, bags, weights), bags)


def _assess_scores(scores: Floats, bags: PackedBags) -> tuple[Ints, Totals]:
    labeling = best_candidates(scores, bags)
    return labeling, Totals(
        bags=len(bags.rule),
        instances=len(labeling),
        loss=total_loss(scores, bags, one_hot(labeling)),
        agreeing=int((scores.argmax(axis=1) == labeling).sum()),
        null=int((labeling == bags.null).sum()),
    )


def cccp_round(
    features: Floats, bags: PackedBags, weights: Floats, plan: Plan, number: int, shard: int = 0
) -> tuple[Floats, Totals]:
    """Freeze the best candidates under `weights` and solve the rest. Round 0 starts from zeros.

    Returns the new weights, and the totals of the *given* ones: only those are common to all shards.
    """
    scores = _slot_scores(features, bags, weights)
    labeling, totals = _assess_scores(scores, bags)
    if not totals.instances:
        return weights, totals
    if number == 0:
        frozen = bags.uniform  # at W = 0 all candidates tie, and ties are averaged
    elif number == 1 and plan.null_handicap and bags.null >= 0:
        # Round 0 had no reason to score any name above null, so this one uses all the names that it can.
        scores[:, bags.null] -= 2 * np.ptp(scores) + 1
        frozen = one_hot(best_candidates(scores, bags))
    elif plan.temperature:
        frozen = soften(labeling, scores, bags, plan.temperature * COOLING**number)
    else:
        frozen = one_hot(labeling)
    epochs = plan.epochs or min(max(ceil(STEPS / totals.bags), MIN_EPOCHS), MAX_EPOCHS)
    rng = np.random.default_rng((plan.seed, number, shard))
    start = _raise_null(weights, bags, plan.null_handicap if number else 0.0)
    solved = pegasos(features, bags, frozen, start, plan.regularisation, epochs, rng)
    return _raise_null(solved, bags, -plan.null_handicap), totals


def average(results: Iterable[tuple[Floats, Totals]]) -> tuple[Floats, Totals]:
    """Join the shards' results of one round, each weighed by its instances.

    The mean is in float64, so that the order in which shards are joined is lost when it is rounded.
    """
    summed, totals = np.zeros(()), Totals()
    for weights, own in results:
        summed, totals = summed + own.instances * weights.astype(np.float64), totals + own
    return summed / max(totals.instances, 1), totals


def train(
    features: Floats, bags: PackedBags, plan: Plan, rounds: int = ROUNDS
) -> tuple[Floats, list[dict[str, float]]]:
    """All rounds on one shard. Returns the weights, and the metrics at the start of each round."""
    weights: Floats = np.zeros((bags.n_classes, features.shape[1]), np.float32)
    history = []
    for number in range(rounds):
        updated, totals = cccp_round(features, bags, weights, plan, number)
        history.append(totals.metrics(weights, plan.regularisation))
        weights = updated
    return weights, history


def one_hot(labeling: Ints) -> Shares:
    return Shares(np.arange(len(labeling) + 1), labeling, np.ones(len(labeling)))


def _slot_scores(features: Floats, bags: PackedBags, weights: Floats) -> Floats:
    return (features @ weights.T).astype(np.float32, copy=False)[bags.rows]


def _raise_null(weights: Floats, bags: PackedBags, amount: float) -> Floats:
    raised = weights.copy()
    if bags.null >= 0:
        raised[bags.null, -1] += amount / BIAS
    return raised
