"""The rows of a table of pictures, as media files.

A row with a path is that file. A row with bytes is a member of its part of the table, as a file is of a shard.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import Files
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import NO_ID
from well_spark.dataframes.media_cells import CellOpener, digest_of
from well_spark.inputs.listing import name_of
from well_spark.inputs.managed import check_unchanged
from well_spark.inputs.media import READ, as_path, without_extension
from well_spark.inputs.media_table import MediaTable
from well_spark.inputs.rows import to_batches, to_dicts
from well_spark.media import MEDIA, SHARD, extension

_ROWS = READ.append(pa.field("id", pa.string())).append(pa.field("path", pa.string()))
_HEAD_BYTES = 512  # enough to tell a file's format


def _file(table: MediaTable) -> Column:
    """Names a row that has bytes, alike in whichever part of the table it lies."""
    own = F.concat_ws("/", F.when(F.col("id") != digest_of(F.col("content")), F.col("id")), digest_of(F.col("content")))
    return F.concat_ws("/", F.lit(table.name), own, name_of(F.col("path")))


def files_of_table(job: Job, table: MediaTable, earlier: DataFrame | None) -> DataFrame:
    """Reads only the parts that are new, or that have paths, since the files behind those may have changed."""
    listed, found = Files(table.source, table.parts), list[DataFrame]()
    if earlier is not None:
        kept = earlier.join(earlier.where("listed is null or offset is null").select("listed"), "listed", "anti")
        kept = kept.join(earlier.where("listed is null").select("holder"), "holder", "anti")
        found.append(kept := kept.where(F.col("listed").isin([*listed.parts])).select(*_ROWS.names))
        listed = listed.some(listed.parts.keys() - {row[0] for row in kept.select("listed").distinct().collect()})
    if listed.files:
        cells = listed.stamped(table.cells(listed.files).withColumnRenamed("part", "file"))
        # Only the start of each cell goes to Python.
        cells = cells.select(
            "id",
            "path",
            "stamp",
            F.col("file").alias("part"),
            _file(table).alias("file"),
            F.length("content").alias("bytes"),
            F.substring("content", 1, _HEAD_BYTES).alias("head"),
            F.unhex(F.substring(F.sha2("content", 256), 1, 32)).alias("content"),
        )
        rows = cells.mapInArrow(partial(_described, table.opener), from_arrow_schema(_ROWS))
        found.append(job.scratch.stage(rows))
        check_unchanged(listed.files)
    rows = found[0].union(found[1]) if found[1:] else found[0]
    is_first = F.row_number().over(Window.partitionBy("id", "file").orderBy("holder")) == 1  # a row may be repeated
    item = without_extension(as_path(F.col("id")))
    # Other tables may call an item by its file's name, unless that could be taken for another item's id.
    path = item if table.has_ids else without_extension(F.coalesce("path", "id"))
    columns = {
        "id": item,
        "path": path,
        "name": name_of(path),
        "stem": F.col("file"),
        "is_source": is_first & F.col("id").isNotNull(),
    }
    empty = {"download": F.lit(None).cast("string"), "folders": F.lit(None).cast("array<string>")}
    return rows.withColumns(columns | empty)


def _described(opener: CellOpener, batches: Batches) -> Batches:
    def rows() -> Iterator[dict[str, Any]]:
        for cell in to_dicts(batches):
            row = cell | {"listed": cell["stamp"], "holder": cell["part"], "offset": 0, "modified": 0}
            if cell["id"] is None:  # counted as a shard's damage is, since it belongs to no item
                problem = NO_ID if cell["head"] is not None or cell["path"] else "the cell is empty"
                yield row | {"kind": SHARD, "problem": problem}
            elif cell["head"] is not None or not cell["path"]:
                yield row | {"kind": _kind(cell["path"], cell["head"] or b""), "bytes": cell["bytes"] or 0}
            else:
                yield row | _of_path(opener, cell["path"])

    return to_batches(rows(), _ROWS, 1024)


def _of_path(opener: CellOpener, path: str) -> dict[str, Any]:
    """A file that cannot be opened is listed too. `extract` then sets it aside, with the cause."""
    uri, head = opener.uri_of(path), b""
    row: dict[str, Any] = {"file": uri, "holder": uri, "offset": None, "bytes": 0}
    with suppress(OSError):
        system, info = opener.find(path)
        row |= {"bytes": info.size, "holder_bytes": info.size, "modified": (info.mtime_ns or 0) // 10**6}
        row["content"] = fingerprint(uri, info.size, info.mtime_ns).encode()
        if extension(path) not in MEDIA:
            with system.open_input_file(info.path) as file:
                head = file.read(_HEAD_BYTES)
    return row | {"kind": _kind(path, head)}


def _kind(path: str | None, head: bytes) -> str:
    import filetype

    kinds = extension(path or ""), filetype.guess_extension(head) if head else None
    return next((kind for kind in kinds if kind in MEDIA), "jpg")  # the decoder goes by the content


def with_contents(table: MediaTable, holders: DataFrame, tasks: int) -> DataFrame:
    """Gives the rows of `holders_of` their bytes, with one member in each row, as a `Task` takes them."""
    members = holders.select("file", F.explode("members").alias("member"))
    paths = members.where("member.offset is null").select("file", F.array("member").alias("members"))
    in_table = members.where("member.offset is not null")
    wanted = {row[0] for row in in_table.select("file").distinct().collect()}
    rows = paths.repartition(tasks).withColumn("content", F.lit(None).cast("binary"))
    if not (parts := [part for part in table.parts if wanted & {*part.in_spark}]):
        return rows
    cells = table.cells(parts).select(_file(table).alias("name"), F.coalesce("content", F.lit(b"")).alias("content"))
    cells = cells.repartition(tasks, "name").dropDuplicates(["name"])
    found = cells.join(in_table.hint("merge"), F.col("name") == F.col("member.file"))
    found = found.select("file", F.array("member").alias("members"), "content")
    return found if paths.isEmpty() else found.union(rows)
