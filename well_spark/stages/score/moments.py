"""Finds the moments at which some stored videos show a concept or meet a query, and a thumbnail of the best one."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.dataframes.cluster import Batches, rows_in
from well_spark.dataframes.scoring import items_in
from well_spark.inputs.listing import entries
from well_spark.learning.video import bags
from well_spark.learning.video.occurrences import Presence
from well_spark.media import IMAGES
from well_spark.media.pictures import BrokenFile, still, thumbnail
from well_spark.model.decisions import Items
from well_spark.model.detectors import Detectors
from well_spark.model.timelines import described, timelines
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.pool.stage import TIMELINES
from well_spark.stages.score.items import look_up_items
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table
from well_spark.text.query import Query

Pairs = Collection[tuple[str, int]]  # an id and a detector's column; with a `Query`, the column is 0
Moments = dict[tuple[str, int], dict[str, Any]]


def best_moments(
    job: Job, pairs: Pairs, detectors: Detectors, display: bool = False, human_labels: StoragePath | None = None
) -> Moments:
    """As `moments_of`, with the `thumbnail, file` of media. The config's `pictures` are searched only for `display`."""
    add_pictures(job, found := moments_of(job, pairs, detectors, None, human_labels), display)
    return found


def moments_of(
    job: Job, pairs: Pairs, detectors: Detectors, query: Query | None, human_labels: StoragePath | None
) -> Moments:
    """As `moments_in`, for a few pairs whose timelines are yet to be read."""
    ids = pa.array(list(_by_item(pairs)), pa.string())
    batches = look_up_items(job, detectors, human_labels, ids, True) if job.has(TIMELINES) and pairs else iter(())
    return moments_in(pairs, detectors, query, batches)


def moments_in(pairs: Pairs, detectors: Detectors, query: Query | None, batches: Batches) -> Moments:
    """Returns each pair's best `time, start, end`, all of its `moments`, and the video's `length` in seconds.

    The batches are those of `timelines_for`, with any text and human labels. Other items in them are skipped.
    """
    found, columns_of = {pair: described(None) | {"length": None} for pair in pairs}, _by_item(pairs)
    for videos, whole in videos_in(detectors, batches):
        ids = videos.id.to_pylist()
        wanted = {at: query.columns if query else columns_of[item] for at, item in enumerate(ids) if item in columns_of}
        for at, present in timelines(detectors, videos, whole, wanted):
            for column in columns_of[ids[at]]:
                own = _of_query(query, present) if query else present[column]
                found[ids[at], column] = described(own) | {"length": round(float(own.spans.max()), 3)}
    return found


def videos_in(detectors: Detectors, batches: Batches) -> Iterator[tuple[Items, bags.Bags]]:
    """Unpacks the batches of `timelines_for` into items, and the rows by which those are tagged as a whole."""
    for batch in batches:
        pooled = None
        if "pooled" in batch.schema.names:
            pooled = items_in(detectors, iter([pa.record_batch({"vector": batch["pooled"]})]))
        for videos in items_in(detectors, iter([batch])):
            yield videos, (next(pooled) if pooled else videos).rows


def _of_query(query: Query, present: Mapping[int, Presence]) -> Presence:
    """A query occurs where its logic holds for the occurrences of its concepts."""
    holds = query.probability({column: one.occurs.astype(float) for column, one in present.items()})
    probabilities = query.probability({column: one.probabilities for column, one in present.items()})
    return Presence(holds > 0.5, probabilities, present[query.columns[0]].spans)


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
