"""Finds the items that `exclude` lists and that no run has removed yet. Every query leaves them out."""

import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Job
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import Batches, collect_ids
from well_spark.inputs.columns import EXCLUDE
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.stages.ingest.files import EXCLUDE_FILES, with_item_ids
from well_spark.stages.pool.stage import FEATURES, TIMELINES

NONE = pa.array([], pa.string())


def list_stamp(job: Job) -> str:
    """Fingerprints the list as the runner does. It looks again each time, since a review outlasts edits to it."""
    return fingerprint(None, EXCLUDE_FILES.stamp(EXCLUDE_FILES.find(job)))


def withheld(job: Job) -> pa.Array:
    """Returns their ids. It needs Spark only until a run has applied the list."""
    if not job.config.exclude or _is_applied(job):
        return NONE
    rows, items = EXCLUDE_FILES.find(job).rows(EXCLUDE), job.table(FEATURES, "id string")
    listed = items.join(rows.select("id").union(with_item_ids(job, rows).select("id")), "id", "semi")
    if job.has(EXCLUDED):  # a run that stopped halfway may have forgotten which item a file was
        listed = listed.union(allowed(job, items, "semi"))
    return collect_ids(listed.distinct())


def _is_applied(job: Job) -> bool:
    if not job.has(EXCLUDED) or (stored := job.manifest(EXCLUDED)).made_from[EXCLUDE_FILES.name] != list_stamp(job):
        return False
    return all(
        job.manifest(one).needs.get(EXCLUDED.name) == stored.key for one in (FEATURES, TIMELINES) if job.has(one)
    )


def without(ids: pa.Array, batches: Batches) -> Batches:
    return (batch.filter(pc.invert(pc.is_in(batch["id"], ids))) for batch in batches) if len(ids) else batches
