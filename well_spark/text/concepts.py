"""Concepts, and the lines that users write them in: `name: alias, alias, -excluded, =description`.

A name may be a path, such as `footwear > heels`. `[one of: colour]` starts a group, of which an item shows at most one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from well_spark.core.errors import InputError
from well_spark.text.concept_lines import Line, lines_in
from well_spark.text.names import ancestors_of, parents_of, path_of, without_id, without_ids
from well_spark.text.names import name_key as name_key
from well_spark.text.settings import MAX_CONCEPTS, MAX_GROUPED, MAX_IN_TREES
from well_spark.text.words import spaced, words_of_name

MAX_TERM_WORDS = 24
_MAX_PHRASES = 8


@dataclass(frozen=True)
class Concept:
    name: str
    aliases: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()  # an item that has one of these gets no label for the concept
    description: str | None = None  # for a vision-language model, in place of the name
    group: str | None = None
    reading: str | None = None  # `bare`, where the other names in the list change it

    @property
    def bare(self) -> str:
        """The last part of the name's path, without a class list's id."""
        return self.reading or path_of(without_id(self.name))[-1]

    @property
    def names(self) -> tuple[str, ...]:
        """What is matched: both synonyms of "goldfish, Carassius auratus", but not the note of "crane (bird)"."""
        bare = self.bare
        if bare == self.name and not re.search(r"[(,;]", bare):
            return (bare,)
        parts = re.split(r"[,;](?!\d)", re.sub(r"\([^()]*\)", " ", bare))
        return tuple(filter(words_of_name, dict.fromkeys(part.strip().strip('" ') for part in parts))) or (bare,)

    @property
    def phrases(self) -> tuple[str, ...]:
        """The phrases that describe the concept to a vision-language model."""
        main_phrase = self.description or spaced(self.bare.strip('" ') or self.name)
        return (main_phrase, *map(spaced, self.aliases[:_MAX_PHRASES]))


def concepts_named(names: Sequence[str]) -> list[Concept]:
    """Reads each name as a part of this list, which may be numbered, and may have one name in several branches."""
    paths = [*map(path_of, without_ids(names))]
    uses, concepts = Counter(name_key(path[-1]) for path in paths), []
    for concept, (*above, last) in zip(map(Concept, names), paths, strict=True):
        reading = f"{last} ({above[-1]})" if above and uses[name_key(last)] > 1 else last
        concepts.append(concept if reading == concept.bare else replace(concept, reading=reading))
    return concepts


def parse_concepts(text: str, where: str) -> list[Concept]:
    lines = lines_in(text, where)
    if not lines:
        raise InputError(f"{where}: no concepts. Write one name on each line.")
    if len(lines) > MAX_CONCEPTS:
        raise InputError(f"{where}: more than {MAX_CONCEPTS:,} concepts. Divide them among several runs.")
    concepts: dict[str, tuple[str, Concept]] = {}
    for line, named in zip(lines, concepts_named([line.name for line in lines]), strict=True):
        concept = _with_terms(named, line, here := f"{where}, {line.place}")
        first, earlier = concepts.setdefault(name_key(concept.name), (line.place, concept))
        if earlier.group != line.group:
            was, now = (f'the group "{one}"' if one else "no group" for one in (earlier.group, line.group))
            raise InputError(
                f'{here}: "{concept.name}" is in {now} here, and in {was} on {first}. '
                "Keep one line, or give the two different names."
            )
        if earlier != concept:
            raise InputError(f'{here}: "{concept.name}" is also on {first}. Join the two lines.')
    _check_relations({concept.name: (place, concept.group) for place, concept in concepts.values()}, where)
    return [concept for _, concept in concepts.values()]


def _check_relations(listed: dict[str, tuple[str, str | None]], where: str) -> None:
    """`listed` has each name's place and group."""
    parents = parents_of([*listed])
    for count, most, what in (
        (sum(group is not None for _, group in listed.values()), MAX_GROUPED, "are in groups"),
        (len({*parents, *parents.values()}), MAX_IN_TREES, "have a parent or a child"),
    ):
        if count > most:
            raise InputError(f"{where}: more than {most:,} concepts {what}. Divide them among several runs.")
    for name, ancestors in ancestors_of(parents).items():
        place, group = listed[name]
        if group and (rival := next((one for one in ancestors if listed[one][1] == group), None)):
            raise InputError(
                f'{where}, {place}: "{name}" and "{rival}" are both in the group "{group}", but an item that shows '
                "the first shows both. Move one of them below `[any]`."
            )


def _with_terms(concept: Concept, line: Line, where: str) -> Concept:
    rest, *described = re.split(r"(?:^|[,;\t])\s*=\s*(?=.*\w)", line.terms, maxsplit=1)
    terms = [term.strip() for term in re.split(r"[,;\t]", rest) if term.strip()]
    if re.search(r"[\t\x00]", line.name):
        raise InputError(f'{where}: a tab or NUL in the name. Write "name: alias, alias", in UTF-8.')
    for term in (*concept.names, *terms):
        if not 1 <= len(words_of_name(term)) <= MAX_TERM_WORDS:
            raise InputError(
                f'{where}: "{term[:80]}" needs between 1 and {MAX_TERM_WORDS} words. Write "name: alias, alias".'
            )
    aliases = tuple(term for term in terms if not term.startswith("-"))
    excluded = tuple(term[1:].strip() for term in terms if term.startswith("-"))
    return Concept(line.name, aliases, excluded, next(iter(described), None), line.group, concept.reading)


def format_concepts(concepts: Iterable[Concept]) -> str:
    """Writes all that matching depends on. It leaves descriptions out, because matching ignores them."""
    lines, group = [], None
    for concept in concepts:
        if concept.group != group:
            lines.append(f"[one of: {group}]\n" if (group := concept.group) else "[any]\n")
        terms = [*concept.aliases, *(f"-{term}" for term in concept.excluded)]
        lines.append(f"{concept.name}: {', '.join(terms)}\n" if terms else f"{concept.name}\n")
    return "".join(lines)
