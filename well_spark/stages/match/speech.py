"""Gives the metadata's rows what is said in their videos, from subtitles or a transcript."""

from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import SubtitleSource
from well_spark.media import IMAGES, VIDEOS
from well_spark.spark.columns import no_common_ids
from well_spark.stages.exclusion import allowed
from well_spark.stages.extract import KEYFRAMES, SCHEMA
from well_spark.stages.job import Input, Job
from well_spark.stages.sources import subtitle_folders
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.inputs.listing import as_one
from well_spark.storage.inputs.media import list_media
from well_spark.storage.inputs.subtitles import list_subtitles, owners_of, read_subtitles
from well_spark.storage.tables import read_table
from well_spark.text.settings import SPEECH


class Speech(NamedTuple):
    folders: list[InputFile]  # of subtitles
    named: SubtitleSource | None
    media: Place | None
    transcripts: Place | None
    stamp: object


def _find(job: Job) -> Speech | None:
    config, folders = job.config, subtitle_folders(job)
    transcribed = job.manifest(KEYFRAMES).key if config.extract.transcribe and job.has(KEYFRAMES) else None
    if not (folders or transcribed):
        return None
    media = job.session.at(config.media.path) if config.media else None
    files = [*folders, as_one(media, VIDEOS | IMAGES) if media else None]
    stamp = [one and one.stamp for one in files], config.subtitles, transcribed
    return Speech(folders, config.subtitles, media, job.folder(KEYFRAMES) if transcribed else None, stamp)


SUBTITLES = Input("subtitles", _find, lambda found: found and found.stamp)


def with_speech(job: Job, rows: DataFrame) -> DataFrame:
    """An item with speech and no row gets one, and so does every media file where there is no other text."""
    if not (speech := job.read(SUBTITLES)):
        return rows
    rows, parts = job.scratch.stage(rows), []
    owners, is_alone = rows.select(F.col("id").alias("name"), "id"), rows.isEmpty()
    if speech.media:
        media = list_media(speech.media, job.scratch)[0]
        owners = owners.union(owners_of(media))
        rows = rows.unionByName(media.select("id").distinct(), allowMissingColumns=True) if is_alone else rows
    if speech.transcripts:
        parts.append(read_table(speech.transcripts, SCHEMA).select("id", SPEECH).where(F.col(SPEECH).isNotNull()))
    if speech.folders:
        encoding = speech.named.encoding if speech.named else "utf-8"
        listed = [(list_subtitles(one.path, owners, job.scratch), one.path.is_local) for one in speech.folders]
        read = job.scratch.stage(
            allowed(job, reduce(DataFrame.union, (read_subtitles(*one, encoding) for one in listed)))
        )
        job.set_aside(read, "subtitles", job.config.extract.max_set_aside)
        if speech.named and not owners.isEmpty() and read.join(owners, "id", "semi").isEmpty():
            raise no_common_ids(read, speech.named.path, owners, "the items")
        parts.append(read.where("problem is null").select("id", SPEECH))
    # Two files may hold the same captions.
    cues = F.sort_array(F.array_distinct(F.flatten(F.collect_list(SPEECH)))).alias(SPEECH)
    return rows.join(reduce(DataFrame.union, parts).groupBy("id").agg(cues).hint("merge"), "id", "full")
