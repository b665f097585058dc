"""Picks concepts from what a collection's uploaders write about most."""

import numpy as np
from scipy import sparse

from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.visibility import word_detectors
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
_CANDIDATES_PER_CONCEPT = 10
_MIN_VISIBILITY = 0.72  # the probability that a word's item scores higher for the word than another item does
_SAME_DIRECTION = 0.87
_SAME_TOPIC = 0.8


def discover(
    count: int,
    vocabulary: Vocabulary,
    term_matrix: sparse.csr_matrix,
    topics: Topics | None,
    wordnet: WordNet | None,
    features: Floats | None,
) -> list[Concept]:
    """The most frequent words that name something visible, each with the words that mean the same."""
    names = [spellings[0] for spellings in vocabulary.spellings]
    words = [at for at, name in enumerate(names) if (len(name) > 2 or not name.isascii())]
    words = [at for at in words if names[at] not in _NOT_CONTENT][: max(1000, _CANDIDATES_PER_CONCEPT * count)]
    fitted = word_detectors(features, term_matrix[:, words]) if features is not None and words else None
    loadings = unit(topics.loadings[words]) if topics else None
    senses = [wordnet.sense(names[at]) if wordnet else None for at in words]

    aliases: dict[int, list[str]] = {}  # by the index of each concept's word
    for at, word in enumerate(words):
        if fitted and fitted.visibility[at] < _MIN_VISIBILITY:
            continue
        heads = list(aliases)
        same = np.array([senses[at] is not None and senses[at] == senses[head] for head in heads], bool)
        if fitted and loadings is not None:
            # Words of one topic may name different things, so the pictures must agree too.
            same_direction = fitted.directions[heads] @ fitted.directions[at] >= _SAME_DIRECTION
            same |= same_direction & (loadings[heads] @ loadings[at] >= _SAME_TOPIC)
        if same.any():
            aliases[heads[same.argmax()]].append(names[word])
        elif len(aliases) < count and (wordnet is None or wordnet.names_a_thing(names[word])):
            aliases[at] = []
    return [Concept(names[words[head]], tuple(own)) for head, own in aliases.items()]
