"""The job on separate hosts that share only an object store and an MLflow server. Each result must be a local run's.

sudo ./dev python -m benchmarks.hosts_drill [PART ...] [--keep FOLDER]

refusal  a local input, and a local output, are refused
tables   from tables, with the code in --py-files
traffic  the same job on ten times the items, with the code installed
media    from videos, with the code installed
faults   with --archives, while the store is slow, a host is cut off for a minute and another is lost
night    after `tables`: a night, a search and an export
"""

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
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml
from pyarrow.fs import FileSystem, FileType, copy_files

from benchmarks.generated import Generated
from benchmarks.hosts import Host, Traffic, await_true, build_bridge, run_drill, run_parts, sh, start_store
from benchmarks.measuring import ROOT
from well_spark import Detectors
from well_spark.cli import main as command

PARTS = ("refusal", "tables", "traffic", "media", "faults", "night")
WORKERS = ("worker1", "worker2", "worker3")
MASTER, MLFLOW, STORE = "spark://services:7077", "http://services:5000", "s3a://well-spark"
ITEMS, WIDTH, CONCEPTS = 5000, 4096, 12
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


class Tables(Collection):
    """Items as in `benchmarks.scale`. The background is kept so small that both sizes fill it."""

    traffic: pd.DataFrame  # of its run on the cluster

    def __init__(self, folder: Path, items: int) -> None:
        files = {"metadata": "metadata", "features": "features", "concepts": "concepts.txt", "truth": "truth.parquet"}
        super().__init__(folder, files | {"score": {"items": "all", "top_per_item": 5}, "train": {"background_mb": 1}})
        self.items, self.data = items, Generated(items + items // 100, WIDTH, CONCEPTS)
        for name in ("metadata", "features"):
            (folder / name).mkdir(parents=True)
        (folder / "concepts.txt").write_text("\n".join(self.data.names))
        (item, concept), names = self.data.shows[:items].nonzero(), pa.array(self.data.names)
        pq.write_table(
            pa.table({"id": self.data.ids.take(item), "concept": names.take(concept)}), folder / files["truth"]
        )
        self._features = np.concatenate([rows.astype(np.float16) for rows in self.data.features()])
        for number, start in enumerate(range(0, items, items // 4)):
            self.add(f"day{number}", slice(start, start + items // 4))

    def add(self, name: str, rows: slice) -> None:
        pyarrow.csv.write_csv(self.data.metadata()[rows], self.folder / f"metadata/{name}.csv")
        np.save(self.folder / f"features/{name}.npy", self._features[rows])
        (self.folder / f"features/{name}.ids.txt").write_text("\n".join(self.data.ids[rows].to_pylist()))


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
        marks = list(self._marks.values())
        steps = [{name: now[name] - then[name] for name in now} for then, now in pairwise(marks)]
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


def _megabytes(title: str, table: pd.DataFrame) -> None:
    print(f"{title}, MB\n{(table / 1e6).round(2).to_string()}")


def refusal(cluster: Cluster, small: Collection) -> None:
    shutil.copyfile(small.folder / "truth.parquet", cluster.driver.disk / "work/truth.parquet")
    for key, path in (("truth", "truth.parquet"), ("output", "out")):
        places = [f"output={STORE}/refused", f"{key}={path}", "mlflow.enabled=false"]
        said = cluster.submit(f"local-{key}", "run", small, "installed", places, status=2).said
        assert f"`{key}" in said and "s3a://" in said and ": started" not in said, said
        print(f"refusal: {said.strip().splitlines()[-1]}")


def tables(cluster: Cluster, small: Tables) -> None:
    small.traffic = cluster.submit("tables", "run", small, "zip").traffic()
    _megabytes(f"{small.items:,} items", small.traffic)
    cluster.check("tables", small)


def night(cluster: Cluster, small: Tables) -> None:
    small.add("night", slice(small.items, None))
    small.locally("run")
    _megabytes("a night that adds 1%", cluster.submit("night", "run", small, "zip").traffic())
    assert cluster.check("night", small)["stages"]["pool"]["ran"]

    query = [f"{small.data.names[0]} AND NOT {small.data.names[1]}", "--json"]
    said = small.locally("search", *query), cluster.submit("search", "search", small, "zip", query).said
    hits = [pd.DataFrame(json.loads(line) for line in one.splitlines() if line.startswith("{")) for one in said]
    assert len(hits[0]) == 10
    pd.testing.assert_frame_equal(*hits, atol=1e-4)

    small.locally("export", "tags.csv")
    cluster.submit("export", "export", small, "zip", ["tags.csv"])
    files = small.folder / "tags.csv", cluster.driver.disk / "work/tags.csv"
    tags = [pd.read_csv(file).set_index(["id", "concept"]).sort_index() for file in files]
    assert len(tags[0])
    pd.testing.assert_frame_equal(*tags, atol=2e-4)
    print(f"search and export: a local run's {len(hits[0])} hits and {len(tags[0]):,} tags")


def traffic(cluster: Cluster, small: Tables) -> None:
    (large := Tables(cluster.folder / "large", 10 * small.items)).locally("run")
    after = cluster.submit("large", "run", large, "installed").traffic()
    _megabytes(f"{large.items:,} items", after)
    each = (after - small.traffic) / (large.items - small.items)
    print(f"bytes for each further item\n{each.round().astype(int).to_string()}")
    print(f"projection to 100 million items: {each['bridge']['all'] * 1e8 / 1e12:.1f} TB cross the network")
    cluster.check("large", large)
    # `evaluate` looks for test items' copies on the driver, in up to 250,000 items. Topics take 50,000 items' words.
    grown = each["to the driver"].drop(["evaluate", "all"]).sum()
    assert grown < 256, f"the driver receives {grown:.0f} bytes for each further item, which is more than its words"


def media(cluster: Cluster) -> None:
    from tests.footage import download, write_encoder

    folder, rng = cluster.folder / "videos", np.random.default_rng(0)
    (folder / "files").mkdir(parents=True)
    for number, colour in enumerate(["red", "green", "blue"] * 8):
        download(folder / "files", number, colour, rng)
    for file in list((folder / "files").iterdir()):  # off a local disk, Spark reads no name that starts with _
        file.rename(file.with_name(f"a{file.name}"))
    (folder / "concepts.txt").write_text("red\ngreen\nblue\n")
    shutil.copytree(write_encoder(folder / "encoder"), cluster.driver.disk / "work/encoder")
    config = {"media": "files", "concepts": "concepts.txt", "extract": {"encoder": "encoder", "sound": False}}
    (videos := Collection(folder, config)).locally("run")
    cluster.submit("media", "run", videos, "installed")
    cluster.check("media", videos)


def faults(cluster: Cluster, small: Tables) -> None:
    store, cut, lost = (cluster.hosts[name] for name in ("store", "worker1", "worker2"))

    def disturb(job: Submitted) -> None:
        await_true("pooling", lambda: "pool: started" in job.said, job.process)
        cut.plug(False)
        time.sleep(60)
        cut.plug(True)
        drawn = f"well-spark/{small.name}/disturbed/_work/background/_well_spark.json"
        await_true("the shared step", lambda: has(cluster.store, drawn), job.process)
        before = lost.traffic().received
        await_true("a task", lambda: lost.traffic().received > before + 500_000, job.process)
        lost.lose()
        assert "score: started" not in job.said, "the host was lost too late"

    store.limit("20mbit")
    job = cluster.submit("faults", "run", small, "archive", [f"output={STORE}/{small.name}/disturbed"], disturb)
    store.limit(None)
    assert re.search(rf"Lost executor \d+ on {lost.address}", job.said), "Spark did not miss the host"
    cluster.check("faults", small, "disturbed")
    lost.plug(True)
    cluster.start_worker(lost.name)


def drill(folder: Path, parts: Sequence[str]) -> None:
    from well_spark.pipeline.session import spark_session

    hosts = build_bridge(folder, ["driver", "store", "services", *WORKERS])
    with spark_session({"spark.master": "local[1]"}, small=True):
        small = Tables(folder / "small", ITEMS)
        small.locally("run")  # first, so that the hosts get what Python and numba have compiled
        cluster = Cluster(folder, hosts)
        steps = {
            "refusal": partial(refusal, cluster, small),
            "tables": partial(tables, cluster, small),
            "traffic": partial(traffic, cluster, small),
            "faults": partial(faults, cluster, small),
            "media": partial(media, cluster),
            "night": partial(night, cluster, small),
        }
        needs_tables = {"traffic", "night"} & {*parts}
        run_parts({name: step for name, step in steps.items() if name in parts or (name == "tables" and needs_tables)})


def package(folder: Path, parts: Sequence[str]) -> None:
    for kind in ("zip", *["environment"] * ("faults" in parts)):
        sh(ROOT / "docker/package", kind, env=os.environ | {"DIST": str(folder / "dist")})


if __name__ == "__main__":
    sys.exit(run_drill(__doc__, PARTS, [], package, drill))
