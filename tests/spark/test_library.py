import mlflow
import numpy as np
import pyspark
import pytest
from pyspark.ml.linalg import Vectors

from well_spark import InputError
from well_spark.core.errors import RunError
from well_spark.dataframes import cluster
from well_spark.spark import ConceptMatcher, WellModel, WellTrainer, match, pool


@pytest.fixture(scope="module")
def labelled(spark):
    rng = np.random.default_rng(0)
    rows = [
        (
            at // 2,
            Vectors.dense(np.eye(3)[at // 2 % 3] + rng.normal(0, 0.2, 3)),
            [["a"], ["b"], []][at // 2 % 3],
            {"c": at // 2 % 3 == 2},
        )
        for at in range(120)
    ]
    return spark.createDataFrame(rows, ["key", "vector", "names", "checked"]).coalesce(1)


def test_own_labels_ml_vectors_keyframes_and_the_active_run(spark, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    trainer = WellTrainer(
        idCol="key", featuresCol="vector", labelsCol="names", trustedCol="checked", probabilityCol="p"
    )
    with mlflow.start_run() as run:
        model = trainer.fit(labelled, {trainer.iterations: 2})
    assert model.concepts == ["a", "b", "c"]
    rows = [(at, Vectors.dense(np.eye(3)[at])) for at in range(3)] + [(3, None)]
    found = model.transform(spark.createDataFrame(rows, ["key", "vector"])).collect()
    assert [row.p and int(np.argmax(row.p)) for row in found] == [0, 1, 2, None]
    np.testing.assert_allclose([row.scores for row in found[:3]], model.detectors.score(np.eye(3)), atol=1e-6)
    client = mlflow.MlflowClient()
    assert client.get_run(run.info.run_id).data.params["train.iterations"] == "2"
    assert client.get_run(run.info.run_id).data.metrics["train.training_items"] == 60
    assert [point.step for point in client.get_metric_history(run.info.run_id, "a/objective")] == [0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["mlflow.db"]


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        ({"executor.instances": "3", "executor.cores": "4"}, 12),
        ({"dynamicAllocation.enabled": "True", "dynamicAllocation.maxExecutors": "50", "executor.cores": "2"}, 100),
        ({"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "2147483647"}, 1000),
        ({"dynamicAllocation.maxExecutors": "50"}, 0),
    ],
)
def test_executors_that_are_yet_to_start_count(settings, cores):
    assert cluster.promised_cores({f"spark.{key}": value for key, value in settings.items()}) == cores


def test_a_runs_detectors_score_a_dataframe(spark, finished):
    rows = spark.createDataFrame([(row.tolist(),) for row in finished.features[:3]], "features array<float>")
    scores = [row.scores for row in WellModel(finished.detectors()).transform(rows).collect()]
    np.testing.assert_allclose(scores, finished.detectors().score(finished.features[:3]), atol=1e-5)


def test_an_estimator_keeps_its_params_when_saved(spark, tmp_path):
    ConceptMatcher(concepts=["dog: puppy"]).setFillBelow(3).save(str(tmp_path / "matcher"))
    loaded = ConceptMatcher.load(str(tmp_path / "matcher"))
    assert (loaded.getConcepts(), loaded.getFillBelow(), loaded.getTopics()) == (["dog: puppy"], 3, 64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: WellTrainer(minMatch=3), "Did you mean `minMatches`"),
        (lambda rows: WellTrainer(method="svm").fit(rows), "method is 'svm'"),
        (lambda rows: WellTrainer().fit(rows.drop("split")), "Put a ConceptMatcher before"),
        (lambda rows: match(rows, ["dog"]), "item \"1\": the split is not train, valid or test, but 'holdout'"),
        (lambda rows: match(rows.drop("tags"), ["dog"]), "no title, description or tags"),
        (lambda rows: pool(rows), 'no column "features"'),
    ],
)
def test_bad_input_is_named(spark, call, message):
    with pytest.raises(InputError, match=message):
        call(spark.sql("select 1 id, 'dog' tags, 'holdout' split"))


def test_another_spark_is_refused(spark, monkeypatch):
    monkeypatch.setattr(pyspark, "__version__", "3.4.1")
    with pytest.raises(RunError, match=r"Spark 3\.5 and Spark 4, and this is Spark 3\.4\.1"):
        pool(spark.range(1))


def test_each_number_gets_a_partition_of_its_own(spark):
    rows = spark.range(26)
    found = cluster.partition_by(rows, rows["id"] % 13, 13).selectExpr("id % 13", "spark_partition_id()").collect()
    assert {tuple(row) for row in found} == {(at, at) for at in range(13)}


@pytest.mark.drill
def test_a_heading_among_the_concepts_makes_a_group(labelled):
    names = {"idCol": "key", "featuresCol": "vector", "labelsCol": "names", "probabilityCol": "p"}
    model = WellTrainer(concepts=["[one of: letter]", "a", "b"], **names).fit(labelled)
    assert model.detectors.catalogue.groups == {"letter": ["a", "b"]}
    assert max(sum(row.p) for row in model.transform(labelled).collect()) <= 1 + 1e-6


def test_labels_count_however_they_spell_a_concept(spark):
    rows = [("1", ["DOG", "dog"], {"Dog": True, "cow": True}), ("2", ["Dog"], {" dog": False})]
    rows = spark.createDataFrame(
        [(*row, [at, 1.0]) for at, row in zip((1.0, 0.0), rows, strict=True)],
        "id string, web_labels array<string>, own map<string,boolean>, features array<float>",
    )
    others = spark.range(3, 40).selectExpr(
        "string(id)", "if(id < 20, array('Dog'), array())", "null", "array(float(id < 20), float(id))"
    )
    with pytest.warns(UserWarning, match='passed over.*"cow"'):
        model = WellTrainer(concepts=["dog"], trustedCol="own", iterations=1).fit(rows.union(others).coalesce(1))
    assert [(one.name, one.marks, one.matches) for one in model.detectors.catalogue.concepts] == [("dog", 2, 19)]
