"""The library gives the command's result in every kind of session. `--mirflickr` runs this on real data."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml

from benchmarks.measuring import bucket, s3a_settings, servers
from tests import footage
from tests.collection import make_collection
from tests.spark import programs
from well_spark import WellLearner
from well_spark.cli import main
from well_spark.text.terms import EXPANSIONS

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "PYTHONPATH": str(ROOT)}
QUICK = [
    "spark.sql.shuffle.partitions=2",
    "spark.ui.enabled=false",
    "spark.python.daemon.module=well_spark.pipeline.worker_daemon",
]
TAGS = [["red"], ["green"], ["blue"]] * 20  # of the program `pictures`


@pytest.fixture(scope="module")
def command(request, tmp_path_factory):
    """A finished run's config and output."""
    if not request.config.getoption("--mirflickr"):
        finished = request.getfixturevalue("finished")
        return finished.config, finished.output
    request.getfixturevalue("spark")
    data, folder = request.getfixturevalue("data") / "mirflickr", tmp_path_factory.mktemp("mirflickr")
    files = {
        "metadata": "metadata.csv",
        "features": "features.parquet",
        "concepts": "concepts.txt",
        "truth": "truth.csv",
    }
    keys = {key: {"path": str(data / name)} for key, name in files.items()}
    (config := folder / "config.yaml").write_text(yaml.safe_dump(keys | {"output": str(folder / "out")}))
    assert main(["run", str(config), "mlflow.enabled=false", "report.enabled=false"]) == 0
    return config, folder / "out"


@pytest.fixture(scope="module")
def evaluation(command):
    return json.loads((command[1] / "evaluation.json").read_text())


def run(program, command, folder, *settings, **variables):
    line = [sys.executable, "-m", "tests.spark.programs", program, command[0], folder, *settings]
    done = subprocess.run(line, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, re.sub(r"\n\tat .*", "", done.stderr)[-5000:]
    return json.loads(done.stdout.splitlines()[-1])


def check(result, evaluation):
    print(f"Spark {result['version']}: mAP {result['map']:.4f}, by the command {evaluation['map']:.4f}")
    assert result["map"] == pytest.approx(evaluation["map"], abs=0.003)
    assert result["loads_equal"]
    assert result["as_before"]
    assert (result["match"], result["pool"], result["names"]) == ([[7, "dog", 1.0]], [[7, [2.0, 4.0]]], "abc" * 4)


def test_on_arrays(command, evaluation):
    items = (
        pd.read_parquet(command[1] / "items").merge(pd.read_parquet(command[1] / "features"), on="id").set_index("id")
    )
    training, tests = items[items["split"] != "test"], items[items["split"] == "test"]
    labels = pd.read_parquet(command[1] / "labels")
    labels["expansion"] = labels["matcher"].isin(EXPANSIONS) * (labels["term"].factorize()[0] + 1)
    Y, expansions = (
        labels.pivot(index="id", columns="concept", values=name).reindex(training.index).fillna(0)
        for name in ("score", "expansion")
    )
    learner = WellLearner().fit(np.stack(training["features"]), Y, text=training["words"], leads=expansions)
    scores = pd.DataFrame(learner.decision_function(np.stack(tests["features"])), tests.index, learner.concepts_)
    found = programs.map_of(scores, pd.read_csv(yaml.safe_load(command[0].read_text())["truth"]["path"], dtype=str))
    print(f"arrays: mAP {found:.4f}, by the command {evaluation['map']:.4f}")
    assert found == pytest.approx(evaluation["map"], abs=0.003)


@pytest.mark.filterwarnings("ignore:No detector for")
@pytest.mark.drill
def test_on_this_spark(spark, command, evaluation, tmp_path):
    check(json.loads(json.dumps(programs.everything(spark, command[0], tmp_path))), evaluation)


@pytest.fixture(scope="module")
def spark_3():
    """The path on which Python finds Spark 3.5 first."""
    folder = subprocess.check_output([ROOT / "docker/servers", "spark3"], text=True).strip()
    return f"{folder}/python{os.pathsep}{ROOT}"


@pytest.mark.drill
def test_the_command_on_spark_3(spark_3, tmp_path):
    collection = make_collection(tmp_path)
    line = [sys.executable, "-m", "well_spark", "run", collection.config, "report.enabled=true"]
    subprocess.run(line, cwd=tmp_path, env=ENVIRONMENT | {"PYTHONPATH": spark_3}, check=True)
    assert collection.json("evaluation.json")["map"] > 0.9


@pytest.mark.drill
def test_on_spark_3(spark_3, command, evaluation, tmp_path):
    result = run("everything", command, tmp_path, *QUICK, PYTHONPATH=spark_3)
    assert result["version"].startswith("3.5.")
    check(result, evaluation)


@pytest.mark.drill
def test_through_spark_connect(command, evaluation, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = [*QUICK, "spark.connect.grpc.binding.address=127.0.0.1", f"spark.connect.grpc.binding.port={port}"]
    line = [Path(sys.executable).with_name("spark-submit"), *(word for one in settings for word in ("--conf", one))]
    line += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with (tmp_path / "server.log").open("w") as log:
        server = psutil.Popen(line, cwd=tmp_path, env=ENVIRONMENT, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.25)
        assert server.poll() is None, (tmp_path / "server.log").read_text()[-3000:]
        check(run("everything", command, tmp_path, SPARK_REMOTE=f"sc://127.0.0.1:{port}"), evaluation)
        assert run("pictures", command, tmp_path, SPARK_REMOTE=f"sc://127.0.0.1:{port}") == [*TAGS, None, None]
    finally:
        for process in [*server.children(recursive=True), server] if server.poll() is None else []:
            process.kill()


@pytest.mark.drill
def test_as_a_guest_on_a_cluster(command, evaluation, tmp_path):
    result = run("beside_another_job", command, tmp_path, *QUICK, "spark.master=local-cluster[1,2,1024]")
    first, second = result["aps"]
    assert len(first) == 2 <= len(second)
    assert first.keys() != second.keys()
    for aps in result["aps"]:
        assert np.mean([ap - evaluation["concepts"][name]["ap"] for name, ap in aps.items()]) == pytest.approx(
            0, abs=0.01
        )
    assert "has missing, NaN or infinite values" in result["refusal"]
    assert (result["host_finished"], result["as_before"], result["cached"]) == (True, True, 0)


@pytest.mark.drill
def test_an_encoder_reads_a_path_on_s3(tmp_path):
    with servers("s3", tmp_path) as addresses:
        with bucket(addresses).open_output_stream("well-spark/a.jpg") as file:
            file.write(footage.encoded(footage.picture("green", np.random.default_rng(1))))
        given = s3a_settings(addresses)
        variables = {
            "AWS_ACCESS_KEY_ID": given["access.key"],
            "AWS_SECRET_ACCESS_KEY": given["secret.key"],
            "STORE": f"s3://well-spark?endpoint_override={given['endpoint']}&region={given['endpoint.region']}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        found = run("pictures", [""], tmp_path, *QUICK, PICTURE="s3a://well-spark/a.jpg", **variables)
    assert found == [*TAGS, None, ["green"]]
