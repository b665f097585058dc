"""Writes what an output of format 1 lacks: its items' captions, and its videos' timelines.

Each step is one commit that only adds, so a kill loses nothing. `well_spark.model.migration` has the rest.
"""

from typing import Any

from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Job
from well_spark.core.formats import FORMAT_VERSION
from well_spark.model.migration import OBSOLETE
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.match.items import ITEMS, METADATA, read_items, scan
from well_spark.stages.pool.stage import FEATURE_INPUTS, FEATURES, TIMELINES, read_feature_input, timeline_counts
from well_spark.stages.pool.writing import write_timelines
from well_spark.storage.manifest import Manifest
from well_spark.storage.output import Output
from well_spark.storage.tables import read_table
from well_spark.text.matcher import Matcher


def tables_to_migrate(job: Job) -> list[Artefact[Any]]:
    old = [one for one in (ITEMS, FEATURES) if job.has(one) and job.manifest(one).format_version == 1]
    has_videos = FEATURES in old and job.has(KEYFRAMES) and job.about(FEATURES).keyframes > job.about(FEATURES).items
    return [one for one in old if one is ITEMS or has_videos]


def migrate(job: Job) -> None:
    for table in tables_to_migrate(job):
        manifest = job.manifest(table).model_copy(update={"format_version": FORMAT_VERSION})
        if table is ITEMS:
            _add_captions(job, manifest)
        else:
            _add_timelines(job, manifest)


def remove_obsolete(output: Output) -> None:
    """Removes the caches of earlier releases. The caller must hold the lock."""
    for name in OBSOLETE:
        output.remove(name)


def _add_captions(job: Job, manifest: Manifest) -> None:
    draft = job.scratch.new()
    rows = scan(read_items(job, job.read(METADATA).listed), Matcher([], job.config.match.fields.model_dump()))
    captions = rows.groupBy("id").agg(F.max("title").alias("title"), F.max("text").alias("text"))
    job.table(ITEMS).join(captions, "id", "left").write.parquet((draft / "batch=b0").uri)
    job.output.commit(draft, ITEMS.name, manifest)


def _add_timelines(job: Job, manifest: Manifest) -> None:
    draft, inputs = job.scratch.new(), job.read(FEATURE_INPUTS)
    keyframes = [read_feature_input(job, one, len(inputs) > 1) for one in inputs]
    write_timelines(keyframes, job.scratch.new(), draft / "batch=b0")
    details = timeline_counts(read_table(draft), []).model_dump()
    job.output.commit(draft, TIMELINES.name, Manifest(key=manifest.key, details=details))
    manifest.details["is_timed"] = True
    job.output.commit(job.scratch.new(), FEATURES.name, manifest, [])
