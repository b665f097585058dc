"""Resolves a location, as a user typed it, to a path."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import SparkSession

from well_spark.dataframes import cluster
from well_spark.storage.connectors import needing_file_system
from well_spark.storage.filesystem import LocalPath, StoragePath
from well_spark.storage.stores import Stores


class Session(Stores):
    def __init__(self, start: Callable[[], SparkSession], surely_local: bool, has_spark: bool = True) -> None:
        """`surely_local` says that no Hadoop setting can make a path without a scheme remote."""
        super().__init__(start, has_spark)
        self._surely_local = surely_local

    def at(self, location: str) -> StoragePath:
        """An absolute path without a scheme is on Hadoop's default file system, and a relative one is local."""
        if location.startswith("/") and not self._surely_local:
            hadoop, conf = cluster.hadoop(self.spark)
            if (default := hadoop.fs.FileSystem.getDefaultUri(conf)).getScheme() != "file":
                location = default.toString().rstrip("/") + location
        if re.match(r"(?!file:)[A-Za-z][\w+.-]*:/", location):
            hadoop, conf = cluster.hadoop(self.spark)
            path = hadoop.fs.Path(location)
            with needing_file_system(self.spark, location):
                return StoragePath(self, path.getFileSystem(conf).makeQualified(path).toString())
        local = Path(re.sub(r"^file:(//(localhost)?(?=/))?", "", location)).expanduser()
        return LocalPath(self, f"file:{os.path.abspath(local)}")  # noqa: PTH100, for links must stay as they are named
