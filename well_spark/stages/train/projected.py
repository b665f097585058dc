"""Each item's rows after the preprocessing, stored once as float16. A picture is a video of one segment."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.sources import STORED_DETECTORS
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.features import projecting
from well_spark.learning.preprocessing.step import Preprocessing
from well_spark.learning.video.bags import starts_of
from well_spark.learning.video.timelines import MOST_VALUES
from well_spark.model.vectors import bags_in, pack
from well_spark.stages.incremental.changes import Update, touched
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.pool.stage import FEATURES, TIMELINES, raw_table, source_of
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_preprocessing
from well_spark.storage.tables import Table, fits_on_driver
from well_spark.storage.task_files import write_here, write_in_tasks

_MOST_PROJECTED_HERE = 2**30  # bytes, which take as long as a Spark job takes to start
_FILE_BYTES = 2**22  # small, so that many tasks can score a small collection


class Projected(BaseModel):
    shared: str  # its digest
    source: str


def _fits_features(job: Job) -> bool:
    if stored := job.read(STORED_DETECTORS):
        return stored.catalogue.features.widths == job.about(FEATURES).provenance.widths
    return job.has(NEGATIVE_SAMPLE) and job.about(NEGATIVE_SAMPLE).widths == job.about(FEATURES).provenance.widths


def _project(job: Build[Projected]) -> Projected:
    stored = job.read(STORED_DETECTORS)
    preprocessing, is_timed = (
        (stored.preprocessing, stored.on_segments)
        if stored
        else (load_preprocessing(job), job.about(NEGATIVE_SAMPLE).is_timed)
    )
    made = Projected(shared=preprocessing.digest, source=(source := source_of(job, is_timed)).name)
    update = Update(job, touched(job, source) if made == job.earlier else None)
    pooled = job.about(FEATURES)
    table = replace(raw_table(job, source), prepare=partial(_flagged, preprocessing, pooled.provenance.width))
    if fits_on_driver(table.folder, _MOST_PROJECTED_HERE):
        write_here(table.take(iter, update.ids), job.draft, size=_FILE_BYTES)
    elif not update.is_idle:
        with job.work.on(pooled.items if update.ids is None else len(update.ids), "items"):
            write_in_tasks(lambda write, schema: table.scan(write, schema, update.ids), job.scratch.new(), job.draft)
    found = [*Table(job.draft, ["id", "is_outlier"]).take(_outliers, None)] if job.draft.files() else []
    count, example = (
        sum(one["count"][0].as_py() for one in found),
        min((one["id"][0].as_py() for one in found), default=""),
    )
    if count:
        job.notes.append(
            f'{count:,} items, such as "{example}", have a feature value far beyond all others. It was kept from '
            "harming the detectors. Check how they were extracted."
        )
    return made


def _outliers(batches: Batches) -> Batches:
    for batch in batches:
        if len(ids := batch["id"].filter(batch["is_outlier"])):
            yield pa.record_batch({"id": [min(ids.to_pylist())], "count": [len(ids)]})


def _flagged(preprocessing: Preprocessing, width: int, batches: Batches) -> Batches:
    for batch in batches:
        items = bags_in(batch, width)
        is_outlier = np.logical_or.reduceat(
            preprocessing.projection.is_outlier(items.rows), starts_of(items.sizes)[:-1]
        )
        vectors = pack(items._replace(rows=preprocessing.apply(items.rows)))
        yield pa.record_batch({"id": batch["id"], "vector": vectors, "is_outlier": is_outlier})


PROJECTED = Artefact(
    "_work/rows",
    None,
    _project,
    Projected,
    parts=(EXCLUDED, FEATURES, TIMELINES, NEGATIVE_SAMPLE, STORED_DETECTORS),
    when=_fits_features,
)


def projected_features(job: Job, preprocessing: Preprocessing, is_timed: bool, segments: int = MOST_VALUES) -> Table:
    """Batches of `id, vector`, with at most so many `segments` an item. Where none are stored, they are made anew."""
    source = source_of(job, is_timed)
    longest = job.about(TIMELINES).longest if source is TIMELINES else 1
    is_current = job.has(PROJECTED) and job.manifest(PROJECTED).needs.get(source.name) == job.manifest(source).key
    if (
        is_current
        and longest <= segments
        and job.about(PROJECTED) == Projected(shared=preprocessing.digest, source=source.name)
    ):
        return Table(job.folder(PROJECTED), ["id", "vector"], longest * preprocessing.dimensions)
    width = job.about(FEATURES).provenance.width
    return replace(raw_table(job, source), prepare=projecting(width, preprocessing.apply, segments))
