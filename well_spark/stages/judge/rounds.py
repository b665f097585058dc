"""Trained detectors and a judge's answers in; better detectors, or the next questions, out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from well_spark.learning import groups
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.label_model import direction
from well_spark.learning.label_model.counts import Row
from well_spark.learning.label_model.curve import NEVER
from well_spark.learning.label_model.direction import Answered, Turn
from well_spark.learning.label_model.model import Model, after_answers, before_answers
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.video import bags
from well_spark.learning.video.bags import Bags
from well_spark.model.detectors import Judged
from well_spark.training.assembly import Trained

ROUND = 10  # questions, of which one is of an item that surely shows the concept, and one of an item that does not
_UNLIKELY = -3.5  # the log odds of the second: such items still look somewhat like the concept


class JudgeLabels(NamedTuple):
    """One concept's answers."""

    rows: Bags  # of the shared step
    says: Floats  # the probability of the judge's yes, or else 1 or 0
    known: Ints  # 1 or -1 where a person has labelled the same pair, and else 0


class _Corrected(NamedTuple):
    trained: Trained
    turned: Turn
    rows: Floats  # of the background
    log_odds: Floats


@dataclass(frozen=True)
class Rounds:
    trained: Sequence[Trained]
    negative_sample: NegativeSample
    model: str

    def questions(self, heard: Mapping[str, JudgeLabels], wanted: Iterator[tuple[Ints, int]]) -> list[Ints]:
        """Each concept's next items of the background. `wanted` has those that are not to be asked of, and how many."""
        found = []
        for (one, turned, rows, log_odds), (taken, count) in zip(self._corrected(heard), wanted, strict=True):
            probes = _probes(log_odds, taken, one.record.judged.answers if one.record.judged else 0, count)
            rest = direction.questions(rows, log_odds, turned.precision, np.union1d(taken, probes), count - len(probes))
            found.append(np.append(probes, rest))
        return found

    def corrected(self, heard: Mapping[str, JudgeLabels]) -> list[Trained]:
        return [one.trained for one in self._corrected(heard)]

    @cached_property
    def _before(self) -> Model:
        return before_answers([one.observed for one in self.trained])

    def _corrected(self, heard: Mapping[str, JudgeLabels]) -> Iterator[_Corrected]:
        nothing = JudgeLabels(
            Bags(np.zeros((0, self.negative_sample.width), np.float32)), np.zeros(0), np.zeros(0, np.int64)
        )
        given = [heard.get(one.record.name, nothing) for one in self.trained]
        answers = list(map(self._answered, self.trained, given))
        observed = [
            one.observed.with_answers(own.scores, own.says, Row.JUDGED_YES)
            for one, own in zip(self.trained, answers, strict=True)
        ]
        model, style = after_answers(self._before, observed)
        for at, (one, own, said) in enumerate(zip(self.trained, answers, given, strict=True)):
            rows, scores = self.negative_sample.scored(one.weights, one.bias, one.record.peak)
            slope, intercept = one.observed.in_scores(model.posterior, at)
            false_alarms, hits, lean = (float(part[at]) for part in style)
            # A person's labels are in the detector already. As sure answers that agree with it, they hold it in place.
            marked, stands = one.places[np.isin(one.known, (groups.CONFIRMED, groups.REFUTED))], said.known == 0
            counts = [int(stands.sum()), len(marked)]
            both = Answered(
                np.vstack([own.rows[stands], rows[marked]]),
                np.append(own.scores[stands] + lean / slope, scores[marked]),
                np.append(own.says[stands], expit(slope * scores[marked] + intercept)),
                np.repeat([false_alarms, 0], counts),
                np.repeat([hits, 1], counts),
            )
            turned = direction.turn(both, slope, intercept, rows, scores)
            if len(own.says):
                judged = Judged(self.model, len(own.says), round(hits - false_alarms, 3), round(false_alarms, 3))
                record = one.record.model_copy(update={"judged": judged, "rests_on": [*one.record.rests_on, "judge"]})
                held_out = turned.held_out[: counts[0]] - turned.stretch * lean / slope
                weights, bias = turned.detector(one.weights, one.bias)
                seen = one.observed.with_answers(held_out, own.says[stands], Row.JUDGED_YES)
                one = one._replace(record=record, weights=weights, bias=bias, observed=seen)
            yield _Corrected(one, turned, rows, one.observed.log_odds(model.posterior, turned.apply(rows, scores), at))

    def _answered(self, one: Trained, heard: JudgeLabels) -> Answered:
        """Where a person has labelled the same pair, the item is certain. That is the best test of the judge."""
        rows, starts, _ = heard.rows
        rows, scores = bags.by_item(
            rows[:, : self.negative_sample.rows.shape[1]], rows @ one.weights + one.bias, starts, one.record.peak
        )
        return Answered(rows, np.where(heard.known, NEVER * heard.known, scores), heard.says)


def _probes(log_odds: Floats, taken: Ints, before: int, count: int) -> Ints:
    """Near even odds, a judge that guesses looks like one that knows."""
    free, chosen = np.delete(np.arange(len(log_odds)), taken), []
    for turn in range(before, before + min(count, len(free))):
        if turn % ROUND in (1, 2):
            distance = -log_odds[free] if turn % ROUND == 1 else np.abs(log_odds[free] - _UNLIKELY)
            chosen.append(free[at := distance.argmin()])
            free = np.delete(free, at)
    return np.array(chosen, np.int64)
