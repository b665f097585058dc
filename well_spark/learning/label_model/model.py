"""The whole model: each concept's counts in, and its curve, its threshold and its verdict out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.label_model import answers, constants, verdicts
from well_spark.learning.label_model.counts import SCORES, WIDTH, Row, Scale, counted, on_scale
from well_spark.learning.label_model.curve import NEVER, Calibration
from well_spark.learning.label_model.posterior import Model, Posterior
from well_spark.learning.label_model.selection import may_be_samples
from well_spark.learning.label_model.verdicts import Estimate
from well_spark.learning.label_model.web import fit_web

_AT_ONCE = 256  # concepts
_FLAT = 0.1, -4.0  # the line of a detector that knows nothing. It still ranks


class Observed(NamedTuple):
    """All that the model needs of one concept."""

    counts: Floats
    scale: Scale
    matches: float  # of its own terms
    has_name: bool = False  # that the zero-shot model knows
    line: tuple[float, float] | None = None  # the log odds by standardised score, if a name or examples give any

    @classmethod
    def of(cls, scores: Floats, weights: Floats, *facts: Any) -> "Observed":
        """`weights` say how much each item counts in the first rows of `Row`."""
        counts = counted((scale := Scale.of(scores, weights[Row.ITEMS])).apply(scores), weights)
        return cls(np.pad(counts, ((0, len(Row) - len(counts)), (0, 0))), scale, *facts)

    def with_answers(self, scores: Floats, says: Bools | Floats, first: Row = Row.YES) -> "Observed":
        counts = self.counts.copy()
        counts[first : first + 2] = counted(self.scale.apply(scores), np.array([says, 1.0 - says]))
        return self._replace(counts=counts)

    def as_numbers(self) -> Floats:
        facts = *self.scale, self.matches, self.has_name, *(self.line or (np.nan, np.nan))
        return np.append(self.counts, facts).astype(np.float32)

    @classmethod
    def from_numbers(cls, numbers: Floats) -> "Observed":
        mean, spread, matches, has_name, slope, intercept = numbers[-6:].tolist()
        line = None if np.isnan(slope) else (slope, intercept)
        return cls(numbers[:-6].reshape(len(Row), -1), Scale(mean, spread), matches, bool(has_name), line)

    def log_odds(self, posterior: Posterior, scores: Floats, concept: int = 0) -> Floats:
        return float(posterior.slope[concept]) * self.scale.apply(scores) + float(posterior.intercept[concept])

    def in_scores(self, posterior: Posterior, concept: int = 0) -> tuple[float, float]:
        """The slope and intercept of its likeliest line, in the detector's own scores."""
        slope, intercept = float(posterior.slope[concept]), float(posterior.intercept[concept])
        return self.scale.chord(slope, intercept, float(np.clip(-intercept / slope, SCORES[0], SCORES[-1])))


def before_answers(concepts: Sequence[Observed]) -> Model:
    """Where web labels say nothing, the line of the name or the examples is used, if there is one."""
    has_name = np.array([one.has_name for one in concepts], bool)
    web = fit_web(np.array([one.counts for one in concepts]), has_name)
    slope, intercept = np.transpose([on_scale(*one.line) if one.line else _FLAT for one in concepts])
    without = Posterior.around(slope, intercept, constants.NAME_ERROR)
    return web._replace(posterior=Posterior(*np.where(web.is_visible, web.posterior, without)))


def after_answers(model: Model, concepts: Sequence[Observed]) -> tuple[Model, answers.Style]:
    """A person's come first, since they tell how far to believe a judge. Also gives the judge's style."""
    yes, no, judged_yes, judged_no = np.stack([one.counts[Row.YES :] for one in concepts], axis=1)
    count = may_be_samples(np.array([one.counts[Row.ITEMS] for one in concepts]), yes, no)[:, None]
    posterior, _ = answers.after_answers(
        model.posterior, SCORES, count * yes, count * no, answers.person(constants.FAIR)
    )
    posterior, style = answers.after_answers(posterior, SCORES, judged_yes, judged_no, answers.judge())
    return model._replace(posterior=posterior), style


