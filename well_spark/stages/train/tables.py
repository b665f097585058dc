"""The tables that training leaves beside the detectors."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.spark.cluster import job_group
from well_spark.spark.training.sample import Sample
from well_spark.stages.job import Job
from well_spark.stages.train.ledger import Ledger

TABLES = ("history", "audit", "missing", "questions")


def write_tables(job: Job, ledger: Ledger, sample: Sample, content: str) -> None:
    if all(job.output.current(name, content) for name in TABLES):
        return
    results = ledger.table()
    numbered = sample.numbered(results)
    audit = _audit(results, job.output.table("labels"))
    tables = _history(results), audit, _missing(results, numbered), _questions(results, numbered)
    with job_group(job.spark) as group, ThreadPoolExecutor(len(tables)) as threads:  # each alone leaves cores idle
        builds = (
            partial(job.output.build_table, name, content, rows) for name, rows in zip(TABLES, tables, strict=True)
        )
        for built in [threads.submit(group.in_thread(build)) for build in builds]:
            built.result()


def _history(results: DataFrame) -> DataFrame:
    points = results.select("concept", "stopped_at", F.posexplode("history").alias("iteration", "point"))
    return points.select("concept", "iteration", "point.*", (F.col("iteration") == F.col("stopped_at")).alias("chosen"))


def _audit(results: DataFrame, labels: DataFrame) -> DataFrame:
    """Each web label that was trained on, with its final weight and its chance of being right."""
    columns = (F.col("label_ids").alias("id"), F.col("belief").alias("weight"), F.col("plausibility"))
    weights = results.select("concept", F.inline(F.arrays_zip(*columns)))
    return labels.join(weights, ["id", "concept"])


def _missing(results: DataFrame, numbered: DataFrame) -> DataFrame:
    """Unmatched background items that look like the concept."""
    names = {"missing_rows": "row", "missing_scores": "score", "missing_probabilities": "probability"}
    found = results.select("concept", F.inline(F.arrays_zip(*(F.col(old).alias(new) for old, new in names.items()))))
    return found.join(numbered, "row").select("id", "concept", "score", "probability")


def _questions(results: DataFrame, numbered: DataFrame) -> DataFrame:
    asked = results.select("concept", F.posexplode("questions").alias("place", "row"))
    return asked.join(numbered, "row").select("id", "concept", (F.col("place") + 1).alias("rank"))
