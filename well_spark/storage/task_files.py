"""Writes Parquet files with Arrow, because Spark encodes lists one value at a time."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from well_spark.dataframes.cluster import SERIALISED, Batches, Step, fetch, serialised
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.parquet_files import whole
from well_spark.storage.scratch import Scratch
from well_spark.storage.wide_rows import ROW_GROUP_BYTES

_ROWS_AT_ONCE = 1024
_END = "PAR1"  # of every Parquet file


def write_in_tasks(
    mapped: Callable[[Step, str], DataFrame],
    drafts: StoragePath,
    folder: StoragePath,
    empty: StructType | str | None = None,
) -> None:
    """Writes rows to `folder` from Spark tasks. `mapped(step, schema)` must apply the step to the rows' batches.

    If there are no rows, it writes no file, or an empty one with the schema `empty`.
    """
    system, path = drafts.arrow, drafts.arrow_path
    if system:
        drafts.make_folder()
        tasks = mapped(
            lambda rows: iter([pa.record_batch({"file": pa.array([write_draft(system, path, rows)], pa.string())})]),
            "file string",
        )
        written = [drafts / task.file for task in tasks.collect() if task.file]
    else:
        # Spark has no writer of bytes, but it writes a line of text unchecked, and any line end.
        lines = mapped(_contents, "content binary").selectExpr("string(content)")
        lines.write.options(maxRecordsPerFile=1, lineSep=_END, compression="none").text(drafts.uri)
        written = [file.path for file in drafts.files() if file.size]
    if written or empty is None:
        adopt_drafts(written, folder)
    else:
        folder.spark.createDataFrame([], empty).write.parquet(folder.uri, "append")


def write_here(parts: Iterable[pa.RecordBatch | pa.Table], folder: StoragePath, size: int = ROW_GROUP_BYTES) -> None:
    """Writes files of about `size` bytes on the driver. If there are no rows, an empty file records the columns."""
    parts = iter(parts)
    if (first := next(parts, None)) is None:
        return
    tables = in_tables((batch for part in chain([first], parts) for batch in pa.table(part).to_batches()), size)
    unique = uuid.uuid4().hex[:16]
    for number, table in enumerate(chain([next(tables, pa.table(first))], tables)):
        (folder / f"part-{number:05}-{unique}.parquet").write(_encoded(table).to_pybytes())


def to_driver(mapped: Callable[[Step, str], DataFrame], scratch: Scratch | None) -> Batches:
    """Brings the tasks' batches to the driver. A large result goes through `scratch`, to spare the driver's heap."""
    if scratch is None:
        yield from fetch(mapped(serialised, SERIALISED), 0)
        return
    write_in_tasks(mapped, (folder := scratch.new()) / "drafts", folder / "rows")
    for file in (folder / "rows").files():
        with whole(file).open() as opened:
            yield from opened.iter_batches(_ROWS_AT_ONCE, use_threads=False)
    folder.delete()


def write_draft(system: FileSystem, drafts: str, batches: Batches) -> str | None:
    """Writes a task's rows, if it has any, and gives the file's name. Each attempt at the task takes a new name."""
    groups = in_tables(batches, ROW_GROUP_BYTES)
    if (first := next(groups, None)) is None:
        return None
    name = f"{uuid.uuid4().hex}.parquet"
    with system.open_output_stream(f"{drafts}/{name}") as sink:
        _write(sink, first.schema, chain([first], groups))
    return name


def adopt_drafts(drafts: list[StoragePath], folder: StoragePath) -> None:
    """Moves the drafts into `folder`. Spark collects one name a task, so failed and speculative attempts stay out."""
    folder.make_folder()
    unique = uuid.uuid4().hex[:16]
    with ThreadPoolExecutor(16) as threads:
        names = (folder / f"part-{number:05}-{unique}.parquet" for number in range(len(drafts)))
        list(threads.map(lambda draft, target: draft.replace(target), drafts, names))


def _contents(batches: Batches) -> Batches:
    for group in in_tables(batches, ROW_GROUP_BYTES):
        yield pa.record_batch({"content": pa.array([_encoded(group)[: -len(_END)].to_pybytes()], pa.binary())})


def _encoded(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    _write(sink, table.schema, [table])
    return sink.getvalue()


def _write(sink: Any, schema: pa.Schema, groups: Iterable[pa.Table]) -> None:
    repeated = ["id", "concept"] if "concept" in schema.names else ["split"]
    options = {"use_dictionary": repeated, "write_statistics": ["id", "problem"], "write_page_checksum": True}
    # Compression does little for vectors, and would double the time that it takes to read them.
    options["compression"] = "none" if {"features", "vector"} & {*schema.names} else "snappy"
    with pq.ParquetWriter(sink, schema, **options) as writer:
        for group in groups:
            writer.write_table(group)


def in_tables(batches: Batches, most: int) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        if (size := size + batch.nbytes) >= most:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
