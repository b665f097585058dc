"""Finds the mentions that say that a thing is absent: "no people", "without a lid", "sugar-free"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.learning.arrays import Bools, Ints
from well_spark.text.tokens import Tokens

_BEFORE = "no not non without sans aucun aucune ohne kein keine keinen sin senza sem zonder geen bez без"
_BETWEEN = "a an any"
# These make "free" a word of its own, as in "shoes free shipping" and "horses free in a field".
_AFTER_FREE = """
    shipping delivery postage returns size gift trial download downloads stock photo photos image images picture
    pictures video videos footage wallpaper vector royalty online hd pattern range roaming running style in on at to
"""
_PORTUGUESE = "ao com da das de do dos e em meu minha na nas nos o os para um uma"  # where "no" means "in the"


def is_negated(tokens: Tokens, start: Ints, length: Ints) -> Bools:
    """For each phrase, by its first token and its number of tokens."""
    text = tokens.text[start]

    def has(at: Ints, words: str, among: Bools | bool = True) -> Bools:
        found = among & (at >= 0) & (at < len(tokens.code))
        found[found] = tokens.text[at[found]] == text[found]
        found[found] = _is_one_of(tokens.spellings.take(tokens.code[at[found]]), words)
        return found

    before = start - 1 - has(start - 1, _BETWEEN)
    negated, free = has(before, _BEFORE), has(start + length, "free")
    if (after_no := has(before, "no", negated)).any():
        portuguese = tokens.text[_is_one_of(tokens.spellings, _PORTUGUESE)[tokens.code]]
        negated[after_no] = ~np.isin(text[after_no], portuguese)
    return negated | (free & ~has(start + length + 1, _AFTER_FREE, free))


def _is_one_of(spellings: pa.Array, words: str) -> Bools:
    return np.asarray(pc.is_in(spellings, pa.array(words.split())))
