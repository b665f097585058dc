"""For `check`: how many segments `extract` will encode and how long that takes, from a timed sample of the files."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Job
from well_spark.artefacts.updates import INDEX
from well_spark.dataframes import cluster
from well_spark.media import IMAGES, SOUNDS, VIDEOS
from well_spark.stages.ingest.encoding import Holder, files_in
from well_spark.stages.ingest.extract import KEYFRAMES, for_tasks, holders_of, slots_of, stamped_files, task_of
from well_spark.stages.ingest.models import choose_models
from well_spark.storage.tables import read_table

if TYPE_CHECKING:
    from well_spark.media.models import Models
    from well_spark.media.segments import File

_MEDIA = {"images": IMAGES, "videos": VIDEOS, "sounds": SOUNDS}
_SAMPLED = {"images": 32, "videos": 6, "sounds": 6}
_MOST_SEGMENTS = 8  # of one sampled file
# Of a sample: its bytes, the segments that its whole files would give, and those that were encoded in so many seconds.
_TIMED = pa.schema(
    {"medium": pa.string(), "problem": pa.string()}
    | dict.fromkeys(("files", "bytes", "segments", "encoded", "seconds"), pa.float64())
)


def extract_effort(job: Job, stored: Job) -> str:
    """`job` has today's list of files, and `stored` the output's own keyframes, whose files are not encoded again."""
    earlier = stored.about(KEYFRAMES) if stored.has(KEYFRAMES) else None
    models = choose_models(job, earlier)
    files = stamped_files(job, models)
    if earlier and earlier.extraction == models.extraction and not job.config.redo:
        files = files.join(read_table(stored.folder(KEYFRAMES) / INDEX, "stamp long"), "stamp", "anti")
    medium = F.coalesce(*(F.when(F.col("kind").isin(*kinds), name) for name, kinds in _MEDIA.items()))
    files = job.scratch.stage(files.withColumn("medium", medium))
    if not (totals := {row[0]: row[1:] for row in files.groupBy("medium").agg(F.count("*"), F.sum("bytes")).collect()}):
        return "All files are encoded already."

    rank = F.row_number().over(Window.partitionBy("medium").orderBy(F.xxhash64("id")))
    wanted = F.coalesce(*(F.when(F.col("medium") == name, count) for name, count in _SAMPLED.items()))
    sample = files.withColumn("rank", rank).where(F.col("rank") <= wanted)
    holders, task = for_tasks(job, holders_of(job, sample), 1).coalesce(1), task_of(job, models)
    timed = holders.mapInArrow(lambda rows: task.run(rows, _timed, _TIMED), from_arrow_schema(_TIMED))
    segments = seconds = 0.0
    for row in timed.where("encoded > 0").groupBy("medium").sum().toDF("medium", *_TIMED.names[2:]).collect():
        count, size = totals[row.medium]
        # A longer video or sound has more bytes.
        own = row.segments * (count / row.files if row.medium == "images" else size / row.bytes)
        segments, seconds = segments + own, seconds + own * row.seconds / row.encoded
    count = sum(count for count, _ in totals.values())
    if not segments:
        return f"{count:,} files are to be encoded, but none of a sample of them could be read."
    slots = slots_of(job)
    return (
        f"{count:,} files give about {_rounded(segments):,} segments to encode, which takes about "
        f"{_duration(seconds / slots)} with {slots:,} tasks at once. This is projected from a few files."
    )


def _timed(models: "Models", holders: Iterator[Holder]) -> cluster.Batches:
    """Runs in a task."""
    from well_spark.media.segments import Reader

    def medium_of(file: "File") -> str:
        return next(name for name, kinds in _MEDIA.items() if file.owner["kind"] in kinds)

    for medium, own in groupby(sorted(files_in(holders), key=medium_of), medium_of):
        files, reader = [*own], Reader(models, with_thumbnails=True, most_segments=_MOST_SEGMENTS)
        list(reader.segments(files[:1]))  # loads the models
        started = time.monotonic()
        found = [(one.file, one.keyframe.end) for one in reader.segments(files) if one.keyframe]
        row: dict[str, Any] = {"medium": medium, "encoded": len(found), "seconds": time.monotonic() - started}
        row |= {"files": len(files), "bytes": sum(file.owner["bytes"] for file in files)}
        by_file = ((file, [end for _, end in ends]) for file, ends in groupby(found, lambda pair: pair[0]))
        row["segments"] = sum(len(ends) * _times_longer(file, ends) for file, ends in by_file)
        yield pa.RecordBatch.from_pylist([row], _TIMED)


def _times_longer(file: "File", ends: list[Any]) -> float:
    """Than the part of it that was encoded."""
    import av

    from well_spark.media.decoding import opened

    if len(ends) == _MOST_SEGMENTS:
        with suppress(av.FFmpegError), file.open() as content, opened(content) as container:
            return max(1, (container.duration or 0) / av.time_base / ends[-1])
    return 1


def _rounded(count: float) -> int:
    return round(float(f"{count:.2g}"))


def _duration(seconds: float) -> str:
    unit, length = ("seconds", 1) if seconds < 100 else ("minutes", 60) if seconds < 6000 else ("hours", 3600)
    return f"{max(2, _rounded(seconds / length)):,} {unit}"
