"""What a word is. Concept names and uploaders' text both pass through here."""

import html
import re
import unicodedata

import Stemmer

WORDS_VERSION = 2  # raised when the same text comes to give other words
BREAK = ""  # stands where punctuation ends a phrase
ARTICLES = frozenset({"a", "an", "the"})

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces: each character is a word, and a term is a phrase.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_VOWEL_SIGNS = "\u0900-\u0dff"  # Indic marks are part of a word, though not letters
_TOKEN = re.compile(rf"([{_UNSPACED}{_EMOJI}]|\d+|(?:[^\W\d_{_UNSPACED}]|[{_VOWEL_SIGNS}])+)|[,.;:!?|/\"()\[\]、。—]")
_UNSPOKEN = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200d]|['’]s\b|(?<=\w)['’](?=\w)")
_LINK = re.compile(r"https?://\S*|\bwww\.\S+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# After a hissing sound or an o, an e may belong to the plural or to the word: "boxes", "horses".
_PLURAL = re.compile(r"(ies?|ys?|(?:(?<=[sxzo])|(?<=[cs]h))es?|(?<!s)s)$")


def words_of(text: str) -> list[str]:
    """Lower-case words without accents, and a BREAK for each mark that ends a phrase."""
    plain = unicodedata.normalize("NFKD", html.unescape(text)).casefold()
    return _TOKEN.findall(unicodedata.normalize("NFC", _UNSPOKEN.sub("", _LINK.sub(",", plain))))


def words_of_name(name: str) -> list[str]:
    """The words of a name that may be written in camelCase."""
    return [word for word in words_of(_HUMP.sub(" ", name)) if word != BREAK]


def spaced(name: str) -> str:
    """A name in camelCase or snake_case, as people write it in a sentence."""
    return _HUMP.sub(" ", name).replace("_", " ")


def stems_of(words: list[str]) -> list[str]:
    stems: list[str] = Stemmer.Stemmer("english", 0).stemWords(words)
    return stems


def numberless(word: str) -> str:
    """Equal for the singular and plural of a word; unequal for "train" and "training", or "orange" and "orang"."""
    return _PLURAL.sub("", word)
