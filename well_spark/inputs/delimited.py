"""CSV and TSV, as spreadsheets and people save them."""

import codecs
import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.inputs.columns import OWN, Columns, named_columns
from well_spark.inputs.rows import (
    UNCLOSED_QUOTE,
    as_map,
    as_rows,
    check_utf8,
    file_name,
    not_utf8,
    reader_of,
    text_lines,
    uris,
    wrong_encoding,
)
from well_spark.storage.filesystem import InputFile, readable

HEAD_BYTES = 100_000
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",\t;|"
_JAVA_NAMES = {"mac-latin2": "MacCentralEurope", "big5hkscs": "Big5-HKSCS", "iso-8859-11": "x-iso-8859-11"}
_JAVA_NAMES |= {"mac-romanian": "MacRomania", "shift_jisx0213": "x-SJIS_0213", "shift_jis_2004": "x-SJIS_0213"}
_SPARE_CELLS = 8
_PADDING = " \t\r\n\ufeff"


@dataclass(frozen=True)
class Layout:
    separator: str
    line_end: str
    header: tuple[str, ...]
    above: tuple[tuple[str, ...], ...]  # titles and notes before the header

    @property
    def first_data_row(self) -> int:
        return len(self.above) + 1


class Quoting(NamedTuple):
    is_paired: bool = True  # the quotes are even in number
    backslashes: bool = False  # an inner quote is escaped with a backslash, as Spark and MySQL write it


def csv_rows(lines: Iterable[str], separator: str, quote: str, **options: Any) -> Iterator[list[str]]:
    """Parses lines without Spark. Like Spark, it skips the spaces after a separator."""
    return csv.reader(lines, delimiter=separator, quotechar=quote or None, skipinitialspace=True, **options)


def java_name(encoding: str) -> str:
    """Translates Python's name of an encoding. In Java, cp932 and some others are IBM's pages, not Microsoft's."""
    name = re.sub(r"^cp(874|932|949|950)$", r"ms\1", re.sub(r"^(utf-\d+)-([bl]e)$", r"\1\2", encoding))
    name = re.sub(r"^iso8859-", "iso-8859-", re.sub(r"^iso2022_(..)$", r"iso-2022-\1", name))
    return _JAVA_NAMES.get(name, name.replace("mac-", "Mac"))


def find_layout(head: bytes, source: TableSource, columns: Columns, path: object) -> Layout:
    """The header is the first row that, under some separator, has the wanted columns."""
    try:
        text = codecs.getincrementaldecoder(source.encoding)().decode(head).removeprefix("\ufeff")
    except UnicodeError:
        raise wrong_encoding(path, columns.key, source.encoding) from None
    # Spark would assume the first line's ending throughout, yet rows are often appended to a CRLF file with LF.
    line_end = "\r" if re.match(r"[^\r\n]*\r[^\r\n]", text) else "\n"
    layouts = []
    for separator in SEPARATORS:
        reader = csv_rows(io.StringIO(text, newline=""), separator, source.quote)
        rows = [tuple(row) for row in islice(reader, HEADER_WITHIN_ROWS)] or [()]
        layouts += [Layout(separator, line_end, row, tuple(rows[:at])) for at, row in enumerate(rows)]

    def distance(layout: Layout) -> tuple[int, ...]:
        lacking = len(columns.lacking(layout.header, source.columns))
        found = len(columns.positions(layout.header, source.columns))
        return lacking, -found, len(layout.header) < 2, len(layout.above), -len(layout.header)

    best = min(layouts, key=distance)
    columns.locate(best.header, source.columns, path)
    return best


