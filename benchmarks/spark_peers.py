"""What Spark alone does with the same data, each in a fresh session like the stage that it is set against.

python -m benchmarks.spark_peers NAME PATH
"""

import json
import sys
import time

import numpy as np
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from sklearn.metrics import average_precision_score

from well_spark.pipeline.session import spark_session
from well_spark.storage.locations import Session
from well_spark.storage.wide_rows import size_batches, write_vectors


def split_text(spark: SparkSession, path: str) -> dict[str, float]:
    cells = spark.read.text(path, lineSep="\n").select(F.split("value", "\t").alias("cells"))
    words = [F.split(F.lower(F.try_url_decode(F.col("cells")[at])), r"[^\p{L}\p{N}]+") for at in (8, 9, 10)]
    cells.select(F.col("cells")[1], *words).write.format("noop").mode("overwrite").save()
    return {}


def copy(spark: SparkSession, path: str, every: str) -> dict[str, float]:
    """Reads all rows, and writes one in `every`."""
    size_batches(spark, 4096)
    rows = spark.read.parquet(path).where(F.monotonically_increasing_id() % int(every) == 0)
    write_vectors(rows, Session(lambda: spark, True).at(f"copy-{every}"))
    return {}


def read_and_write_scores(spark: SparkSession, path: str, concepts: str) -> dict[str, float]:
    size_batches(spark, 4096)
    names = F.explode(F.array(*(F.lit(f"concept{at}") for at in range(int(concepts))))).alias("concept")
    rows = spark.read.parquet(path).select("id", F.col("features")[0].alias("first"), names)
    value = (F.rand() + F.col("first")).cast("float")
    rows.select("id", "concept", value.alias("score"), (F.rand()).cast("float").alias("probability")).write.parquet(
        "dummy"
    )
    return {}


def mllib(spark: SparkSession, path: str, *names: str) -> dict[str, float]:
    """The fits alone, on cached unit-length rows."""
    from pyspark.ml.classification import LinearSVC
    from pyspark.ml.feature import Normalizer
    from pyspark.ml.functions import array_to_vector, vector_to_array

    size_batches(spark, 4096)
    spark.conf.set("spark.sql.inMemoryColumnarStorage.batchSize", 256)
    rows = spark.read.parquet(path).join(F.broadcast(spark.read.csv("metadata.csv", header=True)), "id")
    rows = Normalizer(inputCol="raw", outputCol="unit").transform(
        rows.withColumn("raw", array_to_vector(F.col("features")))
    )
    train, test = (rows.where(F.col("split") == split).select("id", "tags", "unit") for split in ("train", "test"))
    train.cache().count()
    truth, seconds, aps = spark.read.parquet("truth.parquet"), 0.0, []
    for name in names:
        labelled = train.withColumn("label", F.array_contains(F.split("tags", ","), name).cast("double"))
        started = time.monotonic()
        model = LinearSVC(featuresCol="unit", regParam=1e-3).fit(labelled)
        seconds += time.monotonic() - started
        scores = model.transform(test).select("id", vector_to_array(F.col("rawPrediction"))[1]).collect()
        true = {row.id for row in truth.where(F.col("concept") == name).collect()}
        aps.append(average_precision_score([row[0] in true for row in scores], [row[1] for row in scores]))
    return {"seconds": seconds, "map": float(np.mean(aps))}


def main() -> None:
    name, *arguments = sys.argv[1:]
    with spark_session({"spark.driver.memory": "10g"} if name == "mllib" else {}) as spark:
        started = time.monotonic()
        result = globals()[name](spark, *arguments)
        print(json.dumps({"seconds": time.monotonic() - started} | result))


if __name__ == "__main__":
    main()
