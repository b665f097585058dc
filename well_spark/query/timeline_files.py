"""Writes exported occurrences as a folder with a file for each video."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import IO

import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError, RunError, how_to_install
from well_spark.dataframes.cluster import Batches, rows_in
from well_spark.inputs.media import open_member
from well_spark.query.signed_folder import SIGNATURE, SignedFolder
from well_spark.query.timeline_formats import FALLBACK_RATE, FORMATS, Clock, Occurrence, Video, timecode_rate
from well_spark.stages.ingest.files import FILES
from well_spark.storage.tables import Table

_VIDEOS_AT_ONCE = 4096
_MOST_FETCHED = 2**27  # bytes of a file that can only be read whole
_NEEDS = {".otio": ["opentimelineio"], ".edl": ["opentimelineio", "otio_cmx3600_adapter"]}


def folder_of(target: Path) -> Path:
    """Returns the folder that the target's stem names, once it is sure that the files can be written."""
    if lacking := [name for name in _NEEDS.get(target.suffix.lower(), ()) if not find_spec(name)]:
        raise RunError(f"Writing {target.suffix} files needs {', '.join(lacking)}. {how_to_install('media')}")
    if (folder := target.with_suffix("")).exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file, but {target.name} names a folder with a file for each video. Rename one."
        )
    return folder


def write_timelines(job: Job, target: Path, moments: Batches) -> str:
    """Returns a summary. A video without an occurrence gets no file."""
    kind, done = target.suffix.lower(), Counter[str]()
    videos = _videos(moments)
    with SignedFolder(folder_of(target), kind) as folder:
        while some := list(islice(videos, _VIDEOS_AT_ONCE)):
            clocks = _clocks(job, some) if kind in _NEEDS else {}
            for video in some:
                clock = clocks.get(video.id)
                if folder.add(video.id, FORMATS[kind](video, clock or Clock(), SIGNATURE)):
                    done.update(files=1, moments=len(video.occurrences), unread=kind in _NEEDS and not clock)
                    done["odd"] += bool(kind == ".edl" and clock and not timecode_rate(clock.rate))
                else:
                    done["left"] += 1
    fallback = f"so their timecodes count {FALLBACK_RATE:g} frames a second"
    remarks = {
        "left": "have an edited file or another program's there, which was left as it is",
        "unread": f"have no video file that can be read here, {fallback}",
        "odd": f"have a frame rate that an EDL cannot count, {fallback}",
    }
    said = "".join(f". {done[key]:,} videos {remark}" for key, remark in remarks.items() if done[key])
    return f"Wrote {done['moments']:,} moments as {done['files']:,} {kind} files to {folder.path}{said}"


def _videos(moments: Batches) -> Iterator[Video]:
    for (item, file), rows in groupby(rows_in(moments), itemgetter("id", "file")):
        yield Video(item, file, [Occurrence(*itemgetter(*Occurrence._fields)(row)) for row in rows])


def _clocks(job: Job, videos: Sequence[Video]) -> dict[str, Clock]:
    """Reads the headers of those videos that can be reached, since no table has their frame rates."""
    if not (job.has(FILES) and find_spec("av")):
        return {}
    files, found = {video.file: video.id for video in videos}, {}
    table = Table(job.folder(FILES), ["id", "file", "holder", "holder_bytes", "offset", "bytes"])
    for row in rows_in(table.take(iter, pa.array(files.values(), pa.string()))):
        item = files.get(row["file"].removeprefix("file:"))
        if item is None or row["holder_bytes"] is None:  # a table's cell has no file
            continue
        if (holder := job.session.at(row["holder"])).arrow or row["holder_bytes"] <= _MOST_FETCHED:
            with suppress(OSError), holder.open() as whole:
                if clock := _clock(whole if row["offset"] is None else open_member(whole, row["offset"], row["bytes"])):
                    found[item] = clock
    return found


def _clock(file: IO[bytes]) -> Clock | None:
    import av  # it needs the `media` extra

    from well_spark.media.decoding import opened, video_stream

    with suppress(av.FFmpegError), opened(file) as container:
        if (stream := video_stream(container)) and (rate := stream.guessed_rate or stream.average_rate):
            described = [*(one.metadata for one in container.streams), container.metadata]
            return Clock(float(rate), next((one["timecode"] for one in described if "timecode" in one), None))
    return None
