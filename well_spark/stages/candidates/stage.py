"""The order of work in the candidates stage."""

import time
from functools import partial

from well_spark.config.schema import CandidatesConfig
from well_spark.curves import Curves
from well_spark.errors import InputError
from well_spark.formats import fingerprint
from well_spark.spark.cluster import job_group
from well_spark.stages.candidates.instances import keyframe_instances, listed_instances
from well_spark.stages.job import Job
from well_spark.stages.pairs import source_key
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import provenance_of
from well_spark.storage.wide_rows import size_batches


def candidates(job: Job) -> Manifest:
    settings = job.config.candidates
    if settings is None:
        raise InputError("The config has no `candidates`. Add `candidates: {kind: captions, bags: {path: ...}}`.")
    features = job.output.require("features")
    if settings.bags:
        names = source_key(job, settings.bags, "candidates.bags"), source_key(job, settings.links, "candidates.links")
    else:
        names = job.output.require("labels").key, ""
    key = fingerprint(features.key, names, settings, job.config.seed)
    manifest = job.output.build("candidates_model", key, partial(_learn, job, settings, key))
    job.on_trained([Curves("candidates", manifest.details["finished_at"], manifest.details["history"])])
    return manifest


def _learn(job: Job, settings: CandidatesConfig, key: str, folder: Place) -> Manifest:
    from well_spark.spark.candidates.rounds import learn_candidates  # slow to import, and most runs have no use for it

    report, width = Manifest(), provenance_of(job.output).width
    job.output.check_ours("assignments")
    instances = listed_instances(job, settings, settings.bags, report) if settings.bags else keyframe_instances(job)
    size_batches(job.spark, width)
    with job_group(job.spark) as group:
        learned = learn_candidates(group, instances, width, settings, job.config.seed)
        job.output.build_table("assignments", key, learned.assignments.drop("keyframe" if settings.bags else "bag"))
    for name, content in learned.files.items():
        (folder / name).write(content)
    report.facts |= learned.facts
    report.details = {"history": learned.history, "finished_at": int(time.time() * 1000)}
    return report
