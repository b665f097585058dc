"""Where in a video something shows best, or is spoken of."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.inputs.listing import entries
from well_spark.learning.arrays import Floats
from well_spark.learning.video import bags
from well_spark.media import IMAGES
from well_spark.media.pictures import BrokenFile, still, thumbnail
from well_spark.model.decisions import mentions_in, segment_probabilities
from well_spark.model.detectors import Detectors
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pool.stage import TIMELINES
from well_spark.stages.train.projected import projected_features
from well_spark.storage.filesystem import StoragePath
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
    ids, matches = pa.array(list(subjects), pa.string()), dict[str, list[Any]]()
    found = {(item, at): bags.Moment(None, None, None)._asdict() for item, own in subjects.items() for at in own}
    if job.has(TIMELINES):
        for batch in Table(job.folder(ITEMS), ["id", "matches"]).take(iter, ids) if job.has(ITEMS) else ():
            for row in batch.to_pylist():
                matches.setdefault(row["id"], []).extend(row["matches"] or ())
        rows = projected_features(job, detectors.preprocessing, True).take(iter, ids, job.scratch)
        said = (one.append_column("matches", pa.array(map(matches.get, one["id"].to_pylist()))) for one in rows)
        found |= moments_in(subjects, detectors, combine, said)
    add_pictures(job, subjects, found, shown)
    return found


def add_pictures(job: Job, subjects: Subjects, found: Moments, shown: bool) -> None:
    """Gives each moment the `thumbnail` that is nearest to its time, and its `file`."""
    if job.has(KEYFRAMES):
        _add_keyframes(job, pa.array(list(subjects), pa.string()), subjects, found)
    elif shown and (pictures := job.read(PICTURES)):
        for item, picture in _pictures_of(pictures, subjects):
            for subject in subjects[item]:
                found[item, subject].update(picture)


def moments_in(subjects: Subjects, detectors: Detectors, combine: Combine | None, batches: Batches) -> Moments:
    """From the timelines and any `matches` of these items, and perhaps of others."""
    found = {}
    for rows, ids, _, matches, _ in items_in(detectors, batches):
        for at in np.flatnonzero(~np.isnan(rows.spans[rows.starts[:-1], 0])):
            if own := subjects.get(item := ids[at].as_py()):
                segments, said = rows.take(np.array([at])), mentions_in(matches and matches[at].as_py())
                probabilities = segment_probabilities(detectors if combine else detectors.only(own), segments, said)
                for subject, column in zip(own, [combine(probabilities)] if combine else probabilities.T, strict=True):
                    found[item, subject] = bags.moment(column, segments.spans)._asdict()
    return found


def _add_keyframes(job: Job, ids: pa.Array, subjects: Subjects, found: Moments) -> None:
    for batch in Table(job.folder(KEYFRAMES), ["id", "time", "thumbnail", "file"], 2048).take(iter, ids):
        for row in batch.to_pylist():
            for moment in (found[row["id"], subject] for subject in subjects[row["id"]]):
                if (distance := abs((row["time"] or 0) - (moment["time"] or 0))) < moment.get("distance", np.inf):
                    moment |= {"distance": distance, "thumbnail": row["thumbnail"]}
                    moment["file"] = row["file"].removeprefix("file:")


def picture_files(folder: StoragePath) -> Iterator[tuple[tuple[str, str], str]]:
    """The ids that each may be of, and its URI."""
    for uri, size, _, kind in entries(folder):
        if kind in IMAGES and size:
            yield (name := uri.rpartition("/")[2], name.rpartition(".")[0]), uri


def _pictures_of(folder: StoragePath, ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for names, uri in picture_files(folder):
        if item := next((name for name in names if name in ids), None):
            with suppress(BrokenFile):
                if picture := still(io.BytesIO(folder.at(uri).read())):
                    yield item, {"thumbnail": thumbnail(picture), "file": uri.removeprefix("file:")}
