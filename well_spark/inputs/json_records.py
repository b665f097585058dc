"""JSON: one object a line, one a file, or a list of them."""

import json
from collections.abc import Iterator, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import trimmed
from well_spark.inputs.columns import OWN, Columns, fold
from well_spark.inputs.rows import as_rows, check_utf8, file_name, reader_of, text_lines, to_batches, to_dicts, uris
from well_spark.storage.filesystem import InputFile

MAX_DOCUMENT_BYTES = 100_000_000  # a task holds it whole
_VECTOR = r"^\[[-+\d.eE, ]{200}"


def read_json(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    check_utf8(files, columns.key)
    lines = _lines(files, fold(source.columns.get("id", "id"))).where(trimmed(F.col("value")).isNotNull())
    # Values are read as text, so that an id of 19 digits is not rounded.
    table = lines.withColumn("record", F.from_json("value", "map<string,string>"))
    keys = [row.key for row in table.select(F.explode("record")).select("key").distinct().take(10_000)]
    if not keys:
        raise InputError(f"{files[0].path}: no whole JSON object. Write a list of objects, or one on each line.")
    spellings = {
        name: [keys[at] for at in indices] for name, indices in columns.positions(keys, source.columns).items()
    }
    others = [key for key in keys if not any(key in found[1:] for found in spellings.values())]
    columns.locate(sorted(others), source.columns, source.path)
    cells = {
        name: F.coalesce(*(F.try_element_at("record", F.lit(key)) for key in found))
        for name, found in spellings.items()
    }
    # Python writes NaN for what pandas lacks.
    cells = {name: F.when(~cell.isin("NaN", '"NaN"'), cell) for name, cell in cells.items()}
    if "tags" in cells:
        cells["tags"] = _joined(cells["tags"])
    if columns.keeps_own:
        cells[OWN] = F.map_filter("record", lambda key, cell: ~F.coalesce(cell, F.lit("")).rlike(_VECTOR))
    return [as_rows(table, cells, F.col("value"), F.when(F.col("record").isNull(), "not a JSON object"))]


def _lines(files: Sequence[InputFile], id_key: str) -> DataFrame:
    """`value, file`, with an object in each value."""
    whole, by_line = list[InputFile](), list[InputFile]()
    for file in files:
        if is_by_line(file):
            by_line.append(file)
        elif _is_large(file):
            raise InputError(
                f"{file.path}: a JSON document has at most {MAX_DOCUMENT_BYTES:,} bytes. Write one object a line."
            )
        else:
            whole.append(file)
    parts = [text_lines(by_line)] if by_line else []
    if whole:
        documents = reader_of(whole).text(uris(whole), wholetext=True).select("value", file_name())
        parts.append(documents.mapInArrow(lambda batches: _split(id_key, batches), "value string, file string"))
    return reduce(DataFrame.union, parts)


def _is_large(file: InputFile) -> bool:
    return file.size * (10 if file.path.name.endswith((".gz", ".bz2")) else 1) > MAX_DOCUMENT_BYTES


def is_by_line(file: InputFile) -> bool:
    may_be = ".jsonl" in file.path.name.lower() or ".ndjson" in file.path.name.lower() or _is_large(file)
    return may_be and not file.path.read(100).lstrip(b"\xef\xbb\xbf \r\n").startswith((b"[", b"{\n", b"{\r"))


def _split(id_key: str, batches: Batches) -> Batches:
    rows = (row | {"value": record} for row in to_dicts(batches) for record in records_of(row["value"], id_key))
    return to_batches(rows, pa.schema({"value": pa.string(), "file": pa.string()}), 4096)


def records_of(document: str, id_key: str) -> Iterator[str]:
    """Yields a document's records. An object without an id that holds one list of objects yields those objects."""
    try:
        content = json.loads(document.removeprefix("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        return iter(document.split("\n"))
    if isinstance(content, dict) and id_key not in map(fold, content):
        lists = [one for one in content.values() if isinstance(one, list) and one and isinstance(one[0], dict)]
        content = lists[0] if len(lists) == 1 else content
    return map(json.dumps, content if isinstance(content, list) else [content])


def _joined(tags: Column) -> Column:
    """Joins a JSON list of strings. Objects are left to the matcher, which tells their keys from their text."""
    listed = F.when(tags.rlike(r"^\[\s*[^\s{]"), F.array_join(F.from_json(tags, "array<string>"), ", "))
    return F.coalesce(listed, tags)
