"""Starts Spark. Whatever was given to spark-submit wins over the config, and the config over our defaults."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from well_spark.errors import InputError, RunError

OLDEST_JAVA = 17

_DEFAULTS = {
    "spark.sql.legacy.javaCharsets": "true",  # windows-1252 and the like
    "spark.sql.optimizer.windowGroupLimitThreshold": "1000000",  # cut each partition to the top k before a shuffle
    "spark.sql.broadcastTimeout": "3600",  # ids to broadcast may come from a scan of the whole collection
    "spark.sql.sources.fileCompressionFactor": "5",  # 10 MB of Parquet ids, broadcast, can fill the driver's heap
    "spark.sql.codegen.cache.maxEntries": "1000",  # one run has more plans than the default 100
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


@contextmanager
def spark_session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """A session that is already running is used as it is, and left running."""
    if "spark.remote" in settings or {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"} & os.environ.keys():
        raise InputError(
            "Spark Connect cannot send the background file to executors or reach Hadoop file systems. "
            "Use spark-submit with --master, and unset SPARK_REMOTE and spark.remote."
        )
    if running := SparkSession.getActiveSession():
        yield running
        return
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    SparkContext._ensure_initialized(conf=None if submitted else _prepare_launch(settings))
    conf = SparkConf()
    for key, value in settings.items():
        conf.setIfMissing(key, value)
    local = conf.get("spark.master", "local").startswith("local")
    defaults = _DEFAULTS | (_LOCAL_DEFAULTS if local else {}) | ({"spark.log.level": "ERROR"} if submitted else {})
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if local or not submitted:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    if local and not conf.contains("spark.sql.shuffle.partitions"):
        spark.conf.set("spark.sql.shuffle.partitions", 8 * spark.sparkContext.defaultParallelism)
    try:
        yield spark
    finally:
        spark.stop()


def _prepare_launch(settings: Mapping[str, str]) -> SparkConf:
    check_java()
    # In local mode the driver's heap serves every task.
    megabytes = min(1024 + 512 * (os.cpu_count() or 1), psutil.virtual_memory().total // 2**21)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{megabytes}m")
    quiet = Path(__file__).with_name("quiet.properties").as_uri()
    os.environ.setdefault("SPARK_SUBMIT_OPTS", f"-Dlog4j2.configurationFile={quiet}")
    conf = SparkConf().setAppName("well-spark").set("spark.ui.showConsoleProgress", "false")
    return conf.setAll(list(settings.items()))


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
