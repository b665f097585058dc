"""Items that are taken down. Every stage skips them, whatever the inputs hold."""

import uuid

import pyarrow as pa
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.updates import id_hash, is_gone
from well_spark.inputs.columns import EXCLUDE
from well_spark.stages.ingest.files import EXCLUDE_FILES, FILES, TAKEN_DOWN, with_item_ids
from well_spark.storage.tables import are_few, as_frame, count_rows, narrow_rows, read_table


class Excluded(BaseModel):
    epoch: str  # changes when an id leaves the list. Its file is unknown, so all files are read again


def _make(job: Build[Excluded]) -> Excluded:
    rows = job.read(EXCLUDE_FILES).rows(EXCLUDE)
    job.set_aside(rows, "exclude", 0)
    of_files = read_table(job.folder(FILES) / TAKEN_DOWN, "id_hash long") if job.has(FILES) else None
    hashes = rows.select(id_hash()).union(of_files or with_item_ids(job, rows).select(id_hash())).distinct()
    hashes.write.parquet(job.draft.uri)
    job.facts["excluded"] = count_rows(job.draft.files())
    if job.earlier and job.table(EXCLUDED).join(hashes, "id_hash", "anti").isEmpty():
        return job.earlier
    return Excluded(epoch=uuid.uuid4().hex)


EXCLUDED: Artefact[Excluded] = Artefact(
    "_work/exclude", None, _make, Excluded, ("media.path",), (EXCLUDE_FILES, FILES), when=lambda job: job.config.exclude
)


def epoch_of(job: Job) -> str | None:
    return job.about(EXCLUDED).epoch if job.has(EXCLUDED) else None


def excluded(job: Job) -> list[pa.Table | DataFrame]:
    """The `id_hash` of the excluded items, if there is a list, as `drop_rows` takes them."""
    if not job.has(EXCLUDED):
        return []
    files = job.folder(EXCLUDED).files()
    return [narrow_rows(files, pa.schema({"id_hash": pa.int64()})) if are_few(files) else job.table(EXCLUDED)]


def allowed(job: Job, rows: DataFrame, how: str = "anti") -> DataFrame:
    """Drops the rows of excluded items. With `how="semi"`, it keeps only those."""
    if not job.has(EXCLUDED):
        return rows
    return rows.join(F.broadcast(hashes := job.table(EXCLUDED)), F.xxhash64("id") == hashes["id_hash"], how)


def is_any_excluded(job: Job, ids: pa.Array) -> bool:
    gone = excluded(job)
    if all(isinstance(one, pa.Table) for one in gone):
        return bool(is_gone(pa.table({"id": ids}), gone).any())
    return not allowed(job, as_frame(job.spark, ids), "semi").isEmpty()
