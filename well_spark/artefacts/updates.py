"""Incremental updates of tables: rows are kept as long as their sources are unchanged.

Rows are dropped by rewriting only the Parquet files that hold them.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build
from well_spark.core.formats import fingerprint
from well_spark.core.hashing import keys_of
from well_spark.dataframes.cluster import Batches, from_arrow
from well_spark.learning.arrays import Bools
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.lookup import read_files
from well_spark.storage.manifest import Manifest
from well_spark.storage.parquet_files import whole
from well_spark.storage.tables import Schema, are_few, count_rows, read_table
from well_spark.storage.task_files import write_here
from well_spark.storage.wide_rows import size_batches, write_vectors

INDEX = "_index/items"
_WIDE = 4096  # values in a row that is copied
_ROWS_AT_ONCE, _MOST_COPIED_HERE = 1024, 2**27  # bytes


def id_hash() -> Column:
    """Identifies an item where its id must not be stored."""
    return F.xxhash64("id").alias("id_hash")


def drop_rows(
    folder: StoragePath,
    gone: Sequence[DataFrame | pa.Table],
    into: StoragePath,
    schema: Schema | None = None,
    holders: Sequence[InputFile] = (),
) -> list[str]:
    """Returns the files that hold rows to drop, and copies their other rows `into` a draft.

    Each of `gone` has one column to match: one of the table's, or `id_hash`. Known `holders` spare the search.
    """
    keys = [one for one in gone if isinstance(one, pa.Table)]
    is_here, files = len(keys) == len(gone), folder.files()
    if not holders and is_here and are_few(files):
        holders = [file for file in files if _holds(file, keys)]
    elif not holders:
        rows = _hashed(read_table(folder, schema)).withColumn("held_in", F.col("_metadata.file_name"))
        found = reduce(
            DataFrame.union, (rows.join(one, one.columns, "semi").select("held_in") for one in as_frames(folder, gone))
        )
        named = {row[0] for row in found.distinct().collect()}
        holders = [file for file in files if file.path.name in named]
    if not (names := {file.path.name for file in holders}):
        return []
    if is_here and are_few(holders) and sum(file.size for file in holders) <= _MOST_COPIED_HERE:
        for file in holders:
            with whole(file).open() as opened:
                write_here((batch.filter(~is_gone(batch, keys)) for batch in opened.iter_batches(_ROWS_AT_ONCE)), into)
    else:
        size_batches(folder.spark, _WIDE)
        table = read_files(folder, holders, schema)
        rest = reduce(lambda rest, one: rest.join(one, one.columns, "anti"), as_frames(folder, gone), _hashed(table))
        write_vectors(rest.select(*table.columns), into)
    every = {uri: uri.rpartition("/")[2] for uri, *_ in folder.walk(())}
    # A file's checksum goes with it, and a batch with its last file.
    stay = {uri.rpartition("/")[0] for uri, name in every.items() if name.endswith(".parquet") and name not in names}
    for file in into.files() if stay else ():  # if no file stays, an empty one records the columns
        if not count_rows([file]):
            file.path.delete()
    return [
        folder.relative(uri)
        for uri, name in every.items()
        if name.removeprefix(".").removesuffix(".crc") in names
        or ("=" in folder.relative(uri) and uri.rpartition("/")[0] not in stay)
    ]


def as_frames(folder: StoragePath, gone: Sequence[DataFrame | pa.Table]) -> list[DataFrame]:
    return [F.broadcast(from_arrow(folder.spark, one)) if isinstance(one, pa.Table) else one for one in gone]


def _hashed(rows: DataFrame) -> DataFrame:
    return rows.select("*", id_hash()) if "id" in rows.columns else rows


def _holds(file: InputFile, gone: Sequence[pa.Table]) -> bool:
    with whole(file).open() as opened:
        own = opened.schema_arrow.names
        names = {name if name in own else "id" for one in gone for name in one.column_names}
        return bool(is_gone(opened.read([*names]), gone).any())


def is_gone(rows: pa.Table | pa.RecordBatch, gone: Sequence[pa.Table]) -> Bools:
    found = np.zeros(len(rows), bool)
    for name, keys in ((one.column_names[0], one[0].combine_chunks()) for one in gone):
        if name not in rows.schema.names:
            ids = rows["id"].unique()
            name, keys = "id", ids.filter(pc.is_in(keys_of(ids), keys))
        found |= np.asarray(pc.is_in(rows[name], keys))
    return found


def split_files(job: Build[Any]) -> tuple[list[InputFile], list[InputFile]]:
    """The stored table's files that the commit keeps, and those that it deletes."""
    folder = job.folder(job.artefact)
    files = {folder.relative(file.path.uri): file for file in folder.files()}
    gone = set(files if job.replaces is None else job.replaces)
    return [files[name] for name in files if name not in gone], [files[name] for name in files if name in gone]


