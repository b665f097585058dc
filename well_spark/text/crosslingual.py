"""Labels for texts in another language than the concepts, from the embeddings of a sample's words.

Each distinct word is embedded once, on the driver. Labelling a text is then a look-up, and needs no model.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import logsumexp

from well_spark.core.hashing import keys_of
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.preprocessing.projection import unit
from well_spark.text.concepts import Concept
from well_spark.text.languages import in_sentences
from well_spark.text.terms import STRENGTH, Term, language_of_names
from well_spark.text.tokens import spans

Embed = Callable[[Sequence[str]], tuple[Floats, Floats]]  # the embeddings of some texts, and of everyday words

MOST_WORDS, MOST_PHRASES, MOST_CANDIDATES, MOST_TEXTS = 20_000, 2000, 5000, 500_000
_FIRST_WORDS, _HALF_WEIGHT = 100, 10  # a text's tenth word counts half, since titles come first
_FEWEST_USES = 3  # of a translation
_MIN_COSINE, _NEAR_BEST, _MIN_OF_GUESS = 0.65, 0.15, 0.3
_CROWD, _ABOVE_CROWD = 10, 0.15  # words that the model does not know all lie close together
_EXAMPLES, _NEIGHBOURS, _FROM_NEIGHBOURS = 2000, 10, 3.0
_MOST_LABELS, _MIN_DEVIATIONS = 8, 0.5  # for each text
_UNLISTED = 2  # everyday words count as this many more concepts, so that a short list has rivals too
_AT_ONCE = 1024


@dataclass(frozen=True)
class SimilarTexts:
    """Scores a text by the mean embedding of its words, and by those of the sampled texts that are most like it."""

    concepts: np.ndarray  # the names of all
    is_wanted: np.ndarray  # those that get labels
    words: np.ndarray
    vectors: Floats  # one for each word
    rarity: Floats
    centre: Floats  # of the texts' embeddings
    example_words: Ints  # the sampled texts' words, each padded with -1
    directions: Floats  # a text's product with these, plus the bias, is in deviations
    bias: Floats
    share: np.ndarray  # of the texts, which are labelled

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"similar_{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "SimilarTexts | None":
        return cls(*(arrays[f"similar_{one.name}"] for one in fields(cls))) if "similar_words" in arrays else None

    def label(self, texts: pa.Array, others: sparse.csr_matrix) -> pa.RecordBatch:
        """Returns rows `item, concept, score, term, field, matcher`, also for the pairs that have `others` labels."""
        drawn = np.flatnonzero(np.asarray(keys_of(texts).fill_null(0)) % 2**20 < self.share * 2**20)
        item, concept, odds = [drawn[:0]], [drawn[:0]], [np.zeros(0)]
        for some in (drawn[at : at + _AT_ONCE] for at in range(0, len(drawn), _AT_ONCE)):
            words = _columns(texts.take(some), self._words)
            scores = self.embedded(words) @ self.directions.T + self.bias
            is_wanted = self.is_wanted & (words >= 0).any(axis=1, keepdims=True) & (scores > _MIN_DEVIATIONS)
            if scores.shape[1] > _MOST_LABELS:
                is_wanted &= scores >= np.partition(scores, -_MOST_LABELS)[:, [-_MOST_LABELS]]
            is_wanted |= self.is_wanted & others[some].toarray()
            rivals = np.logaddexp(logsumexp(2 * scores, axis=1), np.log(_UNLISTED) + 2) / 4
            row, column = np.nonzero(is_wanted)
            item.append(some[row])
            concept.append(column)
            odds.append(scores[row, column] - rivals[row])
        strength = np.concatenate(odds).astype(np.float64)
        # The pictures confirm a term's items together, so each level of similarity is a term.
        levels = pa.array([f"similar text, level {level}" for level in range(1, 6)])
        return pa.record_batch(
            {
                "item": np.concatenate(item),
                "concept": pa.array(self.concepts).take(np.concatenate(concept)),
                "score": (STRENGTH["similar"] / (1 + np.exp(4 - 2 * strength))).round(6).clip(min=1e-6),
                "term": levels.take(np.digitize(strength, (0, 0.5, 1, 1.5))),
                "field": pa.nulls(len(strength), pa.string()),
                "matcher": pa.repeat("similar", len(strength)),
            }
        )

    def embedded(self, words: Ints) -> Floats:
        (own, rare), (examples, examples_rare) = self._alone(words), self._examples
        likeness = (rare @ examples_rare.T).toarray() + own @ examples.T / 2
        count = min(_NEIGHBOURS, len(examples))
        weights = likeness.clip(min=0) * (likeness >= np.partition(likeness, -count)[:, [-count]])
        weights /= weights.sum(axis=1, keepdims=True).clip(min=1e-9)
        return own + _FROM_NEIGHBOURS * (sparse.csr_matrix(weights) @ examples)

    def _alone(self, words: Ints) -> tuple[Floats, sparse.csr_matrix]:
        """Each text's embedding, and its TF-IDF vector."""
        weights = _weights(words, len(self.words))
        rare = weights @ sparse.diags(self.rarity)
        lengths = np.sqrt(np.asarray(rare.multiply(rare).sum(axis=1)).ravel()).clip(min=1e-9)
        return unit(unit(weights @ self.vectors) - self.centre), sparse.diags(1 / lengths) @ rare

    @cached_property
    def _examples(self) -> tuple[Floats, sparse.csr_matrix]:
        return self._alone(self.example_words)

    @cached_property
    def _words(self) -> pa.Array:
        return pa.array(self.words, pa.string())


