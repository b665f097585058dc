"""Reads columns of a metadata file as text, for a filter. It needs no Spark, so `open` on a folder can use it."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from well_spark.config.sources import TableSource
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import PADDING
from well_spark.inputs.columns import METADATA_BESIDE_LABELS, OWN, fold, named_columns
from well_spark.inputs.delimited import HEAD_BYTES, csv_rows, find_layout
from well_spark.inputs.json_records import is_by_line, records_of
from well_spark.inputs.rows import to_batches
from well_spark.inputs.tables import format_of
from well_spark.storage.filesystem import InputFile
from well_spark.storage.parquet_files import whole

CELLS = pa.schema({"id": pa.string(), OWN: pa.map_(pa.string(), pa.string())})
_ROWS_AT_ONCE, _LONGEST_CELL = 65_536, 2**30
Row = tuple[str | None, dict[str, str | None]]


def read_cells(file: InputFile, source: TableSource, names: Collection[str]) -> Batches:
    """Yields each row's id and its cells in `names` (in lower case). A last row without an id lists all columns."""
    reader = {"parquet": _of_parquet, "json": _of_json, "jsonl": _of_json, "csv": _of_delimited, "tsv": _of_delimited}
    known = set[str]()
    rows = reader[format_of(str(file.path), source, "metadata")](file, source, names, known)
    records = ({"id": (item or "").strip(PADDING), OWN: [*cells.items()]} for item, cells in rows)
    yield from to_batches(records, CELLS, _ROWS_AT_ONCE)
    yield pa.record_batch([[None], [[(name, None) for name in known]]], CELLS)


def _id_index(header: Sequence[str], source: TableSource) -> int | None:
    return METADATA_BESIDE_LABELS.positions(header, source.columns).get("id", [None])[0]


def _of_parquet(file: InputFile, source: TableSource, names: Collection[str], known: set[str]) -> Iterator[Row]:
    with whole(file).open() as opened:
        if (at := _id_index(header := opened.schema_arrow.names, source)) is None:
            return
        known.update(indices := named_columns(header))
        wanted = {name: header[index] for name, index in indices.items() if fold(name) in names}
        for batch in opened.iter_batches(_ROWS_AT_ONCE, columns=[*{header[at], *wanted.values()}]):
            columns = (_as_texts(batch[name]) for name in (header[at], *wanted.values()))
            for item, *cells in zip(*columns, strict=True):
                yield item, dict(zip(wanted, cells, strict=True))


def _as_texts(column: pa.Array) -> Iterable[str | None]:
    if pa.types.is_binary(column.type) or column.type == pa.uuid():
        return map(_as_text, column.to_pylist())
    if column.type == pa.binary(16):
        return _as_texts(column.cast(pa.uuid()))
    if pa.types.is_floating(column.type):  # pandas turns whole numbers, and so ids, into floats
        return (cell if cell is None else f"{cell}".removesuffix(".0") for cell in column.to_pylist())
    with suppress(pa.ArrowNotImplementedError):
        return pc.cast(column, pa.string()).to_pylist()
    return (", ".join(map(str, cell)) if isinstance(cell, list) else _as_text(cell) for cell in column.to_pylist())


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, separators=(",", ":"), default=str)
    return None if cell is None else str(cell)


def _text(file: InputFile, encoding: str) -> IO[str]:
    path = file.path
    if path.arrow and not path.name.endswith(".deflate"):
        stream = io.BufferedReader(path.arrow.open_input_stream(path.arrow_path))
    else:
        stream = io.BufferedReader(io.BytesIO(path.read()))
    return io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, "replace", newline="")


def _of_json(file: InputFile, source: TableSource, names: Collection[str], known: set[str]) -> Iterator[Row]:
    with _text(file, "utf-8") as text:
        for line in text if is_by_line(file) else records_of(text.read(), fold(source.columns.get("id", "id"))):
            with suppress(ValueError, RecursionError):  # a run sets such a row aside
                if isinstance(record := json.loads(line, strict=False), dict):
                    known.update(keys := [*record])
                    item = None if (at := _id_index(keys, source)) is None else _as_text(record[keys[at]])
                    yield item, {key: _as_text(record[key]) for key in keys if key.lower() in names}


def _of_delimited(file: InputFile, source: TableSource, names: Collection[str], known: set[str]) -> Iterator[Row]:
    layout = find_layout(head := file.path.read(HEAD_BYTES), source, METADATA_BESIDE_LABELS, file.path)
    known.update(indices := named_columns(layout.header))
    wanted = {name: index for name, index in indices.items() if fold(name) in names}
    at, quote = _id_index(layout.header, source) or 0, re.escape(source.quote.encode())
    escapes = quote and re.search(rb"\\%b\w" % quote, head) and not re.search(rb"\w%b%b" % (quote, quote), head)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with _text(file, source.encoding) as text:
        rows = csv_rows(text, layout.separator, source.quote, escapechar="\\" if escapes else None)
        for row in islice(rows, layout.first_data_row, None):
            if at < len(row):
                yield row[at], {name: row[index] for name, index in wanted.items() if index < len(row)}
