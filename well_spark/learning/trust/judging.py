"""A judge's answers correct a trained detector as marks do, but only as far as the judge is believed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from well_spark.learning import bags
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.background import Background
from well_spark.learning.bags import Bags
from well_spark.learning.trust import belief
from well_spark.learning.trust.curve import Calibration
from well_spark.learning.trust.marks import Corrected, Marks, Rates, corrected_by, level_error

ROUND = 10  # questions, of which one is of an item that surely shows the concept, and one of an item that does not
UNLIKELY = -3.5  # the log odds of the second: such items still look somewhat like the concept
SURE = 0.25  # as `marks.SURE`, for a judge that is never wrong. It rises steeply as belief falls
# A judge that leans to yes does so most on items that look like the concept, where no probe can tell.
LOOK_ALIKES = 0.5  # of its lean, in log odds
_CERTAIN, _NO_PLACES = 30, np.zeros(0, np.int64)


class Case(NamedTuple):
    """One concept's detector, and what the judge has said of it."""

    weights: Floats
    bias: float
    peak: float | None
    curve: Calibration
    marked: Ints  # the background's items that the detector has learned a person's marks of
    answered: Bags  # rows of the shared step
    says: Floats  # the probability of the judge's yes, or else 1 or 0
    known: Ints  # 1 or -1 where a person has marked the same pair, and else 0

    def seen(self, own: Floats, rest: Floats, starts: Ints) -> tuple[Floats, Floats]:
        """Each item's projected row and its score."""
        scores = own @ self.weights[: own.shape[1]] + rest @ self.weights[own.shape[1] :] + self.bias
        if self.peak is None or not len(scores):
            return own, scores
        return bags.item_rows(own, scores, starts, self.peak), bags.of_items(scores, starts, self.peak)

    def answers(self, projected: int, rates: Rates) -> Marks:
        """Less those that a mark overrules."""
        (rows, scores), stands = self._answered(projected), self.known == 0
        return Marks(rows[stands], scores[stands], self.says[stands], rates)

    def likelihoods(self) -> Floats:
        """Those that a mark overrules are the best test of the judge."""
        log_odds = self.curve.slope * self._answered(1)[1] + self.curve.intercept
        return belief.likelihoods(np.where(self.known, _CERTAIN * self.known, log_odds), self.says)

    def _answered(self, projected: int) -> tuple[Floats, Floats]:
        rows, starts, _ = self.answered
        return self.seen(rows[:, :projected], rows[:, projected:], starts)


class Lesson(NamedTuple):
    done: Corrected
    rates: Rates
    level_error: tuple[float, float]


def lessons(
    cases: Sequence[Case], background: Background, wanted: Iterator[tuple[Ints, int]] | None = None
) -> Iterator[Lesson]:
    """`wanted` has for each case the items that are not to be asked of, and the number of its next questions."""
    projected = background.rows.shape[1]
    believed = belief.rates_of([case.likelihoods() for case in cases])
    lenience = max(0, float(logit(np.array(believed)).mean()))
    for case, rates in zip(cases, believed, strict=True):
        rows, scores = case.seen(background.rows, background.embeddings, background.starts)
        taken, count = next(wanted) if wanted else (_NO_PLACES, 0)
        probes = _probes(case.curve.slope * scores + case.curve.intercept, taken, len(case.says), count)
        answers = case.answers(projected, rates)
        answers = answers._replace(scores=answers.scores + LOOK_ALIKES * lenience / case.curve.slope)
        marks = _beside(answers, rows[case.marked], scores[case.marked], case.curve)
        sure = SURE / max(float(rates.hits - rates.false_alarms), 1e-3) ** 2
        done = corrected_by(marks, case.curve, rows, scores, np.union1d(taken, probes), count - len(probes), sure)
        yield Lesson(
            replace(done, questions=np.append(probes, done.questions)), rates, level_error(case.curve, answers)
        )


def _beside(answers: Marks, rows: Floats, scores: Floats, curve: Calibration) -> Marks:
    """A person's marks are in the detector already. As sure answers that agree with it, they hold it in place."""
    assert answers.rates is not None
    counts = len(answers.shows), len(scores)
    return Marks(
        np.vstack([answers.rows, rows]),
        np.append(answers.scores, scores),
        np.concatenate([answers.shows, curve.probabilities(scores)], dtype=np.float64),
        Rates(np.repeat([answers.rates.false_alarms, 0], counts), np.repeat([answers.rates.hits, 1], counts)),
    )


def _probes(log_odds: Floats, taken: Ints, before: int, count: int) -> Ints:
    """Near even odds, a judge that guesses looks like one that knows."""
    free, chosen = np.delete(np.arange(len(log_odds)), taken), []
    for turn in range(before, before + min(count, len(free))):
        if turn % ROUND in (1, 2):
            distance = -log_odds[free] if turn % ROUND == 1 else np.abs(log_odds[free] - UNLIKELY)
            chosen.append(free[at := distance.argmin()])
            free = np.delete(free, at)
    return np.array(chosen, np.int64)
