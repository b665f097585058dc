"""The `trusted` table, as a review reads and changes it: without Spark, and never half written."""

import csv
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.spark.columns import PADDING
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.inputs.delimited import HEAD_BYTES, find_layout
from well_spark.storage.inputs.labels import NO, YES
from well_spark.storage.inputs.tables import format_of
from well_spark.text.concepts import name_key

Pair = tuple[str, str]  # an id, and a concept's name

_IN_A_FOLDER = "review.csv"
_LABELS = dict.fromkeys((1, *YES), True) | dict.fromkeys((0, -1, *NO), False)


def as_cell(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell. Reading `trusted` takes it off again."""
    return re.sub(r"^(?=[-=+@'\t\r])", "'", text)


class _CsvFile:
    """Its titles, other columns and unreadable rows are written back as they were."""

    def __init__(self, path: Path, source: TableSource) -> None:
        if format_of(str(path), source, "trusted") not in ("csv", "tsv") or path.suffix in (".gz", ".bz2", ".deflate"):
            raise InputError(f"{path}: a review reads and writes plain CSV files only. Save it as one.")
        names = (source.columns.get(name, name) for name in ("id", "concept", "label"))
        header = ("\t" if path.suffix == ".tsv" else ",").join(names)
        content = (path.read_bytes() if path.exists() else b"") or header.encode(source.encoding)
        layout = find_layout(content[:HEAD_BYTES], source, TRUSTED, path)
        self.path, self._places = path, TRUSTED.locate(layout.header, source.columns, path)
        self._encoding = "utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else source.encoding
        self._dialect: dict[str, Any] = {"delimiter": layout.separator, "quotechar": source.quote or None}
        try:
            lines = io.StringIO(content.decode(self._encoding), newline="")
            rows = list(csv.reader(lines, skipinitialspace=True, strict=True, **self._dialect))
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{path}: cannot be read whole ({error}). Correct it, or name its `trusted.encoding`."
            ) from None
        self._head, self.rows = rows[: len(layout.above) + 1], rows[len(layout.above) + 1 :]

    def parse(self, row: list[str]) -> tuple[Pair | None, bool | None]:
        """None for what cannot be read. Training reports such a row."""
        if len(row) <= max(self._places.values()):
            return None, None
        item, concept, label = (row[self._places[name]].strip(PADDING) for name in TRUSTED.names)
        item, concept = (re.sub(r"^'(?=[-=+@'])", "", cell) for cell in (item, concept))
        try:
            return (item, name_key(concept)), _LABELS.get(float(label.replace(",", ".")))
        except ValueError:
            return (item, name_key(concept)), _LABELS.get(label.lower())

    def row(self, pair: Pair, label: bool) -> list[str]:
        cells = dict(zip(self._places.values(), (*map(as_cell, pair), f"{label:d}"), strict=True))
        return [cells.get(at, "") for at in range(len(self._head[-1]))]

    def write(self, rows: list[list[str]]) -> None:
        target, text = self.path.resolve(), io.StringIO()
        try:
            csv.writer(text, **self._dialect).writerows(self._head + rows)
            content = text.getvalue().encode(self._encoding)
        except (UnicodeError, csv.Error) as error:
            raise InputError(f"{self.path}: cannot hold this mark ({error}). Save it as UTF-8, with quotes.") from None
        target.parent.mkdir(parents=True, exist_ok=True)
        with (draft := target.with_name(f".{target.name}.draft")).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


class MarksFile:
    def __init__(self, source: TableSource) -> None:
        self._source, self._location = source, Path(source.path.removeprefix("file:")).expanduser()
        self.path = self._location / _IN_A_FOLDER if self._location.is_dir() else self._location
        if re.search(r"^(?!file:)\w+:/|[*?]", source.path):
            raise InputError(
                f"{source.path}: a review writes its marks to a local file or folder. Set `trusted.path` to one."
            )
        self.read()

    def read(self) -> dict[Pair, bool]:
        """By id and `name_key`."""
        parsed = (file.parse(row) for file in self._files() for row in file.rows)
        return {pair: label for pair, label in parsed if pair and label is not None}

    def change(self, marks: Mapping[Pair, bool | None]) -> None:
        """None takes a mark back. The files are read again first, since someone may have edited them."""
        keys = {(item, name_key(concept)) for item, concept in marks}
        for file in self._files():
            rows = [row for row in file.rows if file.parse(row)[0] not in keys]
            if file.path == self.path:
                rows += [file.row(pair, label) for pair, label in marks.items() if label is not None]
            if rows != file.rows:
                file.write(rows)

    def _files(self) -> list[_CsvFile]:
        """Its own comes first, so that a new mark is stored before an older one elsewhere is removed."""
        beside = sorted(self._location.rglob("[!._]*")) if self._location.is_dir() else []
        others = (path for path in beside if path.is_file() and path != self.path)
        return [_CsvFile(path, self._source) for path in (self.path, *others)]
