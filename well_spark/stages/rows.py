"""Each item's rows after the shared step, stored once as float16. A picture is a video of one segment."""

from dataclasses import replace

from pydantic import BaseModel

from well_spark.learning.shared import Shared
from well_spark.learning.timelines import MOST_VALUES
from well_spark.spark.features import projecting
from well_spark.stages.job import Artefact, Build, Job
from well_spark.stages.pool.stage import DIGESTS, FEATURES, TIMELINES, raw_table, source_of
from well_spark.stages.sources import STORED_DETECTORS
from well_spark.stages.train.background import BACKGROUND, load_shared
from well_spark.stages.updates import Update
from well_spark.storage.tables import Table
from well_spark.storage.task_files import write_in_tasks


class Projected(BaseModel):
    shared: str  # its digest
    source: str


def _fits_features(job: Job) -> bool:
    if stored := job.read(STORED_DETECTORS):
        return stored.catalogue.features.widths == job.about(FEATURES).provenance.widths
    return job.has(BACKGROUND) and job.about(BACKGROUND).widths == job.about(FEATURES).provenance.widths


def _project(job: Build[Projected]) -> Projected:
    stored = job.read(STORED_DETECTORS)
    shared, is_timed = (
        (stored.shared, stored.on_segments) if stored else (load_shared(job), job.about(BACKGROUND).is_timed)
    )
    made = Projected(shared=shared.digest, source=(source := source_of(job, is_timed)).name)
    update = Update(
        job, job.table(source, DIGESTS).withColumnRenamed("digest", "stamp"), job.draft, made == job.earlier
    )
    table = _projected(job, source, shared)
    with job.work.on(update.size, "items"):
        write_in_tasks(lambda write, schema: table.scan(write, schema, update.ids), job.scratch.new(), job.draft)
    return made


ROWS = Artefact(
    "_work/rows",
    None,
    _project,
    Projected,
    parts=(FEATURES, TIMELINES, BACKGROUND, STORED_DETECTORS),
    when=_fits_features,
)


def _projected(job: Job, source: Artefact, shared: Shared, segments: int = MOST_VALUES) -> Table:
    width = job.about(FEATURES).provenance.width
    return replace(raw_table(job, source), prepare=projecting(width, shared.apply, segments))


def rows_of(job: Job, shared: Shared, is_timed: bool, segments: int = MOST_VALUES) -> Table:
    """Batches of `id, vector`, with at most so many `segments` an item. Where none are stored, they are made anew."""
    source = source_of(job, is_timed)
    longest = job.about(TIMELINES).longest if source is TIMELINES else 1
    is_current = job.has(ROWS) and job.manifest(ROWS).needs.get(source.name) == job.manifest(source).key
    if is_current and longest <= segments and job.about(ROWS) == Projected(shared=shared.digest, source=source.name):
        return Table(job.folder(ROWS), ["id", "vector"], longest * shared.dimensions)
    return _projected(job, source, shared, segments)
