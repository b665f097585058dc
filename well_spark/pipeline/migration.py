"""Writes what an output of format 1 lacks: its items' captions, and its videos' timelines.

Each step is one commit that only adds, so a kill loses nothing. `well_spark.model.migration` has the rest.
"""

from typing import Any

from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Job
from well_spark.core.formats import FORMAT_VERSION
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.match.items import ITEMS, METADATA, read_items, scan
from well_spark.stages.pool.stage import FEATURE_INPUTS, FEATURES, TIMELINES, read_feature_input, timeline_counts
from well_spark.stages.pool.writing import write_timelines
from well_spark.storage.manifest import Manifest
from well_spark.storage.tables import read_table
from well_spark.text.matcher import Matcher


def lacking(job: Job) -> list[Artefact[Any]]:
    old = [one for one in (ITEMS, FEATURES) if job.has(one) and job.manifest(one).format_version == 1]
    has_videos = FEATURES in old and job.has(KEYFRAMES) and job.about(FEATURES).keyframes > job.about(FEATURES).items
    return [one for one in old if one is ITEMS or has_videos]


def migrate(job: Job) -> None:
    for artefact in lacking(job):
        draft, manifest = (
            job.scratch.new(),
            job.manifest(artefact).model_copy(update={"format_version": FORMAT_VERSION}),
        )
        if artefact is ITEMS:
            found = scan(read_items(job, job.read(METADATA).listed), Matcher([], job.config.match.fields.model_dump()))
            found = found.groupBy("id").agg(F.max("title").alias("title"), F.max("text").alias("text"))
            job.table(ITEMS).join(found, "id", "left").write.parquet((draft / "batch=b0").uri)
            job.output.commit(draft, ITEMS.name, manifest)
        else:
            kinds = [
                read_feature_input(job, kind, len(job.read(FEATURE_INPUTS)) > 1) for kind in job.read(FEATURE_INPUTS)
            ]
            write_timelines(kinds, job.scratch.new(), draft / "batch=b0")
            details = timeline_counts(read_table(draft), []).model_dump()
            job.output.commit(draft, TIMELINES.name, Manifest(key=manifest.key, details=details))
            manifest.details["is_timed"] = True
            job.output.commit(job.scratch.new(), FEATURES.name, manifest, [])
