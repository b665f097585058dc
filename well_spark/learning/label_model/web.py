"""The uploaders as an annotator: what web labels say of each concept's line.

    P(named | score) = f + (r − f) · sigmoid(a · (score − m))

A concept's slope a, midpoint m, recall r and false-alarm rate f are drawn around those of the whole collection. So a
concept with few or mostly wrong labels borrows from the others. The posterior is Laplace's approximation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import constants
from well_spark.learning.label_model.counts import SCORES, STANDARDISED, Row
from well_spark.learning.label_model.posterior import Model, Posterior

_AT_ONCE = 1024  # concepts. So many also stand for the collection
_MIDPOINTS = np.array([-2, -0.5, 0.7, 1.5, 2.3, 3.2, 4.5])  # to start from: for nearly all items, down to very few
_STEPS, _NUDGE, _TOLERANCE = np.array([1, 0.4, 0.1, 0])[:, None, None], 1e-5, 0.02


class _Labels(NamedTuple):
    """Parameters are log a, m, and the logits of how far r is above the share of named items, and f below it."""

    named: Floats
    silent: Floats
    share: Floats
    offset: Floats  # of its midpoint

    @classmethod
    def of(cls, counts: Floats) -> "_Labels":
        named, silent = counts[:, Row.NAMED].astype(float), counts[:, Row.SILENT].astype(float)
        share = (named.sum(1, keepdims=True) + 1e-3) / ((named + silent).sum(1, keepdims=True) + 1)
        # The rarer a concept, the longer the tail of its scores. Labels that name few of its items hardly tell that.
        skew = np.arcsinh(counts[:, Row.ITEMS] @ STANDARDISED**3 / counts[:, Row.ITEMS].sum(axis=1))
        return cls(named, silent, share, constants.SKEW * skew[:, None])

    def rates(self, parameters: Floats) -> tuple[Floats, Floats]:
        return self.share * expit(parameters[..., 3:]), self.share + (1 - self.share) * expit(parameters[..., 2:3])

    def probabilities(self, parameters: Floats) -> Floats:
        false_alarms, recall = self.rates(parameters)
        shows = expit(np.exp(parameters[..., :1]) * (SCORES - parameters[..., 1:2] - self.offset))
        return (false_alarms + (recall - false_alarms) * shows).clip(1e-12, 1 - 1e-12)

    def log_ratio(self, parameters: Floats) -> Floats:
        """Of their likelihood, to that of labels which ignore the pictures."""
        probabilities = self.probabilities(parameters)
        return (
            self.named * np.log(probabilities / self.share)
            + self.silent * np.log((1 - probabilities) / (1 - self.share))
        ).sum(axis=-1)

    def mode(self, mean: Floats, deviation: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
        """The likeliest parameters under a normal prior, by Fisher's scoring, and their covariance."""

        def best(options: Floats) -> Floats:
            values = self.log_ratio(options) - (((options - mean) / deviation) ** 2).sum(axis=-1) / 2
            return options[values.argmax(axis=0), np.arange(len(self.share))]

        if start is None:
            options = np.zeros((len(_MIDPOINTS), len(self.share), 4)) + mean
            options[..., 1] = _MIDPOINTS[:, None] - self.offset[:, 0]
            start = best(options)
        found, total = start, self.named + self.silent
        for _ in range(12):
            probabilities, *nudged = self.probabilities(found + _NUDGE * np.eye(5, 4, -1)[:, None])
            slopes, variances = np.moveaxis(nudged - probabilities, 0, 1) / _NUDGE, probabilities * (1 - probabilities)
            gradient = slopes @ ((self.named - total * probabilities) / variances)[..., None]
            covariance = np.linalg.inv((slopes * (total / variances)[:, None]) @ slopes.mT + np.diag(deviation**-2.0))
            step = (covariance @ (gradient - ((found - mean) / deviation**2)[..., None]))[..., 0]
            found, before = best(found + _STEPS * step / np.abs(step).max(axis=1, keepdims=True).clip(min=1)), found
            if np.abs(found - before).max() < _TOLERANCE:
                break
        return found, covariance


def _prior() -> tuple[Floats, Floats]:
    mean, deviation = np.transpose([constants.LOG_SLOPE, constants.MIDPOINT, constants.RECALL, constants.FALSE_ALARMS])
    return mean, deviation


