"""Runs by spark-submit, with executors in processes of their own."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient
from pyarrow.fs import copy_files

from benchmarks.measuring import bucket, servers
from benchmarks.real_data import DETECTORS_ONLY, inputs
from tests.collection import make_collection
from tests.webhdfs import webhdfs
from well_spark.cli import main
from well_spark.training.curves import metric_name

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
}
QUICK = ["--conf", "spark.sql.shuffle.partitions=2", "--conf", "spark.ui.enabled=false"]


def call(*command, cwd=None, **variables):
    done = subprocess.run(command, env=ENVIRONMENT | variables, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def submit(collection, options, *overrides):
    job = [ROOT / "jobs/run.py", collection.config]
    return call("spark-submit", *QUICK, *options, *job, *overrides, cwd=collection.folder)


@pytest.fixture
def cluster(tmp_path):
    script = ROOT / "docker/local-cluster"
    yield dict(pair.split("=") for pair in call(script, "start", tmp_path / "cluster").split()[1:])
    call(script, "stop", tmp_path / "cluster")


@pytest.mark.drill
def test_a_standalone_cluster_with_a_remote_store_and_an_mlflow_server(finished, cluster, tmp_path):
    collection = make_collection(tmp_path / "store")
    np.save(collection.folder / "features.npy", collection.features)
    (collection.folder / "features.ids.txt").write_text("\n".join(collection.ids))
    archive = call(ROOT / "docker/package", "zip", DIST=str(tmp_path)).strip()
    # The executors' Python has the dependencies, but not the checkout: -S passes over editable installs.
    python = tmp_path / "python"
    packages = Path(np.__file__).parents[1]
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{packages}" exec "{sys.executable}" -S "$@"\n')
    shutil.copymode(sys.executable, python)
    options = ["--master", cluster["MASTER"], "--py-files", archive, "--conf", f"spark.pyspark.python={python}"]
    options += ["--conf", f"spark.pyspark.driver.python={sys.executable}"]
    with webhdfs(collection.folder) as uri:
        files = {"output": "out", "metadata": "metadata.csv", "features": "features.npy", "truth": "truth.csv"}
        remote = [f"{key}={uri}/{name}" for key, name in (files | {"concepts": "concepts.txt"}).items()]
        tracking = ["enabled=true", f"tracking_uri={cluster['MLFLOW_TRACKING_URI']}", "model=detectors"]
        # The config's master is one that cannot start: spark-submit's must win.
        submit(collection, options, "spark.master=local[0]", *remote, *(f"mlflow.{setting}" for setting in tracking))
    np.testing.assert_allclose(collection.detectors().weights, finished.detectors().weights, atol=1e-5)

    client = MlflowClient(cluster["MLFLOW_TRACKING_URI"], registry_uri=cluster["MLFLOW_TRACKING_URI"])
    run = client.get_run(client.get_model_version_by_alias("detectors", "champion").run_id)
    assert run.data.metrics["map"] == pytest.approx(finished.json("evaluation.json")["map"])
    assert f"{metric_name('Dog')}/objective" in run.data.metrics


@pytest.mark.drill
def test_executors_get_our_options_for_java_and_the_users_own_win(tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import psutil\n"
        "from well_spark.pipeline.session import spark_session\n"
        "with spark_session({}) as spark:\n"
        "    lines = spark.sparkContext.range(1).map(lambda _: [one.cmdline() for one in psutil.Process().parents()])\n"
        "    print(*next(line for line in lines.first() if line[0].endswith('java')))\n"
    )
    sizes = {"default": 100, "extra": 200}
    own = [f"--conf=spark.executor.{kind}JavaOptions=-XX:MetaspaceSize={size}m" for kind, size in sizes.items()]
    options = call("spark-submit", "--master", "local-cluster[1,1,1024]", *QUICK, *own, program).split()
    given = [option.partition("=")[2] for option in options if option.startswith("-XX:MetaspaceSize")]
    assert given == ["256m", "100m", "200m"]  # Java takes the last


def same_scores(found, local):
    tables = [table.set_index(["id", "concept"]).sort_index()[["score", "with_text"]] for table in (found, local)]
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


@pytest.fixture(scope="module")
def mirflickr(data, spark, tmp_path_factory):
    """Its files, a config that lacks their places, and a local run's scores."""
    folder, files = tmp_path_factory.mktemp("mirflickr"), {key: Path(path) for key, path in inputs("mirflickr").items()}
    del files["truth"]
    (config := folder / "config.yaml").write_text(yaml.safe_dump(DETECTORS_ONLY | {"output": str(folder / "out")}))
    assert main(["run", str(config), *(f"{key}={path}" for key, path in files.items())]) == 0
    return files, config, pd.read_parquet(folder / "out/scores")


@pytest.fixture
def generated(finished, tmp_path):
    """As `mirflickr`, and smaller."""
    files = {
        path.stem: path for path in map(finished.folder.joinpath, ("metadata.csv", "features.parquet", "concepts.txt"))
    }
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump(DETECTORS_ONLY | {"match": {"wordnet": False}}))
    return files, config, pd.read_parquet(finished.output / "scores")


@pytest.mark.drill
@pytest.mark.parametrize("name", ["generated", "mirflickr"])
def test_a_standalone_cluster_on_s3(request, name, tmp_path):
    if not (shutil.which("micromamba") and shutil.which("curl")):
        pytest.skip("docker/servers needs micromamba and curl")
    files, config, local = request.getfixturevalue(name)
    with servers("s3", tmp_path) as addresses:
        store = bucket(addresses)
        for path in files.values():
            copy_files(str(path), f"well-spark/{path.name}", destination_filesystem=store)
        places = [f"{key}=s3a://well-spark/{path.name}" for key, path in (files | {"output": Path("out")}).items()]
        call(
            "spark-submit", "--master", addresses["MASTER"], *QUICK, ROOT / "jobs/run.py", config, *places, **addresses
        )
        same_scores(pd.read_parquet("well-spark/out/scores", filesystem=store), local)


@pytest.mark.drill
@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_yarn_and_hdfs(mirflickr, tmp_path, mode):
    files, config, local = mirflickr
    with servers("yarn", tmp_path) as addresses:
        shell = partial(call, "spark-class", "org.apache.hadoop.fs.FsShell", **addresses)
        shell("-put", *files.values(), "/")
        options = ["--master", "yarn", "--deploy-mode", mode, "--files", config, "--num-executors", "2", *QUICK]
        for setting in ("driver.memoryOverhead=2g", "executor.memoryOverhead=2g", f"pyspark.python={sys.executable}"):
            options += ["--conf", f"spark.{setting}"]
        for side in ("yarn.appMasterEnv", "executorEnv"):
            options += ["--conf", f"spark.{side}.SPARK_LOCAL_IP=127.0.0.1"]
        places = [f"{key}=hdfs:///{path.name}" for key, path in (files | {"output": Path("out")}).items()]
        call("spark-submit", *options, ROOT / "jobs/run.py", config.name, *places, cwd=config.parent, **addresses)
        shell("-get", "/out/scores", tmp_path)
    same_scores(pd.read_parquet(tmp_path / "scores"), local)


@pytest.mark.drill
@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_managed_tables_are_read_at_their_current_version(tmp_path, kind):
    jars = call(ROOT / "docker/servers", kind).strip()
    if kind == "iceberg":  # which has no connector for a later Spark
        call("uv", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "spark", "pyspark==4.1.*")
    script = Path(__file__).with_name("managed_tables.py")
    call(sys.executable, script, kind, jars, cwd=tmp_path, PYTHONPATH=f"{tmp_path}/spark:{ROOT}")
