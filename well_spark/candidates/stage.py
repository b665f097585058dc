"""The candidates stage: reads instances as `bag, id, candidates, features`, trains, and stores the assignments."""

import time

from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job, Nothing
from well_spark.artefacts.sources import Files, table_input
from well_spark.config.schema import CandidatesConfig
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import job_group
from well_spark.dataframes.columns import is_test, no_common_ids, trimmed
from well_spark.inputs.columns import BAGS, LINKS, Columns
from well_spark.inputs.labels import parse_candidates, parse_label
from well_spark.inputs.rows import PROVENANCE
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.stages.match.items import ITEMS, good_items
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURE_INPUTS, FEATURES, read_feature_input
from well_spark.storage.wide_rows import size_batches
from well_spark.text.terms import EXPANSIONS

BAG_FILES, LINK_FILES = table_input(BAGS.key), table_input(LINKS.key)
LONGEST_CHAIN = 40
_MODEL = "_model"  # within the assignments, until it has a folder of its own


def _listed_instances(job: Job, settings: CandidatesConfig, listed: Files) -> DataFrame:
    """Instances whose candidates are in a table, and whose features are pooled."""
    features, source = job.table(FEATURES).select("id", "features"), listed.source
    rows = _good_rows(job, parse_candidates(listed.rows(BAGS)), BAGS)
    if twice := rows.groupBy("id").count().where("count > 1").first():
        raise InputError(f'{source.path}: instance "{twice.id}" is on several rows. List its candidates on one.')
    if settings.kind in ("captions", "annotators", "vectors"):
        if "bag" not in rows.columns:
            raise InputError(
                f'{source.path}: no column "bag". Add it, or give its name as `candidates.bags.columns.bag`.'
            )
        rows = rows.withColumn("bag", F.coalesce(trimmed(F.col("bag")), F.col("id")))
    else:
        rows = rows.withColumn("bag", F.col("id"))
    if (links := job.read(LINK_FILES)).files:
        rows = _linked(job, rows, links)
    # A bag that lost an instance would have other candidates than its owner meant.
    if lacking := rows.join(features, "id", "anti").first():
        if rows.join(features, "id", "semi").isEmpty():
            raise no_common_ids(rows, source.path, features, "the features")
        raise InputError(
            f'{source.path}: bag "{lacking.bag}": instance "{lacking.id}" has no features. Add them, or remove the bag.'
        )
    return rows.join(features, "id")


def _keyframe_instances(job: Job) -> DataFrame:
    """Each training item is a bag of its keyframes, and its matched concepts are the names."""
    feature_set, *others = (one for one in job.read(FEATURE_INPUTS) if one.described.column == "features")
    if others:
        raise InputError("`candidates.kind: keyframes` takes one feature set. Give exactly one in `features`.")
    frames = allowed(job, read_feature_input(job, feature_set, False).rows)
    if job.has(ITEMS):
        frames = frames.join(good_items(job).where(~is_test()), "id", "semi")
    direct = job.table(LABELS).where(~F.col("matcher").isin(*EXPANSIONS))
    names = direct.groupBy("id").agg(F.sort_array(F.collect_list("concept")).alias("candidates"))
    rows = frames.join(names, "id", "left").withColumn("candidates", F.coalesce("candidates", F.array()))
    return rows.withColumn("bag", F.col("id"))


def _good_rows(job: Job, rows: DataFrame, columns: Columns) -> DataFrame:
    job.set_aside(rows := job.scratch.stage(allowed(job, rows)), columns.key, job.config.max_set_aside)
    return rows.where("problem is null").drop(*PROVENANCE)


def _linked(job: Job, rows: DataFrame, listed: Files) -> DataFrame:
    """Instances that a chain of links joins become one bag, named by its first id."""
    links, source = _good_rows(job, parse_label(listed.rows(LINKS)), LINKS), listed.source
    links = allowed(job, links.select(trimmed(F.col("other")).alias("id"), "label", F.col("id").alias("own")))
    links = links.selectExpr("own id", "id other", "label")
    edges = links.select("id", "other").union(links.select("other", "id"))
    if stray := edges.join(rows, "id", "anti").first():
        raise InputError(f'{source.path}: "{stray.id}" is linked, but has no row of candidates. Add one.')
    bags = edges.groupBy("id").agg(F.least(F.col("id"), F.min("other")).alias("bag"))
    for _ in range(LONGEST_CHAIN):
        bags = job.scratch.stage(bags)
        offered = edges.join(bags, "id").select(F.col("other").alias("id"), "bag")
        changed = offered.join(bags.withColumnRenamed("bag", "own"), "id").where("bag < own").take(1)
        if not changed:
            break
        bags = bags.union(offered).groupBy("id").agg(F.min("bag").alias("bag"))
    else:
        raise InputError(f'{source.path}: bag "{changed[0].bag}": a chain of over {LONGEST_CHAIN} links. Drop some.')
    partners = links.groupBy("id").agg(F.collect_list(F.struct("other", "label")).alias("links"))
    rows = rows.drop("bag").join(bags, "id", "left").join(partners, "id", "left")
    return rows.withColumn("bag", F.coalesce("bag", "id"))


class Learned(BaseModel):
    history: list[dict[str, float]]
    finished_at: int


def _assign(job: Build[Learned]) -> Learned:
    from well_spark.candidates.rounds import learn_candidates  # slow to import, and most runs have no use for it

    settings = job.config.candidates
    assert settings
    bags, width = job.read(BAG_FILES), job.about(FEATURES).provenance.width
    instances = _listed_instances(job, settings, bags) if bags.files else _keyframe_instances(job)
    size_batches(job.spark, width)
    with job_group(job.spark) as group:
        learned = learn_candidates(group, instances, width, settings, job.config.seed)
        learned.assignments.drop("keyframe" if bags.files else "bag").write.parquet(job.draft.uri)
    for name, content in learned.files.items():
        (job.draft / _MODEL / name).write(content)
    job.facts |= learned.facts
    return Learned(history=learned.history, finished_at=int(time.time() * 1000))


def _copy_model(job: Build[Nothing]) -> Nothing:
    (job.folder(ASSIGNMENTS) / _MODEL).copy_to(job.draft)
    return Nothing()


ASSIGNMENTS = Artefact(
    "assignments",
    "candidates",
    _assign,
    Learned,
    made_from=(FEATURES, FEATURE_INPUTS, EXCLUDED, BAG_FILES, LINK_FILES, ITEMS, "candidates", "seed"),
    tuning=("max_set_aside",),
    optional=(LABELS,),
)
CANDIDATES_MODEL = Artefact("candidates_model", "candidates", _copy_model, Nothing, (ASSIGNMENTS,))
