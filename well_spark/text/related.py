"""Query expansion for concepts that have few matches: words of the same topic, or of a like meaning."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.projection import unit
from well_spark.text.concepts import Concept
from well_spark.text.embeddings import embed
from well_spark.text.terms import Term
from well_spark.text.topics import Topics, Vocabulary
from well_spark.text.words import stems_of, words_of_name

_MOST_EXPANSIONS = 5
_MIN_TOPIC_COSINE = 0.5
_MIN_SHARED_ITEMS = 3
_MIN_SHARED_SHARE = 0.1
_MIN_EMBEDDING_COSINE = 0.65
_MOST_EMBEDDED = 10_000


def topic_expansions(
    concepts: Sequence[Concept], meant: Floats, topics: Topics, shared: sparse.csr_matrix, frequency: Ints
) -> Iterator[Term]:
    """Words close to each concept's topics. Closeness alone is too loose, so they must also occur with it.

    `shared` counts each concept's items with each word, and `frequency` all items with it.
    """
    themes, likely = unit(topics.loadings), shared.sorted_indices()
    likely.data *= likely.data >= np.maximum(_MIN_SHARED_ITEMS, _MIN_SHARED_SHARE * frequency)[likely.indices]
    likely.eliminate_zeros()
    for at in np.flatnonzero(likely.getnnz(axis=1)).tolist():
        words = likely.indices[likely.indptr[at] : likely.indptr[at + 1]]
        cosines = themes[words] @ meant[at]
        yield from _closest(concepts[at], topics.vocabulary, words[_over(cosines, _MIN_TOPIC_COSINE)], "topic")


def embedding_expansions(concepts: Sequence[Concept], vocabulary: Vocabulary, model: str) -> Iterator[Term]:
    names = [" ".join(words_of_name(concept.name)) for concept in concepts]
    vectors = embed(names + [words[0] for words in vocabulary.spellings[:_MOST_EMBEDDED]], model)
    for concept, vector in zip(concepts, vectors, strict=False):
        cosines = vectors[len(names) :] @ vector
        yield from _closest(concept, vocabulary, _over(cosines, _MIN_EMBEDDING_COSINE), "embedding")


def _over(cosines: Floats, least: float) -> Ints:
    """Their places, the highest first."""
    close = np.flatnonzero(cosines >= least)
    return close[np.argsort(-cosines[close], kind="stable")]


def _closest(concept: Concept, vocabulary: Vocabulary, words: Ints, matcher: str) -> Iterator[Term]:
    # A part of the name is broader than the name: "pizza" does not expand "making pizza".
    terms = (concept.name, *concept.aliases, *concept.excluded)
    own = set(stems_of([word for term in terms for word in words_of_name(term)]))
    others = [at for at in words if vocabulary.stems[at] not in own]
    return (Term(concept.name, vocabulary.spellings[at][0], matcher) for at in others[:_MOST_EXPANSIONS])
