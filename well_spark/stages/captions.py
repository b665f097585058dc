"""A few items' text, for people to read."""

from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from well_spark.spark.cluster import from_arrow, to_arrow
from well_spark.stages.job import Job
from well_spark.stages.match.scan import metadata_source, scan
from well_spark.storage.inputs.columns import METADATA_BESIDE_LABELS
from well_spark.storage.inputs.metadata import read_metadata
from well_spark.storage.tables import look_up
from well_spark.text.matcher import Matcher

_COLUMNS = ["id", "title", "text", "split", "problem"]


def captions(job: Job, ids: pa.Array) -> dict[str, dict[str, Any]]:
    """Each item's `title`, `text` and `is_test`."""
    if job.config.metadata is None or not len(ids):
        return {}
    items = job.output.manifest("items")
    if items and items.format_version > 1:
        batches = list(look_up(job.output.folder("items"), _COLUMNS, ids))
    else:  # format 1 kept only the words
        source, files = metadata_source(job)
        rows = read_metadata(files, source, METADATA_BESIDE_LABELS, job.output)
        rows = rows.join(F.broadcast(from_arrow(job.spark, pa.table({"id": ids}))), "id", "semi")
        batches = to_arrow(scan(rows, Matcher([], job.config.match.fields.model_dump())).select(*_COLUMNS)).to_batches()
    found = [row for batch in batches for row in batch.to_pylist() if row["problem"] is None]
    found.sort(key=lambda row: (row["title"] or "", row["text"] or ""))  # an id may be on several rows
    return {row["id"]: {"title": row["title"], "text": row["text"], "is_test": row["split"] == "test"} for row in found}
