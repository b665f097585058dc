"""Concepts, and the lines that users write them in: `name: alias, alias, -excluded, =description`.

`[one of: colour]` starts a group, of which an item shows at most one, and `[any]` ends it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from well_spark.core.errors import InputError
from well_spark.text.settings import MAX_CONCEPTS, MAX_GROUPED
from well_spark.text.words import spaced, words_of_name

MAX_TERM_WORDS = 24
_HEADING = re.compile(r"(?i)\[\s*(?:any|(one[\s_-]*of)\b\s*:?\s*(.*?))\s*\]\s*:?")
_MAX_PHRASES = 8


@dataclass(frozen=True)
class Concept:
    name: str
    aliases: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()  # an item that has one of these gets no label for the concept
    description: str | None = None  # for a vision-language model, in place of the name
    group: str | None = None

    @property
    def _bare(self) -> str:
        """The name without a class list's id, as in "n01443537 goldfish", "3. impala", "/m/011k07,Tortoise"."""
        if scene := re.fullmatch(r"/[a-z]/([^/,\d]+)(?:/(\D+))?(?: \d+)?", self.name):
            return f"{scene[1]} ({scene[2]})" if scene[2] else scene[1]
        return re.sub(r"^(n\d{8}[\s,]+|(\d+,)?/[a-z]/[a-z]{0,2}\d\w*,|\d+[.),]\s+|\d+,(?=\D)|/[a-z]/)", "", self.name)

    @property
    def names(self) -> tuple[str, ...]:
        """What is matched: both synonyms of "goldfish, Carassius auratus", but not the note of "crane (bird)"."""
        bare = self._bare
        if bare == self.name and not re.search(r"[(,;]", bare):
            return (bare,)
        parts = re.split(r"[,;](?!\d)", re.sub(r"\([^()]*\)", " ", bare))
        return tuple(filter(words_of_name, dict.fromkeys(part.strip('" ') for part in parts))) or (self.name,)

    @property
    def phrases(self) -> tuple[str, ...]:
        """The phrases that describe the concept to a vision-language model."""
        main_phrase = self.description or spaced(self._bare.strip('" ') or self.name)
        return (main_phrase, *map(spaced, self.aliases[:_MAX_PHRASES]))


def name_key(name: str) -> str:
    """Returns a key that is equal for all spellings of one concept's name."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def parse_concepts(text: str, where: str) -> list[Concept]:
    concepts: dict[str, tuple[int, Concept]] = {}
    for number, line, group in _lines(text, where):
        concept = replace(_parse_line(line, f"{where}, line {number}"), group=group)
        first, earlier = concepts.setdefault(name_key(concept.name), (number, concept))
        if earlier.group != group:
            was, now = (f'the group "{one}"' if one else "no group" for one in (earlier.group, group))
            raise InputError(
                f'{where}, line {number}: "{concept.name}" is in {now} here, and in {was} on line {first}. '
                "Keep one line, or give the two different names."
            )
        if earlier != concept:
            raise InputError(f'{where}, line {number}: "{concept.name}" is also on line {first}. Join the two lines.')
    if sum(concept.group is not None for _, concept in concepts.values()) > MAX_GROUPED:
        raise InputError(f"{where}: more than {MAX_GROUPED:,} concepts are in groups. Divide them among several runs.")
    if not concepts:
        raise InputError(f"{where}: no concepts. Write one name on each line.")
    if len(concepts) > MAX_CONCEPTS:
        raise InputError(f"{where}: more than {MAX_CONCEPTS:,} concepts. Divide them among several runs.")
    return [concept for _, concept in concepts.values()]


def _lines(text: str, where: str) -> Iterator[tuple[int, str, str | None]]:
    """Each concept's line, with its number and its group."""
    seen, names = set[tuple[str, str | None]](), dict[str, str]()
    group, empty_since = None, None
    for number, line in enumerate([*text.removeprefix("\ufeff").splitlines(), "[any]"], 1):
        line = line.strip().rstrip(",; \t")  # a spreadsheet pads rows with separators
        if len(line) > 1 and line[0] == line[-1] == '"':  # and quotes a cell that holds a comma
            line = line[1:-1].replace('""', '"').strip()
        if heading := _HEADING.fullmatch(line):
            if empty_since:
                raise InputError(
                    f'{where}, line {empty_since}: the group "{group}" has no concepts. List them below it.'
                )
            name = heading[2] or f"line {number}"
            group, empty_since = (names.setdefault(name_key(name), name), number) if heading[1] else (None, None)
        elif re.match(r"(?i)\[\s*one[\s_-]*of\b", line):
            raise InputError(f'{where}, line {number}: a heading stands alone on its line. Write "[one of: colour]".')
        elif line and not line.startswith("#"):
            empty_since = None
            if (line, group) not in seen:  # a column of labels repeats each name thousands of times
                seen.add((line, group))
                yield number, line, group


def _parse_line(line: str, where: str) -> Concept:
    name, _, rest = (part.strip() for part in line.partition(":"))
    rest, *described = re.split(r"(?:^|[,;\t])\s*=\s*(?=.*\w)", rest, maxsplit=1)
    terms = [term.strip() for term in re.split(r"[,;\t]", rest) if term.strip()]
    if re.search(r"[\t\x00]", name):
        raise InputError(f'{where}: a tab or NUL in the name. Write "name: alias, alias", in UTF-8.')
    for term in (*Concept(name).names, *terms):
        if not 1 <= len(words_of_name(term)) <= MAX_TERM_WORDS:
            raise InputError(
                f'{where}: "{term[:80]}" needs between 1 and {MAX_TERM_WORDS} words. Write "name: alias, alias".'
            )
    aliases = tuple(term for term in terms if not term.startswith("-"))
    return Concept(name, aliases, tuple(term[1:].strip() for term in terms if term.startswith("-")), *described)


def format_concepts(concepts: Iterable[Concept]) -> str:
    """Writes all that matching depends on. It leaves descriptions out, because matching ignores them."""
    lines, group = [], None
    for concept in concepts:
        if concept.group != group:
            lines.append(f"[one of: {group}]\n" if (group := concept.group) else "[any]\n")
        terms = [*concept.aliases, *(f"-{term}" for term in concept.excluded)]
        lines.append(f"{concept.name}: {', '.join(terms)}\n" if terms else f"{concept.name}\n")
    return "".join(lines)
