"""The most tags that are, together, as right as is asked. Spot checks correct their probabilities first.

    true log odds = (1 + a) · log odds + b + the concept's own error,    with normal priors at 0

A judge's answers may be wrong, and may all lean one way. That is one more unknown, which a person's narrow.
The cut is where the low end of the precision's posterior interval still reaches the target.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import betaincinv, expit

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.trust.marks import Rates, posterior
from well_spark.learning.trust.quality import Interval

EDGES = np.arange(-2, 8, 0.25)  # the lowest log odds of each bin. The first and the last have no bound outward
STEEPNESS, LEVEL, OWN_LEVEL = 0.3, 1.0, 0.7  # prior deviations
LEAN, OWN_LEAN = 1.0, 0.7  # prior deviations of what a judge adds to the log odds
JUDGE_WORTH = 10  # pairs that a person has answered too, which count as much as a judge's rates on its questions
MOST_APART = 500  # concepts. More share one error and one cut
SURE = 0.8  # the chance that the target is met
FEWEST_ANSWERS = 30  # to call a precision measured
_DRAWS, _QUANTILES = 400, np.array([0.1, 0.5, 0.9])


class Answers(NamedTuple):
    concept: Ints
    bin: Ints
    shows: Bools


class Opinions(NamedTuple):
    """A judge's answers."""

    concept: Ints
    bin: Ints
    says: Floats  # the probability of its yes, or else 1 or 0
    marks: Ints  # a person's answer to the same check: 1, 0, or -1 for none
    rates: Rates  # for each


class Cut(NamedTuple):
    first_bin: Ints  # of each concept's tags that are taken
    precision: Interval | None  # None if no tag is
    answers: int  # a person's, among those that are
    judged: int = 0  # a judge's, likewise
    judge: str | None = None  # its name


def bin_of(log_odds: Floats) -> Ints:
    return np.searchsorted(EDGES[1:], log_odds, "right")


def choose_cut(
    counts: Ints, confirmed: int, answers: Answers, target: float, seed: int, opinions: Opinions | None = None
) -> Cut:
    """`counts` has the unmarked tags of each concept and bin. Those that marks have `confirmed` are taken anyway."""
    concepts = len(counts)
    if concepts > MOST_APART:
        counts, answers = counts.sum(axis=0, keepdims=True), answers._replace(concept=0 * answers.concept)
        opinions = opinions and opinions._replace(concept=0 * opinions.concept)
    concept, bins = np.nonzero(counts)
    own = OWN_LEVEL * np.eye(len(counts)) * (concepts <= MOST_APART)

    def design(concept: Ints, log_odds: Floats) -> Floats:
        return np.column_stack([STEEPNESS * log_odds, np.full(len(concept), LEVEL), own[concept]])

    middles = EDGES + (EDGES[1] - EDGES[0]) / 2
    asked, cells = middles[answers.bin], design(concept, middles[bins])
    rows, shows, rates = design(answers.concept, asked), answers.shows, None
    if opinions:
        false_alarms, hits = (opinions := _unmarked(opinions)).rates
        leans = np.column_stack([np.full(len(opinions.bin), LEAN), own[opinions.concept] * OWN_LEAN / OWN_LEVEL])
        rows, cells = (np.pad(part, ((0, 0), (0, leans.shape[1]))) for part in (rows, cells))
        rows = np.vstack([rows, np.hstack([design(opinions.concept, middles[opinions.bin]), leans])])
        rates = Rates(np.append(np.zeros(len(asked)), false_alarms), np.append(np.ones(len(asked)), hits))
        asked, shows = np.append(asked, middles[opinions.bin]), np.append(shows, opinions.says)
    mode, precision = posterior(rows, asked, shows, rates)
    mode[0] = max(mode[0], -0.9 / STEEPNESS)  # or a concept's worse tags would come before its better ones
    noise = np.random.default_rng(seed).normal(size=(len(mode), _DRAWS))
    draws = mode[:, None] + linalg.solve_triangular(linalg.cholesky(precision), noise)
    order = np.argsort(-(middles[bins] + cells @ mode), kind="stable")
    sizes = counts[concept, bins][order]
    right = np.cumsum(sizes[:, None] * expit(middles[bins, None] + cells @ draws)[order], axis=0)
    shares = (confirmed + right) / (confirmed + np.cumsum(sizes))[:, None]

    reaching = np.flatnonzero(np.quantile(shares, 1 - SURE, axis=1) >= target) if len(shares) else order
    taken, first = order[: reaching[-1] + 1 if len(reaching) else 0], np.full(len(counts), len(EDGES))
    np.minimum.at(first, concept[taken], bins[taken])
    if not len(taken):
        return Cut(np.resize(first, concepts), (1.0, 1.0, 1.0) if confirmed else None, 0)
    shows, count = answers.shows[answers.bin >= first[answers.concept]], sizes[: len(taken)].sum()
    found = np.quantile(right[len(taken) - 1], _QUANTILES) / count
    if len(shows) >= FEWEST_ANSWERS:
        # The answers alone hold whether the model fits or not, but flatter the cut that they chose. So go halfway.
        weight = count / (count + len(shows))  # the unanswered tags are a finite draw too
        found = (found + betaincinv(weight * shows.sum() + 0.5, weight * (~shows).sum() + 0.5, _QUANTILES)) / 2
    judged = int(np.sum(opinions.bin >= first[opinions.concept])) if opinions else 0
    interval = tuple(((confirmed + count * found) / (confirmed + count)).tolist())
    return Cut(np.resize(first, concepts), interval, len(shows), judged)


def _unmarked(opinions: Opinions) -> Opinions:
    """A person's answer takes the place of the judge's, and tells how often the judge is right on tags."""
    concept, bins, says, marks, rates = opinions
    false_alarms, hits = (
        (JUDGE_WORTH * np.asarray(rate)[marks < 0] + says[marks == mark].sum()) / (JUDGE_WORTH + np.sum(marks == mark))
        for mark, rate in enumerate(rates)
    )
    rates = Rates(np.minimum(false_alarms, hits), hits)
    return Opinions(concept[marks < 0], bins[marks < 0], says[marks < 0], marks[marks < 0], rates)
