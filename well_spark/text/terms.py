"""The table of terms that text is matched against."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from well_spark.text.concepts import Concept
from well_spark.text.languages import inflections, language_of
from well_spark.text.plurals import other_number
from well_spark.text.wordnet import WordNet
from well_spark.text.words import ARTICLES, BREAK, numberless, spaced, words_of, words_of_name

# What a hit counts for, by the matcher that made it.
STRENGTH = {
    "name": 1.0,
    "alias": 1.0,
    "stem": 0.7,  # "flowering" for "flower", but also "training" for "train"
    "narrower": 0.5,
    "translation": 0.35,
    "topic": 0.3,  # a word of the same latent topic
    "embedding": 0.3,
    "similar": 0.25,  # at most, for a text whose embedding is near the concept's
    "guess": 0.002,  # a doubtful translation
    "excluded": 0.0,
}
# These count only once the features confirm the term.
EXPANSIONS = ("narrower", "translation", "topic", "embedding", "guess", "similar")

_MOST_OPTIONAL_ARTICLES, _MOST_FORMS = 2, 200
_PARTICLES = """
    이 가 은 는 을 를 의 에 에서 에게 한테 와 과 랑 이랑 하고
    도 만 로 으로 부터 까지 처럼 보다 에는 에도 에서는 입니다
""".split()  # noqa: SIM905
_ARABIC_ARTICLE = "ال"
_ARABIC_PREFIXES = ("", _ARABIC_ARTICLE, "وال", "بال", "فال", "كال", "لل")  # the article, also after a particle


class Term(NamedTuple):
    concept: str
    text: str
    matcher: str
    group: str | None = None  # the group of its concept


def concept_terms(concepts: Sequence[Concept], wordnet: WordNet | None) -> Iterator[Term]:
    owners = owners_of(concepts)
    for concept in concepts:
        yield from (Term(concept.name, name, "name", concept.group) for name in concept.names)
        yield from (Term(concept.name, alias, "alias", concept.group) for alias in dict.fromkeys(concept.aliases))
        yield from exclusions(concept)
        for text, is_kind in related_terms(concept, wordnet).items():
            # Another concept's name counts for this one only if that is a kind of it, and no rival in its group.
            others = (other for other in owners.get(term_key(text), ()) if other is not concept)
            if all(is_kind and not (concept.group and concept.group == other.group) for other in others):
                yield Term(concept.name, text, "narrower", concept.group)
    yield from (
        term for term in _inflected(concepts) if term_key(term.text) not in owners or term.matcher == "excluded"
    )


def language_of_names(concepts: Sequence[Concept]) -> str:
    return language_of(tuple(word for concept in concepts for word in _typed_words(concept.names[0])))


def _typed_words(text: str) -> list[str]:
    """With their accents, which dictionaries need."""
    return re.findall(r"\w+", unicodedata.normalize("NFC", spaced(text)).lower())


def _inflected(concepts: Sequence[Concept]) -> Iterator[Term]:
    """Other forms of the terms that are not English. A rare name in an English list is most likely a proper name."""
    has_foreign_names = language_of_names(concepts) != "en"
    listed = [
        (Term(one.name, text, matcher, one.group), _typed_words(text))
        for one in concepts
        for matcher, texts in (("stem", (*one.names * has_foreign_names, *one.aliases)), ("excluded", one.excluded))
        for text in texts
    ]
    forms = inflections(frozenset(word for _, words in listed for word in words))
    for term, words in listed:
        for phrase in islice(product(*([word, *forms.get(word, ())] for word in words)), 1, _MOST_FORMS):
            yield term._replace(text=" ".join(phrase))


def related_terms(concept: Concept, wordnet: WordNet | None) -> dict[str, bool]:
    """Returns WordNet's narrower terms for the name, but not for aliases, which are often meant in one sense only."""
    is_plain = "(" not in concept.bare  # else the first sense may not be the one that is meant
    name = words_of_name(concept.names[0])
    found = wordnet.narrower("_".join(name)) if wordnet and is_plain else {}
    # The longest listed name wins, so "navy blue" is no kind of "blue" here.
    own = f" {numberless(' '.join(name))} "

    def has_name(text: str) -> bool:
        return own in f" {numberless(' '.join(words_of_name(text)))} "

    return {text: is_kind and not has_name(text) for text, is_kind in found.items()}


def term_key(text: str) -> str:
    """Equal for "T-shirt" and "tshirts"."""
    return numberless("".join(words_of_name(text)))


def owners_of(concepts: Sequence[Concept]) -> dict[str, list[Concept]]:
    """The concepts that have each name or alias, by its `term_key`."""
    owners: dict[str, list[Concept]] = {}
    for concept in concepts:
        for key in {*map(term_key, (*concept.names, *concept.aliases))}:
            owners.setdefault(key, []).append(concept)
    return owners


def exclusions(concept: Concept) -> Iterator[Term]:
    return (Term(concept.name, text, "excluded", concept.group) for text in dict.fromkeys(concept.excluded))


def spellings(text: str, parted: Mapping[str, list[str]] = {}) -> set[tuple[str, ...]]:
    """The word sequences that count as a term: spaced or run together, with or without articles.

    `parted` has the words of other terms by their `term_key`, so that "wall pushups" is also "wall push-ups".
    """
    words = words_of_name(text)
    core = words[1:] if len(words) > 1 and words[0] in ARTICLES else words
    choices: list[tuple[tuple[str, ...], ...]] = []
    for word, following in zip(core, [*core[1:], None], strict=True):
        room = following and sum(len(choice) > 1 for choice in choices) < _MOST_OPTIONAL_ARTICLES
        if room and word in ARTICLES:
            choices.append(((), *((article,) for article in ARTICLES)))
        elif room and word.endswith("ing") and following not in ARTICLES:  # "making a pizza"
            choices.append(((word,), *((word, article) for article in ARTICLES)))
        else:
            choices.append(((word,),))
    apart = {sum(choice, ()) for choice in product(*choices)}
    for at, word in enumerate(core):
        other = other_number(word)
        for own in filter(None, [other and [other], core[1:] and parted.get(numberless(word))]):
            apart.add((*core[:at], *own, *core[at + 1 :]))
    joined = {tuple(words_of("".join(phrase))) for phrase in (*apart, words)}
    for at in range(len(core) - 1) if core[2:] else ():  # "wall pushups" for "wall push-ups"
        joined.add((*core[:at], *words_of(core[at] + core[at + 1]), *core[at + 2 :]))
    if len(core) == 1 and re.fullmatch("[b-hj-rt-z][a-z]{3,}", core[0]):  # "tshirt" is also typed as "T-shirt"
        apart.add((core[0][0], core[0][1:]))
    as_typed = " ".join(word or "," for word in words_of(text)).strip(", ").split()  # "St. Bernard", "iPhone"
    if words and all(re.fullmatch("[\u0621-\u064a]{2,}", word) for word in words):
        bare = [word.removeprefix(_ARABIC_ARTICLE) if word[4:] else word for word in words]
        firsts = [prefix + bare[0] for prefix in _ARABIC_PREFIXES]
        joined |= {
            (first, *(article + word for word in bare[1:])) for first in firsts for article in ("", _ARABIC_ARTICLE)
        }
    if re.fullmatch("[가-힣]+", words[-1] if words else ""):  # Korean joins its particles to the noun
        endings = [plural + particle for plural in ("", "들") for particle in ("", *_PARTICLES)]
        return {(*phrase[:-1], phrase[-1] + ending) for phrase in apart | joined for ending in endings}
    return (apart | joined | {tuple(BREAK if word == "," else word for word in as_typed)}) - {()}
