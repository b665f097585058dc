"""The job on separate hosts that share only an object store and an MLflow server. Each result must be a local run's.

sudo ./dev python -m benchmarks.hosts_drill [PART ...] [--keep FOLDER]

refusal  a local input, and a local output, are refused
tables   from tables, with the code in --py-files
traffic  the same job on ten times the items, with the code installed
driver   what reaches the driver at two sizes that both fill its samples
media    from videos, with the code installed
faults   with --archives, while the store is slow, a host is cut off for a minute and another is lost
night    after `tables`: a night, a search and an export
"""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.generated import Generated
from benchmarks.hosts import await_true, build_bridge, run_drill, run_parts, sh
from benchmarks.hosts_cluster import STORE, WORKERS, Cluster, Collection, Submitted, has
from benchmarks.measuring import ROOT

PARTS = ("refusal", "tables", "traffic", "driver", "media", "faults", "night")
ITEMS, WIDTH, CONCEPTS = 5000, 4096, 12
MANY_ITEMS, NARROW = 260_000, 16


class Tables(Collection):
    """Items as in `benchmarks.scale`. The background is kept so small that both sizes fill it."""

    traffic: pd.DataFrame  # of its run on the cluster

    def __init__(self, folder: Path, items: int, width: int = WIDTH) -> None:
        files = {"metadata": "metadata", "features": "features", "concepts": "concepts.txt", "truth": "truth.parquet"}
        super().__init__(folder, files | {"score": {"items": "all", "top_per_item": 5}, "train": {"background_mb": 1}})
        self.items, self.data = items, Generated(items + items // 100, width, CONCEPTS)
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


def driver(cluster: Cluster) -> None:
    received = []
    for items in (MANY_ITEMS, 10 * MANY_ITEMS):
        inputs = Tables(cluster.folder / f"narrow{items}", items, NARROW)
        _megabytes(f"{items:,} items", counted := cluster.submit(inputs.name, "run", inputs, "installed").traffic())
        received.append(counted["to the driver"]["all"])
    each = (received[1] - received[0]) / (9 * MANY_ITEMS)
    print(f"driver: {each:.1f} bytes for each further item")
    assert each < 10, "that is as much as its id"


def media(cluster: Cluster) -> None:
    from tests.footage import download, write_encoder

    folder, rng = cluster.folder / "videos", np.random.default_rng(0)
    (folder / "files").mkdir(parents=True)
    for number, colour in enumerate(["red", "green", "blue"] * 8):
        download(folder / "files", number, colour, rng)
    (folder / "concepts.txt").write_text("red\ngreen\nblue\n")
    shutil.copytree(write_encoder(folder / "encoder"), cluster.driver.disk / "work/encoder")
    config = {
        "media": "files",
        "concepts": "concepts.txt",
        "extract": {"encoder": "encoder", "sound": False, "motion": False},
    }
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
            "driver": partial(driver, cluster),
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
