"""Finds where in a video a concept occurs, from its probability in each segment.

A segment gains what its log odds lie above the concept's threshold, and each occurrence has a fixed cost. The Viterbi
algorithm finds the occurrences that gain most in all. So one weak segment neither makes an occurrence nor splits one.
The members of a group compete for each segment, and a concept without a group is a group of one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from well_spark.learning.arrays import Bools, Floats, Ints

# `benchmarks.timelines` varies these three.
COST = 1.5  # of an occurrence, in log odds
SLACK = 0.75  # in log odds. A threshold is set for a video's best segment, and its other segments lie lower
STANDARD_ERRORS = 1.5  # by which an occurrence must stand out, where the threshold was set for videos' means
_FULL_SECONDS = 1.0  # a shorter segment mostly repeats its neighbours, and so counts for less
_QUARTILE_OF_STEPS = 0.4506  # of |a - b|, for two standard normal values
_LEAST = 1e-15  # keeps log odds finite, and leaves a probability of 1 to human labels
_FORCED = 1e6


class Moment(NamedTuple):
    """The times are in seconds."""

    time: float  # of the keyframe that fits best
    start: float
    end: float
    probability: float  # of that keyframe's segment


class Presence(NamedTuple):
    """One concept or query in one video. Each array has a row for each segment."""

    occurs: Bools
    probabilities: Floats
    spans: Floats

    def moments(self) -> list[Moment]:
        """Returns every occurrence, in the order of time."""
        return [self._moment(run) for run in _runs(self.occurs)]

    def best(self) -> Moment:
        """Returns the likeliest occurrence. If there is none, it returns the span that comes nearest to one."""
        anywhere = np.ones(len(self.occurs), bool)
        runs = _runs(self.occurs) or [_around_best(self.probabilities, anywhere)]
        return self._moment(max(runs, key=lambda run: self.probabilities[run].max()))

    def _moment(self, run: slice) -> Moment:
        spans, best = self.spans[run], int(self.probabilities[run].argmax())
        seconds = (round(float(one), 3) for one in (spans[best, 0], spans[0, 0], spans[:, 1].max()))
        return Moment(*seconds, float(self.probabilities[run][best]))  # type: ignore[call-arg]


def presences(
    probabilities: Floats, spans: Floats, thresholds: Floats, averaged: Floats, tagged: Floats
) -> list[Presence]:
    """Returns where each member of a group occurs. Each has a column of `probabilities`.

    `thresholds` are in log odds. `averaged` is the share of a video's score that is the mean of its segments.
    `tagged` is the probability of each tag that the video has as a whole, and 0 for the other members. A tag occurs at
    least once, and its best occurrence is at least as likely as the tag.
    """
    probabilities = probabilities.astype(np.float64).clip(_LEAST, 1 - _LEAST)
    margins, weights = logit(probabilities) - thresholds, np.minimum(np.diff(spans) / _FULL_SECONDS, 1)
    claimed = np.full(len(spans), -1)
    while True:
        owners = np.where(claimed < 0, _owners(margins, weights, averaged, claimed < 0), claimed)
        lacking = tagged * ~np.isin(np.arange(len(tagged)), owners)
        if not (lacking.any() and (claimed < 0).any()):
            break
        claimed[_around_best(probabilities[:, lacking.argmax()], claimed < 0)] = lacking.argmax()
    found = [Presence(owners == member, own, spans) for member, own in enumerate(probabilities.T)]
    for (occurs, own, _), least in zip(found, tagged, strict=True):
        if occurs.any():
            best = (own * occurs).argmax()
            own[best] = max(own[best], least)
    return found


def _owners(margins: Floats, weights: Floats, averaged: Floats, is_free: Bools) -> Ints:
    """Returns the member that occurs in each segment, or -1."""
    may_occur = is_free[:, None] & (margins.max(axis=0) >= 0)
    if not may_occur.any():
        return np.full(len(margins), -1)
    owners = best_path(np.where(may_occur, weights * (margins + SLACK), -np.inf))
    for member in np.unique(owners[owners >= 0]):
        # Single segments scatter more than means do, and would often reach a threshold for means by chance.
        own = margins[:, member]
        error = STANDARD_ERRORS * averaged[member] * _scatter(own)
        for run in _runs(owners == member):
            if own[run].max() < 0 or own[run].mean() + SLACK < error / np.sqrt(run.stop - run.start):
                owners[run] = -1
    return owners


def best_path(gains: Floats) -> Ints:
    """Returns a column, or -1, for each row, so that their gains less the COST of each run have the highest sum."""
    gains, costs = np.column_stack([np.zeros(len(gains)), gains]), np.append(0, np.full(gains.shape[1], COST))
    totals, leaders, stays = np.where(costs, -np.inf, 0), [], []
    for row in gains:
        leaders.append(totals.argmax())
        entering = totals[leaders[-1]] - costs
        stays.append(totals >= entering)
        totals = np.maximum(totals, entering) + row
    path, state = np.empty(len(gains), np.int64), totals.argmax()
    for at in reversed(range(len(gains))):
        path[at], state = state, state if stays[at][state] else leaders[at]
    return path - 1


def _around_best(probabilities: Floats, is_free: Bools) -> slice:
    """Returns the occurrence that the best free segment would be in, if the threshold were half of its probability."""
    probabilities = probabilities.clip(_LEAST, 1 - _LEAST)
    best = (probabilities * is_free).argmax()
    gains = np.where(is_free, logit(probabilities) - logit(probabilities[best] / 2), -np.inf)
    gains[best] = _FORCED
    return next(run for run in _runs(best_path(gains[:, None]) == 0) if best < run.stop)


def _scatter(values: Floats) -> float:
    """Estimates the noise's standard deviation from the smaller steps between neighbours. The larger are changes."""
    steps = np.sort(np.abs(np.diff(values)))
    return float(steps[len(steps) // 4]) / _QUARTILE_OF_STEPS if len(steps) else 0.0


def _runs(flags: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(*pair) for pair in edges.reshape(-1, 2).tolist()]
