"""What a review knows. Marks update a detector here as the next training will, without Spark."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.formats import arrays_in
from well_spark.learning import bags
from well_spark.learning.arrays import Floats
from well_spark.learning.trust.marks import Marks, Reviewed, from_numbers, review
from well_spark.results import Results
from well_spark.stages.job import Job
from well_spark.stages.match.items import captions
from well_spark.stages.moments import best_moments
from well_spark.stages.sources import OWN_MARKS
from well_spark.stages.train.background import BACKGROUND, load_sample
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.tables import BASES, BASES_FILE, DETECTORS
from well_spark.storage.marks_file import MarksFile, Pair
from well_spark.text.concepts import name_key

RESULTS = 30
# Marks no longer help once the latest ones change hardly any of the items that are flagged.
_FEWEST_TO_SETTLE, _LATEST, _SETTLED = 40, 20, 0.9
_URGENCY = {"needs review": 0, "unknown": 0, "too little evidence": 0, "good": 1, "not visible": 2}


class ReviewSession:
    def __init__(self, job: Job) -> None:
        output = job.output
        if not output.root.is_local:
            raise InputError(f"{output.root}: a review needs a local output. Copy it, and set `output` to the copy.")
        if job.config.detectors:
            raise InputError(
                "Stored `detectors` are not trained here, so marks cannot change them. Review their own run."
            )
        fits = job.manifest(DETECTORS).needs.get(FITS.name)
        wanted = {FITS.name: fits, BACKGROUND.name: job.has(BACKGROUND) and job.manifest(BACKGROUND).key}
        if not (job.has(BASES) and job.manifest(BASES).needs == wanted):
            raise InputError(f"{output.root} is not ready for a review. Run `well-spark run` first.")
        self.job, self._results, self._sample = job, Results(job), load_sample(job)
        self._detectors = self._results.detectors
        self._bases = arrays_in((job.folder(BASES) / BASES_FILE).read())["rows"]
        self._columns = {name: at for at, name in enumerate(self._detectors.concepts)}
        self._rows = {item: at for at, item in enumerate(self._sample.ids.to_pylist())}
        self._files: dict[str, str] = {}
        self.marks = MarksFile(job.config.trusted or TableSource(path=str(output.folder(OWN_MARKS))))

    def overview(self) -> list[dict[str, Any]]:
        """As training left them, but for those whose marks have changed in number since."""
        marks = self.marks.read()
        counts = Counter(key for item, key in marks if item in self._rows)
        return [
            _summary(one.model_dump(), False)
            if counts[name_key(one.name)] == one.marks
            else self._update(one.name, marks)[0]
            for one in self._detectors.catalogue.concepts
        ]

    def concept(self, name: str, query: str | None, first: str | None) -> dict[str, Any]:
        """With its questions, led by the item `first`; or with the results of a search."""
        if name not in self._columns:
            raise InputError(f'There is no detector for "{name}". Reload the page.')
        summary, reviewed = self._update(name, marks := self.marks.read())
        ids = (
            self._results.search(query, RESULTS, marks=False)["id"].tolist()
            if query
            else self._sample.ids.take(reviewed.questions).to_pylist()
        )
        ids = list(dict.fromkeys([first, *ids] if first else ids))
        described, column = captions(self.job, pa.array(ids, pa.string())), self._columns[name]
        moments = best_moments(self.job, dict.fromkeys(ids, (column,)), self._detectors, shown=True)
        cards = []
        for item in ids:
            label = marks.get((item, name_key(name)))
            cards.append({"id": item, "label": label if label is None else int(label)} | described.get(item, {}))
            moment = moments.get((item, column), {})
            cards[-1] |= {key: moment.get(key) for key in ("time", "start", "end")}
            if "file" in moment:
                self._files[item] = moment["file"]
                cards[-1] |= {"thumbnail": base64.b64encode(moment["thumbnail"]).decode()}
        return {"concept": summary, "cards": cards}

    def mark(self, marks: dict[Pair, bool | None]) -> int:
        """Returns how many the file now holds."""
        self.marks.change(marks)
        return len(self.marks.read())

    def file_of(self, item: str) -> str | None:
        """Only of an item that was shown, and only what the collection's own keyframes name."""
        file = self._files.get(item, "")
        return file if file.startswith("/") and Path(file).is_file() else None

    def _update(self, name: str, marks: dict[Pair, bool]) -> tuple[dict[str, Any], Reviewed]:
        sample, key = self._sample.background, name_key(name)
        weights, bias, statistics = from_numbers(self._bases[self._columns[name]], sample.width)
        own, rest = np.split(weights, [sample.rows.shape[1]])
        rows = sample.rows
        scores: Floats = rows @ own + sample.embeddings @ rest + bias
        if (peak := self._detectors.catalogue.concepts[self._columns[name]].peak) is not None:
            rows, scores = bags.item_rows(rows, scores, sample.starts, peak), bags.of_items(scores, sample.starts, peak)
        given = {
            self._rows[item]: shows for (item, concept), shows in marks.items() if concept == key and item in self._rows
        }
        taken, shows = np.array(list(given), np.int64), np.array(list(given.values()), bool)

        def after(count: int) -> Reviewed:
            some = Marks(rows[taken[:count]], scores[taken[:count]], shows[:count])
            return review(statistics, rows, scores, some, taken, self.job.config.review.questions)

        now, settled = after(len(taken)), False
        if len(taken) >= _FEWEST_TO_SETTLE:
            flagged = max(1, int(np.sum(now.scores >= now.calibration.threshold)))
            best, earlier = (np.argsort(-one.scores)[:flagged] for one in (now, after(len(taken) - _LATEST)))
            settled = len(np.intersect1d(best, earlier)) >= _SETTLED * flagged
        record = self._detectors.catalogue.concepts[self._columns[name]].model_dump()
        return _summary(record | now.estimate._asdict() | {"marks": len(taken)}, settled), now


def _summary(record: dict[str, Any], settled: bool) -> dict[str, Any]:
    """The lower its `need`, the sooner a concept deserves attention."""
    shown = {name: record[name] for name in ("name", "matches", "marks", "quality", "low", "high", "verdict")}
    shown |= {name: record[name] for name in ("tag_precision", "share_found")}
    return shown | {
        "settled": settled,
        "need": (3 if settled else _URGENCY[record["verdict"]]) + (record["tag_precision"] or [0])[0],
    }
