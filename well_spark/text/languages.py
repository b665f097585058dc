"""Which languages texts are in, and the inflected forms of words that are not English."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

MOST_TEXTS = 2000
UNKNOWN = "unknown"
_NAMES = """
    ar:Arabic cs:Czech da:Danish de:German el:Greek en:English es:Spanish fa:Persian fi:Finnish fr:French he:Hebrew
    hi:Hindi hu:Hungarian id:Indonesian it:Italian ja:Japanese ko:Korean nl:Dutch pl:Polish pt:Portuguese
    ro:Romanian ru:Russian sv:Swedish th:Thai tr:Turkish uk:Ukrainian zh:Chinese
"""
NAMES = dict(pair.split(":") for pair in _NAMES.split())
# A lone word is often a word of several languages, so the text model gets it in a sentence.
_OPENINGS = """
    cs:to je,da:det er,de:das ist,en:this is,es:esto es,fi:tämä on,fr:c'est,hu:ez egy,id:ini adalah,it:questo è,
    nl:dit is,pl:to jest,pt:isto é,ro:acesta este,ru:это,sv:det här är,tr:bu bir,uk:це
"""
_SENTENCES = dict(pair.strip().split(":") for pair in _OPENINGS.split(","))
INFLECTED = ("de", "es", "fr", "it", "nl", "pl", "pt", "ru", "sv", "tr", "uk")
_NO_DICTIONARY = ("ja", "ko", "th", "zh")  # their script tells them
_MOST_WORDS = 30  # of a text
_PLAIN_ENGLISH, _LEAST_KNOWN = 0.6, 0.4  # shares of a text's words
_LEAST_SHARE, _MOST_DICTIONARIES = 0.04, 4  # a dictionary takes about a second to load
_LEAST_FOREIGN = 0.4  # of the texts
_FEWEST_NAMES = 3
_GUESSES = 3  # one word seldom tells its language


def _load(language: str) -> Mapping[str, str]:
    """Each form's lemma."""
    from simplemma.strategies.dictionaries import DefaultDictionaryFactory  # executors have no use for it

    return DefaultDictionaryFactory(0).get_dictionary(language)


@cache
def _english() -> Mapping[str, str]:
    return _load("en")


def _guesses(text: str, among: Collection[str]) -> list[str]:
    import py3langid  # slow to load

    return [language for language, _ in py3langid.rank(text) if language in among]


def _lemma(word: str, dictionary: Mapping[str, str]) -> str | None:
    return dictionary.get(word.capitalize()) if word not in dictionary else dictionary[word]


def is_english(word: str) -> bool:
    return word in _english()


