"""What it says of an item that its text names a concept, or does not: as much as such mentions have proved right."""

from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats

USUAL_PRECISION, USUAL_MATCHES = 0.6, 3  # until matches show otherwise
MOST_RECALL = 0.95  # no text names everything
SPARSE, LEAST_WEIGHT = 0.7, 0.25  # the recall below which a mention has only so much of its weight
MOST_LOSS, HALF_LOSS = 1.0, 30  # by silence, since finding unnamed items is the point; the matches for half of it
_ROUNDS = 10


class Mentions(NamedTuple):
    """Log likelihood ratios."""

    named: float = 0.0
    unnamed: float = 0.0

    def beside_pictures(self, matches: int) -> "Mentions":
        """Text that is often silent is mostly wrong about look-alikes, which the pictures have already counted."""
        complete = np.clip((1 - np.exp(self.unnamed) - SPARSE) / (MOST_RECALL - SPARSE), 0, 1) ** 2
        loss = min(MOST_LOSS, -self.unnamed * complete) * matches / (matches + HALF_LOSS)
        return Mentions(float(self.named * (LEAST_WEIGHT + (1 - LEAST_WEIGHT) * complete)), -float(loss))


def weigh_mentions(chances: Floats, named: Bools, counts: Floats) -> Mentions:
    """By expectation-maximisation, from chances that owe nothing to an item's own label. A row is `counts` items."""
    chances, usual = chances.astype(np.float64).clip(1e-6, 1 - 1e-6), USUAL_MATCHES * min(1, counts.min(initial=1))
    sides, ratios = [(counts[side], 1 / chances[side] - 1) for side in (named, ~named)], np.ones(2)
    with_name, without = (float(own.sum()) for own, _ in sides)
    for _ in range(_ROUNDS):
        found, missed = (own @ (ratio / (ratio + against)) for (own, against), ratio in zip(sides, ratios, strict=True))
        right, wrong = found + usual * USUAL_PRECISION, with_name - found + usual * (1 - USUAL_PRECISION)
        recall = min(MOST_RECALL, float(right / (right + missed)))
        false_alarms = min(recall, float(wrong / (wrong + without - missed)))
        ratios = np.array([recall / false_alarms, (1 - recall) / (1 - false_alarms)])
    return Mentions(*np.log(ratios).tolist())
