"""Gives the metadata's rows what is said in their videos, from subtitles or a transcript."""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.errors import InputError
from well_spark.spark.columns import no_common_ids
from well_spark.stages.job import Job
from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.listing import SUBTITLES, as_one, name_of
from well_spark.storage.inputs.media import list_media
from well_spark.storage.inputs.subtitles import list_subtitles, read_subtitles
from well_spark.storage.keyframes import NAME, keyframe_rows
from well_spark.storage.manifest import Manifest
from well_spark.storage.set_aside import keep_bad_rows
from well_spark.text.settings import SPEECH


def subtitle_folders(job: Job) -> list[InputFile]:
    config, session = job.config, job.session
    beside = as_one(session.at(config.media.path), SUBTITLES) if config.media else None
    named = as_one(session.at(config.subtitles.path), SUBTITLES) if config.subtitles else None
    if config.subtitles and not (named or config.extract.transcribe):
        raise InputError(
            f"{config.subtitles.path}: no .vtt or .srt files. Correct `subtitles.path`, or unpack the archive."
        )
    return list({folder.path.uri: folder for folder in (beside, named) if folder}.values())


def speech_key(job: Job) -> list[str]:
    """Empty where nothing is said."""
    stamps = [folder.stamp for folder in subtitle_folders(job)]
    if job.config.media and job.config.extract.transcribe:
        stamps.append(earlier.key if (earlier := job.output.manifest(NAME)) else "")
    return stamps and [*stamps, _encoding(job)]


def owners_of(media: DataFrame) -> DataFrame:
    return media.select(F.explode(F.array(name_of(F.col("stem")), "id")).alias("name"), "id")


def with_speech(job: Job, rows: DataFrame, report: Manifest) -> DataFrame:
    """An item with speech and no row gets one, and so does every media file where there is no other text."""
    config, folders = job.config, subtitle_folders(job)
    transcribed = bool(config.media and config.extract.transcribe and job.output.manifest(NAME))
    if not (folders or transcribed):
        return rows
    rows = job.output.stage(rows)
    owners, is_alone = rows.select(F.col("id").alias("name"), "id"), rows.isEmpty()
    if config.media:
        media = list_media(job.session.at(config.media.path), job.output)[0]
        owners = owners.union(owners_of(media))
        rows = rows.unionByName(media.select("id").distinct(), allowMissingColumns=True) if is_alone else rows
    parts = [keyframe_rows(job.output).select("id", SPEECH).where(F.col(SPEECH).isNotNull())] if transcribed else []
    if folders:
        listed = [(list_subtitles(one.path, owners, job.output), one.path.is_local) for one in folders]
        read = job.output.stage(reduce(DataFrame.union, (read_subtitles(*one, _encoding(job)) for one in listed)))
        report.absorb(keep_bad_rows(read, "subtitles", job.output, config.extract.max_set_aside))
        if config.subtitles and not owners.isEmpty() and read.join(owners, "id", "semi").isEmpty():
            raise no_common_ids(read, config.subtitles.path, owners, "the items")
        parts.append(read.where("problem is null").select("id", SPEECH))
    # Two files may hold the same captions.
    cues = F.sort_array(F.array_distinct(F.flatten(F.collect_list(SPEECH)))).alias(SPEECH)
    return rows.join(reduce(DataFrame.union, parts).groupBy("id").agg(cues).hint("merge"), "id", "full")


def _encoding(job: Job) -> str:
    return job.config.subtitles.encoding if job.config.subtitles else "utf-8"
