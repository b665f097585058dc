"""Latent topics: the leading directions of a sample's item and word matrix (latent semantic analysis)."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.preprocessing.step import Words
from well_spark.text.tokens import incidence, tokenise
from well_spark.text.words import stems_of

MIN_ITEMS = 1000  # with fewer, topics cannot be told from noise
MIN_WORDS = 100
MOST_WORDS = 20_000
_SAMPLE_CHARACTERS, _MIN_CHARACTERS = 50_000_000, 1000  # for the whole sample, and at least for each item
_MIN_ITEMS_PER_WORD = 5


@dataclass(frozen=True)
class Vocabulary:
    """Stems from the most to the least frequent."""

    stems: list[str]
    spellings: list[list[str]]  # each stem's words, the commonest first


def sample_characters(items: int) -> int:
    return max(_MIN_CHARACTERS, _SAMPLE_CHARACTERS // max(items, 1))


def learn_term_matrix(texts: pa.Array) -> tuple[Vocabulary, sparse.csr_matrix]:
    """The vocabulary of a sample of items, and which item has which of its words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import, so not on executors

    tokens = tokenise(pc.utf8_slice_codeunits(texts, 0, sample_characters(len(texts))))
    uses = pa.table({"word": tokens.spellings.take(tokens.code)}).group_by("word").aggregate([([], "count_all")])
    words = uses.sort_by([("count_all", "descending"), ("word", "ascending")])["word"].to_pylist()
    spellings: dict[str, list[str]] = {}
    for word, stem in zip(words, stems_of(words), strict=True):
        if word and not word.isdigit() and word not in ENGLISH_STOP_WORDS:
            spellings.setdefault(stem, []).append(word)
    stems = list(spellings)
    term_matrix = tokens.term_matrix({stem: column for column, stem in enumerate(stems)})
    items = term_matrix.getnnz(axis=0)
    kept = [at for at in np.argsort(-items, kind="stable")[:MOST_WORDS] if items[at] >= _MIN_ITEMS_PER_WORD]
    vocabulary = Vocabulary([stems[at] for at in kept], [spellings[stems[at]] for at in kept])
    return vocabulary, term_matrix[:, kept].sorted_indices()


def words_of_sample(words: pa.Array) -> Words:
    vocabulary, term_matrix = learn_term_matrix(words)
    return Words(vocabulary.spellings, term_matrix)


@dataclass(frozen=True)
class Topics:
    vocabulary: Vocabulary
    loadings: Floats  # words by topics
    centre: Floats  # the average item's topics

    def of(self, term_matrix: sparse.csr_matrix) -> Floats:
        """How each row's topics differ from the average item's, as a unit vector; zero without known words."""
        mixture = unit(term_matrix @ self.loadings)
        return unit(mixture - self.centre * mixture.any(axis=1, keepdims=True))


def learn_topics(term_matrix: sparse.csr_matrix, vocabulary: Vocabulary, count: int, seed: int) -> Topics | None:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    if not count or np.count_nonzero(term_matrix.getnnz(axis=1)) < MIN_ITEMS or term_matrix.shape[1] < MIN_WORDS:
        return None
    rarity = np.log(term_matrix.shape[0] / term_matrix.getnnz(axis=0))
    weighted = normalize(term_matrix @ sparse.diags(rarity))
    axes = randomized_svd(weighted, min(count, term_matrix.shape[1] // 2), random_state=seed)[2]
    # A rare word's loadings are small, though it says as much of an item as a common word does.
    loadings = (unit(axes.T) * rarity[:, None]).astype(np.float32)
    mixtures = unit(term_matrix @ loadings)
    return Topics(vocabulary, loadings, mixtures[mixtures.any(axis=1)].mean(axis=0))


def term_matrix_of(spelled: pa.Array, spellings: list[list[str]]) -> sparse.csr_matrix:
    """Which text has which word, for texts from `Tokens.spelled`. To spare stemming, only known `spellings` count."""
    words = pc.ascii_split_whitespace(spelled)
    known = pa.array(chain.from_iterable(spellings), pa.string())
    columns = pa.array(np.repeat(np.arange(len(spellings)), list(map(len, spellings))))
    column = columns.take(pc.index_in(words.flatten(), known)).fill_null(-1).to_numpy()
    return incidence(pc.list_parent_indices(words).to_numpy(), column, (len(spelled), len(spellings)))
