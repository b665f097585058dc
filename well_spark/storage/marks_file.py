"""The `trusted` table, as a review reads and changes it: without Spark, and never half written."""

import csv
import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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
_NUMBERS = {1.0: True, 0.0: False, -1.0: False}


def as_cell(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell. Reading `trusted` takes it off again."""
    return re.sub(r"^(?=[-=+@'\t\r])", "'", text)


@dataclass
class _Sheet:
    path: Path
    rows: list[list[str]]  # all of them, so that titles and other columns are written back
    first: int  # the first below the header
    places: dict[str, int]
    separator: str
    encoding: str

    def pair(self, row: list[str]) -> Pair | None:
        if len(row) <= max(self.places.values()):
            return None
        item, concept = (
            re.sub(r"^'(?=[-=+@'])", "", row[self.places[name]].strip(PADDING)) for name in ("id", "concept")
        )
        return item, name_key(concept)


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
        marks = {}
        for sheet in self._sheets():
            for row in sheet.rows[sheet.first :]:
                if pair := sheet.pair(row):
                    typed = row[sheet.places["label"]].strip(PADDING).lower()
                    with suppress(ValueError, KeyError):  # training reports the row
                        marks[pair] = typed in YES if typed in (*YES, *NO) else _NUMBERS[float(typed.replace(",", "."))]
        return marks

    def change(self, marks: Mapping[Pair, bool | None]) -> None:
        """None takes a mark back. The files are read again first, since someone may have edited them."""
        keys = {(item, name_key(concept)) for item, concept in marks}
        for sheet in self._sheets():
            kept = [row for row in sheet.rows[sheet.first :] if sheet.pair(row) not in keys]
            for (item, concept), label in marks.items() if sheet.path == self.path else ():
                if label is not None:
                    cells = {
                        sheet.places[name]: cell
                        for name, cell in zip(
                            TRUSTED.names, (as_cell(item), as_cell(concept), f"{label:d}"), strict=True
                        )
                    }
                    kept.append([cells.get(at, "") for at in range(len(sheet.rows[sheet.first - 1]))])
            if kept != sheet.rows[sheet.first :]:
                self._write(sheet, sheet.rows[: sheet.first] + kept)

    def _sheets(self) -> list[_Sheet]:
        """Its own comes first, so that a new mark is stored before an older one elsewhere is removed."""
        beside = sorted(self._location.rglob("[!._]*")) if self._location.is_dir() else []
        return [
            self._open(path) for path in [self.path, *(one for one in beside if one.is_file() and one != self.path)]
        ]

    def _open(self, path: Path) -> _Sheet:
        source = self._source
        if format_of(str(path), source, "trusted") not in ("csv", "tsv") or path.suffix in (".gz", ".bz2", ".deflate"):
            raise InputError(f"{path}: a review reads and writes plain CSV files only. Save it as one.")
        content = path.read_bytes() if path.exists() else b""
        content = content or ("\t" if path.suffix == ".tsv" else ",").join(
            source.columns.get(name, name) for name in ("id", "concept", "label")
        ).encode(source.encoding)
        layout = find_layout(content[:HEAD_BYTES], source, TRUSTED, path)
        encoding = "utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else source.encoding
        try:
            lines = io.StringIO(content.decode(encoding), newline="")
            rows = list(
                csv.reader(
                    lines,
                    delimiter=layout.separator,
                    quotechar=source.quote or None,
                    skipinitialspace=True,
                    strict=True,
                )
            )
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{path}: cannot be read whole ({error}). Correct it, or name its `trusted.encoding`."
            ) from None
        return _Sheet(
            path,
            rows,
            len(layout.above) + 1,
            TRUSTED.locate(layout.header, source.columns, path),
            layout.separator,
            encoding,
        )

    def _write(self, sheet: _Sheet, rows: list[list[str]]) -> None:
        target, text = sheet.path.resolve(), io.StringIO()
        try:
            csv.writer(text, delimiter=sheet.separator, quotechar=self._source.quote or None).writerows(rows)
            content = text.getvalue().encode(sheet.encoding)
        except (UnicodeError, csv.Error) as error:
            raise InputError(f"{sheet.path}: cannot hold this mark ({error}). Save it as UTF-8, with quotes.") from None
        target.parent.mkdir(parents=True, exist_ok=True)
        with (draft := target.with_name(f".{target.name}.draft")).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
