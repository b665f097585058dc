"""Where listed concepts overlap in their words, and which seem to exclude each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from well_spark.text.concepts import Concept
from well_spark.text.terms import owners_of, related_terms, term_key
from well_spark.text.wordnet import WordNet
from well_spark.text.words import words_of_name

_MAX_SHARED = 0.15  # of the items that two concepts would share if they were independent
_MIN_EXPECTED = 3  # such items, below which a lack of overlap is no evidence
_MIN_COVERED = 0.5  # the share of all items that a group must match


def overlaps(concepts: Sequence[Concept], wordnet: WordNet | None) -> Iterator[str]:
    owners = owners_of(concepts)
    for first, *others in owners.values():
        for other in others:
            yield f'"{first.name}" and "{other.name}" have a name or alias in common, which matches both'

    def others_named(texts: Iterable[str], concept: Concept) -> Iterable[Concept]:
        return dict.fromkeys(one for text in texts for one in owners.get(term_key(text), ()) if one is not concept)

    for concept in concepts:
        parts = (
            " ".join(words[start:stop])
            for words in map(words_of_name, (*concept.names, *concept.aliases))
            for start in range(len(words))
            for stop in range(start + 1, len(words) + (start > 0))
        )
        for inner in others_named(parts, concept):
            yield f'"{concept.name}" has "{inner.name}" in it, and is no match for that'
        kinds = (text for text, is_kind in related_terms(concept, wordnet).items() if is_kind)
        for kind in others_named(kinds, concept):
            if not (concept.group and concept.group == kind.group):
                yield f'"{kind.name}" is a kind of "{concept.name}", and may teach it, unless they are in one group'


def likely_groups(matched: Mapping[str, set[str]], items: int) -> Iterator[list[str]]:
    """Finds concepts whose matched items hardly overlap. The commonest remaining concept starts each group."""
    left = sorted(matched, key=lambda name: (-len(matched[name]), name))
    while left:
        group, covered = [left[0]], set(matched[left[0]])
        for name in left[1:]:
            expected = len(matched[name]) * len(covered) / items
            if expected >= _MIN_EXPECTED and len(matched[name] & covered) <= _MAX_SHARED * expected:
                group.append(name)
                covered |= matched[name]
        is_group = len(group) > 1 and len(covered) >= _MIN_COVERED * items
        left = [name for name in left if name not in group] if is_group else left[1:]
        if is_group:
            yield group
