"""What a user's program does with the library. Each runs in a session that the caller gives it.

python -m tests.spark.programs NAME CONFIG FOLDER [KEY=VALUE ...]
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from sklearn.metrics import average_precision_score

from tests import footage
from well_spark.spark import (
    CandidateSetModel,
    CandidateSetTrainer,
    ConceptMatcher,
    MediaEncoder,
    WellTrainer,
    match,
    pool,
)


def read_items(spark, config):
    paths = {
        key: value["path"]
        for key, value in yaml.safe_load(Path(config).read_text()).items()
        if isinstance(value, dict) and "path" in value
    }
    metadata, features = (paths[key].replace("[", r"\[") for key in ("metadata", "features"))
    items = spark.read.parquet(features).join(spark.read.csv(metadata, header=True).hint("broadcast"), "id")
    return items, Path(paths["concepts"]).read_text().splitlines(), pd.read_csv(paths["truth"], dtype=str)


def scores_of(model, items):
    rows = sorted(model.transform(items).select("id", "scores").collect())
    return pd.DataFrame([row.scores for row in rows], [row.id for row in rows], model.stages[-1].concepts)


def map_of(scores, truth):
    shows = pd.crosstab(truth["id"], truth["concept"]).reindex_like(scores).fillna(0)
    return average_precision_score(shows, scores)


def settings_of(spark):
    return {row.key: row.value for row in spark.sql("set").collect()}


def fit(items, concepts, config):
    options = yaml.safe_load(Path(config).read_text()).get("match", {})
    return Pipeline(stages=[ConceptMatcher(concepts=concepts, **options), WellTrainer(seed=0)]).fit(items)


def pipeline(spark, config, folder):
    items, concepts, truth = read_items(spark, config)
    before = settings_of(spark)
    model = fit(items.where("split != 'test'").drop("split"), concepts, config)
    tests = items.where("split = 'test'").select("id", "features")
    scores = scores_of(model, tests)
    model.write().overwrite().save(f"{folder}/model")
    loaded = scores_of(PipelineModel.load(f"{folder}/model"), tests)
    return {
        "map": map_of(scores, truth),
        "loads_equal": loaded.equals(scores),
        "as_before": settings_of(spark) == before,
    }


def everything(spark, config, folder):
    texts = spark.createDataFrame([(7, ["Puppies", "sand"]), (8, None)], "id int, tags array<string>")
    frames = spark.createDataFrame([(7, [1.0, 2.0]), (7, [3.0, 6.0])], "id int, features array<double>")
    rows = [(at, np.eye(3)[at % 3].tolist(), ["abc"[at % 3], "abc"[(at + 1 + at // 3 % 2) % 3]]) for at in range(12)]
    faces = spark.createDataFrame(rows, "id int, features array<float>, candidates array<string>")
    CandidateSetTrainer(regularisation=0.01, rounds=1).fit(faces).save(f"{folder}/faces")
    return pipeline(spark, config, folder) | {
        "version": spark.version,
        "match": [row[:3] for row in match(texts, ["dog: puppy", "beach"], wordnet=False).collect()],
        "pool": pool(frames).collect(),
        "names": "".join(
            row.prediction for row in sorted(CandidateSetModel.load(f"{folder}/faces").transform(faces).collect())
        ),
    }


def pictures(spark, config, folder):
    """A saved pipeline from pictures to tags. The last picture is on a store, if the environment names one."""
    rng, colours, stored = np.random.default_rng(0), ["red", "green", "blue"], os.environ.get("PICTURE")
    rows = [(at, (footage.encoded(footage.picture(name, rng)), None), name) for at, name in enumerate(colours * 20)]
    rows += [(60, (b"broken", None), ""), (61, (None, stored), "")]
    items = spark.createDataFrame(rows, "id int, image struct<bytes: binary, path: string>, title string")
    model = str(footage.write_encoder(Path(folder, "encoder")))
    encoder = MediaEncoder(encoder=model, fileSystems=[os.environ.get("STORE", "file:")])
    stages = [encoder, ConceptMatcher(concepts=colours, wordnet=False), WellTrainer(tagsCol="found")]
    Pipeline(stages=stages).fit(items).save(f"{folder}/pictures")
    return [row.found for row in PipelineModel.load(f"{folder}/pictures").transform(items).orderBy("id").collect()]


def beside_another_job(spark, config, folder):
    """Two fits and one that fails, while a job of the host's holds one of the two cores."""
    items, concepts, truth = read_items(spark, config)
    before, release, waited = settings_of(spark), Path(folder, "release"), []

    def wait(batches):
        while not release.exists():
            time.sleep(0.2)
        yield from batches

    host = threading.Thread(
        target=lambda: waited.extend(spark.range(1, numPartitions=1).mapInArrow(wait, "id long").collect())
    )
    host.start()
    try:
        models = [
            fit(items, concepts[:2], config),
            fit(items.withColumn("features", F.reverse("features")), concepts[1:], config),
        ]
        try:
            fit(items.withColumn("features", F.transform("features", lambda x: x * np.nan)), concepts, config)
        except ValueError as error:
            refusal = str(error)
    finally:
        release.touch()
        host.join()
    tests = items.where("split = 'test'")
    scores = scores_of(models[0], tests), scores_of(models[1], tests.withColumn("features", F.reverse("features")))
    return {
        "aps": [{name: map_of(own[[name]], truth) for name in own} for own in scores],
        "refusal": refusal,
        "host_finished": len(waited) == 1,
        "as_before": settings_of(spark) == before,
        "cached": spark.sparkContext._jsc.getPersistentRDDs().size(),
    }


if __name__ == "__main__":
    builder = SparkSession.builder
    for setting in sys.argv[4:]:
        builder = builder.config(*setting.split("=", 1))
    print(json.dumps(globals()[sys.argv[1]](builder.getOrCreate(), *sys.argv[2:4])))
