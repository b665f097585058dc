"""Looks up a few items in a large table. From a file that holds none of them, at most the ids are read."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.parquet_files import groups_with, whole
from well_spark.storage.tables import Ids, Schema, Table, as_frame, read_table

IDS = pa.schema({"id": pa.string()})


def holding(folder: StoragePath, ids: pa.Array) -> list[InputFile]:
    """The table's files that hold any of the ids."""
    files = folder.files() if len(ids) else []
    if files and not Table(folder, ["id"]).is_read_here:
        rows = read_table(folder, "id string").select(
            "id", F.substring_index("_metadata.file_path", "/", -2).alias("name")
        )
        names = {
            row[0] for row in rows.join(as_frame(folder.spark, ids), "id", "semi").select("name").distinct().collect()
        }
        return [file for file in files if "/".join(file.path.uri.split("/")[-2:]) in names]

    def holds(file: InputFile) -> bool:
        with whole(file).open() as opened:
            return any(groups_with(opened, range(opened.num_row_groups), ids))

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return [file for file, does in zip(files, threads.map(holds, files), strict=True) if does]


def read_files(folder: StoragePath, files: Sequence[InputFile], schema: Schema | None = None) -> DataFrame:
    reader = folder.spark.read.schema(schema or read_table(folder).schema).option("recursiveFileLookup", True)
    return reader.parquet(*(file.path.literal for file in files))


def rows_among(folder: StoragePath, ids: Ids, schema: Schema | None = None) -> DataFrame:
    rows = read_files(folder, holding(folder, ids), schema) if isinstance(ids, pa.Array) else read_table(folder, schema)
    return rows if ids is None else rows.join(as_frame(folder.spark, ids), "id", "semi")


def take_rows(folder: StoragePath, schema: pa.Schema, ids: pa.Array | None) -> pa.Table:
    """Reads some narrow columns on the driver. A column that a file lacks is null."""
    batches = Table(folder, schema.names).take(iter, ids) if ids is None or len(ids) else ()
    tables = [schema.empty_table(), *map(pa.table, batches)]
    return pa.concat_tables(tables, promote_options="permissive").cast(schema)
