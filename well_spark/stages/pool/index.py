"""Which input files hold each item's keyframes, by a hash of its id and their stamps."""

from collections.abc import Collection, Iterable
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Build
from well_spark.artefacts.updates import INDEX, as_frames, drop_rows, is_gone
from well_spark.dataframes.cluster import from_arrow
from well_spark.stages.ingest.exclusion import EXCLUDED, excluded
from well_spark.storage.tables import are_few, narrow_rows, read_table

_SCHEMA = pa.schema({"id_hash": "int64", "stamp": "int64", "kind": "int32", "keyframes": "int64", "timed": "int64"})
SCHEMA = from_arrow_schema(_SCHEMA)
Counts = list[tuple[int, int, int]]  # each feature set's items, keyframes, and keyframes with a time
Rows = DataFrame | pa.Table


class FileIndex:
    """Drops the items that new or removed files touch, and the excluded ones, and says which items to build."""

    def __init__(self, job: Build[Any], new: DataFrame, removed: Collection[int] | None) -> None:
        """`new` indexes the new files. `removed` has the stamps of the removed files, or is None in a full build."""
        new.write.parquet((job.draft / INDEX).uri)
        folder, self._spark = job.folder(job.artefact), job.spark
        gone: list[Rows] = [pa.table({"stamp": [*removed]})] if removed else []
        gone += excluded(job) if removed is not None and EXCLUDED.name in job.changed else []
        sides = (job.draft / INDEX).files(), [] if removed is None else (folder / INDEX).files()
        # The rows of the items to make, and the earlier rows of all that are dropped.
        self._wanted: Rows
        self._dropped: Rows | None
        if are_few([*sides[0], *sides[1]]) and all(isinstance(one, pa.Table) for one in gone):
            self._wanted, self._dropped = _touched_here(
                narrow_rows(sides[0], _SCHEMA), narrow_rows(sides[1], _SCHEMA), gone
            )
        elif removed is None:
            self._wanted, self._dropped = read_table(job.draft / INDEX, SCHEMA), None
        else:
            self._wanted, self._dropped = _touched(job, as_frames(folder, gone))
        job.replaces = None if removed is None else []
        if job.replaces is not None and self._dropped is not None:
            job.replaces += drop_rows(folder, [self._dropped.select(["id_hash"])], job.batch())
            names = drop_rows(folder / INDEX, gone, job.draft / INDEX / "kept", SCHEMA) if gone else []
            job.replaces += [f"{INDEX}/{name}" for name in names]

    @property
    def wanted(self) -> DataFrame:
        return from_arrow(self._spark, self._wanted) if isinstance(self._wanted, pa.Table) else self._wanted

    @property
    def drops_any(self) -> bool:
        return self._dropped is not None

    def counts(self, feature_sets: int) -> tuple[Counts, Counts]:
        """Of the items to make, and of those that were dropped."""
        return _counts(self._wanted, feature_sets), _counts(self._dropped, feature_sets)


def _touched(job: Build[Any], gone: list[DataFrame]) -> tuple[DataFrame, DataFrame | None]:
    new, old = (read_table(one / INDEX, SCHEMA) for one in (job.draft, job.folder(job.artefact)))
    touched = (rows.select("id_hash") for rows in (new, *(old.join(one, one.columns, "semi") for one in gone)))
    if (dropped := job.scratch.stage(old.join(reduce(DataFrame.union, touched), "id_hash", "semi"))).isEmpty():
        return new, None
    return new.unionByName(reduce(lambda rows, one: rows.join(one, one.columns, "anti"), gone, dropped)), dropped


def _touched_here(new: pa.Table, old: pa.Table, gone: list[pa.Table]) -> tuple[pa.Table, pa.Table | None]:
    touched = pa.concat_tables([new, old.filter(is_gone(old, gone))])["id_hash"].combine_chunks()
    dropped = old.filter(pc.is_in(old["id_hash"], touched))
    return pa.concat_tables([new, dropped.filter(~is_gone(dropped, gone))]), dropped if len(dropped) else None


def _counts(rows: Rows | None, feature_sets: int) -> Counts:
    found: Iterable[Any] = ()
    if isinstance(rows, pa.Table):
        totals = rows.group_by("kind").aggregate(
            [("id_hash", "count_distinct"), ("keyframes", "sum"), ("timed", "sum")]
        )
        found = zip(*totals.to_pydict().values(), strict=True)
    elif rows is not None:
        found = rows.groupBy("kind").agg(F.count_distinct("id_hash"), F.sum("keyframes"), F.sum("timed")).collect()
    by_set = {row[0]: row[1:] for row in found}
    return [by_set.get(at, (0, 0, 0)) for at in range(feature_sets)]
