"""Starts Spark. Whatever was given to spark-submit wins over the config, and the config over our defaults."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from well_spark.config.schema import Config
from well_spark.core.errors import InputError, RunError
from well_spark.dataframes import cluster
from well_spark.media.devices import device_setting
from well_spark.storage.locations import Session
from well_spark.storage.wide_rows import BATCH_BYTES, BATCH_SIZES

OLDEST_JAVA = 11 if cluster.IS_SPARK_3 else 17  # Spark 3 runs on Java 8 too, but our reading of files does not
_SPARK_CONF_FILES = ("core-site.xml", "spark-defaults.conf", "spark-env.sh")

_DEFAULTS = {
    "spark.sql.legacy.javaCharsets": "true",  # windows-1252 and the like
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas' dates
    "spark.sql.optimizer.windowGroupLimitThreshold": "1000000",  # cut each partition to the top k before a shuffle
    "spark.sql.broadcastTimeout": "3600",  # ids to broadcast may come from a scan of the whole collection
    "spark.sql.sources.fileCompressionFactor": "5",  # 10 MB of Parquet ids, broadcast, can fill the driver's heap
    "spark.sql.codegen.cache.maxEntries": "1000",  # one run has more plans than the default 100
    # Spark only ever writes drafts, and moving each file once more is a copy on an object store.
    "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_OWN_WORKERS = {
    "spark.python.daemon.module": "well_spark.pipeline.worker_daemon",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2]),
}
# Java's optimising compiler would take a third of an incremental run, for code that runs only briefly. These thresholds
# are a hundred times its own, which a long loop over rows still passes.
_JAVA = (
    "-XX:Tier4InvocationThreshold=500000 -XX:Tier4MinInvocationThreshold=60000 -XX:Tier4CompileThreshold=1500000 "
    "-XX:Tier4BackEdgeThreshold=4000000 -XX:MetaspaceSize=256m"
)
_EXECUTORS_JAVA = "spark.executor.defaultJavaOptions"
# A small job ends before planning adaptively, generating code or Java's optimising compiler has paid.
_SMALL_BYTES, _FEW_CONCEPTS_BYTES = 2**24, 2**11
_SMALL_DEFAULTS = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
_SMALL_JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=256m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)


@contextmanager
def lazy_session(config: Config) -> Iterator[Session]:
    """A command's session, which starts Spark on first use. Models that are loaded meanwhile use `extract.device`."""
    with device_setting(config.extract.device), ExitStack() as stack:
        is_local = surely_local(config.spark) and not SparkSession.getActiveSession()

        def start() -> SparkSession:
            return stack.enter_context(spark_session(config.spark, is_local and _is_small(config)))

        yield Session(start, is_local)


def _is_small(config: Config) -> bool:
    """Whether the inputs are small enough for the quick-start settings. A glob or a URI is taken to be large."""

    def is_under(most: int, locations: list[str]) -> bool:
        paths = [Path(location).expanduser() for location in locations]
        files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
        return all(
            total < most for total in accumulate(file.stat().st_size if file.exists() else most for file in files)
        )

    sources = [config.metadata, config.media, config.labels, config.truth, config.detectors, *config.features]
    listed = config.concepts
    # Scores are items times concepts.
    few = listed is None or (is_under(_FEW_CONCEPTS_BYTES, [listed.path]) if listed.path else False)
    return few and is_under(_SMALL_BYTES, [source.path for source in sources if source])


def surely_local(settings: Mapping[str, str]) -> bool:
    """Whether nothing can give Hadoop a default file system other than the local one."""
    folders = [os.environ.get("SPARK_CONF_DIR"), *([f"{home}/conf"] if (home := os.environ.get("SPARK_HOME")) else [])]
    own = any(Path(folder, name).exists() for folder in folders if folder for name in _SPARK_CONF_FILES)
    given = {"PYSPARK_GATEWAY_PORT", "HADOOP_CONF_DIR", "YARN_CONF_DIR"} & os.environ.keys()
    return not (own or given or any("fs.default" in key for key in settings))


