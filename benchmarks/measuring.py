"""Runs a command, and measures its time and the peak memory of all its processes."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import yaml
from pyarrow.fs import S3FileSystem

ROOT = Path(__file__).parents[1]
_SAMPLE_SECONDS = 0.5


@dataclass
class Measured:
    seconds: float
    printed: str
    peak_mb: dict[str, float] = field(default_factory=dict)  # resident: all, driver, executor, task
    summary: dict[str, Any] = field(default_factory=dict)

    def stage_seconds(self, name: str) -> float:
        return float(self.summary["stages"][name]["seconds"])

    def fact(self, stage: str, name: str) -> float:
        return float(self.summary["stages"][stage]["facts"][name])

    @property
    def memory(self) -> str:
        return ", ".join(f"{name} {value:,.0f} MB" for name, value in self.peak_mb.items())


def _memory(root: psutil.Process) -> dict[str, float]:
    """An executor counts with its Python workers. In local mode the one JVM counts as the driver's."""
    totals: Counter[str | int] = Counter()
    tasks = [0.0]
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.Error):
            resident, line = process.memory_info().rss / 2**20, " ".join(process.cmdline())
            if "java" in line and "java" in " ".join(process.parent().cmdline()[:1]) and "Executor" not in line:
                continue  # a JVM between fork and exec shares its parent's pages
            family = [process, *process.parents()]
            executor = next((one for one in family if "ExecutorBackend" in " ".join(one.cmdline())), None)
            if "pyspark.daemon" in line:
                tasks.append(resident)
            totals[executor.pid if executor else "workers" if "pyspark.daemon" in line else "driver"] += resident
    executors = [value for name, value in totals.items() if isinstance(name, int)]
    found = {"all": totals.total(), "driver": totals["driver"], "executor": max(executors, default=0)}
    return {name: value for name, value in (found | {"task": max(tasks)}).items() if value}


def measure(command: Sequence[str], folder: Path) -> Measured:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    log, peaks, started = folder / "command.log", {}, time.monotonic()
    with log.open("w") as file, psutil.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file) as process:
        while True:
            with suppress(psutil.Error):
                peaks |= {name: max(value, peaks.get(name, 0)) for name, value in _memory(process).items()}
            with suppress(psutil.TimeoutExpired):
                status = process.wait(_SAMPLE_SECONDS)
                break
    if status:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-4000:]}")
    return Measured(time.monotonic() - started, log.read_text(), peaks)


def well_spark(
    command: str,
    config: dict[str, Any],
    folder: Path,
    submit: Sequence[str] | None = None,
    arguments: Sequence[str] = (),
) -> Measured:
    """Runs the product as users do: by its command or, given options for it, by spark-submit."""
    (folder / "config.yaml").write_text(yaml.safe_dump({"output": "out"} | config))
    if submit is None:
        start = [sys.executable, "-m", "well_spark", command]
    else:
        start = [str(Path(sys.executable).with_name("spark-submit")), *submit, str(ROOT / f"jobs/{command}.py")]
    measured = measure([*start, "config.yaml", *arguments], folder)
    if (output := config.get("output", "out")).startswith("s3a://"):
        measured.summary = json.loads(bucket(os.environ).open_input_stream(f"{output[6:]}/summary.json").read())
    elif not output.startswith("hdfs://"):
        measured.summary = json.loads((folder / output / "summary.json").read_text())
    return measured


def peer(module: str, *arguments: object, folder: Path) -> tuple[Measured, dict[str, float]]:
    """Runs a peer in a process of its own. Its last line is its result, in JSON."""
    measured = measure([sys.executable, "-m", module, *map(str, arguments)], folder)
    return measured, json.loads([line for line in measured.printed.splitlines() if line.startswith("{")][-1])


@contextmanager
def servers(kind: str, folder: Path) -> Iterator[dict[str, str]]:
    """Yields the environment variables that lead to them."""
    script, path = ROOT / "docker/local-cluster", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYSPARK_PYTHON": sys.executable}
    said = subprocess.run(
        [script, kind, folder / "cluster"], env=environment, check=True, stdout=subprocess.PIPE, text=True
    )
    try:
        yield dict(pair.split("=") for pair in said.stdout.split()[1:])
    finally:
        subprocess.run([script, "stop", folder / "cluster"], check=True)


def s3a_settings(addresses: Mapping[str, str]) -> dict[str, str]:
    lines = Path(addresses["SPARK_CONF_DIR"], "spark-defaults.conf").read_text().splitlines()
    return dict(line.removeprefix("spark.hadoop.fs.s3a.").split(" ", 1) for line in lines)


def bucket(addresses: Mapping[str, str]) -> S3FileSystem:
    """As another program reaches the store of `servers`."""
    given = s3a_settings(addresses)
    keys = {"access_key": given["access.key"], "secret_key": given["secret.key"]}
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return S3FileSystem(**keys, endpoint_override=given["endpoint"], region=given["endpoint.region"])
