"""Where in a video something shows best, or is spoken of."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.detectors import Detectors
from well_spark.learning import bags
from well_spark.learning.arrays import Bools, Floats
from well_spark.media import IMAGES
from well_spark.media.pictures import BrokenFile, still, thumbnail
from well_spark.spark.cluster import Batches
from well_spark.stages.job import Job
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.listing import entries
from well_spark.storage.pooled import table_of
from well_spark.storage.tables import look_up
from well_spark.text.terms import EXPANSIONS
from well_spark.vectors import bags_in

SPOKEN = 0.4  # the chance that what is spoken of is there, whatever the pictures say
_CUE_SECONDS = 3.0

Moments = dict[tuple[str, int], dict[str, Any]]
Combine = Callable[[Floats], Floats]  # from a column of chances for each detector to one chance a row


def chances_of(detectors: Detectors, scores: Floats, spoken: Bools | None) -> Floats:
    # In single precision the best would tie at 1.
    chances = detectors.probabilities(scores.astype(np.float64))
    return chances if spoken is None else chances + SPOKEN * spoken * (1 - chances)


def best_moments(
    job: Job,
    subjects: Mapping[str, Sequence[int]],
    detectors: Detectors,
    combine: Combine | None = None,
    shown: bool = False,
) -> Moments:
    """For each of a few items and each of its subjects: `time, start, end` and, of media, `thumbnail, file`.

    A subject is a detector's column, or else 0 for what `combine` makes of them all. Only items that are to be
    `shown` are looked for among the config's `pictures`.
    """
    ids, table = pa.array(list(subjects), pa.string()), table_of(job.output, timed=True)
    found: Moments = {}
    if table.segments:
        judge = _Judge(subjects, detectors, combine, _mentions(job, ids))
        batches = look_up(job.output.folder(table.name), table.columns, ids, judge.timelines, table.width)
    elif (
        job.config.media
        and (facts := job.output.require("features").facts)["keyframes"] > facts["items"]
        and not job.config.features
    ):
        judge = _Judge(subjects, detectors, combine, {})
        batches = look_up(job.output.folder("keyframes"), ["id", "time", "features"], ids, judge.keyframes, table.width)
    else:
        batches = iter(())
        found = {(item, at): bags.Moment(None, None, None)._asdict() for item, own in subjects.items() for at in own}
    for row in (row for batch in batches for row in batch.to_pylist()):
        key = row["id"], row["subject"]
        found[key] = max(found.get(key, row), row, key=lambda one: (one["chance"], -(one["time"] or 0)))
    if job.config.media:
        _add_pictures(job, ids, subjects, found)
    elif job.config.pictures and shown:
        for item, picture in _pictures_of(job.session.at(job.config.pictures.path), subjects):
            for subject in subjects[item]:
                found.get((item, subject), {}).update(picture)
    return found


@dataclass(frozen=True)
class _Judge:
    subjects: Mapping[str, Sequence[int]]
    detectors: Detectors
    combine: Combine | None
    mentions: dict[str, dict[str, list[float]]]

    def timelines(self, batches: Batches) -> Batches:
        for batch in batches:
            items = bags_in(batch, self.detectors.catalogue.features.width)
            own = (self._moments(item, items.take(np.array([at]))) for at, item in enumerate(batch["id"].to_pylist()))
            yield pa.RecordBatch.from_pylist([row for rows in own for row in rows])

    def keyframes(self, batches: Batches) -> Batches:
        """Of an output of format 1, which has no timelines."""
        for batch in batches:
            rows, times = bags_in(batch, self.detectors.catalogue.features.width).rows, np.asarray(batch["time"])
            own = (
                self._moments(item, bags.Bags(rows[[at]], np.arange(2), times[[[at, at]]]))
                for at, item in enumerate(batch["id"].to_pylist())
            )
            yield pa.RecordBatch.from_pylist([row for rows in own for row in rows])

    def _moments(self, item: str, segments: bags.Bags) -> Iterator[dict[str, Any]]:
        detectors, said = (
            self.detectors if self.combine else self.detectors.only(self.subjects[item]),
            self.mentions.get(item, {}),
        )
        spoken = np.column_stack(
            [bags.around(segments.spans, said.get(name, []), 0, _CUE_SECONDS) for name in detectors.concepts]
        )
        chances = chances_of(detectors, detectors.score(segments.rows), spoken)
        for subject, own in zip(
            self.subjects[item], [self.combine(chances)] if self.combine else chances.T, strict=True
        ):
            yield {"id": item, "subject": subject, "chance": own.max()} | bags.moment(own, segments.spans)._asdict()


def _mentions(job: Job, ids: pa.Array) -> dict[str, dict[str, list[float]]]:
    found: dict[str, dict[str, list[float]]] = {}
    if job.config.metadata and job.output.manifest("items"):
        for batch in look_up(job.output.folder("items"), ["id", "matches"], ids):
            for row in batch.to_pylist():
                direct = (one for one in row["matches"] if one["score"] > 0 and one["matcher"] not in EXPANSIONS)
                found.setdefault(row["id"], {}).update(
                    {one["concept"]: one["times"] for one in direct if one.get("times")}
                )
    return found


def _add_pictures(job: Job, ids: pa.Array, subjects: Mapping[str, Sequence[int]], found: Moments) -> None:
    for batch in look_up(job.output.folder("keyframes"), ["id", "time", "thumbnail", "file"], ids, width=2048):
        for row in batch.to_pylist():
            for moment in filter(None, (found.get((row["id"], subject)) for subject in subjects[row["id"]])):
                if (distance := abs((row["time"] or 0) - (moment["time"] or 0))) < moment.get("distance", np.inf):
                    moment |= {
                        "distance": distance,
                        "thumbnail": row["thumbnail"],
                        "file": row["file"].removeprefix("file:"),
                    }


def _pictures_of(folder: Place, ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for uri, size, _, kind in entries(folder):
        name = uri.rpartition("/")[2]
        if kind in IMAGES and size and (item := name if name in ids else name.rpartition(".")[0]) in ids:
            with suppress(BrokenFile):
                if picture := still(io.BytesIO(folder.at(uri).read())):
                    yield item, {"thumbnail": thumbnail(picture), "file": uri.removeprefix("file:")}
