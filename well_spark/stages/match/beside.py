"""Adds to the metadata the text of sidecar files and embedded tags, and the speech in videos."""

from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.artefacts.job import Input, Job
from well_spark.artefacts.sources import subtitle_folders
from well_spark.config.sources import SubtitleSource
from well_spark.dataframes.columns import is_test, no_common_ids
from well_spark.inputs.subtitles import list_subtitles, owners_of, read_subtitles
from well_spark.stages.ingest.exclusion import allowed
from well_spark.stages.ingest.extract import KEYFRAMES, SCHEMA
from well_spark.stages.ingest.files import FILES, FOLDER, texts_in, with_item_ids
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.tables import read_table
from well_spark.text.settings import SPEECH, TEXT_FIELDS


class Speech(NamedTuple):
    folders: list[InputFile]  # of subtitles
    named: SubtitleSource | None
    transcripts: StoragePath | None
    stamp: object


def _find(job: Job) -> Speech | None:
    config, folders = job.config, subtitle_folders(job)
    transcribed = job.manifest(KEYFRAMES).key if config.extract.transcribe and job.has(KEYFRAMES) else None
    if not (folders or transcribed):
        return None
    files = [*folders, job.read(FOLDER)[1] if config.media else None]
    stamp = [one and one.stamp for one in files], config.subtitles, transcribed
    return Speech(folders, config.subtitles, job.folder(KEYFRAMES) if transcribed else None, stamp)


SUBTITLES = Input("subtitles", _find, lambda found: found and found.stamp)


def joins_files(job: Job) -> bool:
    """Whether a row may depend on more than its own metadata file."""
    return bool(job.read(SUBTITLES) or (job.has(FILES) and (job.about(FILES).has_text or job.about(FILES).has_names)))


def with_beside(job: Job, rows: DataFrame) -> DataFrame:
    """Adds that text. An item with such text and no row gets a row, as does every media file if there is no table."""
    rows = with_item_ids(job, rows.withColumn("typed", F.col("id")))
    if not joins_files(job):
        return rows
    if job.has(FILES) and job.about(FILES).has_names:  # a copy of a test item is one too
        copies = Window.partitionBy("id")
        is_copy = (F.min("typed").over(copies) != F.max("typed").over(copies)) & F.max(is_test()).over(copies)
        rows = rows.withColumn("split", F.when(is_copy, "test").otherwise(F.col("split")))
    rows, parts = job.scratch.stage(rows), []
    owners = rows.selectExpr("id name", "id", "string(null) folder", "string(null) path")
    if job.has(FILES):
        files = job.table(FILES).where("id is not null")
        owners = owners.union(owners_of(files))
        if rows.isEmpty():
            rows = rows.unionByName(files.select("id").distinct(), allowMissingColumns=True)
        if job.about(FILES).has_text:
            parts.append((texts := texts_in(job)).select("id", SPEECH).where(F.size(SPEECH) > 0))
            rows = rows.join(texts.selectExpr("id", *(f"{name} own_{name}" for name in TEXT_FIELDS)), "id", "full")
            for name in TEXT_FIELDS:
                both = F.array_distinct(F.array_compact(F.array(name, f"own_{name}")))
                rows = rows.withColumn(name, F.nullif(F.array_join(both, ", "), F.lit("")))
    if (speech := job.read(SUBTITLES)) and speech.transcripts:
        parts.append(read_table(speech.transcripts, SCHEMA).select("id", SPEECH).where(F.col(SPEECH).isNotNull()))
    if speech and speech.folders:
        encoding = speech.named.encoding if speech.named else "utf-8"
        listed = [(list_subtitles(one.path, owners, job.scratch), one.path.is_local) for one in speech.folders]
        read = reduce(DataFrame.union, (read_subtitles(*one, encoding) for one in listed))
        job.set_aside(read := job.scratch.stage(allowed(job, read)), "subtitles", job.config.extract.max_set_aside)
        if speech.named and not owners.isEmpty() and read.join(owners, "id", "semi").isEmpty():
            raise no_common_ids(read, speech.named.path, owners, "the items")
        parts.append(read.where("problem is null").select("id", SPEECH))
    if not parts:
        return rows
    # Two files may hold the same captions.
    cues = F.sort_array(F.array_distinct(F.flatten(F.collect_list(SPEECH)))).alias(SPEECH)
    return rows.join(reduce(DataFrame.union, parts).groupBy("id").agg(cues).hint("merge"), "id", "full")
