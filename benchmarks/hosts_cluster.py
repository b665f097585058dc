"""A Spark cluster on separate hosts, the jobs that are submitted to it, and their comparison with a local run."""

import io
import json
import os
import re
import shutil
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pyarrow.fs import FileSystem, FileType, copy_files

from benchmarks.hosts import Host, Traffic, await_true, sh, start_store
from benchmarks.measuring import ROOT
from well_spark import Detectors
from well_spark.cli import main as command

WORKERS = ("worker1", "worker2", "worker3")
MASTER, MLFLOW, STORE = "spark://services:7077", "http://services:5000", "s3a://well-spark"
# What the executors' Python has, and what is sent to it.
WAYS = {
    "installed": ["--conf", "spark.pyspark.python=/installed/bin/python"],
    "zip": ["--conf", f"spark.pyspark.python={sys.executable}", "--py-files", "well_spark.zip"],
    "archive": [
        *("--conf", "spark.pyspark.python=/bare/bin/python", "--archives", "environment.tar.gz#environment"),
        *("--conf", "spark.executorEnv.PYTHONPATH=environment"),
    ],
}
SETTINGS = f"""
spark.master {MASTER}
spark.pyspark.driver.python /installed/bin/python
spark.driver.memory 640m
spark.executor.memory 640m
spark.sql.shuffle.partitions 3
spark.ui.enabled false
"""
_FILES = ("metadata", "features", "concepts", "truth", "media")


class Collection:
    """Inputs, and a local run's output. The same are in the store, under the folder's name."""

    def __init__(self, folder: Path, config: dict[str, object]) -> None:
        self.folder, self.name, self.config = folder, folder.name, config | {"match": {"wordnet": False}}

    def locally(self, name: str, *arguments: str) -> str:
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.config | {"output": "out"}))
        with chdir(self.folder), redirect_stdout(said := io.StringIO()), redirect_stderr(log := io.StringIO()):
            status = command(
                [name, "config.yaml", *arguments, "mlflow.enabled=false", "report.enabled=false", "truth=null"]
            )
        assert status == 0, log.getvalue()
        return said.getvalue()


def has(store: FileSystem, path: str) -> bool:
    return store.get_file_info(path).type != FileType.NotFound


def upload(inputs: Collection, store: FileSystem) -> dict[str, object]:
    """Gives the config that reads them there. A file is sent once, since one that is written again has changed."""
    names = {key: str(inputs.config[key]) for key in _FILES if key in inputs.config}
    for path in map(inputs.folder.joinpath, names.values()):
        for file in path.iterdir() if path.is_dir() else [path]:
            if not has(store, target := f"well-spark/{file.relative_to(inputs.folder.parent)}"):
                copy_files(str(file), target, destination_filesystem=store)
    return inputs.config | {key: f"{STORE}/{inputs.name}/{name}" for key, name in (names | {"output": "out"}).items()}


def as_local_run(name: str, inputs: Collection, store: FileSystem, output: str = "out") -> dict[str, Any]:
    """Checks that the detectors and scores in the store are the local run's, and gives their run's summary."""
    found, local, remote = inputs.folder / f"found-{name}", inputs.folder / "out", f"well-spark/{inputs.name}/{output}"
    (found / "detectors").mkdir(parents=True)
    copy_files(f"{remote}/detectors", str(found / "detectors"), source_filesystem=store)
    ours, theirs = Detectors.load(found), Detectors.load(local)
    assert ours.concepts == theirs.concepts
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-5)
    both = pd.read_parquet(f"{remote}/scores", filesystem=store), pd.read_parquet(local / "scores")
    scores = [table.set_index(["id", "concept"]).sort_index()[["score", "probability", "shows"]] for table in both]
    pd.testing.assert_frame_equal(*scores, atol=1e-4)
    apart = np.abs(ours.weights - theirs.weights).max(), (scores[0]["score"] - scores[1]["score"]).abs().max()
    print(f"{name}: as a local run: weights within {apart[0]:.1g}, {len(both[0]):,} scores within {apart[1]:.1g}")
    return json.loads(store.open_input_stream(f"{remote}/summary.json").read())


