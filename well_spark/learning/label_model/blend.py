"""The zero-shot score beside the labels' detector: each counts by how well it tells which items are named."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from well_spark.learning.arrays import Floats
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.counts import Scale, counted
from well_spark.learning.label_model.web import compare

_WEIGHTS = np.linspace(0, 1, 6)


def labels_weight(own: Floats, zero_shot: Floats, rows: Floats, known: float) -> float:
    """Its posterior mean. The scores are standardised, and `rows` weigh each item as in `counts.Row`."""
    blends = (weight * own + (1 - weight) * zero_shot for weight in _WEIGHTS)
    ratios, recalls = compare(np.array([counted(Scale.of(one, rows[0]).apply(one), rows) for one in blends]))
    # Labels that miss most items teach what uploaders like to name, and a few teach little.
    worth = rows[1].sum() * recalls.mean()
    joint = ratios + np.log(_prior(worth, known))
    # Labels that say nothing get none.
    return float(softmax(joint) @ _WEIGHTS * expit(logsumexp(joint) - constants.VISIBLE))


def _prior(labels: float, known: float) -> Floats:
    half, deviation = constants.WEIGHT
    usual = labels / (labels + half)
    return known * softmax(-(((_WEIGHTS - usual) / deviation) ** 2) / 2) + (1 - known) * (_WEIGHTS == 1)


def examples_weight(count: int, known: float) -> float:
    """A person may have chosen them because the name missed them, so only their number counts."""
    return float(_prior(count, known) @ _WEIGHTS)


def is_known(examples: Floats, slope: float) -> float:
    """The probability that the model knows the name, from the examples' standardised zero-shot scores.

    A name that it knows lifts them. It also fits some pictures clearly better than the rival names do, which gives its
    line a steep `slope`. That still tells where a person has chosen examples that the name had missed.
    """
    return float(expit(np.dot(constants.KNOWN, [examples.mean(), slope, 1])))
