"""The pyfunc model gives the scores of the score stage, however it is called."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest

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


@pytest.mark.drill
def test_behind_mlflow_models_serve(finished, model, scores, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local", "-h", "127.0.0.1", "-p", str(port)]
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    body = json.dumps({"inputs": finished.features[scores.index.astype(int)].tolist()}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    server = psutil.Popen(command, cwd=tmp_path, env=os.environ | variables)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.25)
        with urllib.request.urlopen(request, timeout=120) as answer:
            found = pd.DataFrame(json.load(answer)["predictions"])
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
    np.testing.assert_allclose(found[scores.columns], scores, atol=1e-5)


@pytest.mark.drill
def test_it_loads_where_well_spark_is_not_installed(finished, model, tmp_path):
    assert "well" not in Path(model, "requirements.txt").read_text()
    code = f"import mlflow, numpy; print(mlflow.pyfunc.load_model({model!r}).predict(numpy.ones((1, 12))).shape)"
    variables = {"PYTHONPATH": str(Path(np.__file__).parents[1]), "MLFLOW_DISABLE_TELEMETRY": "true"}
    said = subprocess.check_output(
        [sys.executable, "-S", "-c", code], cwd=tmp_path, env=os.environ | variables, text=True
    )
    assert said.strip() == "(1, 3)"
