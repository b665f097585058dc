"""Joins the user's tables of item and concept pairs to the run's concepts."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.errors import InputError, some
from well_spark.formats import fingerprint
from well_spark.spark.cluster import from_arrow
from well_spark.stages.job import Job
from well_spark.storage.inputs.columns import Columns
from well_spark.storage.inputs.labels import parse_pairs
from well_spark.storage.inputs.media import as_item
from well_spark.storage.inputs.rows import PROVENANCE
from well_spark.storage.inputs.tables import input_files, read_table
from well_spark.storage.manifest import Manifest
from well_spark.storage.set_aside import keep_bad_rows
from well_spark.text.concepts import name_key
from well_spark.text.settings import MAX_CONCEPTS


def source_key(job: Job, source: TableSource | None, key: str) -> str:
    files = input_files(job.session, source, key) if source else []
    return fingerprint(source, [file.stamp for file in files])


def read_pairs(job: Job, source: TableSource, columns: Columns) -> DataFrame:
    rows = parse_pairs(read_table(input_files(job.session, source, columns.key), source, columns), columns)
    return rows.withColumn("id", as_item(F.col("id"))) if job.config.media else rows


def load_pairs(
    job: Job, source: TableSource, columns: Columns, names: Sequence[str] | None
) -> tuple[DataFrame, list[str], Manifest]:
    """The good rows, under the run's spelling of each concept; the concepts; and a report.

    Without `names`, the concepts are those that the table has.
    """
    rows = job.output.stage(read_pairs(job, source, columns))
    report = keep_bad_rows(rows, columns.key, job.output, job.config.max_set_aside)
    rows = rows.where(F.col("problem").isNull()).drop(*PROVENANCE)
    typed = sorted(row.concept for row in rows.select("concept").distinct().limit(MAX_CONCEPTS + 1).collect())
    if len(typed) > MAX_CONCEPTS:
        raise InputError(f"{source.path}: more than {MAX_CONCEPTS:,} concepts. Are the columns swapped?")
    known = {name_key(name): name for name in (typed if names is None else names)}
    found = {name: known[name_key(name)] for name in typed if name_key(name) in known}
    if not found and (typed or columns.key != "trusted"):  # a review may have no marks yet
        raise InputError(
            f"{source.path}: none of its concepts ({some(typed)}) is one of the run's ({some(list(known.values()))}). "
            "Use the same names in both."
        )
    if unknown := [name for name in typed if name not in found]:
        report.notes.append(f"{source.path}: passed over what is not in this run: {some(unknown)}.")
    spelling = from_arrow(
        job.spark,
        pa.table([list(found), list(found.values())], schema=pa.schema({"concept": pa.string(), "name": pa.string()})),
    )
    rows = rows.join(F.broadcast(spelling), "concept").drop("concept").withColumnRenamed("name", "concept")
    return rows, list(known.values()), report