def read_delimited(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    layouts = [find_layout(file.path.read(HEAD_BYTES), source, columns, file.path) for file in files]
    quoting = _quoting(files, source, columns.key)
    alike = defaultdict(list)
    for file, layout in zip(files, layouts, strict=True):
        alike[layout, quoting.get(str(file.path), Quoting(is_paired=source.encoding == "utf-8"))].append(file)
    return [_read(own, *dialect, source, columns) for dialect, own in alike.items()]


def _quoting(files: Sequence[InputFile], source: TableSource, key: str) -> dict[str, Quoting]:
    """Finds how each file with quotes uses them. Spark's parser would silently read past an unclosed quote."""
    if source.encoding.startswith(("utf-16", "utf-32")) or not source.quote:
        if source.encoding == "utf-8":
            check_utf8(files, key)
        return {}
    quote, inner = re.escape(source.quote), rf"[^\s{SEPARATORS}{re.escape(source.quote)}\\]"
    lines = text_lines(files)
    line, is_bad = F.col("value"), not_utf8(F.col("value")) & F.lit(source.encoding == "utf-8")
    counts = {"all": quote, "escaped": rf"(?<!\\)(?:\\\\)*\\{quote}", "opening": rf"(?<!\\)\\{quote}{inner}"}
    counts["doubled"] = f"{inner}{quote}{quote}|{quote}{quote}{inner}"
    lines = lines.where(line.contains(source.quote) | is_bad)
    totals = (F.sum(F.regexp_count(line, F.lit(pattern))).alias(name) for name, pattern in counts.items())
    found = {}
    for row in lines.groupBy("file").agg(F.max(is_bad).alias("is_bad"), *totals).collect():
        if row.is_bad:
            check_utf8(files, key)
        backslashes = bool(not row.doubled and (row.opening or row.all % 2 == row.escaped % 2 == 1))
        found[readable(row.file)] = Quoting((row.all - backslashes * row.escaped) % 2 == 0, backslashes)
    return found


def _read(
    files: Sequence[InputFile], layout: Layout, quoting: Quoting, source: TableSource, columns: Columns
) -> DataFrame:
    width, separator = len(layout.header), layout.separator
    names = [f"cell{at}" for at in range(width + _SPARE_CELLS)]
    table = reader_of(files).csv(
        uris(files),
        schema=", ".join(f"{name} string" for name in names),
        sep=separator,
        lineSep=layout.line_end,
        encoding=java_name(source.encoding),
        quote=source.quote,
        escape="\\" if quoting.backslashes else source.quote or None,
        multiLine=True,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    table = table.select(*names, file_name())
    # Titles, the header and empty rows are known by their content: Spark's rows have no numbers.
    bare = F.translate(F.concat_ws("", *names), _PADDING + '"', "")
    not_data = {re.sub(f'[{_PADDING}"]', "", "".join(row)) for row in (*layout.above, layout.header, ())}
    table = table.where(~bare.isin(*not_data))

    # A quote that is never closed draws the following rows into its cell. If another then ends that cell before its
    # separator, the cell keeps the first quote.
    stop = re.escape(separator) if separator != "\t" else r"\t"
    row_inside = rf"[\r\n][^\s{stop}]+{stop}(?! )(?:[^\r\n{stop}]*{stop}){{{max(width - 2, 0)}}}"
    row_inside = rf"(?s)^{re.escape(source.quote)}.*{row_inside}" if quoting.is_paired else row_inside
    swallows = reduce(lambda a, b: a | b, (F.col(name).rlike(row_inside) for name in names[:width]))
    problem = F.when(swallows, f"{UNCLOSED_QUOTE} (close it, or set `{columns.key}.quote: ''`)")
    problem = problem.when(
        F.trim(F.concat_ws("", *names[width:])) != "",
        "more cells than the header has (put quotes around text that holds the separator)",
    )
    indices = columns.locate(layout.header, source.columns, files[0].path)
    cells = {name: F.replace(F.col(names[at]), F.lit("\r\n"), F.lit("\n")) for name, at in indices.items()}
    # Spark trims the escape character of a leading colour code, so the rest of that code is removed here.
    cells = {name: F.regexp_replace(cell, r"^\[[\d;]*m(?=.*\e)", "") for name, cell in cells.items()}
    if columns.keeps_own:
        cells[OWN] = as_map({name: F.col(names[at]) for name, at in named_columns(layout.header).items()})
    raw = F.concat_ws(separator, *(F.coalesce(name, F.lit("")) for name in names[:width]), *names[width:])
    return as_rows(table, cells, raw, problem)
