"""extract: from video and image files to their keyframes' features."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.config.schema import ExtractConfig
from well_spark.errors import InputError
from well_spark.formats import fingerprint
from well_spark.media import IMAGES, VIDEOS, require_extra
from well_spark.provenance import Extraction
from well_spark.spark import cluster
from well_spark.stages.job import Job
from well_spark.stages.match.speech import owners_of, subtitle_folders
from well_spark.stages.models import Models, choose_models, ship
from well_spark.storage.inputs.listing import SIDECAR, as_one
from well_spark.storage.inputs.media import list_media
from well_spark.storage.inputs.subtitles import list_subtitles
from well_spark.storage.inputs.whole_files import dealt, open_file
from well_spark.storage.keyframes import NAME, SCHEMA, KeyframeTable
from well_spark.storage.manifest import Manifest
from well_spark.storage.set_aside import keep_bad_rows
from well_spark.storage.wide_rows import size_batches

_FILES_A_CORE, _BYTES_A_CORE, _MOST_FILES = 2000, 2e9, 50_000  # in one durable batch
_FILES_A_TASK, _BYTES_A_TASK = 48, 1e8
_ROWS_AT_ONCE = 64
_RESULT = SCHEMA.append(pa.field("problem", pa.string()))


def extract(job: Job) -> Manifest:
    if job.config.media is None:
        raise job.config.missing("media", "extraction")
    require_extra()
    settings, folder = job.config.extract, job.session.at(job.config.media.path)
    models = choose_models(job, as_one(folder, VIDEOS) is not None)
    listed = [as_one(folder, {*VIDEOS, *IMAGES, SIDECAR}), *(subtitle_folders(job) if models.transcriber else [])]
    made = models.made.identity, *(one and one.name for one in (models.encoder, models.listener, models.transcriber))
    seen = fingerprint(
        made,
        [one and one.checksum for one in (models.listener, models.transcriber)],
        [one and one.stamp for one in listed],
    )
    earlier = job.output.manifest(NAME)
    if earlier and earlier.details.get("seen") == seen and (current := job.output.current(NAME, earlier.key)):
        return current
    files, notes = list_media(folder, job.output)
    files = _with_sound(job, files, models)
    key = fingerprint(made, files.agg(F.count("*"), F.bit_xor("stamp")).collect())
    if current := job.output.current(NAME, key):
        current.details["seen"] = seen
        job.output.write_manifest(NAME, current)
        return current

    sound = models.listener and {"encoder": models.listener.name, "checksum": models.listener.checksum}
    described = {"encoder": models.encoder.name, "extraction": models.made.model_dump(), "sound": sound}
    table = KeyframeTable(job.output, fingerprint(models.made.identity), described)
    table.keep_only(files)
    # Broken files count as new each time: they fail at once, and the fault may have been a passing one.
    new = job.output.stage(files.join(table.rows(), "stamp", "anti"))
    sent = [one and ship(job, one) for one in (models.encoder, models.listener, models.transcriber)]
    broken = _extract_new(job, new, table, Task(sent, models.made, settings), folder.is_local)
    outcomes = files.join(broken, "stamp", "left").select("file", F.col("id").alias("raw"), "problem")
    report = keep_bad_rows(outcomes, "media", job.output, settings.max_set_aside)
    if not report.facts["media_rows"]:
        raise InputError(f"{report.notes[0]} No file is left.")
    report.key, report.fresh, report.details = key, True, {"seen": seen}
    report.notes += notes + models.notes
    report.facts["files_read"] = new.count()
    report.absorb(_census(table.rows()))
    table.seal(report)
    return report


def _with_sound(job: Job, files: DataFrame, models: Models) -> DataFrame:
    """Adds `has_subtitles`. A video's stamp also changes with what is done with its sound."""
    files = files.withColumn("has_subtitles", F.lit(False))
    stamp, is_video = F.col("stamp"), F.col("is_video")
    if models.listener:
        stamp = F.when(is_video, F.xxhash64(stamp, F.lit(models.listener.checksum))).otherwise(stamp)
    if models.transcriber:
        for folder in subtitle_folders(job):
            found = list_subtitles(folder.path, owners_of(files), job.output).groupBy("id").count()
            files = (
                files.join(found, "id", "left")
                .withColumn("has_subtitles", F.expr("has_subtitles or count is not null"))
                .drop("count")
            )
        stamp = F.when(
            is_video & ~F.col("has_subtitles"), F.xxhash64(stamp, F.lit(models.transcriber.checksum))
        ).otherwise(stamp)
    return files.withColumn("stamp", stamp)


