"""The order of work in the candidates stage."""

import time

from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Nothing
from well_spark.candidates.instances import BAG_FILES, LINK_FILES, keyframe_instances, listed_instances
from well_spark.dataframes.cluster import job_group
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURE_INPUTS, FEATURES
from well_spark.storage.wide_rows import size_batches

_MODEL = "_model"  # within the assignments, until it has a folder of its own


class Learned(BaseModel):
    history: list[dict[str, float]]
    finished_at: int


def _assign(job: Build[Learned]) -> Learned:
    from well_spark.candidates.rounds import learn_candidates  # slow to import, and most runs have no use for it

    settings = job.config.candidates
    assert settings
    bags, width = job.read(BAG_FILES), job.about(FEATURES).provenance.width
    instances = listed_instances(job, settings, bags) if bags.files else keyframe_instances(job)
    size_batches(job.spark, width)
    with job_group(job.spark) as group:
        learned = learn_candidates(group, instances, width, settings, job.config.seed)
        learned.assignments.drop("keyframe" if bags.files else "bag").write.parquet(job.draft.uri)
    for name, content in learned.files.items():
        (job.draft / _MODEL / name).write(content)
    job.facts |= learned.facts
    return Learned(history=learned.history, finished_at=int(time.time() * 1000))


def _copy_model(job: Build[Nothing]) -> Nothing:
    (job.folder(ASSIGNMENTS) / _MODEL).copy_to(job.draft)
    return Nothing()


ASSIGNMENTS = Artefact(
    "assignments",
    "candidates",
    _assign,
    Learned,
    made_from=(FEATURES, FEATURE_INPUTS, EXCLUDED, BAG_FILES, LINK_FILES, ITEMS, "candidates", "seed"),
    tuning=("max_set_aside",),
    optional=(LABELS,),
)
CANDIDATES_MODEL = Artefact("candidates_model", "candidates", _copy_model, Nothing, (ASSIGNMENTS,))