def _columns(texts: pa.Array, words: pa.Array) -> Ints:
    """A row for each text, with the places of its first words among `words`, or -1."""
    split = pc.list_slice(pc.ascii_split_whitespace(texts.fill_null("")), 0, _FIRST_WORDS, return_fixed_size_list=False)
    sizes, found = np.asarray(pc.list_value_length(split)), np.full((len(texts), _FIRST_WORDS), -1, np.int32)
    places = np.repeat(np.arange(len(texts)), sizes), spans(0 * sizes, sizes)
    found[places] = pc.index_in(split.flatten(), words).fill_null(-1)
    return found


def _weights(words: Ints, width: int) -> sparse.csr_matrix:
    row, place = np.nonzero(words >= 0)
    weights = (1 / (1 + place / _HALF_WEIGHT)).astype(np.float32)
    return sparse.csr_matrix((weights, (row, words[row, place])), (len(words), width))


class Sampled(NamedTuple):
    texts: pa.Array  # each one's words
    total: int  # of all training items
    language: str  # the commonest that is not the concepts'


def _vocabulary(texts: pa.Array) -> tuple[list[str], Counter[str]]:
    """The commonest words, and the number of texts that have each word or phrase that may be a translation."""
    split = [text.split(maxsplit=_FIRST_WORDS)[:_FIRST_WORDS] for text in texts.to_pylist()]
    uses = Counter(word for own in split for word in dict.fromkeys(own) if 1 < len(word) < 40 or not word.isascii())
    words = [word for word, _ in uses.most_common(MOST_WORDS)]
    pairs = Counter(pair for own in split for pair in dict.fromkeys(pairwise(own)))
    for pair, count in pairs.most_common(MOST_PHRASES):
        if 2 * count >= min(uses[word] for word in pair) > 0:  # it accounts for much of the use of one of its words
            uses[" ".join(pair)] = count
    return words, uses