def to_ask(before: Model, concept: Observed, scores: Floats) -> Floats:
    """The log odds by which a person's next questions are chosen, from a model of this concept alone.

    One round cannot show that its answers are fair. This assumes so, since a misplaced question costs little.
    """
    yes, no = concept.counts[[Row.YES, Row.NO], None]
    posterior, _ = answers.after_answers(before.posterior, SCORES, yes, no, answers.person(1 - constants.UNUSUAL**2))
    return concept.log_odds(posterior, scores)


class Conclusion(NamedTuple):
    curve: Calibration
    estimate: Estimate  # of the tags that are exported, which also believe an item's words
    named: float  # the log odds that an item gains on that curve if its text names the concept
    unnamed: float  # and if it does not


def conclude(model: Model, concepts: Sequence[Observed]) -> Iterator[Conclusion]:
    for some in (slice(at, at + _AT_ONCE) for at in range(0, len(concepts), _AT_ONCE)):
        own, counts = model.of(some), np.array([one.counts for one in concepts[some]])
        bars, stated = _curves(own, concepts[some])
        # An item that its words speak for needs a lower score.
        bars = bars[:, None] - own.gains / own.posterior.slope[:, None]
        items = np.stack([counts[:, Row.NAMED], counts[:, Row.ITEMS] - counts[:, Row.NAMED]], axis=1).clip(min=0)
        found = _estimated(own, concepts[some], items, bars)
        for one, curve, estimate, ends in zip(concepts[some], stated, found, bars, strict=True):
            gains = curve.slope * (curve.threshold - one.scale.invert(ends)) * (curve.threshold < NEVER)
            yield Conclusion(curve, estimate, *(gains.round(6) + 0.0).tolist())


def curve_of(model: Model, concept: Observed) -> Calibration:
    """Of a model of this concept alone."""
    return _curves(model, [concept])[1][0]


def _curves(model: Model, concepts: Sequence[Observed]) -> tuple[Floats, list[Calibration]]:
    """The thresholds on the model's scale, and curves that follow the posterior's mean probability from there."""
    posterior, found = model.posterior, []
    bars = verdicts.thresholds(posterior, np.array([one.counts[Row.ITEMS] for one in concepts]))
    damping = 1 / np.sqrt(1 + np.pi / 8 * posterior.level_error**2)  # MacKay's approximation of that mean
    lines = zip(
        (damping * posterior.slope).tolist(), (damping * posterior.intercept).tolist(), bars.tolist(), strict=True
    )
    for one, (slope, intercept, bar), is_tagged in zip(concepts, lines, _has_tags(model, concepts), strict=True):
        threshold = float(one.scale.invert(bar)) if is_tagged else NEVER
        found.append(Calibration(*one.scale.chord(slope, intercept, bar), threshold))
    return bars, found


def estimates_of_items(log_odds: Floats, bar: float, model: Model, concepts: Sequence[Observed]) -> list[Estimate]:
    """Where a group has given a sample of the items other log odds, one column for each concept."""
    slope, ones = 4, np.ones((1, len(log_odds)))  # so that the bins reach far enough down
    items, nothing = np.array([counted(column / slope, ones) for column in log_odds.T]), np.zeros((len(concepts), 1))
    posterior = model.posterior._replace(slope=slope + nothing[:, 0], intercept=nothing[:, 0])
    return _estimated(Model(posterior, model.is_visible, nothing), concepts, items, nothing + bar / slope)


def _estimated(model: Model, concepts: Sequence[Observed], items: Floats, bars: Floats) -> list[Estimate]:
    tagged, labelled = ((SCORES - bars[..., None]) / WIDTH + 0.5).clip(0, 1), _both_kinds(concepts)
    figures = verdicts.figures(model.posterior, items, tagged, model.gains, labelled)
    matches, has_name = np.transpose([(one.matches, one.has_name) for one in concepts])
    return verdicts.estimates(figures, matches, labelled, model.is_visible, has_name > 0)


def _both_kinds(concepts: Sequence[Observed]) -> Floats:
    """Human labels that are all yes, or all no, say little of a boundary."""
    return np.array([2 * one.counts[[Row.YES, Row.NO]].sum(axis=1).min() for one in concepts])


def _has_tags(model: Model, concepts: Sequence[Observed]) -> Bools:
    """Labels that say nothing give no tags."""
    has_line = np.array([one.line is not None for one in concepts])
    return model.is_visible | has_line | (_both_kinds(concepts) >= verdicts.ENOUGH / 2)
