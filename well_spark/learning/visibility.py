"""How well pictures predict each word, and in which direction."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit

_WORDS_AT_ONCE = 256
_PSEUDO_COUNT = 10  # this many items of no particular look are added to each word's


class WordDetectors(NamedTuple):
    visibility: Floats  # each word's leave-one-out AUC, shrunk toward a half
    directions: Floats  # unit rows; the product of two is the correlation of the words' scores


def word_detectors(pictures: Floats, term_matrix: sparse.csr_matrix) -> WordDetectors:
    """One ridge regression for all words. `pictures` are centred, and `term_matrix` says which has which word."""
    variances, axes = linalg.eigh(pictures.T @ pictures)
    variances = variances.clip(min=0)
    ridge = variances.mean() + 1e-12
    whitened = (pictures @ axes / np.sqrt(variances + ridge)).astype(np.float32)
    leverage = np.einsum("ij,ij->i", whitened, whitened)[:, None]
    weights = np.asarray(term_matrix.T @ whitened)

    visibility = []
    for start in range(0, term_matrix.shape[1], _WORDS_AT_ONCE):
        has = term_matrix[:, start : start + _WORDS_AT_ONCE].toarray()
        scores = (whitened @ weights[start : start + _WORDS_AT_ONCE].T - leverage * has) / (1 - leverage)
        for word_scores, word_has in zip(scores.T, has.T > 0, strict=True):
            ranks = np.searchsorted(np.sort(word_scores[~word_has]), word_scores[word_has])
            wins = ranks.sum() / max(1, np.count_nonzero(~word_has))
            visibility.append((wins + _PSEUDO_COUNT / 2) / (len(ranks) + _PSEUDO_COUNT))

    return WordDetectors(np.array(visibility), unit(weights * np.sqrt(variances / (variances + ridge))))