def language_shares(texts: pa.Array) -> dict[str, float]:
    """From texts of lower-case words to each language's share of them, the largest first.

    A model of letter sequences proposes languages, but it takes brands and codes for foreign words. So a text counts as
    another language only if that language's dictionary knows more of its words than the English one does.
    """
    some = texts[:: 1 + (len(texts) - 1) // MOST_TEXTS or 1].drop_null().to_pylist()
    split = (text.split(maxsplit=_MOST_WORDS)[:_MOST_WORDS] for text in some)
    worded = [*filter(None, ([word for word in own if len(word) > 2 or not word.isascii()] for own in split))]
    known = [sum(map(is_english, words)) / len(words) for words in worded]
    found = ["en" if share >= _LEAST_KNOWN else UNKNOWN for share in known]
    doubtful = [at for at, share in enumerate(known) if share < _PLAIN_ENGLISH]
    if len(doubtful) >= _LEAST_SHARE * len(worded):
        guesses = {at: _guesses(_unspaced(worded[at]), NAMES)[0] for at in doubtful}
        for language, count in Counter(guesses.values()).most_common(_MOST_DICTIONARIES):
            if language in _NO_DICTIONARY:
                for at in (at for at in doubtful if guesses[at] == language and not "".join(worded[at]).isascii()):
                    found[at], known[at] = language, 1
            elif language != "en" and count >= _LEAST_SHARE * len(worded):
                dictionary = _load(language)
                for at in doubtful:
                    share = sum(bool(_lemma(word, dictionary)) for word in worded[at]) / len(worded[at])
                    if share > known[at] and share >= _LEAST_KNOWN:
                        found[at], known[at] = language, share
    return {language: count / len(found) for language, count in Counter(found).most_common()}


def _unspaced(words: Iterable[str]) -> str:
    """In scripts without spaces, each character was a word."""
    return "".join(word if len(word) == 1 else f" {word} " for word in words)


@lru_cache(4)
def language_of(names: tuple[str, ...]) -> str:
    """Of the words of a list of names. English, unless it is clearly another."""
    words = [word for word in names if word.isalpha() and (len(word) > 2 or word > "\u0e00")]
    if len(words) < _FEWEST_NAMES:
        return "en"
    text = " ".join(words[:: 1 + len(words) // _MOST_WORDS])
    found = next(iter(language_shares(pa.array([text]))), UNKNOWN)
    return "en" if found == UNKNOWN else found


def other_language(shares: Mapping[str, float], own: str) -> str | None:
    """The commonest language beside the concepts' `own`, if much of the text is in others."""
    others = {language: share for language, share in shares.items() if language not in (own, UNKNOWN)}
    return next(iter(others)) if sum(others.values()) >= _LEAST_FOREIGN else None


def in_sentences(phrases: Sequence[str], language: str) -> list[str]:
    """Puts each phrase into a short sentence, with the accents and capitals that its words lost in matching."""
    typed: dict[str, str] = {}
    if language in _SENTENCES and language != "en":
        forms = pa.array([*_load(language)], pa.string()).sort()
        plain = pc.replace_substring_regex(pc.utf8_normalize(pc.utf8_lower(forms), "NFKD"), r"\p{Mn}", "")
        words = pa.array({word for phrase in phrases for word in phrase.split()}, pa.string())
        plain = pc.replace_substring(plain, "ß", "ss")
        own = pc.is_in(plain, words)
        for word, form in zip(plain.filter(own).to_pylist(), forms.filter(own).to_pylist(), strict=True):
            typed[word] = min(typed.get(word, form), form, key=lambda one: (not one.islower(), one.isascii()))
    opening = _SENTENCES.get(language, "")
    return [" ".join([opening, *(typed.get(word, word) for word in phrase.split())]).strip() for phrase in phrases]


def described(shares: Mapping[str, float]) -> str:
    return ", ".join(
        f"{NAMES.get(language, language)} {share:.0%}" for language, share in shares.items() if share >= 0.01
    )


@lru_cache(4)
def inflections(words: frozenset[str]) -> dict[str, list[str]]:
    """The other forms of each lower-case word that is not English, in the likeliest language that knows it."""
    foreign = sorted(word for word in words if len(word) > 2 and word.isalpha() and not is_english(word))
    guesses = {word: _guesses(word, INFLECTED)[:_GUESSES] for word in foreign}
    votes = Counter(one for own in guesses.values() for rank, one in enumerate(own) for _ in range(_GUESSES - rank))
    found: dict[str, list[str]] = {}
    for language, _ in votes.most_common(2 * _MOST_DICTIONARIES):
        if wanted := [word for word in foreign if word not in found and language in guesses[word]]:
            dictionary, forms = _load(language), defaultdict[str, list[str]](list)
            lemmas = {word: {*map(dictionary.get, (word, word.capitalize()))} - {None} for word in wanted}
            if sought := set().union(*lemmas.values()):
                for form, lemma in dictionary.items():
                    if lemma in sought and not is_english(form.lower()):
                        forms[lemma].append(form.lower())
            for word, own in lemmas.items():
                if own:  # a noun's forms, where the word is also a form of some verb
                    found[word] = sorted(
                        {*min((forms[str(lemma)] for lemma in sorted(map(str, own))), key=len)} - {word}
                    )
    return found
