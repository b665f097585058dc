"""Picks concepts from what a collection's uploaders write about most."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from well_spark.learning.arrays import Floats
from well_spark.learning.projection import unit
from well_spark.learning.visibility import Looks, word_looks
from well_spark.text.concepts import Concept
from well_spark.text.topics import Topics, Vocabulary
from well_spark.text.wordnet import WordNet

# What cameras, phones and photo sites write, and words about the file, not its content.
_NOT_CONTENT = frozenset(
    """
    canon nikon sony olympus panasonic pentax fuji fujifilm kodak leica minolta casio ricoh sigma tamron
    samsung nokia iphone gopro polaroid holga lumix powershot cybershot coolpix finepix eos nikkor dslr slr
    img dsc dscn dscf dcim mvi mov vid pict imgp cimg gopr jpg jpeg png avi mpg untitled copy edit
    photo photos photograph photography picture pictures pic pics image images video videos clip shot
    camera lens digital film flickr instagram explore explored geotagged upload uploaded hdr bokeh
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday today day days year years
    """.split()  # noqa: SIM905
)
_CANDIDATES_A_CONCEPT = 10
_MIN_VISIBILITY = 0.72  # the chance that a word's item looks more like the word than another item does
_SAME_LOOK = 0.87
_SAME_TOPIC = 0.8


@dataclass
class _Group:
    head: int
    aliases: list[int]


def discover(
    count: int,
    vocabulary: Vocabulary,
    term_matrix: sparse.csr_matrix,
    topics: Topics | None,
    wordnet: WordNet | None,
    pictures: Floats | None,
) -> list[Concept]:
    """The most frequent words that name something visible, each with the words that mean the same."""
    names = [spellings[0] for spellings in vocabulary.spellings]
    words = [at for at, name in enumerate(names) if (len(name) > 2 or not name.isascii())]
    words = [at for at in words if names[at] not in _NOT_CONTENT][: max(1000, _CANDIDATES_A_CONCEPT * count)]
    looks = word_looks(pictures, term_matrix[:, words]) if pictures is not None and words else None
    themes = unit(topics.loadings[words]) if topics else None
    senses = [wordnet.sense(names[at]) if wordnet else None for at in words]

    groups: list[_Group] = []
    for at, word in enumerate(words):
        if looks and looks.visibility[at] < _MIN_VISIBILITY:
            continue
        heads = [group.head for group in groups]
        same = _alike(at, heads, looks, themes)
        same |= np.array([senses[at] is not None and senses[at] == senses[head] for head in heads], bool)
        if same.any():
            groups[int(same.argmax())].aliases.append(word)
        elif len(groups) < count and (wordnet is None or wordnet.names_a_thing(names[word])):
            groups.append(_Group(at, []))
    return [Concept(names[words[group.head]], tuple(names[at] for at in group.aliases)) for group in groups]


def _alike(word: int, heads: list[int], looks: Looks | None, themes: Floats | None) -> np.ndarray:
    """Words of one topic may name different things, so the pictures must agree too."""
    if looks is None or themes is None:
        return np.zeros(len(heads), bool)
    same_look = looks.directions[heads] @ looks.directions[word] >= _SAME_LOOK
    return same_look & (themes[heads] @ themes[word] >= _SAME_TOPIC)
