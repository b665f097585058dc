"""The layout of a concept file: its headings, its indentation, and the forms that are refused."""

import re
from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from well_spark.core.errors import InputError
from well_spark.text.label_maps import label_map
from well_spark.text.names import name_key, path_of, without_id, without_ids
from well_spark.text.settings import MAX_DEPTH

_HEADING = re.compile(r"(?i)\[\s*(?:(one[\s_-]*of)\b\s*:?\s*(.*?)|[^:\[\]]*)\s*\]\s*:?")
_MARGIN = re.compile(r"([\s,;]*)(?:[-*+•◦]\s+)?")  # a spreadsheet indents with separators
_ID_COLUMN = re.compile(r"((class|label|category|concept|syn)?(id|index|idx|number|set)|mid|wnid|labelname|no|)")
_NAME_COLUMN = re.compile(
    r"(concept|keyword|classe|label|name|tag)s|concept|keyword|categor(y|ies)|"
    r"(class|label|concept|category|display)name"
)
_THING_OR_COLUMN = re.compile(r"class|label|name|tag")
_OTHER_FORMS = {
    r"^<[?!\w]|^\w+://": "This is XML, HTML or an address",
    r"\||&gt;|->|[›»→\\]|::\w": 'This is a table or a path with another separator than ">"',
    r"^[├└│]": "This is a drawn tree",
    r"""^[{}\]]|^["']\w[^"']*["']\s*:\s*["'\d{\[]""": "This is a piece of JSON",
}
_MOST_TITLES = 5
_REMEDY = 'Write one concept a line, as "name: alias, alias", with a path such as "footwear > heels" for a taxonomy.'


class Line(NamedTuple):
    place: str  # for messages
    name: str
    terms: str = ""  # what follows the colon
    group: str | None = None


class _Level(NamedTuple):
    """A line or a heading that the following lines may belong to."""

    indent: int
    name: str | None  # None for a heading
    group: str | None = None
    at: int = -1  # among the lines


def lines_in(text: str, where: str) -> list[Line]:
    """Each concept's line. An indented one is named by its path."""
    text = text.replace("\ufeff", "")
    if names := label_map(text, where):
        lines = [Line(f"entry {number}", name) for number, name in enumerate(names, 1)]
    else:
        firsts: dict[tuple[str | None, ...], Line] = {}  # a column of labels repeats each name thousands of times
        lines = [line for line in _outline(text, where) if firsts.setdefault(line[1:], line) is line]
        _refuse_tables(lines, where)
    _check_paths(lines, where)
    return lines


def _rows(text: str, where: str) -> list[tuple[str, int, str]]:
    """The place, the indentation and the text of each row that is no comment, header or title above a header."""
    rows: list[tuple[str, int, str]] = []
    for number, row in enumerate(text.splitlines(), 1):
        margin = _MARGIN.match(row)
        assert margin is not None
        row = row[margin.end() :].rstrip().rstrip(",; \t")  # a spreadsheet pads rows with separators
        if len(row) > 1 and row[0] == row[-1] == '"':  # and quotes cells
            row = re.sub(r'"([,;\t])"', r"\1", row[1:-1]).replace('""', '"').strip()
        if row and not re.match(r"#|---+$|sep=.?$", row):
            rows.append((f"line {number}", len(re.sub(r"[\t,;]", "    ", margin[1])), row))
    for at, (place, _, row) in enumerate(rows[:_MOST_TITLES]):
        if (not at or re.match(r"(?i)concepts?$|(id|index)[,;\t]", row)) and _is_header(row, f"{where}, {place}"):
            return rows[at + 1 :]
    return rows


def _is_header(row: str, where: str) -> bool:
    cells = [re.sub(r'[\s_"]', "", cell).lower() for cell in re.split(r"[,;\t]", row.removesuffix(":"))]
    others = [cell for cell in cells if not (cells[1:] and _ID_COLUMN.fullmatch(cell))]
    if not any(_NAME_COLUMN.fullmatch(cell) or _THING_OR_COLUMN.fullmatch(cell) for cell in others):
        return False
    if others[1:]:
        raise InputError(f"{where}: this is the header of a table with several columns. {_REMEDY}")
    if _THING_OR_COLUMN.fullmatch("".join(cells)):
        raise InputError(f'{where}: "{row}" may be a header. If so, remove it. If it is a concept, move it down.')
    return True


