"""What a word is. Concept names and uploaders' text both pass through here."""

import html
import re
import unicodedata
from functools import lru_cache

import regex
import Stemmer
from ftfy import fix_encoding

WORDS_VERSION = 4  # raised when the same text comes to give other words or matches
BREAK = ""  # the token for punctuation that ends a phrase
ARTICLES = frozenset({"a", "an", "the"})

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces: each character is a word, and a term is a phrase.
# Only a run of katakana is one word, since it spells a loanword.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
_EMOJI = r"\p{Extended_Pictographic}\u2600-\u27bf"
_TOKEN = regex.compile(
    rf"(\p{{RI}}{{2}}|[ァ-ヺ][ァ-ヺー]*|[{_UNSPACED}{_EMOJI}]|\d+"
    rf"|[[\p{{L}}\p{{Nl}}]--[{_UNSPACED}]][[\p{{L}}\p{{Nl}}\p{{M}}]--[{_UNSPACED}]]*)"
    r"|[,.;:!?|/\"()\[\]、。—¡¿«»•،؛؟।]",
    regex.V1,
)
# Normalising would turn these into letters or digits, and join them to the word before.
_SIGNS = re.compile("[™℠®©№℗🅪🅫🅬]")
_IGNORED = regex.compile(
    r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0640\u00ad\u200c\u200d\u2060\ufe00-\ufe0f\U0001f3fb-\U0001f3ff]"
    r"|'s\b|(?<=\wn)'(?=t\b)|(?<=\bo)'(?=\w)"
)
_LINK = re.compile(r"(?i)https?://\S*|\bwww\.\S+")
_CAMEL_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_HASHTAG = regex.compile(r"[#＃](\p{L}[\p{L}\p{M}\d_]*)")
_ESCAPE = re.compile(r"(?:\\{1,4}u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}|\\x[0-9a-fA-F]{2})+|\\{1,4}[nrt]|\\(?=['/])")
_PATH = re.compile(r"(?<![A-Za-z])[A-Za-z]:\\(?!u[0-9a-f]{4})|\\[^\WnrtuUx]")
# After a hissing sound or an o, an e may belong to the plural or to the word: "boxes", "horses".
_PLURAL = re.compile(r"(ies?|ys?|(?:(?<=[sxzo])|(?<=[cs]h))es?|(?<!s)s)$")
_ENDING = re.compile(r"(?<=.)(le|ie|[eily])$")


def _plain_letters() -> dict[int, str]:
    """Maps to plain letters those whose stroke or hook is no accent in Unicode, and ligatures such as æ."""
    named = ((code, unicodedata.name(chr(code), "")) for code in range(0xC0, 0x2B0))
    found = ((code, re.fullmatch(r"LATIN SMALL LETTER (?:DOTLESS )?([A-Z])( WITH .*)?", name)) for code, name in named)
    others = {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ə": "e"} | dict.fromkeys("’ʼ‘`", "'")
    return {code: name[1].lower() for code, name in found if name} | {ord(one): plain for one, plain in others.items()}


_PLAIN = _plain_letters()


def words_of(text: str) -> list[str]:
    """Lower-case words without accents, and a BREAK for each mark that ends a phrase."""
    text = _HASHTAG.sub(_as_tag, _LINK.sub(",", _repaired(text)))
    plain = unicodedata.normalize("NFKD", _SIGNS.sub(" ", text).replace("´", "'")).casefold().translate(_PLAIN)
    return _TOKEN.findall(unicodedata.normalize("NFC", _IGNORED.sub("", plain)))


@lru_cache(maxsize=2**16)
def accents_of(text: str) -> dict[str, list[str]]:
    """The accents of each word that has any, by its spelling in `words_of`."""
    words = () if text.isascii() else regex.findall(r"[\p{L}\p{M}]+", unicodedata.normalize("NFD", _repaired(text)))
    return {"".join(words_of(word)): marks for word in words if (marks := re.findall("[\u0300-\u036f]", word))}


def without_entities(text: str) -> str:
    """Decodes HTML entities. Very long numeric ones are dropped first, because Python refuses to parse them."""
    return html.unescape(re.sub(r"&#\d{9,};?", " ", text)) if "&" in text else text


def _repaired(text: str) -> str:
    """Undoes what exports do: entities, colour codes, backslash escapes, and UTF-8 that was read as something else."""
    text = without_entities(without_entities(text))
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    if "\\" in text and not _PATH.search(text):
        text = _ESCAPE.sub(_unescaped, text)
    return text if text.isascii() else str(fix_encoding(text))


def _unescaped(found: re.Match[str]) -> str:
    codes = "".join(chr(int(code, 16)) for code in re.findall(r"[uUx]([0-9a-fA-F]+)", found[0]))
    return codes.encode("utf-16", "surrogatepass").decode("utf-16", "replace") or (" " if found[0][-1] in "nrt" else "")


def _as_tag(found: "regex.Match[str]") -> str:
    """Gives both readings of a hashtag: its capitals may separate words (#CuteDog) or be part of one (#YouTube)."""
    return f",{','.join(dict.fromkeys([_CAMEL_HUMP.sub(' ', found[1]), found[1]]))},"


def words_of_name(name: str) -> list[str]:
    """The words of a name that may be written in camelCase."""
    return [word for word in words_of(_CAMEL_HUMP.sub(" ", _repaired(name))) if word != BREAK]


def spaced(name: str) -> str:
    """A name in camelCase or snake_case, as people write it in a sentence."""
    return str(_CAMEL_HUMP.sub(" ", name)).replace("_", " ")


def stems_of(words: list[str]) -> list[str]:
    stems: list[str] = Stemmer.Stemmer("english", 0).stemWords(words)
    return stems


def numberless(word: str) -> str:
    """Equal for the singular and plural of a word; unequal for "train" and "training", or "orange" and "orang"."""
    return _PLURAL.sub("", word)


def is_only_word(stem: str) -> bool:
    """Whether no other word has this stem. Stemming leaves a vowel, or two letters."""
    return len(stem) < 2 and stem not in {*"aeiouy"}


def head_of(stem: str) -> str:
    """How every word with this stem begins. Stemming cuts an ending, and may leave one of its own, as in "happi"."""
    return _ENDING.sub("", stem)[:5]
