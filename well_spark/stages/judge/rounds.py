"""Corrects trained detectors with a judge's answers, and chooses the next questions."""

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

ROUND = 10  # questions; two are probes, on a sure positive and on a likely negative
_UNLIKELY = -3.5  # the log odds of the negative probe: such items still look somewhat like the concept


class JudgeLabels(NamedTuple):
    """One concept's answers."""

    rows: Bags  # projected features
    says: Floats  # the probability of the judge's yes, or else 1 or 0
    known: Ints  # 1 or -1 where a person has labelled the same pair, and else 0


class _Corrected(NamedTuple):
    trained: Trained
    turned: Turn
    rows: Floats  # the negative sample's projected features
    log_odds: Floats


@dataclass(frozen=True)
class Rounds:
    trained: Sequence[Trained]
    negative_sample: NegativeSample
    model: str

    def questions(self, labels: Mapping[str, JudgeLabels], wanted: Iterator[tuple[Ints, int]]) -> list[Ints]:
        """Returns each concept's next questions, as positions in the negative sample.

        For each concept, `wanted` gives the positions to avoid and the number of questions.
        """
        found = []
        for (one, turned, rows, log_odds), (taken, count) in zip(self._corrected(labels), wanted, strict=True):
            probes = _probes(log_odds, taken, one.record.judged.answers if one.record.judged else 0, count)
            rest = direction.questions(rows, log_odds, turned.precision, np.union1d(taken, probes), count - len(probes))
            found.append(np.append(probes, rest))
        return found

    def corrected(self, labels: Mapping[str, JudgeLabels]) -> list[Trained]:
        return [one.trained for one in self._corrected(labels)]

    @cached_property
    def _before(self) -> Model:
        return before_answers([one.observed for one in self.trained])

    def _corrected(self, labels: Mapping[str, JudgeLabels]) -> Iterator[_Corrected]:
        no_features = Bags(np.zeros((0, self.negative_sample.width), np.float32))
        nothing = JudgeLabels(no_features, np.zeros(0), np.zeros(0, np.int64))
        given = [labels.get(one.record.name, nothing) for one in self.trained]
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
            # The detector has learned the human labels already. Added as answers that agree with it, they anchor it.
            labelled = one.places[np.isin(one.known, (groups.CONFIRMED, groups.REFUTED))]
            is_valid = said.known == 0  # no human label overrules the answer
            counts = [int(is_valid.sum()), len(labelled)]
            both = Answered(
                np.vstack([own.rows[is_valid], rows[labelled]]),
                np.append(own.scores[is_valid] + lean / slope, scores[labelled]),
                np.append(own.says[is_valid], expit(slope * scores[labelled] + intercept)),
                np.repeat([false_alarms, 0], counts),
                np.repeat([hits, 1], counts),
            )
            turned = direction.turn(both, slope, intercept, rows, scores)
            if len(own.says):
                judged = Judged(self.model, len(own.says), round(hits - false_alarms, 3), round(false_alarms, 3))
                record = one.record.model_copy(update={"judged": judged, "rests_on": [*one.record.rests_on, "judge"]})
                held_out = turned.held_out[: counts[0]] - turned.stretch * lean / slope
                weights, bias = turned.detector(one.weights, one.bias)
                seen = one.observed.with_answers(held_out, own.says[is_valid], Row.JUDGED_YES)
                one = one._replace(record=record, weights=weights, bias=bias, observed=seen)
            yield _Corrected(one, turned, rows, one.observed.log_odds(model.posterior, turned.scores, at))

    def _answered(self, one: Trained, labels: JudgeLabels) -> Answered:
        """An item with a human label is certain, which makes it the best test of the judge."""
        rows, starts, _ = labels.rows
        width = self.negative_sample.rows.shape[1]
        rows, scores = bags.by_item(rows[:, :width], rows @ one.weights + one.bias, starts, one.record.peak)
        return Answered(rows, np.where(labels.known, NEVER * labels.known, scores), labels.says)


def _probes(log_odds: Floats, taken: Ints, before: int, count: int) -> Ints:
    """Picks items whose answer is nearly certain. On doubtful items, a judge that guesses cannot be found out."""
    free, chosen = np.delete(np.arange(len(log_odds)), taken), []
    for turn in range(before, before + min(count, len(free))):
        if turn % ROUND in (1, 2):
            distance = -log_odds[free] if turn % ROUND == 1 else np.abs(log_odds[free] - _UNLIKELY)
            chosen.append(free[at := distance.argmin()])
            free = np.delete(free, at)
    return np.array(chosen, np.int64)
