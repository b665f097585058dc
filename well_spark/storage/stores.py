"""Spark, which starts only when something needs it, and the file systems that it reaches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from pyarrow.fs import FileSystem
from pyspark.sql import SparkSession

from well_spark.dataframes import cluster
from well_spark.storage.connectors import arrow_s3


class Store(NamedTuple):
    system: Any  # Hadoop's
    path: Any  # its class of paths
    codecs: Any
    arrow: FileSystem | None


class Stores:
    def __init__(self, start: Callable[[], SparkSession], has_spark: bool = True) -> None:
        self._start, self.has_spark = start, has_spark
        self._waiting: list[Callable[[SparkSession], object]] = []
        self.running: SparkSession | None = None
        self._stores: dict[str, Store] = {}

    @property
    def spark(self) -> SparkSession:
        if self.running is None:
            self.running = self._start()
            while self._waiting:
                self._waiting.pop(0)(self.running)
        return self.running

    @property
    def has_other_hosts(self) -> bool:
        """Whether executors are there to read in the driver's place."""
        return self.running is not None and not cluster.master(self.running).startswith("local")

    def once_started(self, action: Callable[[SparkSession], object]) -> None:
        """Calls `action` now if Spark is running, or else when it starts."""
        if self.running:
            action(self.running)
        else:
            self._waiting.append(action)

    @contextmanager
    def own_jobs(self) -> Iterator[None]:
        """If the block fails, the Spark jobs that it started are cancelled, and no others."""
        with ExitStack() as stack:
            self.once_started(lambda spark: stack.enter_context(cluster.job_group(spark)))
            yield

    def store(self, uri: str) -> Store:
        """The Java objects of a file system. They are cached, since each call into Java takes a millisecond."""
        key = "/".join(uri.split("/")[:3]) if uri.partition(":")[2].startswith("//") else uri.partition(":")[0]
        if key not in self._stores:
            hadoop, conf = cluster.hadoop(self.spark)
            system = hadoop.fs.Path(uri).getFileSystem(conf)
            # Local checksum files would clutter the output, and reject a file that its owner has edited.
            system = system.getRaw() if key == "file" else system
            codecs = hadoop.io.compress.CompressionCodecFactory(conf)
            self._stores[key] = Store(system, hadoop.fs.Path, codecs, arrow_s3(system, uri))
        return self._stores[key]