def _collection(labels: _Labels) -> tuple[Floats, Floats, Floats]:
    """The mean of the visible concepts' parameters, its covariance, and the deviation of a concept around it."""
    (usual, deviation), found = _prior(), None
    if len(labels.share) == 1:  # a concept alone has nothing to borrow, and so both deviations are its own
        return usual, np.zeros((4, 4)), np.hypot(deviation, deviation / 2)
    mean, own, shared = usual, np.diag(deviation**-2.0), np.diag((deviation / 2) ** -2.0)
    for _ in range(8):
        found, covariances = labels.mode(mean, deviation, found)
        visible = expit(labels.log_ratio(found) - constants.VISIBLE)
        covariance = np.linalg.inv(np.tensordot(visible, own - own @ covariances @ own, 1) + shared)
        step = covariance @ (visible @ (found - mean) @ own - (mean - usual) @ shared)
        mean = mean + step / max(1, np.abs(step).max())
        if np.abs(step).max() < _TOLERANCE:
            break
    return mean, covariance, deviation


def fit_web(counts: Floats, has_name: Bools) -> Model:
    """From each concept's counts, and whether the zero-shot score of its name is a part of its detector."""
    collection = _collection(_Labels.of(counts[:: -(-len(counts) // _AT_ONCE)]))
    parts = (slice(at, at + _AT_ONCE) for at in range(0, len(counts), _AT_ONCE))
    posteriors, *rest = zip(*(_fit(counts[some], has_name[some], *collection) for some in parts), strict=True)
    return Model(Posterior.joined(posteriors), *map(np.concatenate, rest))


def _fit(counts: Floats, has_name: Bools, mean: Floats, covariance: Floats, usual: Floats) -> Model:
    labels = _Labels.of(counts)
    # A few concepts are unlike all others, as one in nearly every item is. Their midpoint may lie anywhere.
    deviations, probabilities = (
        np.array([usual, [usual[0], _MIDPOINTS.std(), *usual[2:]]]),
        constants.UNUSUAL ** np.array([0, 3]),
    )
    modes, covariances = map(np.array, zip(*(labels.mode(mean, one) for one in deviations), strict=True))
    fits = labels.log_ratio(modes) - (((modes - mean) / deviations[:, None]) ** 2).sum(axis=2) / 2
    best = (fits + np.log(probabilities / deviations[:, 1])[:, None]).argmax(axis=0), np.arange(len(counts))
    found, own = modes[best], covariances[best]
    borrowed = own / deviations[best[0], None] ** 2
    shared, slope = borrowed @ covariance @ borrowed.mT, np.exp(found[:, 0])
    false_alarms, recall = (rate[:, 0] for rate in labels.rates(found))
    # Careful uploaders name a concept in its typical pictures, and it reaches the further beyond those the fewer they
    # name. A name's zero-shot score follows it there. With careless ones, a low recall rather tells of look-alikes.
    right = 1 - false_alarms / labels.share[:, 0]
    reach = (1 - recall) * (constants.UNTYPICAL + constants.NAME_REACH * has_name) * right**constants.CAREFUL
    level = reach - constants.CEILING * (1 - recall) - slope * (found[:, 1] + labels.offset[:, 0])
    prior, doubt = (
        Posterior.around(slope, level),
        (reach / 2) ** 2 + constants.FEW**2 / labels.named.sum(axis=1).clip(min=1),
    )
    posterior = prior._replace(
        slope_error=np.sqrt(prior.slope_error**2 + (own + shared)[:, 0, 0]),
        shared_error=np.sqrt(prior.shared_error**2 + (reach / 2) ** 2 + slope**2 * shared[:, 1, 1]),
        own_error=np.sqrt(prior.own_error**2 + doubt + slope**2 * own[:, 1, 1]),
    )
    # At the threshold, items are untypical and so are named less often, and look-alikes are named too.
    near = false_alarms + (recall - false_alarms) * np.exp(-reach)
    mistaken = false_alarms + (near - false_alarms) * constants.LOOK_ALIKES * np.sqrt((1 - recall) * right)
    is_visible = labels.log_ratio(found) > constants.VISIBLE
    gains = np.log([near / mistaken, (1 - near) / (1 - mistaken)]).T
    return Model(posterior, is_visible, gains * is_visible[:, None])


def compare(counts: Floats) -> tuple[Floats, Floats]:
    """For one concept's counts by several scores: the log likelihood ratio of each, and its recall."""
    labels, (mean, deviation) = _Labels.of(counts), _prior()
    found, _ = labels.mode(mean, deviation)
    return labels.log_ratio(found), labels.rates(found)[1][:, 0]
