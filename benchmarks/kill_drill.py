"""Kills the driver, an executor or the MLflow server at seeded moments of a run on the loopback cluster.
Each run must end with the detectors, the tables and the curves of an undisturbed one.

python -m benchmarks.kill_drill [KILLS] [s3]
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml
from mlflow import MlflowClient
from pyarrow.fs import copy_files

from benchmarks.generated import Generated
from benchmarks.measuring import ROOT, bucket
from well_spark import Detectors

VICTIMS = ("driver", "executor", "mlflow")
KILLS_A_RUN = 5
TABLES = ("labels", "features", "audit", "history", "scores")


def cluster(action: str, folder: Path) -> str:
    command = [ROOT / "docker/local-cluster", action, folder / "cluster"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def service(folder: Path, name: str) -> psutil.Process:
    return psutil.Process(int((folder / "cluster" / name / "pid").read_text().split()[0]))


def kill_with_children(process: psutil.Process) -> None:
    for one in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            one.kill()


def fetched(folder: Path, name: str) -> Path:
    if os.environ["OUTPUTS"].startswith("s3a://"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
        copy_files(f"well-spark/{name}", str(folder / name), source_filesystem=bucket(os.environ))
    return folder / name


def submit(folder: Path, name: str) -> psutil.Popen:
    command = ["spark-submit", "--master", os.environ["MASTER"], "--conf", "spark.sql.shuffle.partitions=2"]
    command += [
        str(ROOT / "jobs/run.py"),
        "config.yaml",
        f"output={os.environ['OUTPUTS']}/{name}",
        f"mlflow.experiment={name}",
    ]
    with (folder / f"{name}.log").open("a") as log:
        return psutil.Popen(command, cwd=folder, stdout=log, stderr=log)


def stage_of(folder: Path, name: str) -> str:
    started = [
        line.split()[1] for line in (folder / f"{name}.log").read_text().splitlines() if line.endswith(": started")
    ]
    return started[-1].rstrip(":") if started else "start-up"


def disturbed_run(folder: Path, name: str, victims: list[str], seconds: float, rng: random.Random) -> list[str]:
    """Returns the victims that it had no time left to kill."""
    driver = submit(folder, name)
    for at, victim in enumerate(victims):
        time.sleep(rng.uniform(0.1, 0.45) * seconds)
        executors = []
        while victim == "executor" and not executors and driver.poll() is None:
            time.sleep(0.5)
            executors = [one for worker in ("worker1", "worker2") for one in service(folder, worker).children()]
        if driver.poll() is not None:
            victims = victims[at:]
            break
        print(f"{name}: killing the {victim} during {stage_of(folder, name)}", flush=True)
        if victim == "driver":
            kill_with_children(driver)
            driver.wait()
            driver = submit(folder, name)
        elif victim == "executor":
            kill_with_children(rng.choice(executors))
        else:
            kill_with_children(service(folder, "mlflow"))
            time.sleep(1)
            cluster("mlflow", folder)
    else:
        victims = []
    if driver.wait():
        raise SystemExit(f"{name} failed:\n{(folder / f'{name}.log').read_text()[-3000:]}")
    if json.loads((fetched(folder, name) / "summary.json").read_text())["mlflow_unsent"]:
        subprocess.run(
            ["well-spark", "sync", "config.yaml", f"output={os.environ['OUTPUTS']}/{name}"], cwd=folder, check=True
        )
    return victims


def outcome(folder: Path, name: str) -> tuple[np.ndarray, dict[str, object]]:
    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    keys = [key for key in runs[0].data.metrics if key.endswith("/objective")]
    points = {key: sorted(point.step for point in client.get_metric_history(runs[0].info.run_id, key)) for key in keys}
    points["map"] = runs[0].data.metrics["map"]
    rows = {table: len(pd.read_parquet(folder / name / table)) for table in TABLES}
    return Detectors.load(folder / name).weights, {"runs": [run.info.status for run in runs], **points, **rows}


def main() -> None:
    kills, rng = int(sys.argv[1]) if sys.argv[1:] else 20, random.Random(0)
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # many short-lived JVMs
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config = Generated(6000, 64, 130).write(folder) | {"match": {"wordnet": False}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        os.environ |= dict(
            pair.split("=") for pair in cluster("s3" if "s3" in sys.argv else "start", folder).split()[1:]
        )
        os.environ["OUTPUTS"] = "s3a://well-spark" if "s3" in sys.argv else scratch
        try:
            started = time.monotonic()
            disturbed_run(folder, "undisturbed", [], 0, rng)
            seconds, (weights, counts) = time.monotonic() - started, outcome(folder, "undisturbed")
            victims, runs = rng.sample([VICTIMS[at % 3] for at in range(kills)], kills), 0
            while victims:
                name = f"run{(runs := runs + 1)}"
                victims[:KILLS_A_RUN] = disturbed_run(folder, name, victims[:KILLS_A_RUN], seconds, rng)
                found_weights, found_counts = outcome(folder, name)
                np.testing.assert_allclose(found_weights, weights, atol=1e-6)
                np.testing.assert_equal(found_counts, counts)
                print(f"{name}: the same detectors, rows and curves", flush=True)
        finally:
            cluster("stop", folder)
    print(f"{kills} kills in {runs} runs changed nothing.")


if __name__ == "__main__":
    main()
