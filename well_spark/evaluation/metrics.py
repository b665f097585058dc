"""Average precision and precision at k for each concept, computed in Spark."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.scoring import rank_in_concept

CUTOFFS = (3, 5, 10)


def measure(scores: DataFrame, truth: DataFrame) -> dict[str, dict[str, float]]:
    """Returns each concept's `ap`, `p_at_k` and `positives`.

    Tied scores share one precision, as in scikit-learn. A true item with no score counts as never retrieved.
    """
    precision = F.avg("hit").over(Window.partitionBy("concept").orderBy(F.desc("score")))
    judged = scores.join(truth.withColumn("hit", F.lit(1)), ["id", "concept"], "left").fillna({"hit": 0})
    ranked = judged.withColumn("rank", rank_in_concept(F.desc("score"), "id"))
    hits = ranked.withColumn("precision", precision).where("hit = 1")
    in_top = [F.count_if(F.col("rank") <= k).alias(f"top{k}") for k in CUTOFFS]
    sums = hits.groupBy("concept").agg(F.sum("precision").alias("precisions"), *in_top)
    totals = truth.groupBy("concept").agg(F.count("*").alias("positives")).join(sums, "concept", "left").fillna(0)
    return {
        row.concept: {
            "ap": row.precisions / row.positives,
            **{f"p_at_{k}": row[f"top{k}"] / k for k in CUTOFFS},
            "positives": row.positives,
        }
        for row in totals.collect()
    }
