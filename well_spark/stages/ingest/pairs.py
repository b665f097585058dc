"""The user's tables of item and concept pairs: ready web labels, human labels and the truth."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import table_input
from well_spark.artefacts.updates import is_gone
from well_spark.core.errors import InputError, some
from well_spark.core.hashing import xxhash64
from well_spark.dataframes.matching import respelled
from well_spark.inputs.columns import LABELS, TRUSTED, TRUTH, Columns
from well_spark.inputs.labels import parse_pairs
from well_spark.inputs.plain_labels import plain_labels
from well_spark.inputs.rows import PROVENANCE
from well_spark.media import MEDIA, extension
from well_spark.stages.ingest import files as media
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed, excluded
from well_spark.storage.tables import are_few, narrow_rows, read_table
from well_spark.storage.task_files import write_here
from well_spark.text.concepts import name_key
from well_spark.text.settings import MAX_CONCEPTS

FILES = {columns: table_input(columns.key) for columns in (LABELS, TRUSTED, TRUTH)}
PAIRS = ("media.path", "max_set_aside", EXCLUDED, media.FILES)  # all else that `load_pairs` reads


def read_pairs(job: Job, columns: Columns) -> DataFrame:
    rows = parse_pairs(job.read(FILES[columns]).rows(columns), columns)
    return allowed(job, media.with_item_ids(job, rows))


def path_of(job: Job, columns: Columns) -> str:
    return job.read(FILES[columns]).source.path


def load_pairs(job: Job, columns: Columns, names: Sequence[str] | None) -> tuple[DataFrame, list[str]]:
    """Returns the good rows, with concepts spelled as in `names`, and the concepts. `names` defaults to the table's."""
    rows, path = job.scratch.stage(read_pairs(job, columns)), path_of(job, columns)
    job.set_aside(rows, columns.key, job.config.max_set_aside)
    rows = rows.where("problem is null").drop(*PROVENANCE)
    typed = typed_concepts(rows, path)
    known = {name_key(name): name for name in (typed if names is None else names)}
    found = {name: known[name_key(name)] for name in typed if name_key(name) in known}
    if not found and columns is not TRUSTED:  # there may be no human labels yet, or none that still apply
        raise InputError(
            f"{path}: none of its concepts ({some(typed)}) is one of the run's ({some(list(known.values()))}). "
            "Use the same names in both."
        )
    note_unknown(job, path, [name for name in typed if name not in found])
    return respelled(rows, found), list(known.values())


def note_unknown(job: Job, path: str, names: Sequence[str]) -> None:
    if names:
        job.notes.append(f"{path}: skipped the rows of concepts that this run does not have: {some(names)}.")


def typed_concepts(rows: DataFrame, path: str) -> list[str]:
    typed = sorted(row.concept for row in rows.select("concept").distinct().limit(MAX_CONCEPTS + 1).collect())
    if len(typed) > MAX_CONCEPTS:
        raise InputError(f"{path}: more than {MAX_CONCEPTS:,} concepts. Are the columns swapped?")
    return typed


def with_pair_hash(rows: DataFrame, concepts: Sequence[str]) -> DataFrame:
    """Adds a hash of `id, concept` that ignores the concept's spelling, for tables that must not store ids."""
    keyed = respelled(rows.withColumn("typed", F.col("concept")), {name: name_key(name) for name in concepts})
    return keyed.withColumns({"pair_hash": F.xxhash64("id", "concept"), "concept": F.col("typed")}).drop("typed")


def as_human_labels(job: Job, rows: DataFrame, concepts: Sequence[str]) -> DataFrame:
    """Returns `id, concept, label, pair_hash, is_check`. The answers to spot checks are never used in training."""
    rows = with_pair_hash(rows, concepts)
    if "review_precedence" in rows.columns:  # a review overrules a row by adding one with a higher precedence
        precedence = F.expr("coalesce(try_cast(replace(review_precedence, ',', '.') as double), 0)")
        highest = F.max(precedence).over(Window.partitionBy("pair_hash"))
        rows = rows.withColumn("decides", precedence == highest).where("decides")
    rows = rows.select("id", "concept", "label", "pair_hash").distinct()
    if not (asked := job.read(ASKED)).exists():
        return rows.withColumn("is_check", F.lit(False))
    checks = read_table(asked, "pair_hash long").withColumn("is_check", F.lit(True))
    return rows.join(checks, "pair_hash", "left").fillna({"is_check": False})


class HumanLabelDetails(BaseModel):
    path: str
    concepts: list[str]  # as typed


def _make(job: Build[HumanLabelDetails]) -> HumanLabelDetails:
    if (concepts := _written_here(job)) is None:
        rows, concepts = load_pairs(job, TRUSTED, None)
        as_human_labels(job, rows, concepts).write.parquet(job.draft.uri)
    return HumanLabelDetails(path=path_of(job, TRUSTED), concepts=concepts)


def _written_here(job: Build[HumanLabelDetails]) -> list[str] | None:
    """Stores a plain file's rows as `as_human_labels` would give them, and returns their concepts."""
    (source, files), gone, asked = job.read(FILES[TRUSTED]), excluded(job), job.read(ASKED).files()
    has_names = job.has(media.FILES) and job.about(media.FILES).has_names
    if has_names or not (are_few(asked) and all(isinstance(one, pa.Table) for one in gone)):
        return None
    if (rows := plain_labels(files, source)) is None:
        return None
    rows = rows.filter(~is_gone(rows, gone))
    keys = {name: name_key(name) for name in sorted(rows["concept"].unique().to_pylist())}
    names_files = job.config.media and any(extension(item) in MEDIA for item in rows["id"].to_pylist())
    if names_files or not len({*keys.values()}) == len(keys) <= MAX_CONCEPTS:
        return None
    job.set_aside(None, TRUSTED.key, job.config.max_set_aside, (len(rows), {}))
    rows = rows.group_by(rows.column_names).aggregate([])
    hashes = xxhash64(rows["id"], pa.array(map(keys.get, rows["concept"].to_pylist()), pa.string()))
    checks = narrow_rows(asked, pa.schema({"pair_hash": pa.int64()}))["pair_hash"].combine_chunks()
    write_here([rows.append_column("pair_hash", hashes).append_column("is_check", pc.is_in(hashes, checks))], job.draft)
    return [*keys]


ASKED_FOLDER = "_asked"  # every pair that has ever been a spot check
# Only unlabelled pairs are added to it, so a label becomes a spot check's answer only if the labels change.
ASKED = Input("spot checks", lambda job: job.output.folder("spot_checks") / ASKED_FOLDER, lambda folder: None)
HUMAN_LABELS = Artefact(
    "_work/marks",
    None,
    _make,
    HumanLabelDetails,
    (*PAIRS, FILES[TRUSTED], ASKED),
    when=lambda job: job.config.trusted,
    tracked="id string, concept string, label boolean, is_check boolean",
    version=2,
)