def _census(keyframes: DataFrame) -> Manifest:
    counts = {"keyframes": "*", "timed_keyframes": "time", "keyframes_with_sound": "sound", "damaged": "damage"}
    example = F.min(F.when(F.col("damage").isNotNull(), F.concat_ws(": ", "file", "damage")))
    *found, example = keyframes.agg(*map(F.count, counts.values()), example).collect()[0]
    report = Manifest(facts=dict(zip(counts, found, strict=True)))
    if example:
        report.notes.append(
            f"{report.facts['damaged']:,.0f} videos are damaged, and gave the part that could be read, "
            f"such as {example.removeprefix('file:')}. The keyframes' column `damage` names them."
        )
    return report


def _extract_new(job: Job, new: DataFrame, table: KeyframeTable, task: "Task", is_local: bool) -> DataFrame:
    """Returns `stamp, problem` of the files that could not be read."""
    spark, cores = job.spark, cluster.cores(job.spark)
    count, size = new.agg(F.count("*"), F.coalesce(F.sum("bytes"), F.lit(0))).collect()[0]
    batches = math.ceil(max(count / min(_MOST_FILES, cores * _FILES_A_CORE), min(count, size / cores / _BYTES_A_CORE)))
    broken, started = job.output.scratch(), time.monotonic()
    for at in range(batches):
        # Short tasks end together, and tell how far the stage has come.
        tasks = math.ceil(max(count / _FILES_A_TASK, min(count, size / _BYTES_A_TASK)) / batches)
        files = dealt(new.where(F.pmod("stamp", F.lit(batches)) == at), is_local, tasks)
        with job.work.on(count, "files"):
            job.work.before, job.work.size, job.work.started = at * count / batches, count / batches, started
            results = job.output.stage(files.mapInArrow(task.run, from_arrow_schema(_RESULT)))
        size_batches(spark, 4096)
        results.where("problem is not null").select("stamp", "problem").write.mode("append").parquet(broken.uri)
        if not (good := results.where("problem is null").drop("problem")).isEmpty():
            table.add(good)
    broken.make_folder()
    return spark.read.schema("stamp long, problem string").parquet(broken.literal)


@dataclass(frozen=True)
class Task:
    models: list[cluster.Sent | None]  # of pictures, sound and speech
    made: Extraction
    settings: ExtractConfig

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = self._rows(row for batch in batches for row in batch.to_pylist())
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            yield pa.RecordBatch.from_pylist(some, _RESULT)

    def _rows(self, files: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        if (first := next(files, None)) is None:  # PyTorch is slow to import
            return
        require_extra()
        from well_spark.media.encoder import best_device, use_threads
        from well_spark.media.pictures import thumbnail
        from well_spark.media.segments import File, Reader

        context, settings = TaskContext.get(), self.settings
        assert context is not None
        assigned = context.resources().get("gpu")
        device = "cpu" if settings.device == "cpu" else best_device(assigned.addresses[0] if assigned else "0")
        use_threads(max(1, int(context.cpus())))
        encoder, listener, transcriber = (model and model.path() for model in self.models)
        reader = Reader(self.made, device, str(encoder), listener, transcriber, settings.exact, settings.batch)
        opened = (
            File(row["file"], partial(open_file, row), row["has_subtitles"], row) for row in chain([first], files)
        )
        for file, keyframe, problem, sound, speech, features in reader.segments(opened):
            row = file.owner | {"problem": problem, "features": features, "sound": sound}
            if keyframe:
                row |= keyframe._asdict() | {"thumbnail": thumbnail(keyframe.picture), "picture": None}
            yield row | {"speech": [cue._asdict() for cue in speech] if speech else None}
