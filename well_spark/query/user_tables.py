"""Writes rows to one local CSV, JSON Lines or Parquet file, for people and other programs."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import rows_in
from well_spark.inputs.trusted_file import as_cell

Rows = Iterable[pa.RecordBatch]


def check_format(path: Path, others: Sequence[str] = ()) -> None:
    """`others` are the extensions that the caller writes by itself."""
    if path.suffix.lower() not in _WRITERS:
        *known, last = ".csv", ".jsonl", ".parquet", *others
        raise InputError(f"{path}: the extension names no format. End it with {', '.join(known)} or {last}.")


def write_table(target: Path, schema: pa.Schema, batches: Rows) -> int:
    """Writes the file atomically, and returns its number of rows."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, sizes = target.with_name(f".{target.name}.draft"), list[int]()

    def counted() -> Rows:
        for batch in batches:
            sizes.append(len(batch))
            yield batch

    try:
        _WRITERS[target.suffix.lower()](draft, schema, counted())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return sum(sizes)


def _write_csv(path: Path, schema: pa.Schema, batches: Rows) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerow(schema.names)
        for row in rows_in(batches):
            writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in row.values())


def _write_json(path: Path, schema: pa.Schema, batches: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows_in(batches))


def _write_parquet(path: Path, schema: pa.Schema, batches: Rows) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))


_WRITERS = {".csv": _write_csv, ".jsonl": _write_json, ".ndjson": _write_json, ".parquet": _write_parquet}
