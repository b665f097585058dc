"""Chooses the few items that illustrate each concept in the report."""

from functools import reduce

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job, Nothing
from well_spark.artefacts.sources import read_detectors
from well_spark.dataframes.cluster import from_arrow, to_arrow
from well_spark.dataframes.scoring import rank_in_concept
from well_spark.learning.precision import TIE_BREAK
from well_spark.stages.train.audit import AUDIT
from well_spark.stages.train.tables import DETECTORS, MISSING, QUESTIONS
from well_spark.storage.tables import read_whole
from well_spark.storage.task_files import write_here
from well_spark.text.terms import EXPANSIONS
from well_spark.ui.report.best import MOST_DETAILED, best_of, cards

_TERMS = 12
_TERMS_FOLDER = "_terms"
_PICKED = pa.schema(
    dict.fromkeys(("concept", "section", "id", "term"), pa.string())
    | {"place": pa.int64(), "value": pa.float64(), "plausibility": pa.float64()}
    | dict.fromkeys(("reaches", "is_tag"), pa.bool_())
)


def _pick(job: Build[Nothing]) -> Nothing:
    """Picks from what training has found. Unlike the scores, that seldom changes in an incremental run."""
    names = read_detectors(job.folder(DETECTORS)).concepts[:MOST_DETAILED]
    (top, other), audit = cards(len(names)), job.table(AUDIT).where(~F.col("matcher").isin(*EXPANSIONS))
    sections = [
        _first(audit.where("weight < 0.5 or plausibility < 0.5"), "distrusted", F.asc("weight"), other, "weight"),
        _first(job.table(MISSING), "missing", F.desc("score"), other + top, "probability"),
        _first(
            _quantiles(audit.where(F.col("weight") > TIE_BREAK), other), "ladder", F.desc("weight"), other, "weight"
        ),
    ]
    if job.has(QUESTIONS):
        asked = job.table(QUESTIONS).withColumn("value", F.lit(None))
        sections.append(_first(asked, "questions", F.asc("rank"), other, "value"))
    wanted = F.broadcast(from_arrow(job.spark, pa.table({"concept": names})))
    for rows, folder in ((reduce(DataFrame.union, sections), job.draft), (_terms(job), job.draft / _TERMS_FOLDER)):
        write_here([to_arrow(rows.join(wanted, "concept"))], folder)
    return Nothing()


PICKS = Artefact(
    "_work/picks", "report", _pick, Nothing, (DETECTORS, AUDIT, MISSING), optional=(QUESTIONS,), when=DETECTORS.when
)


def pick_items(job: Job, concepts: int) -> pa.Table:
    """Returns rows of `_PICKED`, where `place` is the rank in a concept's section."""
    top, other = cards(concepts)
    best = best_of(job).filter(pc.field("place") <= top).to_pandas()
    picks = best.assign(section="top", value=best["probability"].astype(float).round(2))
    if job.has(PICKS):
        rest = pa.concat_tables(read_whole(job.folder(PICKS))).to_pandas().sort_values("place")
        pairs = [pd.MultiIndex.from_frame(rows[["concept", "id"]]) for rows in (rest, best)]
        rest = rest[(rest["section"] != "missing") | ~pairs[0].isin(pairs[1])]
        rest = rest.assign(place=rest.groupby(["concept", "section"]).cumcount() + 1)
        picks = pd.concat([picks, rest[rest["place"] <= other]])
    return pa.Table.from_pandas(picks.reindex(columns=_PICKED.names).astype({"term": object}), _PICKED, False)


def commonest_terms(job: Job) -> pa.Table:
    return pa.concat_tables(read_whole(job.folder(PICKS) / _TERMS_FOLDER)).sort_by("place")


def _terms(job: Job) -> DataFrame:
    terms = job.table(AUDIT).where("term is not null").groupBy("concept", "term", "matcher")
    counted = terms.agg(F.count("*").alias("labels"), F.round(F.avg("weight"), 2).alias("weight"))
    return counted.withColumn("place", rank_in_concept(F.desc("labels"), "term")).where(F.col("place") <= _TERMS)


def _first(rows: DataFrame, section: str, order: Column, most: int, value: str) -> DataFrame:
    rank = rank_in_concept(order, "id").alias("place")
    term = F.col("term") if "term" in rows.columns else F.lit(None).cast("string")
    shown = F.round(F.col(value).cast("double"), 2).alias("value")
    plausibility = F.round(F.col("plausibility") if section == "distrusted" else F.lit(None).cast("double"), 2)
    more = plausibility.cast("double").alias("plausibility"), term.alias("term")
    rows = rows.select("concept", F.lit(section).alias("section"), rank, "id", shown, *more)
    return rows.where(F.col("place") <= most)


def _quantiles(labels: DataFrame, count: int) -> DataFrame:
    """Picks labels at evenly spaced quantiles of their weight in training."""
    order = Window.partitionBy("concept").orderBy(F.desc("weight"), "id")
    rung = F.floor(F.percent_rank().over(order) * (count - 1))
    firsts = labels.withColumn("rung", rung).withColumn("below", F.lag("rung", 1, -1).over(order))
    return firsts.where("rung > below")