def final_files(job: Build[Any]) -> list[InputFile]:
    """The table's files as they will be after the commit."""
    return split_files(job)[0] + job.draft.files()


def final_table(job: Build[Any], schema: Schema) -> DataFrame:
    return read_files(job.draft, final_files(job), schema)


def difference(job: Build[Any], schema: Schema) -> DataFrame:
    """The draft's rows with a `sign` of 1, and those of the files that it replaces with −1."""
    sides = ((job.draft.files(), 1), (split_files(job)[1], -1))
    return reduce(
        DataFrame.union, (read_files(job.draft, files, schema).withColumn("sign", F.lit(sign)) for files, sign in sides)
    )


def checkpoints_of(artefact: Artefact[Any]) -> str:
    return f"_work/checkpoints/{artefact.name.rpartition('/')[2]}"


class Checkpoints:
    """Saves the batches of a table that takes hours to build. The stored table is unchanged until all are done."""

    _COPIED = "batch=kept"

    def __init__(self, job: Build[Any], column: str, schema: Schema, settings: object, may_keep: object) -> None:
        """`column` has the rows' stamps. A later attempt with the same `settings` resumes from these batches."""
        self._job, self._column, self._schema, self._keeps = job, column, schema, bool(job.earlier and may_keep)
        self._output = job._for(None).output.home(job.artefact.name)
        self._name = f"{checkpoints_of(job.artefact)}/{fingerprint(settings, self._keeps)}"
        job.draft, job.replaces = self._output.folder(self._name), [] if self._keeps else None
        for batch in job.draft.children():
            if batch.name.startswith(self._COPIED):  # left by an attempt that failed before its commit
                self._output.remove(f"{self._name}/{batch.name}")

    @property
    def folders(self) -> list[StoragePath]:
        return [self._job.draft, *[self._job.folder(self._job.artefact)] * self._keeps]

    def rows(self) -> DataFrame:
        return final_table(self._job, self._schema)

    def add(self, rows: DataFrame | Batches) -> StoragePath:
        draft = self._job.scratch.new()
        if isinstance(rows, DataFrame):
            write_vectors(rows, draft)
        else:
            write_here(rows, draft)
        batch = self._job.batch()
        self._output.commit(draft, f"{self._name}/{batch.name}", Manifest())
        return batch

    def finish(self, wanted: DataFrame) -> None:
        """Drops the rows whose stamps are not `wanted`."""
        job = self._job
        gone = job.scratch.stage(self.rows().select(self._column).join(wanted, self._column, "anti").distinct())
        if gone.isEmpty():
            return
        draft, batch = job.scratch.new(), job.batch().name
        if old := drop_rows(job.draft, [gone], draft / batch, self._schema):
            self._output.commit(draft, self._name, Manifest(), old)
        if self._keeps:
            into = job.draft / batch.replace("batch=", self._COPIED)
            job.replaces = drop_rows(job.folder(job.artefact), [gone], into, self._schema)
