"""Which input files hold each item's keyframes, by a hash of its id and their stamps."""

from collections.abc import Collection
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Build
from well_spark.artefacts.updates import INDEX, drop_rows
from well_spark.dataframes.cluster import from_arrow
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.storage.tables import read_table

SCHEMA = "id_hash long, stamp long, kind int, keyframes long, timed long"
Counts = list[tuple[int, int, int]]  # each feature set's items, keyframes, and keyframes with a time


class FileIndex:
    """Drops the items that new or removed files touch, and the excluded ones, and says which items to build."""

    def __init__(self, job: Build[Any], new: DataFrame, removed: Collection[int] | None) -> None:
        """`new` indexes the new files. `removed` has the stamps of the removed files, or is None in a full build."""
        new.write.parquet((job.draft / INDEX).uri)
        self.wanted = read_table(job.draft / INDEX, SCHEMA)  # the rows of the items to make
        self.dropped: DataFrame | None = None  # the earlier rows of all that were dropped
        if removed is None:
            return
        folder, job.replaces = job.folder(job.artefact), []
        gone = [from_arrow(job.spark, pa.table({"stamp": [*removed]}))] if removed else []
        gone += [job.table(EXCLUDED)] if job.has(EXCLUDED) and EXCLUDED.name in job.changed else []
        old = read_table(folder / INDEX, SCHEMA)
        touched = (
            rows.select("id_hash") for rows in (self.wanted, *(old.join(one, one.columns, "semi") for one in gone))
        )
        if (dropped := job.scratch.stage(old.join(reduce(DataFrame.union, touched), "id_hash", "semi"))).isEmpty():
            return
        stays = reduce(lambda rows, one: rows.join(one, one.columns, "anti"), gone, dropped)
        self.wanted, self.dropped = self.wanted.unionByName(stays), dropped
        job.replaces += drop_rows(folder, [dropped.select("id_hash")], job.batch())
        if gone:
            names = drop_rows(folder / INDEX, gone, job.draft / INDEX / "kept", SCHEMA)
            job.replaces += [f"{INDEX}/{name}" for name in names]


def counts_of(rows: DataFrame | None, feature_sets: int) -> Counts:
    sums = F.count_distinct("id_hash"), F.sum("keyframes"), F.sum("timed")
    found = {} if rows is None else {row[0]: row[1:] for row in rows.groupBy("kind").agg(*sums).collect()}
    return [found.get(at, (0, 0, 0)) for at in range(feature_sets)]
