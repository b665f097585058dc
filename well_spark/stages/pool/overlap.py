"""Joins the items that have features with their metadata, and counts them."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.core.hashing import UPLOAD_KEYS, xxhash64
from well_spark.dataframes.columns import is_test
from well_spark.stages.incremental.changes import as_they_were, touched
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.match.items import ITEMS, take_listed, with_items
from well_spark.stages.pool.stage import FEATURES
from well_spark.storage.lookup import IDS, take_rows
from well_spark.storage.tables import are_few, fits_on_driver

MOST_ITEMS_HERE = 250_000  # up to this many, the driver joins the ids faster than Spark would
_DIGESTS = pa.schema({"id": pa.string(), "digest": pa.int64()})
_SPLITS = pa.schema({"id": pa.string(), "split": pa.string(), "problem": pa.string()})


class Overlap(BaseModel):
    listed: int
    tests: int


def is_small(job: Job) -> bool:
    counts = {FEATURES: job.about(FEATURES).items} | ({ITEMS: job.about(ITEMS).items} if job.has(ITEMS) else {})
    return all(count <= MOST_ITEMS_HERE and fits_on_driver(job.folder(table)) for table, count in counts.items())


def _tally(features: pa.Table, items: pa.Table) -> tuple[int, int]:
    listed = items.filter(pc.field("problem").is_null() & pc.field("id").isin(features["id"].combine_chunks()))
    return len(listed["id"].unique()), len(listed.filter(pc.field("split") == "test")["id"].unique())


def _count(job: Build[Overlap]) -> Overlap:
    ids = None if EXCLUDED.name in job.changed else touched(job, FEATURES, ITEMS)
    if ids is None and not (is_small(job) or all(are_few(job.folder(one).files()) for one in (FEATURES, ITEMS))):
        rows = with_items(job, job.table(FEATURES, "id string"))
        listed, tests = rows.agg(F.count("length"), F.count_if(is_test())).collect()[0]
        return Overlap(listed=listed, tests=tests)
    rows_now = take_rows(job.folder(FEATURES), IDS, ids), take_rows(job.folder(ITEMS), _SPLITS, ids)
    listed, tests = _tally(*rows_now)
    if job.earlier and ids is not None:
        then = _tally(as_they_were(job, FEATURES, rows_now[0]), as_they_were(job, ITEMS, rows_now[1]))
        listed, tests = job.earlier.listed + listed - then[0], job.earlier.tests + tests - then[1]
    return Overlap(listed=listed, tests=tests)


OVERLAP = Artefact("_work/overlap", None, _count, Overlap, parts=(EXCLUDED, FEATURES, ITEMS), when=ITEMS.when)


def take_items_with(job: Job, source: Artefact[Any], ids: pa.Array | None) -> pa.Table:
    """`id, digest, split, length` and UPLOAD_KEYS of the items that have features, read on the driver."""
    rows = take_rows(job.folder(source), _DIGESTS, ids)
    listed = take_listed(job, ids)
    listed = listed.take(pc.index_in(rows["id"], listed["id"].combine_chunks()))
    digest = xxhash64(rows["id"], rows["digest"], listed["digest"])
    return pa.table(
        {"id": rows["id"], "digest": digest, **{name: listed[name] for name in ("split", "length", *UPLOAD_KEYS)}}
    )