class Cluster:
    def __init__(self, folder: Path, hosts: dict[str, Host]) -> None:
        self.folder, self.hosts, self.driver = folder, hosts, hosts["driver"]
        for name in ("driver", *WORKERS):
            _install(self.hosts[name].disk)
        shutil.copytree(ROOT / "jobs", self.driver.disk / "work/jobs")
        for built in (folder / "dist").iterdir():
            os.link(built, self.driver.disk / "work" / built.name)
        self._start()

    def _start(self) -> None:
        services = self.hosts["services"]
        options = ["--host", services.address, "--allowed-hosts", "services:5000", "--workers", "1"]
        tracking = services.start("mlflow", "mlflow", "server", *options, "--backend-store-uri", "sqlite:///mlflow.db")
        master = services.start("master", "spark-class", "org.apache.spark.deploy.master.Master")
        await_true("the master", lambda: "ALIVE" in services.log("master").read_text(), master)
        for name in WORKERS:
            self.start_worker(name)
        self.store, access = start_store(self.hosts["store"])
        (conf := self.driver.disk / "work/conf").mkdir()
        (conf / "spark-defaults.conf").write_text(access + SETTINGS)
        await_true("MLflow", lambda: "startup complete" in services.log("mlflow").read_text(), tracking)
        master_log = services.log("master")
        await_true("the workers", lambda: master_log.read_text().count("Registering worker") >= len(WORKERS), master)

    def start_worker(self, name: str) -> None:
        options = ["--cores", "1", "--memory", "1g", "--work-dir", "/work/spark", MASTER]
        self.hosts[name].start("worker", "spark-class", "org.apache.spark.deploy.worker.Worker", *options)

    def submit(
        self,
        name: str,
        job: str,
        inputs: Collection,
        way: str,
        arguments: Sequence[str] = (),
        meanwhile: Callable[["Submitted"], None] | None = None,
        status: int = 0,
    ) -> "Submitted":
        config = upload(inputs, self.store)
        config["mlflow"] = {"tracking_uri": MLFLOW, "experiment": name, "model": name, "wait_seconds": 600}
        (self.driver.disk / "work/config.yaml").write_text(yaml.safe_dump(config))
        submitted = Submitted(self, name, ["spark-submit", *WAYS[way], f"jobs/{job}.py", "config.yaml", *arguments])
        if meanwhile:
            meanwhile(submitted)
        assert submitted.wait() == status, f"{name}:\n{submitted.said[-4000:]}"
        return submitted

    def check(self, name: str, inputs: Collection, output: str = "out") -> dict[str, Any]:
        """That the results are the local run's, and reached MLflow. Gives the summary."""
        from mlflow import MlflowClient

        summary = as_local_run(name, inputs, self.store, output)
        client = MlflowClient(MLFLOW, MLFLOW)
        assert client.get_run(summary["mlflow_run_id"]).info.status == "FINISHED"
        assert client.get_model_version_by_alias(name, "champion").run_id == summary["mlflow_run_id"]
        return summary


class Submitted:
    """A job that is running, and the bytes that have crossed the bridge in each of its stages."""

    def __init__(self, cluster: Cluster, name: str, line: Sequence[str]) -> None:
        self._cluster, self._log = cluster, cluster.driver.log(name)
        self._marks = {"start": self._counts()}
        self.process = cluster.driver.start(name, *line)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def said(self) -> str:
        return self._log.read_text(errors="replace")

    def _counts(self) -> dict[str, Traffic]:
        return {name: host.traffic() for name, host in self._cluster.hosts.items()}

    def _watch(self) -> None:
        while self.process.poll() is None:
            for stage in re.findall(r"(\w+): started", self.said):
                if stage not in self._marks:
                    self._marks[stage] = self._counts()
            time.sleep(0.05)
        self._marks["end"] = self._counts()

    def wait(self) -> int:
        self._watcher.join()
        return self.process.returncode

    def traffic(self) -> pd.DataFrame:
        """Bytes by stage. What crosses the bridge is counted once, where it is received."""
        human_labels = list(self._marks.values())
        steps = [{name: now[name] - then[name] for name in now} for then, now in pairwise(human_labels)]
        columns = {
            "bridge": [sum(one.received for one in step.values()) for step in steps],
            "from the store": [step["store"].sent for step in steps],
            "to the store": [step["store"].received for step in steps],
            "to the driver": [step["driver"].received for step in steps],
            "from the driver": [step["driver"].sent for step in steps],
        }
        table = pd.DataFrame(columns, list(self._marks)[:-1])
        table.loc["all"] = table.sum()
        return table


def _install(disk: Path) -> None:
    """A Python with nothing, and one with well-spark. The drill's own has the dependencies alone on a host."""
    for name in ("bare", "installed"):
        sh(sys.executable, "-m", "venv", "--without-pip", disk / name)
    packages = next(disk.glob("installed/lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "well_spark", packages / "well_spark")
