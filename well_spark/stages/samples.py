"""What is learned from a sample is kept while the training items that it was drawn from still stand for today's."""

from typing import Any

from pyspark.sql import DataFrame

from well_spark.stages.job import Build
from well_spark.storage.tables import read_table

GROWN = 1.25  # times the training items, either way
SAMPLE = "items.parquet"  # `id, digest`


def is_about(then: float, now: float) -> bool:
    return then / GROWN <= now <= then * GROWN


def why_redraw(job: Build[Any], training: DataFrame, then: int, now: int) -> str | None:
    """`training` has today's `id, digest`. There were so many `then`."""
    if not is_about(then, now):
        return f"the training items have gone from {then:,} to {now:,}"
    if not read_table(job.folder(job.artefact) / SAMPLE).join(training, ["id", "digest"], "anti").isEmpty():
        return "items that were learned from have changed, are gone, or are test items now"
    return None
