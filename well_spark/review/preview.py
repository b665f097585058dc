"""Marks update a detector here as the next training will, without Spark."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.formats import arrays_in
from well_spark.learning import bags
from well_spark.learning.arrays import Floats
from well_spark.learning.trust.marks import Marks, Reviewed, from_numbers, review
from well_spark.stages.job import Job
from well_spark.stages.train.background import BACKGROUND, load_sample
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.tables import BASES, BASES_FILE, DETECTORS
from well_spark.storage.marks_file import Pair
from well_spark.text.concepts import name_key

# Marks no longer help once the latest ones change hardly any of the items that are flagged.
_FEWEST_TO_SETTLE, _LATEST, _SETTLED = 40, 20, 0.9
_URGENCY = {"needs review": 0, "unknown": 0, "too little evidence": 0, "good": 1, "not visible": 2}
_SHOWN = ("name", "group", "matches", "marks", "quality", "verdict", "tag_precision", "share_found", "judged")

Summary = dict[str, Any]


class Preview:
    def __init__(self, job: Job, detectors: Detectors) -> None:
        fits = job.manifest(DETECTORS).needs.get(FITS.name)
        wanted = {FITS.name: fits, BACKGROUND.name: job.has(BACKGROUND) and job.manifest(BACKGROUND).key}
        if not (job.has(BASES) and job.manifest(BASES).needs == wanted):
            raise InputError(f"{job.output.root} is not ready for a review. Run `well-spark run` first.")
        self.detectors, self._sample, self._count = detectors, load_sample(job), job.config.review.questions
        self._bases = arrays_in((job.folder(BASES) / BASES_FILE).read())["rows"]
        self._rows = dict(zip(*self._sample.current.to_pydict().values(), strict=True))

    def overview(self, marks: Mapping[Pair, bool]) -> list[Summary]:
        """As training left them, but for those whose marks have changed in number since."""
        counts = Counter(key for item, key in marks if item in self._rows)
        return [
            _summary(one.model_dump(), False) if counts[name_key(one.name)] == one.marks else self.after(at, marks)[0]
            for at, one in enumerate(self.detectors.catalogue.concepts)
        ]

    def after(self, column: int, marks: Mapping[Pair, bool], passed: Collection[str] = ()) -> tuple[Summary, list[str]]:
        """A concept with these marks, and its next questions, among which are none of the `passed` items."""
        sample, record = self._sample.background, self.detectors.catalogue.concepts[column]
        weights, bias, statistics = from_numbers(self._bases[column], sample.width)
        own, rest = np.split(weights, [sample.rows.shape[1]])
        rows, key = sample.rows, name_key(record.name)
        scores: Floats = rows @ own + sample.embeddings @ rest + bias
        if (peak := record.peak) is not None:
            rows, scores = bags.item_rows(rows, scores, sample.starts, peak), bags.of_items(scores, sample.starts, peak)
        given = {
            self._rows[item]: shows for (item, concept), shows in marks.items() if concept == key and item in self._rows
        }
        taken, shows = np.array(list(given), np.int64), np.array(list(given.values()), bool)
        skipped = (self._rows[item] for item in passed if item in self._rows)
        unasked = np.array([*{*given, *skipped, *self._sample.stale}], np.int64)

        def with_first(count: int) -> Reviewed:
            some = Marks(rows[taken[:count]], scores[taken[:count]], shows[:count])
            return review(statistics, rows, scores, some, unasked, self._count)

        now, settled = with_first(len(taken)), False
        if len(taken) >= _FEWEST_TO_SETTLE:
            flagged = max(1, int(np.sum(now.scores >= now.calibration.threshold)))
            best, earlier = (np.argsort(-one.scores)[:flagged] for one in (now, with_first(len(taken) - _LATEST)))
            settled = len(np.intersect1d(best, earlier)) >= _SETTLED * flagged
        renewed = now.estimate._asdict() | {"marks": len(taken)} if len(taken) or record.marks else {}
        return _summary(record.model_dump() | renewed, settled), self._sample.ids.take(now.questions).to_pylist()


def _summary(record: dict[str, Any], settled: bool) -> Summary:
    """The lower its `need`, the sooner a concept deserves attention."""
    return {name: record[name] for name in _SHOWN} | {
        "settled": settled,
        "need": (3 if settled else _URGENCY[record["verdict"]]) + (record["tag_precision"] or [0])[0],
    }
