"""Finds the moment at which a video shows or mentions a concept best, and a thumbnail of it."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.dataframes.cluster import Batches, rows_in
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

Pairs = Collection[tuple[str, int]]  # an id and a detector's column; with a `Combine`, the column is 0
Moments = dict[tuple[str, int], dict[str, Any]]
Combine = Callable[[Floats], Floats]  # turns all detectors' probabilities into one for each segment


def best_moments(
    job: Job, pairs: Pairs, detectors: Detectors, combine: Combine | None = None, display: bool = False
) -> Moments:
    """Returns the `time, start, end` for each of a few pairs and, for media, the `thumbnail, file`.

    The config's `pictures` are searched only for `display`.
    """
    found = {pair: bags.Moment(None, None, None)._asdict() for pair in pairs}
    if job.has(TIMELINES):
        ids, matches = pa.array(list(_by_item(pairs)), pa.string()), dict[str, list[Any]]()
        if job.has(ITEMS):
            for row in rows_in(Table(job.folder(ITEMS), ["id", "matches"]).take(iter, ids)):
                matches.setdefault(row["id"], []).extend(row["matches"] or ())
        batches = projected_features(job, detectors.preprocessing, True).take(iter, ids, job.scratch)
        joined = (one.append_column("matches", pa.array(map(matches.get, one["id"].to_pylist()))) for one in batches)
        found |= moments_in(pairs, detectors, combine, joined)
    add_pictures(job, found, display)
    return found


def add_pictures(job: Job, moments: Moments, display: bool) -> None:
    """Gives each moment the `thumbnail` that is nearest to its time, and its `file`."""
    columns = _by_item(moments)
    if job.has(KEYFRAMES):
        keyframes = Table(job.folder(KEYFRAMES), ["id", "time", "thumbnail", "file"], 2048)
        for row in rows_in(keyframes.take(iter, pa.array(list(columns), pa.string()))):
            for moment in (moments[row["id"], column] for column in columns[row["id"]]):
                if (distance := abs((row["time"] or 0) - (moment["time"] or 0))) < moment.get("distance", np.inf):
                    moment.update(distance=distance, thumbnail=row["thumbnail"], file=row["file"].removeprefix("file:"))
    elif display and (folder := job.read(PICTURES)):
        for item, uri in pictures_of(folder, columns):
            with suppress(BrokenFile):
                if picture := still(io.BytesIO(folder.at(uri).read())):
                    shown = {"thumbnail": thumbnail(picture), "file": uri.removeprefix("file:")}
                    for column in columns[item]:
                        moments[item, column] |= shown


def moments_in(pairs: Pairs, detectors: Detectors, combine: Combine | None, batches: Batches) -> Moments:
    """Finds the pairs' moments in batches of timelines, with any `matches`. Other items in them are skipped."""
    found, columns_of = {}, _by_item(pairs)
    for rows, ids, _, matches, _ in items_in(detectors, batches):
        for at in np.flatnonzero(~np.isnan(rows.spans[rows.starts[:-1], 0])):
            if columns := columns_of.get(item := ids[at].as_py()):
                segments, mentions = rows.take(np.array([at])), mentions_in(matches and matches[at].as_py())
                scored = segment_probabilities(detectors if combine else detectors.only(columns), segments, mentions)
                for column, probabilities in zip(columns, [combine(scored)] if combine else scored.T, strict=True):
                    found[item, column] = bags.moment(probabilities, segments.spans)._asdict()
    return found


def _by_item(pairs: Pairs) -> dict[str, list[int]]:
    columns: dict[str, list[int]] = {}
    for item, column in pairs:
        columns.setdefault(item, []).append(column)
    return columns


def picture_files(folder: StoragePath) -> Iterator[tuple[tuple[str, str], str]]:
    """Yields the two ids that each image may belong to (its name with and without extension), and its URI."""
    for uri, size, _, kind in entries(folder):
        if kind in IMAGES and size:
            yield (name := uri.rpartition("/")[2], name.rpartition(".")[0]), uri


def pictures_of(folder: StoragePath, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields the id and the URI of each image that belongs to one of these items."""
    for names, uri in picture_files(folder):
        if item := next((name for name in names if name in ids), None):
            yield item, uri