@contextmanager
def spark_session(settings: Mapping[str, str], small: bool = False) -> Iterator[SparkSession]:
    """A session that is already running is used, and left as it was."""
    if "spark.remote" in settings or {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"} & os.environ.keys():
        raise InputError(
            "Spark Connect gives the commands no way to Hadoop's file systems. Use `well_spark.spark` in your own "
            "program, or spark-submit with --master and without SPARK_REMOTE and spark.remote."
        )
    cluster.check_version()
    if running := SparkSession.getActiveSession():
        before = (
            {row.key: row.value for row in running.sql("set").collect()} if cluster.IS_SPARK_3 else running.conf.getAll
        )
        try:
            yield running
        finally:
            for key in (*BATCH_SIZES, BATCH_BYTES):
                if key in before:
                    running.conf.set(key, before[key])
                else:
                    running.conf.unset(key)
        return
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    SparkContext._ensure_initialized(gateway=None if submitted or SparkContext._gateway else _launch(settings, small))
    conf = SparkConf()
    for key, value in settings.items():
        conf.setIfMissing(key, value)
    local = conf.get("spark.master", "local").startswith("local")
    defaults = _DEFAULTS | (_LOCAL_DEFAULTS if local else {}) | ({"spark.log.level": "ERROR"} if submitted else {})
    if conf.get("spark.master", "local").partition("[")[0] == "local" and not submitted:
        defaults |= (_OWN_WORKERS if _workers_are_this_python(settings) else {}) | (_SMALL_DEFAULTS if small else {})
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    conf.set(_EXECUTORS_JAVA, f"{_JAVA} {conf.get(_EXECUTORS_JAVA, '')}")  # the last of two options wins
    if local or not submitted:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    if local and not conf.contains("spark.sql.shuffle.partitions"):
        spark.conf.set("spark.sql.shuffle.partitions", (1 if small else 8) * cluster.cores(spark))
    try:
        yield spark
    finally:
        spark.stop()


def _workers_are_this_python(settings: Mapping[str, str]) -> bool:
    """Whether the workers will run this interpreter, and import the pyspark that is installed in it."""
    named = {"spark.pyspark.python", "spark.executorEnv.PYTHONPATH"} & settings.keys() or "SPARK_HOME" in os.environ
    return not named and os.environ.get("PYSPARK_PYTHON", sys.executable) == sys.executable


def _launch(settings: Mapping[str, str], small: bool) -> Any:
    check_java()
    # In local mode the driver's heap serves every task.
    megabytes = min(1024 + 512 * (os.cpu_count() or 1), psutil.virtual_memory().total // 2**21)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{megabytes}m")
    quiet = Path(__file__).with_name("quiet.properties").as_uri()
    os.environ.setdefault("SPARK_SUBMIT_OPTS", f"-Dlog4j2.configurationFile={quiet} {_SMALL_JAVA if small else _JAVA}")
    conf = SparkConf().setAppName("well-spark").set("spark.ui.showConsoleProgress", "false")
    reading, writing = os.pipe()
    threading.Thread(target=_relay, args=[reading], daemon=True).start()
    try:
        return launch_gateway(conf.setAll(list(settings.items())), {"stderr": writing})
    finally:
        os.close(writing)


def _relay(pipe: int) -> None:
    """Copies Java's error output, without its warning about incubator modules, which no option turns off."""
    with os.fdopen(pipe, "rb") as lines:
        for line in lines:
            if not line.startswith(b"WARNING: Using incubator modules"):
                with suppress(OSError):
                    os.write(2, line)


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if java and version is None:
        cause = " ".join(said.split())[-300:]
        raise RunError(f"{java} does not start ({cause}). Correct JAVA_TOOL_OPTIONS, or install Java again.")
    if version is None or int(version[1]) < OLDEST_JAVA:
        found = f"Java {version[1]}" if version else "none"
        raise RunError(
            f"Spark needs Java {OLDEST_JAVA} or later, and {'JAVA_HOME' if home else 'the PATH'} has {found}: "
            "run `sudo apt install default-jre-headless` or `brew install openjdk@17`, or set JAVA_HOME."
        )
