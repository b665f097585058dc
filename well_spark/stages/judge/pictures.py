"""Finds the picture that a judge is shown for an item and a concept."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from typing import Any

import pyarrow as pa
from PIL import Image

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import rows_in
from well_spark.inputs.media import open_member
from well_spark.media.pictures import BrokenFile, still
from well_spark.model.detectors import Detectors
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.ingest.files import FILES
from well_spark.stages.judge.answers import permitted, store, stored_in
from well_spark.stages.score.moments import best_moments
from well_spark.stages.score.pictures import Picture, pictures_of
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.lookup import take_rows
from well_spark.storage.tables import Table
from well_spark.text.concepts import name_key

Load = Callable[[], Image.Image | None]  # None for a broken file
_PAIRS_AT_ONCE = 2048
_MOST_FETCHED = 2**26  # bytes of a file that can only be read whole
_CONTENTS = pa.schema({"id": pa.string(), "content": pa.binary(), "is_source": pa.bool_()})


class Pictures:
    """The pictures of some items. `ids` holds the items that have one and are not taken down."""

    def __init__(self, job: Job, ids: Collection[str]) -> None:
        self._job, self._named, wanted = job, dict[str, Picture](), permitted(job, ids)
        if not job.has(KEYFRAMES) and (source := job.read(PICTURES)):
            self._named = dict(pictures_of(source, wanted))
            self.ids = {*self._named}
        else:
            batches = Table(job.folder(KEYFRAMES), ["id"]).take(iter, pa.array(wanted, pa.string()))
            self.ids = {item for batch in batches for item in batch["id"].to_pylist()}

    def require(self, example: str) -> None:
        if not self.ids:
            source = self._job.config.media or self._job.config.pictures
            raise InputError(
                f"{source and source.path}: no picture here is of an item that the judge could be asked about. "
                f'Name each by its item\'s id, as in "{example}.jpg", or remove `judge`.'
            )

    def of(self, pairs: Sequence[tuple[str, str]], detectors: Callable[[], Detectors]) -> Iterator[Load]:
        """Yields a loader for each id and concept. For a video, it loads the keyframe that shows the concept best."""
        if self._named:
            yield from (self._named[item].decoded for item, _ in pairs)
            return
        job, model = self._job, detectors()
        sampling = job.about(KEYFRAMES).extraction.sampling
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = [(item, model.columns[name_key(name)]) for item, name in pairs[start : start + _PAIRS_AT_ONCE]]
            table = Table(job.folder(FILES), ["id", "file", "holder", "holder_bytes", "offset", "bytes"])
            rows = rows_in(table.take(iter, pa.array({item for item, _ in some}, pa.string())))
            files = {row["file"].removeprefix("file:"): row for row in rows}
            moments = best_moments(job, some, model)
            for moment in (moments[pair] for pair in some):
                file = files.get(moment["file"])
                yield partial(
                    _keyframe,
                    job.session.at(file["holder"]) if file and file["holder_bytes"] else None,
                    file,
                    moment,
                    sampling,
                )


def picture_versions(job: Job, known: Mapping[str, str | None]) -> dict[str, str]:
    """Returns the current `Answer.picture` of each item that has a picture. `known` has any earlier ones."""
    found = dict[str, str]()
    if job.has(KEYFRAMES):
        rows = take_rows(job.folder(FILES), _CONTENTS, pa.array(known, pa.string())).sort_by("content")
        for row in (row for row in rows.to_pylist() if row["is_source"] and row["content"]):
            found[row["id"]] = found.get(row["id"], "") + row["content"].hex()
    elif source := job.read(PICTURES):
        for item, picture in pictures_of(source, known):
            if picture.stamp and (earlier := known[item] or "").endswith(f" {picture.stamp}"):
                found[item] = earlier
                continue
            with suppress(OSError), picture.open() as file:
                found[item] = f"{sha256(file.read()).hexdigest()[:32]} {picture.stamp}"
    return found


def forget_changed_pictures(job: Job) -> None:
    """Drops the answers on pictures that were replaced. A picture that is only unreachable keeps its answers."""
    if not (answers := stored_in(job.output.root)):
        return
    current, kept = picture_versions(job, {one.id: one.picture for one in answers}), []
    for one in answers:
        now = current.get(one.id, one.picture)
        if not (one.picture and now) or one.picture.split()[0] == now.split()[0]:
            kept.append(one._replace(picture=now))
    if kept != answers:
        store(job.output, kept)


def _keyframe(holder: StoragePath | None, row: Any, moment: dict[str, Any], sampling: Any) -> Image.Image | None:
    """Decodes the keyframe from the original file. If that is unreachable, the small thumbnail has to do."""
    from well_spark.media.keyframes import keyframes_of

    with suppress(BrokenFile, OSError, StopIteration):
        if holder and (holder.arrow or row["holder_bytes"] <= _MOST_FETCHED):
            with holder.open() as whole:
                file = whole if row["offset"] is None else open_member(whole, row["offset"], row["bytes"])
                with closing(keyframes_of(row["file"], file, sampling)) as frames:
                    return next(one.picture for one in frames if not one.end or one.end > (moment["time"] or 0) + 0.02)
    return still(io.BytesIO(moment["thumbnail"])) if moment["thumbnail"] else None  # a sound has no picture
