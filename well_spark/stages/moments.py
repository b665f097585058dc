"""Where in a video something shows best, or is spoken of."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.decisions import mentions_in, segment_chances
from well_spark.detectors import Detectors
from well_spark.learning import bags
from well_spark.learning.arrays import Floats
from well_spark.media import IMAGES
from well_spark.media.pictures import BrokenFile, still, thumbnail
from well_spark.spark.cluster import Batches
from well_spark.spark.scoring import items_in
from well_spark.stages.extract import KEYFRAMES
from well_spark.stages.job import Job
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pool.stage import TIMELINES
from well_spark.stages.rows import rows_of
from well_spark.stages.sources import PICTURES
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.listing import entries
from well_spark.storage.tables import Table

Subjects = Mapping[str, Sequence[int]]  # of each item: detectors' columns, or else 0 for what `Combine` makes of all
Moments = dict[tuple[str, int], dict[str, Any]]
Combine = Callable[[Floats], Floats]  # from a column of chances for each detector to one chance a row


def best_moments(
    job: Job, subjects: Subjects, detectors: Detectors, combine: Combine | None = None, shown: bool = False
) -> Moments:
    """For each of a few items and each of its subjects: `time, start, end` and, of media, `thumbnail, file`.

    Only items that are to be `shown` are looked for among the config's `pictures`.
    """
    ids, mentions = pa.array(list(subjects), pa.string()), dict[str, dict[str, list[float]]]()
    found = {(item, at): bags.Moment(None, None, None)._asdict() for item, own in subjects.items() for at in own}
    if job.has(TIMELINES):
        for batch in Table(job.folder(ITEMS), ["id", "matches"]).take(iter, ids) if job.has(ITEMS) else ():
            for item, matches in zip(batch["id"].to_pylist(), batch["matches"], strict=True):
                mentions.setdefault(item, {}).update(mentions_in(matches.values))
        work = partial(_moments, subjects, detectors, combine, mentions)
        for batch in rows_of(job, detectors.shared, True).take(work, ids):
            found |= {(row.pop("id"), row.pop("subject")): row for row in batch.to_pylist()}
    if job.has(KEYFRAMES):
        _add_keyframes(job, ids, subjects, found)
    elif shown and (pictures := job.read(PICTURES)):
        for item, picture in _pictures_of(pictures, subjects):
            for subject in subjects[item]:
                found[item, subject].update(picture)
    return found


def _moments(
    subjects: Subjects, detectors: Detectors, combine: Combine | None, mentions: dict[str, Any], batches: Batches
) -> Batches:
    for rows, ids, *_ in items_in(detectors, batches):
        found = []
        for at, item in enumerate(ids.to_pylist()):
            segments, own = rows.take(np.array([at])), detectors if combine else detectors.only(subjects[item])
            chances = segment_chances(own, segments, mentions.get(item, {}))
            for subject, column in zip(subjects[item], [combine(chances)] if combine else chances.T, strict=True):
                found.append({"id": item, "subject": subject} | bags.moment(column, segments.spans)._asdict())
        schema = {"id": pa.string(), "subject": pa.int64()} | dict.fromkeys(bags.Moment._fields, pa.float64())
        yield pa.RecordBatch.from_pylist(found, pa.schema(schema))


def _add_keyframes(job: Job, ids: pa.Array, subjects: Subjects, found: Moments) -> None:
    for batch in Table(job.folder(KEYFRAMES), ["id", "time", "thumbnail", "file"], 2048).take(iter, ids):
        for row in batch.to_pylist():
            for moment in (found[row["id"], subject] for subject in subjects[row["id"]]):
                if (distance := abs((row["time"] or 0) - (moment["time"] or 0))) < moment.get("distance", np.inf):
                    moment |= {"distance": distance, "thumbnail": row["thumbnail"]}
                    moment["file"] = row["file"].removeprefix("file:")


def _pictures_of(folder: Place, ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for uri, size, _, kind in entries(folder):
        name = uri.rpartition("/")[2]
        if kind in IMAGES and size and (item := name if name in ids else name.rpartition(".")[0]) in ids:
            with suppress(BrokenFile):
                if picture := still(io.BytesIO(folder.at(uri).read())):
                    yield item, {"thumbnail": thumbnail(picture), "file": uri.removeprefix("file:")}
