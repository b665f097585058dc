"""The nouns of Princeton WordNet, read from its database files."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from well_spark.core.errors import InputError

# Lexicographer files whose nouns name nothing that a picture can show: attributes, cognition, feelings,
# motives, possessions, quantities, relations and states.
_ABSTRACT = frozenset({7, 9, 12, 16, 21, 23, 24, 26})
_BRANDS = ("trademark", "trade_name")


class _Synset(NamedTuple):
    category: int
    lemmas: list[str]
    hyponyms: list[int]
    usages: list[int]


class WordNet:
    """Uses only a word's first sense, because the other senses cause false matches."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            index, self._data, plurals = ((folder / name).read_bytes() for name in _FILES)
        except OSError as error:
            raise InputError(
                f"{error.filename}: {error.strerror}. Point `match.wordnet` at WordNet's dict folder."
            ) from None
        self.version = hashlib.sha256(index).hexdigest()
        entries = (line.split() for line in index.decode().splitlines() if not line.startswith(" "))
        self._first_sense = {entry[0]: int(entry[-int(entry[2])]) for entry in entries}
        self._singular = {line.split()[0]: line.split()[1] for line in plurals.decode().splitlines()}

    def sense(self, word: str) -> int | None:
        # "clouds" is a plural; "glasses" and "arms" are words of their own.
        forms = [word, self._singular.get(word), word.removesuffix("s"), word.removesuffix("es")]
        if word.endswith("ies"):
            forms.insert(2, word[:-3] + "y")
        return next((self._first_sense[form] for form in forms if form in self._first_sense), None)

    def narrower(self, word: str) -> dict[str, bool]:
        """Returns the word's synonyms (False) and hyponyms (True), where that is their own first sense."""
        root = self.sense(word)
        pending, seen, found = [] if root is None else [root], set(), dict[str, bool]()
        while pending:
            if (sense := pending.pop()) not in seen:
                seen.add(sense)
                synset = self._synset(sense)
                pending += synset.hyponyms
                if any(self._synset(usage).lemmas[0] in _BRANDS for usage in synset.usages):
                    continue  # Levi's makes more than jeans
                common = (lemma for lemma in synset.lemmas if len(lemma) > 2 and lemma.isascii())
                found |= {lemma.lower(): sense != root for lemma in common if self._first_sense[lemma.lower()] == sense}
        return {lemma.replace("_", " "): found[lemma] for lemma in sorted(found.keys() - {word})}

    def names_a_thing(self, word: str) -> bool:
        """Whether the word is first of all a common noun for something that could be seen."""
        if (sense := self.sense(word)) is None:
            return False
        synset = self._synset(sense)
        return synset.category not in _ABSTRACT and synset.lemmas[0].islower()

    def _synset(self, offset: int) -> _Synset:
        fields = self._data[offset : self._data.index(b"|", offset)].decode().split()
        pointers_at = 5 + 2 * int(fields[3], 16)
        pointers = list(zip(fields[pointers_at::4], fields[pointers_at + 1 :: 4], strict=True))
        hyponyms, usages = ([int(target) for symbol, target in pointers if symbol == kind] for kind in ("~", ";u"))
        return _Synset(int(fields[1]), fields[4 : pointers_at - 1 : 2], hyponyms, usages)


_FILES = ("index.noun", "data.noun", "noun.exc")


def find_wordnet(setting: str | bool) -> WordNet | None:
    if isinstance(setting, str):
        return WordNet(Path(setting))
    usual = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
    return WordNet(usual) if setting and (usual / _FILES[0]).exists() else None
