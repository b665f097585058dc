"""Keyframes' vectors, for Spark and for Python, whatever their format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame

from well_spark.storage.vectors import Batches

Step = Callable[[Batches], Batches]


@dataclass(frozen=True)
class Keyframes:
    ids: DataFrame  # cheap to read without the vectors
    rows: DataFrame  # id, features, row, file
    width: int  # of the first row
    routes: list[tuple[DataFrame, Step]]  # tables, each with what turns it into `id, features` in Python

    @staticmethod
    def union(parts: Sequence["Keyframes"]) -> "Keyframes":
        ids = reduce(DataFrame.union, (part.ids for part in parts))
        rows = reduce(DataFrame.union, (part.rows for part in parts))
        return Keyframes(ids, rows, parts[0].width, [route for part in parts for route in part.routes])

    def map(self, work: Step, schema: str) -> DataFrame:
        """As `rows.mapInArrow`, but past Spark where it can be: Spark hands lists to Python one value at a time."""
        return reduce(DataFrame.union, (table.mapInArrow(_then(read, work), schema) for table, read in self.routes))


def _then(first: Step, second: Step) -> Step:
    return lambda batches: second(first(batches))
