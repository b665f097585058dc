"""Chooses the few items that stand for each concept."""

from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.learning.trust.precision import TIE_BREAK
from well_spark.stages.job import Job
from well_spark.stages.score import SCORES
from well_spark.stages.train.audit import AUDIT
from well_spark.stages.train.tables import MISSING, QUESTIONS
from well_spark.text.terms import EXPANSIONS

_CARDS = 60_000  # on the whole page, unless there are thousands of concepts
_TERMS = 12


def pick_items(job: Job, concepts: int, trained: bool) -> DataFrame:
    """Rows `concept, section, place, id, value, plausibility, term`."""
    top, other = max(10, min(21, _CARDS // (2 * concepts))), max(3, min(14, _CARDS // (6 * concepts)))
    sections = [job.scratch.stage(_first(job.table(SCORES), "top", F.desc("score"), top, "probability"))]
    if trained:
        audit = job.table(AUDIT).where(~F.col("matcher").isin(*EXPANSIONS))
        doubted = audit.where("weight < 0.5 or plausibility < 0.5")
        missing = job.table(MISSING).join(sections[0], ["concept", "id"], "anti")
        if job.has(QUESTIONS):
            asked = job.table(QUESTIONS).withColumn("value", F.lit(None))
            sections.append(_first(asked, "questions", F.asc("rank"), other, "value"))
        sections += [
            _first(doubted, "distrusted", F.asc("weight"), other, "weight"),
            _first(missing, "missing", F.desc("score"), other, "probability"),
            _first(
                _rungs(audit.where(F.col("weight") > TIE_BREAK), other), "ladder", F.desc("weight"), other, "weight"
            ),
        ]
    return reduce(DataFrame.union, sections)


def commonest_terms(job: Job) -> DataFrame:
    terms = job.table(AUDIT).where("term is not null").groupBy("concept", "term", "matcher")
    counted = terms.agg(F.count("*").alias("labels"), F.round(F.avg("weight"), 2).alias("weight"))
    place = F.row_number().over(Window.partitionBy("concept").orderBy(F.desc("labels"), "term"))
    return counted.withColumn("place", place).where(F.col("place") <= _TERMS)


def _first(rows: DataFrame, section: str, order: Column, most: int, value: str) -> DataFrame:
    place = F.row_number().over(Window.partitionBy("concept").orderBy(order, "id")).alias("place")
    term = F.col("term") if "term" in rows.columns else F.lit(None).cast("string")
    shown = F.round(F.col(value).cast("double"), 2).alias("value")
    plausibility = F.round(F.col("plausibility") if section == "distrusted" else F.lit(None).cast("double"), 2)
    more = plausibility.cast("double").alias("plausibility"), term.alias("term")
    rows = rows.select("concept", F.lit(section).alias("section"), place, "id", shown, *more)
    return rows.where(F.col("place") <= most)


def _rungs(labels: DataFrame, count: int) -> DataFrame:
    """Labels at equal steps from the most believed to the least."""
    order = Window.partitionBy("concept").orderBy(F.desc("weight"), "id")
    rung = F.floor(F.percent_rank().over(order) * (count - 1))
    firsts = labels.withColumn("rung", rung).withColumn("below", F.lag("rung", 1, -1).over(order))
    return firsts.where("rung > below")
