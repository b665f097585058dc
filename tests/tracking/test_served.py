"""The pyfunc model gives the scores of the score stage, however it is called."""

import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.serving import serving
from well_spark.tracking.served import save_model


@pytest.fixture(scope="module")
def model(finished, tmp_path_factory):
    save_model(finished.output / "detectors", folder := tmp_path_factory.mktemp("served") / "model")
    return str(folder)


@pytest.fixture(scope="module")
def scores(finished):
    return pd.read_parquet(finished.output / "scores").pivot(index="id", columns="concept", values="score")


def test_as_a_spark_udf(spark, finished, model, scores):
    table = spark.read.parquet(str(finished.output / "features").replace("[", r"\["))
    detect = mlflow.pyfunc.spark_udf(spark, model, env_manager="local")
    found = table.select("id", detect("features").alias("scores")).select("id", "scores.*").toPandas().set_index("id")
    np.testing.assert_allclose(found.loc[scores.index, scores.columns], scores, atol=1e-5)


def test_every_form_of_rows_and_each_output(finished, model, scores):
    served, rows = mlflow.pyfunc.load_model(model), finished.features[scores.index.astype(int)]
    for given in (rows, rows.astype(float).tolist(), pd.DataFrame(rows), pd.DataFrame({"features": list(rows)})):
        np.testing.assert_allclose(served.predict(given)[scores.columns], scores, atol=1e-5)
    stored = pd.read_parquet(finished.output / "scores").pivot(index="id", columns="concept")
    for output, column in (("probabilities", "probability"), ("tags", "shows")):
        found = served.predict(rows, {"output": output})[scores.columns]
        np.testing.assert_allclose(found.astype(float), stored[column].astype(float), atol=1e-5)
    for given, params, message in (
        (np.ones((1, 40)), {}, "rows of 12 values"),
        (pd.DataFrame({"vector": list(rows)}), {}, "a column `features`"),
        (rows, {"output": "labels"}, "one of scores, probabilities, tags"),
        (pd.DataFrame({"image": ["not base64!"]}), {}, "row 0: neither bytes nor base64"),
        (pd.DataFrame({"image": [b"x"]}), {}, "trained on ready features"),
    ):
        with pytest.raises(mlflow.MlflowException, match=message):
            served.predict(given, params)


@pytest.mark.drill
def test_behind_mlflow_models_serve(finished, model, scores, tmp_path):
    with serving(model, tmp_path) as post:
        status, answer = post({"inputs": finished.features[scores.index.astype(int)].tolist()})
    assert status == 200
    np.testing.assert_allclose(pd.DataFrame(answer["predictions"])[scores.columns], scores, atol=1e-5)


@pytest.mark.drill
def test_it_loads_where_well_spark_is_not_installed(finished, model, tmp_path):
    assert "well" not in Path(model, "requirements.txt").read_text()
    code = f"import mlflow, numpy; print(mlflow.pyfunc.load_model({model!r}).predict(numpy.ones((1, 12))).shape)"
    variables = {"PYTHONPATH": str(Path(np.__file__).parents[1]), "MLFLOW_DISABLE_TELEMETRY": "true"}
    said = subprocess.check_output(
        [sys.executable, "-S", "-c", code], cwd=tmp_path, env=os.environ | variables, text=True
    )
    assert said.strip() == "(1, 3)"
