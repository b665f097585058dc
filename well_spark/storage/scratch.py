"""A folder for temporary files that last as long as one command."""

import uuid
from dataclasses import dataclass

from pyspark.sql import DataFrame

from well_spark.storage.filesystem import StoragePath


@dataclass(frozen=True)
class Scratch:
    root: StoragePath

    def new(self) -> StoragePath:
        return self.root / uuid.uuid4().hex

    def stage(self, rows: DataFrame) -> DataFrame:
        """Computes rows once, for several uses. Unlike a cache, it outlives executors."""
        rows.write.parquet((path := self.new()).uri)
        return self.root.spark.read.schema(rows.schema).parquet(path.literal)
