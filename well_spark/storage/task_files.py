"""Parquet files that tasks write with Arrow, in a local or shared folder. Spark encodes lists one value at a time."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from well_spark.spark.cluster import Batches, Step
from well_spark.storage.filesystem import Place
from well_spark.storage.wide_rows import ROW_GROUP_BYTES


def write_in_tasks(mapped: Callable[[Step, str], DataFrame], scratch: Place, folder: Place) -> None:
    """`mapped` gives what a step makes of the rows, under a schema."""
    drafts = Path(str(scratch))
    tasks = mapped(
        lambda rows: iter([pa.record_batch({"file": pa.array([write_draft(drafts, rows)], pa.string())})]),
        "file string",
    )
    adopt_drafts(drafts, [task.file for task in tasks.collect()], Path(str(folder)))


def write_draft(drafts: Path, batches: Batches) -> str | None:
    """Writes a task's rows, if it has any, and gives the file's name. Each attempt at the task takes a new name."""
    groups = _row_groups(batches)
    if (first := next(groups, None)) is None:
        return None
    name = f"{uuid.uuid4().hex}.parquet"
    drafts.mkdir(parents=True, exist_ok=True)
    options = {"use_dictionary": False, "write_statistics": ["id"], "write_page_checksum": True}
    with pq.ParquetWriter(drafts / name, first.schema, **options) as writer:
        for group in chain([first], groups):
            writer.write_table(group)
    return name


def adopt_drafts(drafts: Path, names: Iterable[str | None], folder: Path) -> None:
    """Spark collects one name a task, so the drafts of failed and speculative attempts stay behind."""
    folder.mkdir(parents=True)
    for number, name in enumerate(filter(None, names)):
        (drafts / name).rename(folder / f"part-{number:05}.parquet")


def _row_groups(batches: Batches) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        if (size := size + batch.nbytes) >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
