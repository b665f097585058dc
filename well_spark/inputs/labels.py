"""Labels as people type them: ready web labels, trusted labels, the truth and candidate lists."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import IS_SPARK_3
from well_spark.dataframes.columns import trimmed
from well_spark.inputs.columns import LABELS, TRUSTED, Columns
from well_spark.inputs.rows import flag

YES = ("true", "t", "yes", "y")
NO = ("false", "f", "no", "n")
FORMULA_GUARD = "^'(?=[-=+@'])"  # a review puts an apostrophe before what a spreadsheet would run


def parse_pairs(rows: DataFrame, columns: Columns) -> DataFrame:
    """`id`, `concept` as typed, then a numeric `score` or a boolean `label`, and the rows' provenance."""
    rows = rows.withColumn("concept", trimmed(F.col("concept")))
    rows = flag(rows, F.col("concept").isNull(), "no concept")
    if columns is TRUSTED:
        rows = rows.withColumns({name: F.regexp_replace(name, FORMULA_GUARD, "") for name in ("id", "concept")})
    if columns is LABELS:
        score = _number("score")
        usable = F.coalesce((score >= 0) & (score < 1e30), F.lit(False))
        return flag(rows, ~usable, "the score is not a number of 0 or more").withColumn("score", score)
    if "label" not in rows.columns:
        return rows.withColumn("label", F.lit(True))
    return parse_label(rows)


def parse_candidates(rows: DataFrame) -> DataFrame:
    """Reads a JSON list, or names between commas, semicolons or bars. An empty name, or `null`, is null."""
    text = trimmed(F.col("candidates"))
    names = F.when(text.startswith("["), F.from_json(text, "array<string>")).otherwise(F.split(text, "[,;|]"))
    names = F.transform(names, lambda name: F.nullif(trimmed(name), F.lit("null")))
    rows = flag(rows, text.isNotNull() & names.isNull(), 'the candidates are no JSON list such as ["Ann", null]')
    return rows.withColumn("candidates", F.coalesce(names, F.array()))


def parse_label(rows: DataFrame) -> DataFrame:
    typed, number = F.lower(trimmed(F.col("label"))), _number("label")
    label = F.when(typed.isin(*YES) | (number == 1), True).when(typed.isin(*NO) | number.isin(0, -1), False)
    return flag(rows, label.isNull(), "the label is not 1 or 0, yes or no").withColumn("label", label)


def _number(name: str) -> Column:
    typed = F.translate(trimmed(F.col(name)), ",", ".")
    return typed.cast("double") if IS_SPARK_3 else typed.try_cast("double")
