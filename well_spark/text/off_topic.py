"""Tells a word's senses apart by the topics of the words around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.preprocessing.projection import unit
from well_spark.text.concepts import Concept
from well_spark.text.topics import Topics
from well_spark.text.words import stems_of, words_of_name

OFF_TOPIC_FACTOR = 0.5  # an off-topic match comes later in the curriculum, and its features then decide
_MIN_MATCHES = 3
_MIN_CONTEXT_WORDS = 2
_MATCHES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Senses:
    topics: Topics
    own_words: sparse.csr_matrix  # concepts by words: each one's name and aliases
    intended: Floats  # the topics of each concept's matches; zero where they are too few
    excluded: Floats  # the topics of the matches that its exclusions vetoed

    def off_topic(self, term_matrix: sparse.csr_matrix, concept: Ints) -> Bools:
        """For each match: do the item's other words speak for another sense, or against this one?"""
        others = _context(term_matrix, self.own_words[concept])
        context = self.topics.of(others)
        intended = np.einsum("ij,ij->i", context, self.intended[concept])
        excluded = np.einsum("ij,ij->i", context, self.excluded[concept])
        has_evidence = (others.getnnz(axis=1) >= _MIN_CONTEXT_WORDS) | self.excluded[concept].any(axis=1)
        return has_evidence & self.intended[concept].any(axis=1) & (intended < np.maximum(excluded, 0))


def learn_senses(
    topics: Topics,
    concepts: Sequence[Concept],
    term_matrix: sparse.csr_matrix,
    item: Ints,
    concept: Ints,
    vetoed: Bools,
) -> Senses:
    """`term_matrix` has a row for each item of the sample, and the others an entry for each direct match."""
    columns = {stem: column for column, stem in enumerate(topics.vocabulary.stems)}
    own_words = sparse.lil_matrix((len(concepts), len(columns)), dtype=np.float32)
    for row, one in enumerate(concepts):
        stems = stems_of([word for term in (*one.names, *one.aliases) for word in words_of_name(term)])
        for stem in columns.keys() & stems:
            own_words[row, columns[stem]] = 1
    own_words = own_words.tocsr()

    def centroids(chosen: Bools, towards: Floats | None = None) -> Floats:
        """Averages the topics of each concept's chosen matches, less those that point away from `towards`."""
        sums, counts = np.zeros((len(concepts), len(topics.centre)), np.float32), np.zeros(len(concepts), np.int64)
        for at in np.array_split(np.flatnonzero(chosen), 1 + len(chosen) // _MATCHES_AT_ONCE):
            context = topics.of(_context(term_matrix[item[at]], own_words[concept[at]]))
            kept = context.any(axis=1)
            if towards is not None:
                kept &= np.einsum("ij,ij->i", context, towards[concept[at]]) >= 0
            np.add.at(sums, concept[at][kept], context[kept])
            np.add.at(counts, concept[at][kept], 1)
        return unit(sums) * (counts >= _MIN_MATCHES)[:, None]

    intended, excluded = centroids(~vetoed), centroids(vetoed)
    # The excluded sense may be the commoner one even among the matches that no exclusion caught.
    has_two = np.asarray(excluded.any(axis=1))
    intended[has_two] = centroids(~vetoed & has_two[concept], intended - excluded)[has_two]
    return Senses(topics, own_words, intended, excluded)


def _context(term_matrix: sparse.csr_matrix, own_words: sparse.csr_matrix) -> sparse.csr_matrix:
    return (term_matrix - term_matrix.multiply(own_words)).tocsr()
