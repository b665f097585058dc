"""Searches such as `dog AND (beach OR lake) NOT car`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from well_spark.core.errors import InputError, nearest
from well_spark.learning.arrays import Floats
from well_spark.text.concepts import concepts_named, name_key
from well_spark.text.words import spaced

MAX_WORDS, MAX_DEPTH = 200, 20
_SYNTAX = ("and", "or", "not", "(", ")")


@dataclass(frozen=True)
class Query:
    operator: str
    parts: tuple["Query | int", ...]  # a number is a concept's column

    @property
    def columns(self) -> list[int]:
        return sorted({at for part in self.parts for at in ([part] if isinstance(part, int) else part.columns)})

    @property
    def is_any_of(self) -> bool:
        """Whether the query is a plain OR of its columns."""
        is_flat = self.operator == "or" or (self.operator == "and" and len(self.parts) == 1)
        return is_flat and all(isinstance(part, int) or part.is_any_of for part in self.parts)

    def probability(self, probabilities: Mapping[int, Floats]) -> Floats:
        """For each item, from its probability in each column, taking the concepts to be independent."""
        parts = np.array(
            [probabilities[part] if isinstance(part, int) else part.probability(probabilities) for part in self.parts]
        )
        if self.operator == "and":
            return parts.prod(axis=0)
        neither = (1 - parts).prod(axis=0)
        return neither if self.operator == "not" else 1 - neither


def parse_query(text: str, concepts: Sequence[str]) -> Query:
    """AND binds before OR, and `a NOT b` is `a AND NOT b`."""
    with suppress(InputError):  # whole names first: a part of one may begin with "or"
        return _parse(text, _tokens(text, concepts, _by_name(concepts)))
    return _parse(text, _tokens(text, concepts, _by_any_name(concepts)))


def parse_free_query(text: str, concepts: Sequence[str]) -> tuple[Query, list[str]]:
    """Also accepts free phrases, whose columns follow the concepts'. Operators must then be in capitals."""
    with suppress(InputError):
        return parse_query(text, concepts), []
    _words(text)  # refuses a search that is too long
    columns, phrases = _by_any_name(concepts), list[str]()
    tokens: list[str | int] = []
    for piece in filter(None, map(str.strip, re.split(r'("[^"]*"|[()]|\b(?:AND|OR|NOT)\b)', text))):
        if piece in ("AND", "OR", "NOT", "(", ")"):
            tokens.append(piece.lower())
        elif key := name_key(piece.strip('"')):
            if key not in columns:
                columns[key] = len(concepts) + len(phrases)
                phrases.append(piece.strip('"'))
            tokens.append(columns[key])
    return _parse(text, tokens), phrases


def _by_name(concepts: Sequence[str]) -> dict[str, int]:
    return {name_key(name): at for at, name in enumerate(concepts)}


def _by_any_name(concepts: Sequence[str]) -> dict[str, int]:
    """Also "goldfish" for "n01443537 goldfish, Carassius auratus", unless two concepts share it."""
    owners = defaultdict(set)
    for at, concept in enumerate(concepts_named(concepts)):
        for name in concept.names:
            owners[name_key(name)].add(at)
            owners[name_key(spaced(name))].add(at)
    return {key: own.pop() for key, own in owners.items() if len(own) == 1} | _by_name(concepts)


def _parse(text: str, tokens: list[str | int]) -> Query:
    def fault(cause: str) -> InputError:
        return InputError(f'The search "{text[:200]}": {cause}. Write it like: dog AND (beach OR lake) NOT car')

    def take(token: str) -> bool:
        return bool(tokens[:1] == [token] and tokens.pop(0))

    def either(depth: int) -> Query:
        parts = [both(depth)]
        while take("or"):
            parts.append(both(depth))
        return Query("or", tuple(parts)) if parts[1:] else parts[0]

    def both(depth: int) -> Query:
        parts = [one(depth)]
        while take("and") or tokens[:1] == ["not"]:
            parts.append(one(depth))
        return Query("and", tuple(parts))

    def one(depth: int) -> Query | int:
        if depth > MAX_DEPTH:
            raise fault(f"nested more than {MAX_DEPTH} deep")
        if take("not"):
            return Query("not", (one(depth + 1),))
        if take("("):
            inner = either(depth + 1)
            if not take(")"):
                raise fault("a bracket is not closed, or two concepts have no AND or OR between them")
            return inner
        if not tokens or isinstance(first := tokens.pop(0), str):
            raise fault("a concept is missing")
        return first

    query = either(0)
    if tokens:
        raise fault("a bracket was never opened" if tokens[0] == ")" else "two concepts have no AND or OR between them")
    return query


def _words(text: str) -> list[re.Match[str]]:
    words = list(re.finditer(r'"[^"]*"|[()]|[^\s()]+', text))
    if len(words) > MAX_WORDS:
        raise InputError(f"The search has more than {MAX_WORDS} words. Shorten it.")
    return words


def _tokens(text: str, concepts: Sequence[str], columns: Mapping[str, int]) -> list[str | int]:
    """The longest name comes first, so `salt and pepper` needs no quotes."""
    words = _words(text)
    tokens: list[str | int] = []
    while words:
        for length in range(len(words), 0, -1):
            span = text[words[0].start() : words[length - 1].end()]
            found = [columns[key] for key in map(name_key, (span, span.strip('"'))) if key in columns]
            if found and not re.search(r"\b(AND|OR|NOT)\b", span if span[0] != '"' else ""):
                tokens.append(found[0])
                break
        else:
            if (word := words[0][0]).lower() not in _SYNTAX:
                name = word.strip('"')
                raise InputError(
                    f'There is no detector for "{name}". Did you mean "{nearest(name, concepts)}"? '
                    "Other words than concepts need features from a vision-language model."
                )
            tokens.append(word.lower())
        words = words[length:]
    return tokens
