"""A local path means each host's own disk. On a cluster it must be the same folder on all of them."""

import socket
from collections.abc import Collection, Iterator
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from well_spark.artefacts.sources import file_sources
from well_spark.config.schema import Config
from well_spark.core.errors import InputError
from well_spark.dataframes import cluster
from well_spark.storage.filesystem import HIDDEN, StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch

_READ_BY_DRIVER = ("concepts", "pictures")  # no task opens these


def check_shared(
    config: Config, session: Session, keys: Collection[str], scratch: Scratch, spark: SparkSession
) -> None:
    """Checks that executors see the local paths. Else they would fail late, or silently write to their own disks."""
    if cluster.master(spark).startswith("local"):
        return
    files = {
        (key, str(path)): (file[0].removeprefix("file:"), file[1])
        for key, path in _inputs(config, session, keys)
        if path.is_local and (file := next(path.walk(HIDDEN), None))  # a folder may be a bare mount point
    }
    if scratch.root.is_local:
        (marker := scratch.new()).write(b"")
        files["output", str(session.at(config.output))] = str(marker), 0
    if not files:
        return

    def missed() -> list[list[str]]:
        return [
            [key, path, socket.gethostname()]
            for (key, path), (file, size) in files.items()
            if not (Path(file).exists() and Path(file).stat().st_size == size)
        ]

    tasks, look = cluster.cores(spark), F.udf(missed, "array<array<string>>").asNondeterministic()
    if found := spark.range(tasks, numPartitions=tasks).select(F.explode(look())).collect():
        paths = ", ".join(dict.fromkeys(f"{path} (`{key}`)" for ((key, path, _),) in found))
        raise InputError(
            f"The executors on {found[0][0][2]} cannot see {paths}, or have other files there. Use a shared "
            "path, such as hdfs:// or s3a://, or mount the same folder at that path on every host."
        )


def _inputs(config: Config, session: Session, keys: Collection[str]) -> Iterator[tuple[str, StoragePath]]:
    given = {key: getattr(config, key) for key in keys if key not in _READ_BY_DRIVER}
    if "features" in keys and config.candidates:
        given |= {"candidates.bags": config.candidates.bags, "candidates.links": config.candidates.links}
    for key, section in given.items():
        for source in file_sources(section):
            yield f"{key}.path", session.at(source.path)
