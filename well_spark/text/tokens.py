"""Many texts as arrays of word codes. Python sees only distinct spellings; Arrow does the rest."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from well_spark.learning.arrays import Ints
from well_spark.text.words import BREAK, stems_of, words_of

_INLINE_MARKUP = r"(?i)</?(?:a|b|i|u|em|strong|span)(?:\s[^<>]*)?>"
_MARKUP = r"</?[A-Za-z][A-Za-z0-9]*(?:\s[^<>]*)?/?>"

_cached_words = lru_cache(maxsize=2**17)(words_of)


@dataclass(frozen=True)
class Tokens:
    texts: int
    text: Ints  # for each token, in reading order, the text that it is in
    code: Ints  # for each token, its index in `spellings`
    spellings: pa.Array  # a word may have several codes
    chunks: pa.Array  # the distinct pieces between spaces, as they were typed
    chunk_of: Ints  # for each spelling

    def term_matrix(self, columns: dict[str, int]) -> sparse.csr_matrix:
        """Returns a matrix of texts by stems, with a 1 where the text has the stem."""
        stems = stems_of(self.spellings.to_numpy(zero_copy_only=False).tolist())
        column = np.fromiter(map(columns.get, stems, repeat(-1)), np.int32, len(stems))
        return incidence(self.text, column[self.code], (self.texts, len(columns)))

    def spelled(self, texts_per_item: int) -> tuple[pa.Array, Ints]:
        """Each item's words in one string, without numbers, and how many they are."""
        wordy = ~np.asarray(pc.or_(pc.equal(self.spellings, BREAK), pc.utf8_is_digit(self.spellings)))[self.code]
        offsets = np.searchsorted(self.text[wordy], np.arange(0, self.texts + 1, texts_per_item)).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, self.spellings.take(self.code[wordy]))
        return pc.binary_join(lists, " "), np.diff(offsets)


def incidence(text: Ints, column: Ints, shape: tuple[int, int]) -> sparse.csr_matrix:
    """A 1 where a text has a token of that column. The column -1 stands for unknown words."""
    known = column >= 0
    term_matrix = sparse.csr_matrix((np.ones(int(known.sum()), np.float32), (text[known], column[known])), shape)
    term_matrix.data[:] = 1
    return term_matrix


def without_markup(texts: pa.Array) -> pa.Array:
    """Removes HTML. Inline tags, such as links, keep their sentence together, and the other tags end it."""
    has_tags = pc.match_substring(texts, "<").fill_null(False)
    inline = pc.replace_substring_regex(texts.filter(has_tags), _INLINE_MARKUP, " ")
    return pc.replace_with_mask(texts, has_tags, pc.replace_substring_regex(inline, _MARKUP, " , "))


def tokenise(texts: pa.Array) -> Tokens:
    split = pc.ascii_split_whitespace(texts)
    chunks = pc.dictionary_encode(split.flatten())
    # A chunk of plain letters is already one word. The words of the other chunks are appended to the spellings.
    odd = np.flatnonzero(~np.asarray(pc.ascii_is_alpha(chunks.dictionary)))
    expansions = list(map(_cached_words, chunks.dictionary.take(odd).to_pylist()))
    starts, sizes = np.arange(len(chunks.dictionary)), np.ones(len(chunks.dictionary), np.int64)
    sizes[odd] = list(map(len, expansions))
    starts[odd] = len(starts) + np.cumsum(sizes[odd]) - sizes[odd]
    chunk = chunks.indices.to_numpy()
    repeats = sizes[chunk]
    return Tokens(
        texts=len(texts),
        text=np.repeat(pc.list_parent_indices(split).to_numpy(), repeats),
        code=spans(starts[chunk], repeats),
        spellings=pa.concat_arrays(
            [pc.ascii_lower(chunks.dictionary), pa.array(chain.from_iterable(expansions), pa.string())]
        ),
        chunks=chunks.dictionary,
        chunk_of=np.append(np.arange(len(sizes)), odd.repeat(sizes[odd])),
    )


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges start, start + 1, ... of the given lengths, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
