"""The `trusted` table, as a review reads and changes it: without Spark, and never half written."""

import csv
import io
import re
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError, RunError
from well_spark.dataframes.columns import PADDING
from well_spark.inputs.columns import TRUSTED
from well_spark.inputs.delimited import HEAD_BYTES, csv_rows, find_layout
from well_spark.inputs.labels import FORMULA_GUARD, NO, YES
from well_spark.inputs.tables import format_of
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.lock import in_turn
from well_spark.storage.overwriting import beside, prepared
from well_spark.text.concepts import name_key

Pair = tuple[str, str]  # an id, and a concept's name

_IN_A_FOLDER = "review.csv"
_ATTEMPTS = 10
_LABELS = dict.fromkeys((1, *YES), True) | dict.fromkeys((0, -1, *NO), False)


def as_cell(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell. Reading `trusted` takes it off again."""
    return re.sub(r"^(?=[-=+@'\t\r])", "'", text)


class _CsvFile:
    """One file of labels. Its titles, other columns and unreadable rows are written back as they were."""

    def __init__(self, path: StoragePath, source: TableSource) -> None:
        is_compressed = path.name.endswith((".gz", ".bz2", ".deflate"))
        if format_of(str(path), source, "trusted") not in ("csv", "tsv") or is_compressed:
            raise InputError(f"{path}: a review reads and writes plain CSV files only. Save it as one.")
        names = (source.columns.get(name, name) for name in ("id", "concept", "label"))
        header = ("\t" if path.name.endswith(".tsv") else ",").join(names)
        self._stored = _content(path)
        content = self._stored or header.encode(source.encoding)
        layout = find_layout(content[:HEAD_BYTES], source, TRUSTED, path)
        self.path, self._columns = path, TRUSTED.locate(layout.header, source.columns, path)
        self._encoding = "utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else source.encoding
        self._dialect: dict[str, Any] = {"delimiter": layout.separator, "quotechar": source.quote or None}
        try:
            lines = io.StringIO(content.decode(self._encoding), newline="")
            rows = list(csv_rows(lines, layout.separator, source.quote, strict=True))
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{path}: cannot be read whole ({error}). Correct it, or name its `trusted.encoding`."
            ) from None
        self._head, self.rows = rows[: layout.first_data_row], rows[layout.first_data_row :]
        self._before = [[*row] for row in self.rows]

    def parse(self, row: list[str]) -> tuple[Pair | None, bool | None]:
        """Returns the row's pair and label, with None for what cannot be read. Training reports such a row."""
        if len(row) <= max(self._columns.values()):
            return None, None
        item, concept, label = (row[self._columns[name]].strip(PADDING) for name in TRUSTED.names)
        item, concept = (re.sub(FORMULA_GUARD, "", cell) for cell in (item, concept))
        try:
            return (item, name_key(concept)), _LABELS.get(float(label.replace(",", ".")))
        except ValueError:
            return (item, name_key(concept)), _LABELS.get(label.lower())

    def row(self, pair: Pair, label: bool) -> list[str]:
        cells = dict(zip(self._columns.values(), (*map(as_cell, pair), f"{label:d}"), strict=True))
        return [cells.get(at, "") for at in range(len(self._head[-1]))]

    def relabel(self, row: list[str], label: bool) -> None:
        row[self._columns["label"]] = f"{label:d}"

    def has_note(self, row: list[str]) -> bool:
        return any(cell.strip() for at, cell in enumerate(row) if at not in self._columns.values())

    def changed(self) -> bytes | None:
        if self.rows == self._before:
            return None
        try:
            csv.writer(text := io.StringIO(), **self._dialect).writerows(self._head + self.rows)
            return text.getvalue().encode(self._encoding)
        except (UnicodeError, csv.Error) as error:
            raise InputError(f"{self.path}: cannot hold this label ({error}). Save it as UTF-8, with quotes.") from None

    def is_as_read(self) -> bool:
        return _content(self.path) == self._stored


def _content(path: StoragePath) -> bytes:
    return path.read() if path.exists() else b""


class Draft:
    """The human labels, by id and `name_key`, during a change. If rows disagree, the label is no, as in training."""

    def __init__(self, files: list[_CsvFile]) -> None:
        self._files, self._rows = files, dict[Pair, list[tuple[_CsvFile, list[str]]]]()
        self.human_labels = dict[Pair, bool]()
        for file in files:
            for row in file.rows:
                pair, label = file.parse(row)
                if pair and label is not None:
                    self._rows.setdefault(pair, []).append((file, row))
                    self.human_labels[pair] = label and self.human_labels.get(pair, True)

    def put(self, item: str, concept: str, label: bool | None) -> bool:
        """Adds a label. None removes one row instead, and returns False if all of the pair's rows have notes.

        A label that agrees with an earlier one gets its own row, so it stays if the other is removed.
        """
        rows = self._rows.setdefault(pair := (item, name_key(concept)), [])
        if label is None and rows:
            bare = [at for at, (file, row) in enumerate(rows) if not file.has_note(row)]
            if not bare:
                return False
            file, row = rows.pop(bare[-1])
            file.rows = [other for other in file.rows if other is not row]
        elif label is not None and self.human_labels.get(pair, label) == label:
            file = self._files[-1]
            row = file.row((item, concept), label)
            file.rows.append(row)
            rows.append((file, row))
        elif label is not None:
            for file, row in rows:
                file.relabel(row, label)
        self.human_labels.pop(pair, None)
        if rows:
            self.human_labels[pair] = all(file.parse(row)[1] for file, row in rows)
        return True

    @property
    def ids(self) -> set[str]:
        """All ids as they are typed, including those of rows whose label cannot be read."""
        return {pair[0] for file in self._files for row in file.rows if (pair := file.parse(row)[0])}

    def forget(self, items: Collection[str]) -> None:
        """Removes all rows of these items, even those with notes."""
        for file in self._files:
            file.rows = [row for row in file.rows if (file.parse(row)[0] or (None,))[0] not in items]
        self.human_labels = {pair: label for pair, label in self.human_labels.items() if pair[0] not in items}


class TrustedFile:
    def __init__(self, place: StoragePath, source: TableSource) -> None:
        is_pattern = re.search(r"[*?]", place.uri)
        if source.table or source.format in ("delta", "iceberg") or (is_pattern and not place.exists()):
            raise InputError(f"{source.path}: a review writes labels to a file or folder. Set `trusted.path` to one.")
        self._source, self._folder = source, place if place.exists() and place.is_folder() else None
        self.place = place / _IN_A_FOLDER if self._folder else place
        self.read()

    def read(self) -> dict[Pair, bool]:
        return Draft(self._files()).human_labels

    def change(self, revise: Callable[[Draft], None]) -> dict[Pair, bool]:
        """Applies `revise` under a lock, and again if an editor, which ignores the lock, changes a file meanwhile."""
        with in_turn(beside(self.place, "turns")):
            for _ in range(_ATTEMPTS):
                revise(draft := Draft(files := self._files()))
                changed = [(file, content) for file in files if (content := file.changed()) is not None]
                with ExitStack() as stack:
                    commits = [stack.enter_context(prepared(file.path, content)) for file, content in changed]
                    if all(file.is_as_read() for file, _ in changed):
                        for commit in commits:
                            commit()
                        return draft.human_labels
        raise RunError(f"{self.place}: another program keeps changing it. Let that finish.")

    def _files(self) -> list[_CsvFile]:
        """Reads all files. The one that new labels go to comes last."""
        others = [file.path for file in self._folder.files() if file.path.uri != self.place.uri] if self._folder else []
        return [_CsvFile(path, self._source) for path in (*others, self.place)]
