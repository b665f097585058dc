"""The `trusted` table, as a review reads and changes it: without Spark, and never half written.

A review stores with each row the action that wrote it, which names its author. It changes no other author's row.
To overrule one, it adds a row with a higher precedence.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError, RunError
from well_spark.dataframes.columns import PADDING
from well_spark.inputs.columns import TRUSTED, fold
from well_spark.inputs.delimited import HEAD_BYTES, csv_rows, find_layout
from well_spark.inputs.labels import FORMULA_GUARD, NO, YES
from well_spark.inputs.tables import format_of
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.lock import in_turn
from well_spark.storage.overwriting import beside, prepared
from well_spark.text.concepts import name_key

Pair = tuple[str, str]  # an id, and a concept's name

_ACTION, _PRECEDENCE = "review_action", "review_precedence"
_IN_A_FOLDER = "review.csv"
_ATTEMPTS = 10
_LABELS = dict.fromkeys((1, *YES), True) | dict.fromkeys((0, -1, *NO), False)


def as_cell(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell. Reading `trusted` takes it off again."""
    return re.sub(r"^(?=[-=+@'\t\r])", "'", text)


class Row(NamedTuple):
    label: bool
    precedence: float = 0
    action: str = ""  # a time, a space and the author. It is empty in a row that no review wrote

    @property
    def author(self) -> str:
        return self.action.rpartition(" ")[2]


def deciding(rows: Iterable[Row]) -> Row | None:
    """The row with the highest precedence decides. Among equals a no does, as in `export`."""
    return max(rows, key=lambda row: (row.precedence, not row.label), default=None)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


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
        self._columns |= {
            fold(name): at for at, name in enumerate(layout.header) if fold(name) in (_ACTION, _PRECEDENCE)
        }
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

    def parse(self, cells: list[str]) -> tuple[Pair | None, Row | None]:
        """Returns None for what cannot be read. Training reports such a row."""
        named = {name: cells[at].strip(PADDING) for name, at in self._columns.items() if at < len(cells)}
        if not named.keys() >= {*TRUSTED.required}:
            return None, None
        item, concept, action = (re.sub(FORMULA_GUARD, "", named.get(name, "")) for name in ("id", "concept", _ACTION))
        number, precedence = _number(named["label"]), named.get(_PRECEDENCE, "")
        label = _LABELS.get(named["label"].lower() if number is None else number)
        row = None if label is None else Row(label, (precedence and _number(precedence)) or 0, action)
        return (item, name_key(concept)), row

    def fill(self, cells: list[str], pair: Pair, row: Row) -> None:
        named = {"id": pair[0], "concept": pair[1], "label": f"{row.label:d}", _ACTION: row.action}
        if row.precedence or _PRECEDENCE in self._columns:
            named[_PRECEDENCE] = f"{row.precedence:g}"
        for name in named:
            if name not in self._columns:
                self._columns[name] = width = len(self._head[-1])
                self._head[-1].append(name)
                for other in (one for one in self.rows if len(one) >= width):
                    other.insert(width, "")
        cells += [""] * (len(self._head[-1]) - len(cells))
        for name, text in named.items():
            cells[self._columns[name]] = as_cell(text)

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
    """The human labels, by id and `name_key`, as they were read or during a change."""

    def __init__(self, files: list[_CsvFile]) -> None:
        self._files, self._found = files, dict[str, dict[str, list[tuple[Row, _CsvFile, list[str]]]]]()
        for file in files:
            for cells in file.rows:
                pair, row = file.parse(cells)
                if pair and row:
                    self._found.setdefault(pair[0], {}).setdefault(pair[1], []).append((row, file, cells))

    @property
    def human_labels(self) -> dict[Pair, bool]:
        return {
            (item, key): row.label
            for item in self._found
            for key, rows in self.rows_of(item).items()
            if (row := deciding(rows))
        }

    def rows_of(self, item: str) -> dict[str, list[Row]]:
        return {key: [row for row, *_ in found] for key, found in self._found.get(item, {}).items()}

    def put(self, item: str, concept: str, label: bool | None, action: str, precedence: float | None = None) -> bool:
        """Sets the label of the action's author. None removes it, and returns False if a note keeps its row.

        The default `precedence` is the lowest with which the label overrules the other authors' rows.
        """
        found, author = self._found.setdefault(item, {}).setdefault(name_key(concept), []), Row(False, 0, action).author
        own = [one for one in found if one[0].author == author]
        if label is None and any(file.has_note(cells) for _, file, cells in own):
            return False
        found[:] = [one for one in found if one[0].author != author]
        if label is None:
            for _, file, cells in own:
                file.rows = [other for other in file.rows if other is not cells]
            return True
        if precedence is None:
            other = deciding(row for row, *_ in found)
            precedence = other.precedence + (other.label != label) if other else 0
        row = Row(label, precedence, action)
        if not own:
            own = [(row, self._files[-1], [])]
            self._files[-1].rows.append(own[0][2])
        for _, file, cells in own:
            file.fill(cells, (item, concept), row)
            found.append((row, file, cells))
        return True

    @property
    def ids(self) -> set[str]:
        """All ids as they are typed, including those of rows whose label cannot be read."""
        return {pair[0] for file in self._files for row in file.rows if (pair := file.parse(row)[0])}

    def forget(self, items: Collection[str]) -> None:
        """Removes all rows of these items, even those with notes."""
        for file in self._files:
            file.rows = [row for row in file.rows if (file.parse(row)[0] or (None,))[0] not in items]
        self._found = {item: found for item, found in self._found.items() if item not in items}


class TrustedFile:
    def __init__(self, place: StoragePath, source: TableSource) -> None:
        is_pattern = re.search(r"[*?]", place.uri)
        if source.table or source.format in ("delta", "iceberg") or (is_pattern and not place.exists()):
            raise InputError(f"{source.path}: a review writes labels to a file or folder. Set `trusted.path` to one.")
        self._source, self._folder = source, place if place.exists() and place.is_folder() else None
        self.place = place / _IN_A_FOLDER if self._folder else place
        self.read()

    def read(self) -> Draft:
        return Draft(self._files())

    def change(self, revise: Callable[[Draft], None]) -> Draft:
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
                        return draft
        raise RunError(f"{self.place}: another program keeps changing it. Let that finish.")

    def _files(self) -> list[_CsvFile]:
        """Reads all files. The one that new labels go to comes last."""
        others = [file.path for file in self._folder.files() if file.path.uri != self.place.uri] if self._folder else []
        return [_CsvFile(path, self._source) for path in (*others, self.place)]
