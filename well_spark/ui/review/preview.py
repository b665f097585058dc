"""Previews, without Spark, how the next training will update a detector with the human labels."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError
from well_spark.core.formats import arrays_in
from well_spark.inputs.trusted_file import Pair
from well_spark.learning.arrays import Floats
from well_spark.learning.label_model.direction import Answered, Turn, questions, turn
from well_spark.learning.label_model.model import Model, Observed, after_answers, conclude, to_ask
from well_spark.learning.label_model.posterior import Posterior
from well_spark.model.detectors import Detectors
from well_spark.model.migration import upgrade_bases
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.tables import BASES, BASES_FILE, DETECTORS
from well_spark.text.concepts import name_key

# More labels no longer help once the latest ones hardly change which items are tagged.
_FEWEST_TO_SETTLE, _LATEST, _SETTLED = 40, 20, 0.9
_URGENCY = {"needs review": 0, "unknown": 0, "too little evidence": 0, "good": 1, "not visible": 2}
_SHOWN = ("name", "group", "matches", "marks", "quality", "verdict", "tag_precision", "share_found", "judged")

Summary = dict[str, Any]


class Preview:
    def __init__(self, job: Job, detectors: Detectors) -> None:
        fits = job.manifest(DETECTORS).needs.get(FITS.name)
        wanted = {FITS.name: fits, NEGATIVE_SAMPLE.name: job.has(NEGATIVE_SAMPLE) and job.manifest(NEGATIVE_SAMPLE).key}
        if not (job.has(BASES) and job.manifest(BASES).needs == wanted):
            raise InputError(f"{job.output.root} is not ready for a review. Run `well-spark run` first.")
        self.detectors, self._sample, self._count = detectors, load_sample(job), job.config.review.questions
        stored, width = arrays_in((job.folder(BASES) / BASES_FILE).read()), self._sample.negative_sample.width
        self._bases = upgrade_bases(stored, width, lambda *detector: self._scored(*detector)[1])
        self._rows = dict(zip(*self._sample.current.to_pydict().values(), strict=True))

    def overview(self, human_labels: Mapping[Pair, bool]) -> list[Summary]:
        """Summarises each concept as it was trained, or again if its number of human labels has changed."""
        counts = Counter(key for item, key in human_labels if item in self._rows)
        return [
            _summary(one.model_dump(), False)
            if counts[name_key(one.name)] == one.marks
            else self.after(at, human_labels)[0]
            for at, one in enumerate(self.detectors.catalogue.concepts)
        ]

    def after(
        self, column: int, human_labels: Mapping[Pair, bool], passed: Collection[str] = ()
    ) -> tuple[Summary, list[str]]:
        """Returns a concept's summary with these labels, and its next questions, which avoid the `passed` items."""
        record, bases = self.detectors.catalogue.concepts[column], self._bases
        (rows, scores), key = self._scored(column, bases["weights"][column]), name_key(record.name)
        observed, gains = Observed.from_numbers(bases["observed"][column]), np.array([[record.named, record.unnamed]])
        before = Model(Posterior(*bases["posterior"]).of([column]), bases["is_visible"][[column]], gains)
        given = {
            self._rows[item]: shows
            for (item, concept), shows in human_labels.items()
            if concept == key and item in self._rows
        }
        taken, shows = np.array(list(given), np.int64), np.array(list(given.values()), bool)
        skipped = (self._rows[item] for item in passed if item in self._rows)
        unasked = np.array([*{*given, *skipped, *self._sample.stale}], np.int64)

        def with_first(count: int) -> tuple[Floats, Turn]:
            some = Answered(rows[taken[:count]], scores[taken[:count]], shows[:count])
            turned = turn(some, *observed.in_scores(before.posterior), rows, scores)
            return turned.scores, turned

        (now, turned), settled = with_first(len(taken)), False
        answered = [observed.with_answers(turned.held_out, shows)]
        model, _ = after_answers(before, answered)
        ((curve, estimate, *_),) = conclude(model, answered)
        if len(taken) >= _FEWEST_TO_SETTLE:
            tagged = max(1, int(np.sum(now >= curve.threshold)))
            best, earlier = (np.argsort(-one)[:tagged] for one in (now, with_first(len(taken) - _LATEST)[0]))
            settled = len(np.intersect1d(best, earlier)) >= _SETTLED * tagged
        renewed = estimate._asdict() | {"marks": len(taken)} if len(taken) or record.marks else {}
        asked = questions(rows, to_ask(before, answered[0], now), turned.precision, unasked, self._count)
        return _summary(record.model_dump() | renewed, settled), self._sample.ids.take(asked).to_pylist()

    def _scored(self, column: int, weights: Floats) -> tuple[Floats, Floats]:
        peak = self.detectors.catalogue.concepts[column].peak
        return self._sample.negative_sample.scored(weights[:-1], float(weights[-1]), peak)


def _summary(record: dict[str, Any], settled: bool) -> Summary:
    """The lower its `need`, the sooner a concept deserves attention."""
    return {name: record[name] for name in _SHOWN} | {
        "settled": settled,
        "need": (3 if settled else _URGENCY[record["verdict"]]) + (record["tag_precision"] or [0])[0],
    }