def learn_crosslingual(
    concepts: Sequence[Concept], rare: Sequence[Concept], sample: Sampled, embed: Embed
) -> tuple[list[Term], SimilarTexts | None]:
    """Finds translations of the `rare` concepts among a sample's words, and learns which texts are similar to them."""
    (texts, total, language), wanted = sample, {one.name for one in rare}
    words, uses = _vocabulary(texts)
    if not words:
        return [], None
    candidates = [text for text, count in uses.most_common(MOST_CANDIDATES) if count >= _FEWEST_USES]
    phrases = [phrase for one in concepts for phrase in one.phrases]
    given = words, in_sentences(candidates, language), phrases, in_sentences(phrases, language_of_names(concepts))
    embedded, everyday = embed([text for part in given for text in part])
    vectors, said, *named = np.split(embedded, np.cumsum([*map(len, given)])[:-1])
    starts = np.cumsum([0, *(len(one.phrases) for one in concepts)])[:-1]
    names, names_said = (unit(np.add.reduceat(one, starts)) for one in named)
    # Some words are understood only in a sentence, and others only alone.
    found = [*_translations(names_said, said, candidates)]
    found += _translations(names, vectors[: len(common := words[: sum(" " not in one for one in candidates)])], common)
    best = {(column, text): matcher for column, text, matcher in sorted(found)}  # a translation outranks a guess
    terms = [Term(concepts[at].name, text, matcher, concepts[at].group) for (at, text), matcher in best.items()]
    terms = [term for term in terms if term.concept in wanted]
    is_wanted, middle = np.array([one.name in wanted for one in concepts]), vectors.mean(axis=0)
    sampled = _columns(texts.take(np.arange(0, len(texts), 1 + (len(texts) - 1) // _EXAMPLES)), pa.array(words))
    sampled, vectors = sampled[(sampled >= 0).any(axis=1)], vectors - middle
    # What all names have in common, such as being English nouns, says nothing of any one.
    directions = names - (names.sum(axis=0) + _UNLISTED * everyday.mean(axis=0)) / (len(names) + _UNLISTED)
    parts = {
        "concepts": np.array([one.name for one in concepts]),
        "is_wanted": is_wanted,
        "words": np.array(words),
        "vectors": vectors,
        "rarity": np.log(len(texts) / np.array([uses[word] for word in words])).astype(np.float32),
        "centre": unit(_weights(sampled, len(words)) @ vectors).mean(axis=0),
        "example_words": sampled,
        "share": np.array(min(1, MOST_TEXTS / total)),
    }
    smoothed = SimilarTexts(**parts, directions=directions, bias=np.zeros(len(names))).embedded(sampled)
    spreads = np.sqrt(np.einsum("ij,ij->i", directions @ np.cov(smoothed.T, ddof=0), directions).clip(min=1e-12))
    directions = (directions / spreads[:, None]).astype(np.float32)
    return terms, SimilarTexts(**parts, directions=directions, bias=-directions @ smoothed.mean(axis=0))


def _translations(names: Floats, vectors: Floats, texts: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yields a concept's column, a word or phrase that is among its nearest, and whether that is more than a guess."""
    if len(texts) <= _CROWD:
        return
    names, vectors = (unit(one - vectors.mean(axis=0)) for one in (names, vectors))
    parts = np.array_split(names, 1 + len(names) // _AT_ONCE)
    best = np.max([(vectors @ some.T).max(axis=1) for some in parts], axis=0)
    is_word = np.array([" " not in text for text in texts])
    for column, cosines in enumerate(row for some in parts for row in some @ vectors.T):
        crowd = np.partition(cosines * is_word, -_CROWD)[-_CROWD]
        bar = max(_MIN_COSINE, cosines.max() - _NEAR_BEST, crowd + _ABOVE_CROWD)
        near = {texts[at]: at for at in np.flatnonzero(cosines > max(crowd, _MIN_OF_GUESS)).tolist()}
        for text, at in near.items():
            if all(cosines[at] > cosines[near[word]] for word in text.split() if word != text and word in near):
                yield column, text, "translation" if cosines[at] >= max(bar, best[at] - 1e-5) else "guess"
