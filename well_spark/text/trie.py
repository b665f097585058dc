"""Finds all terms in all texts in one walk, whose cost hardly depends on the number of terms."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.learning.arrays import Bools, Ints
from well_spark.text.tokens import Tokens, spans
from well_spark.text.words import head_of, is_only_word, numberless, stems_of


class Hits(NamedTuple):
    token: Ints  # where the phrase begins
    term: Ints
    exact: Bools  # the words agree, apart from plurals; otherwise only the stems do
    length: Ints  # in tokens

    def take(self, some: Ints | Bools) -> "Hits":
        return Hits._make(column[some] for column in self)


class Trie:
    """A trie over stems, kept in arrays so that every position in a batch takes each step at once."""

    def __init__(self, phrases: Iterable[tuple[int, Sequence[str]]]) -> None:
        self._symbols: dict[str, int] = {}
        children: dict[int, int] = {}
        ends = []
        for term, words in phrases:
            node = 0
            for stem in stems_of(list(words)):
                symbol = self._symbols.setdefault(stem, len(self._symbols))
                node = children.setdefault(node << 32 | symbol, len(children) + 1)
            ends.append((node, term, sum(map(_form, words))))
        self._edges, self._children = np.array(sorted(children.items()), np.int64).reshape(-1, 2).T.copy()
        nodes, self._terms, self._forms = np.array(sorted(ends), np.int64).reshape(-1, 3).T.copy()
        self._first_end = np.searchsorted(nodes, np.arange(len(children) + 2))
        self._whole = pa.array(filter(is_only_word, self._symbols), pa.string())
        heads = {head_of(stem) for stem in self._symbols if not is_only_word(stem)}
        self._heads = {size: pa.array([one for one in heads if len(one) == size]) for size in {*map(len, heads)}}

    def find(self, tokens: Tokens) -> Hits:
        likely = np.array(pc.is_in(tokens.spellings, self._whole))
        for length, heads in self._heads.items():  # stemming is slow, so only likely words are stemmed
            likely |= np.asarray(pc.is_in(pc.utf8_slice_codeunits(tokens.spellings, 0, length), heads))
        words = tokens.spellings.filter(likely).to_numpy(zero_copy_only=False)
        symbol_of, form_of = np.full(len(likely), -1), np.zeros(len(likely), np.int64)
        symbol_of[likely] = [self._symbols.get(stem, -1) for stem in stems_of(words.tolist())]
        form_of[symbol_of >= 0] = list(map(_form, words[symbol_of[likely] >= 0]))

        start = np.flatnonzero(symbol_of[tokens.code] >= 0)
        node, form = np.zeros((2, len(start)), np.int64)
        found = [Hits(start[:0], start[:0], np.zeros(0, bool), start[:0])]
        depth = 0
        while len(start):
            code = tokens.code[start + depth]
            edge = node << 32 | symbol_of[code]
            at = np.searchsorted(self._edges, edge).clip(max=len(self._edges) - 1)
            on = self._edges[at] == edge
            start, node, form = start[on], self._children[at[on]], (form + form_of[code])[on]

            counts = self._first_end[node + 1] - self._first_end[node]
            end = spans(self._first_end[node], counts)
            depth += 1
            exact = self._forms[end] == form.repeat(counts)
            found.append(Hits(start.repeat(counts), self._terms[end], exact, np.full(len(end), depth)))

            on = start + depth < len(tokens.code)
            on[on] = tokens.text[start[on] + depth] == tokens.text[start[on]]
            start, node, form = start[on], node[on], form[on]
        return Hits(*map(np.concatenate, zip(*found, strict=True)))


def _form(word: str) -> int:
    return zlib.crc32(numberless(word).encode())