def _outline(text: str, where: str) -> list[Line]:
    lines, levels, groups = list[Line](), list[_Level](), dict[str, str]()
    empty = None  # the message for a group that has no line yet
    for place, indent, row in [*_rows(text, where), ("", 0, "[any]")]:
        heading = _HEADING.fullmatch(row)
        # One space is a slip, and no level. A heading also holds for the lines that are level with it.
        while levels and indent <= levels[-1].indent + (1 if levels[-1].name or heading else -2):
            levels.pop()
        parent = next((level for level in reversed(levels) if level.name), None)
        if heading:
            if empty:
                raise InputError(empty)
            name = heading[2] or place
            group = groups.setdefault(name_key(name), name) if heading[1] else None
            levels.append(_Level(indent, None, group))
            empty = group and f'{where}, {place}: the group "{group}" has no concepts. List them below it.'
        elif row.startswith("[") and not re.match(r"\[\d+\]", row):
            raise InputError(f'{where}, {place}: a heading stands alone on its line. Write "[one of: colour]".')
        elif synonym := re.fullmatch(r"\{([^{}]+)\}", row):
            if parent:
                above = lines[parent.at]
                lines[parent.at] = above._replace(terms=f"{synonym[1]}, {above.terms}")
            elif not levels:
                raise InputError(f"{where}, {place}: a synonym in braces belongs below its concept. Indent it there.")
        else:
            name, terms = _name_and_terms(row, f"{where}, {place}")
            if parent and ">" not in name:
                name = f"{parent.name} > {name}"
                _check_depth(name, f"{where}, {place}")
            lines.append(Line(place, name, terms, levels[-1].group if levels else None))
            levels.append(_Level(indent, name, None, len(lines) - 1))
            empty = None
    return lines


def _name_and_terms(row: str, where: str) -> tuple[str, str]:
    matched = re.split(r"[:,;\t]\s*=", row, maxsplit=1)[0]  # a description may hold anything
    for pattern, form in _OTHER_FORMS.items():
        if re.search(pattern, matched):
            raise InputError(f'{where}: cannot read "{row[:80]}". {form}. {_REMEDY}')
    if ">" in matched.partition(":")[2]:
        raise InputError(f"{where}: a path stands before the colon, and aliases after it. {_REMEDY}")
    name, _, terms = (part.strip() for part in row.partition(":"))
    return re.sub(r"^(n?\d+)\t+|\t+(\d+)$", r"\1 \2", name).strip(), terms  # a tab beside a class number


def _refuse_tables(lines: Sequence[Line], where: str) -> None:
    """Refuses what would pass for names or for their synonyms, line by line."""
    flat = [(line, bare) for line, bare in zip(lines, without_ids([one.name for one in lines]), strict=True)]
    flat = [(line, name_key(bare)) for line, bare in flat if ">" not in bare]
    for separator, form in ((r"[,;](?!\d)", "columns"), ("/", 'paths with "/"')):
        rows = [(line, {*filter(None, map(str.strip, re.split(separator, bare)))}) for line, bare in flat]
        uses = Counter(cell for _, cells in rows for cell in cells)
        sharing = [line for line, cells in rows if len(cells) > 1 and any(uses[cell] > 1 for cell in cells)]
        if len(sharing) > max(1, len(lines) / 3):
            raise InputError(f'{where}, {sharing[0].place}: "{sharing[0].name[:80]}" and others are {form}. {_REMEDY}')
    numbers = {found[1]: line for line in lines if (found := re.match(r"(\d+(?:\.\d+)*)\.?\s", line.name))}
    if nested := [line for number, line in numbers.items() if number.rpartition(".")[0] in numbers][1:]:
        raise InputError(f"{where}, {nested[0].place}: this is a numbered outline. {_REMEDY}")
    for line, bare in flat if len(lines) == 1 else ():
        if not line.terms and without_id(line.name) == line.name and len(re.findall("[,;]", bare)) > 1:
            raise InputError(f"{where}, {line.place}: the only line holds several names. {_REMEDY}")


def _check_depth(name: str, where: str) -> None:
    if name.count(">") >= MAX_DEPTH:
        raise InputError(f"{where}: this path is more than {MAX_DEPTH} levels deep. Leave some levels out.")


def _check_paths(lines: Sequence[Line], where: str) -> None:
    """A cycle is a name that lies below itself, on one line or by way of the roots of several."""
    below: dict[str, dict[str, str]] = {}
    remedy = "No concept can lie below itself. Remove or rename one of them."
    for line, bare in zip(lines, without_ids([one.name for one in lines]), strict=True):
        _check_depth(bare, here := f"{where}, {line.place}")
        root, *rest = path = path_of(name_key(bare))
        if rest and not all(path):
            raise InputError(f'{here}: the path "{line.name[:80]}" has an empty part. {_REMEDY}')
        if repeated := [part for part in rest if path.count(part) > 1]:
            raise InputError(f'{here}: a cycle, since the path has "{repeated[0][:80]}" twice. {remedy}')
        below.setdefault(root, {}).update(dict.fromkeys(rest, line.place))
    try:
        TopologicalSorter(below).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        places = ", ".join([below[upper][lower] for upper, lower in pairwise(cycle)][:10])
        raise InputError(f'{where}, {places}: a cycle, "{" > ".join(cycle)[:200]}". {remedy}') from None
