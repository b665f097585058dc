"""The user's tables of item and concept pairs: ready labels, marks and the truth."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.errors import InputError, some
from well_spark.spark.cluster import from_arrow
from well_spark.stages.exclusion import EXCLUDED, allowed
from well_spark.stages.job import Artefact, Build, Job
from well_spark.stages.sources import table_input
from well_spark.storage.inputs.columns import LABELS, TRUSTED, TRUTH, Columns
from well_spark.storage.inputs.labels import parse_pairs
from well_spark.storage.inputs.media import as_item
from well_spark.storage.inputs.rows import PROVENANCE
from well_spark.text.concepts import name_key
from well_spark.text.settings import MAX_CONCEPTS

FILES = {columns: table_input(columns.key) for columns in (LABELS, TRUSTED, TRUTH)}
PAIRS = ("media.path", "max_set_aside", EXCLUDED)  # all else that `load_pairs` reads


def read_pairs(job: Job, columns: Columns) -> DataFrame:
    rows = parse_pairs(job.read(FILES[columns]).rows(columns), columns)
    return allowed(job, rows.withColumn("id", as_item(F.col("id"))) if job.config.media else rows)


def path_of(job: Job, columns: Columns) -> str:
    return job.read(FILES[columns]).source.path


def load_pairs(job: Job, columns: Columns, names: Sequence[str] | None) -> tuple[DataFrame, list[str]]:
    """The good rows under the run's spelling of each concept, and the concepts. Without `names`, the table's own."""
    rows, place = job.scratch.stage(read_pairs(job, columns)), path_of(job, columns)
    job.set_aside(rows, columns.key, job.config.max_set_aside)
    rows = rows.where("problem is null").drop(*PROVENANCE)
    typed = typed_concepts(rows, place)
    known = {name_key(name): name for name in (typed if names is None else names)}
    found = {name: known[name_key(name)] for name in typed if name_key(name) in known}
    if not found and columns is not TRUSTED:  # there may be no marks yet, or none that still apply
        raise InputError(
            f"{place}: none of its concepts ({some(typed)}) is one of the run's ({some(list(known.values()))}). "
            "Use the same names in both."
        )
    note_unknown(job, place, [name for name in typed if name not in found])
    return respelled(rows, found), list(known.values())


def note_unknown(job: Job, place: str, names: Sequence[str]) -> None:
    job.notes += [f"{place}: passed over what is not in this run: {some(names)}."] if names else []


def typed_concepts(rows: DataFrame, place: str) -> list[str]:
    typed = sorted(row.concept for row in rows.select("concept").distinct().limit(MAX_CONCEPTS + 1).collect())
    if len(typed) > MAX_CONCEPTS:
        raise InputError(f"{place}: more than {MAX_CONCEPTS:,} concepts. Are the columns swapped?")
    return typed


def respelled(rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
    """Less the rows of other concepts."""
    table = pa.table([[*names], [*names.values()]], schema=pa.schema({"concept": pa.string(), "name": pa.string()}))
    rows = rows.join(F.broadcast(from_arrow(rows.sparkSession, table)), "concept")
    return rows.drop("concept").withColumnRenamed("name", "concept")


class Marked(BaseModel):
    path: str
    concepts: list[str]  # as typed


def _make(job: Build[Marked]) -> Marked:
    rows, concepts = load_pairs(job, TRUSTED, None)
    rows.select("id", "concept", "label").distinct().write.parquet(job.draft.uri)
    return Marked(path=path_of(job, TRUSTED), concepts=concepts)


MARKS = Artefact("_work/marks", None, _make, Marked, (*PAIRS, FILES[TRUSTED]), when=lambda job: job.config.trusted)
