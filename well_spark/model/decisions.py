"""From items' rows, words and human labels to scores and decisions. Every command and every model decides here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit, logit

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.groups import Group, log_odds
from well_spark.learning.top import Pairs, ScoreFilter, likeliest
from well_spark.learning.video import bags
from well_spark.model.detectors import Detectors
from well_spark.text.concepts import name_key
from well_spark.text.matcher import by_item
from well_spark.text.terms import EXPANSIONS
from well_spark.text.tokens import spans, tokenise
from well_spark.text.topics import term_matrix_of

_EXPECTED = 0.4  # what the row that an item's words lead one to expect counts for, beside its features
_BESIDE_ZERO_SHOT = 0.3  # a vision-language model sees most of what the words would tell
Kin = Mapping[str, Sequence[str]]


class Items(NamedTuple):
    """A batch. Each array has an entry an item, which may be null."""

    rows: bags.Bags  # from `Detectors.project`
    id: pa.Array = None
    words: pa.Array | None = None
    matches: pa.Array | None = None  # lists of `concept, score, matcher`, with any `times`
    human_labels: pa.Array | None = None  # lists of `concept, label, is_check`


class Limits(NamedTuple):
    top_per_concept: int | None = None
    top_per_item: int | None = None
    min_score: float | None = None
    min_probability: float | None = None

    def score_filter(self, detectors: Detectors) -> ScoreFilter:
        slopes, intercepts, _ = detectors.curves
        by_probability = (logit(self.min_probability or 0.0) - intercepts) / slopes
        return ScoreFilter(
            np.maximum(by_probability, -np.inf if self.min_score is None else self.min_score), self.top_per_concept
        )


def decide(detectors: Detectors, items: Items) -> "Decisions":
    return Decisions(_Batch(detectors, items))


def decide_by_moment(detectors: Detectors, items: Items) -> "Decisions":
    """As `decide`, but a group holds for each segment, so a video may show several of its members."""
    return Decisions(_Batch(detectors, items, by_moment=True))


def said_of(detectors: Detectors, items: Items) -> tuple[Ints, Ints]:
    """The places in a flat matrix of items × concepts that human labels confirm, and those that they refute.

    A yes refutes no other member of a group here, since that may occur at another time.
    """
    labels, columns, (above, below) = items.human_labels, detectors.columns, _kin(detectors)
    return _places(labels, _says(True), columns, above), _places(labels, _says(False), columns, below)


@dataclass(frozen=True)
class Decisions:
    """Of all items × concepts as matrices, or of some pairs as vectors. Each is computed when it is asked for."""

    batch: "_Batch"
    some: Pairs | None = None

    def within(self, score_filter: ScoreFilter, top_per_item: int | None = None) -> Iterator["Decisions"]:
        """Piece by piece, so that the matrix is never held. Human labels have no say in which pairs these are."""
        detectors = self.batch.detectors
        tiles, (slopes, intercepts, _) = detectors.tiles(self.batch.items.rows), detectors.curves
        found: Iterable[Pairs] = score_filter.of_tiles(tiles)
        if top_per_item:
            found = [score_filter.of_pairs(likeliest(tiles, slopes, intercepts, top_per_item))]
        return (Decisions(self.batch, pairs) for pairs in found)

    def tags(self, chosen: Callable[["Decisions"], Bools] = lambda some: some.is_tag) -> "Decisions":
        """Only the pairs that are `chosen`, tile by tile."""
        detectors, found = self.batch.detectors, []
        for at, scores in detectors.tiles(self.batch.items.rows):
            item, concept = np.ogrid[: len(scores), at.start : at.start + scores.shape[1]]
            found.append(Pairs.of(at, scores, chosen(Decisions(self.batch, Pairs(item, concept, scores)))))
        return Decisions(self.batch, Pairs.joined(found))

    @cached_property
    def pairs(self) -> Pairs:
        if self.some is not None:
            return self.some
        scores = self.batch.detectors.weigh(self.batch.items.rows)
        return Pairs(np.arange(len(scores))[:, None], np.arange(scores.shape[1]), scores)

    @property
    def score(self) -> Floats:
        """From the features alone."""
        return self.pairs.score

    @property
    def probability(self) -> Floats:
        return self._overruled(expit(self._on_curve(self.score)))

    @property
    def shows(self) -> Bools:
        return self._overruled(self.score >= self.batch.detectors.thresholds[self.pairs.concept])

    @cached_property
    def with_text(self) -> Floats:
        """Adds whether an item's own words name the concept, and what else they lead one to expect."""
        batch, (item, concept, score) = self.batch, self.pairs
        if batch.items.words is None and not batch.by_moment:
            return score
        detectors, (named, unnamed) = batch.detectors, batch.detectors.mentions
        found = score + np.where(self._among(batch.named), named[concept], unnamed[concept] * batch.has_words[item])
        if batch.expected is not None:
            found += _products(batch.expected, detectors.weights, item, concept)
        for place, joint in batch.joint_with_text:
            found = np.where(place[concept] >= 0, joint[item, place[concept]], found)
        return found.astype(np.float32)

    @property
    def probability_with_text(self) -> Floats:
        """The probability by all that is known. In single precision the best would tie at 1."""
        return self._overruled(expit(self._on_curve(self.with_text.astype(np.float64))))

    @property
    def is_tag(self) -> Bools:
        """As `shows`, by all that is known."""
        return self._overruled(self.with_text >= self.batch.detectors.thresholds[self.pairs.concept])

    @property
    def human_labels(self) -> Ints:
        """1 where confirmed, 0 where refuted, else -1."""
        return self._overruled(np.full(self.score.shape, -1))

    @property
    def is_check(self) -> Bools:
        """Whether its human label answers a spot check."""
        return self._among(self.batch.checks)

    @property
    def log_odds(self) -> Floats:
        """By features and words, whatever human labels say."""
        return self._on_curve(self.with_text)

    def _on_curve(self, scores: Floats) -> Floats:
        slopes, intercepts, _ = self.batch.detectors.curves
        return scores * slopes[self.pairs.concept] + intercepts[self.pairs.concept]

    def _among(self, places: Ints) -> Bools:
        if not len(places):
            return np.zeros(self.score.shape, bool)
        return np.isin(self.pairs.item * len(self.batch.detectors.bias) + self.pairs.concept, places)

    def _overruled(self, values: np.ndarray) -> np.ndarray:
        """Where human labels disagree, it is no."""
        for places, value in zip(self.batch.by_people, (1, 0), strict=False):
            values[self._among(places)] = value
        return values


@dataclass(frozen=True)
class _Batch:
    """Pairs are given by their places in a flat matrix of items × concepts."""

    detectors: Detectors
    items: Items
    by_moment: bool = False

    @cached_property
    def expected(self) -> Floats | None:
        own, words = self.detectors.own_words, self.items.words
        if not own or words is None:
            return None
        weight = _EXPECTED * (_BESIDE_ZERO_SHOT if self.detectors.zero_shot_head else 1)
        return weight * own.expected(term_matrix_of(words.fill_null(""), own.spellings))

    @cached_property
    def has_words(self) -> Bools:
        if self.items.words is None:
            return np.zeros(len(self.items.rows.sizes), bool)
        return np.asarray(pc.binary_length(self.items.words).fill_null(0)) > 0

    @cached_property
    def matches(self) -> list[pa.Array | None]:
        """The items' own, and those of the terms that training confirmed."""
        matcher, words = self.detectors.term_matcher, self.items.words
        if not matcher or words is None:
            return [self.items.matches]
        return [self.items.matches, by_item(matcher.match(tokenise(words.fill_null(""))), len(words))]

    @cached_property
    def named(self) -> Ints:
        return np.unique(np.concatenate([_places(one, _is_direct, self.detectors.columns, {}) for one in self.matches]))

    @cached_property
    def checks(self) -> Ints:
        return _places(self.items.human_labels, lambda said: np.asarray(said["is_check"]), self.detectors.columns, {})

    @cached_property
    def joint_with_text(self) -> list[tuple[Ints, Floats]]:
        """Each concept's column, or -1, in a matrix of scores: of those in groups, and of those in a taxonomy."""

        def alone(members: Detectors) -> Floats:
            return Decisions(_Batch(members, self.items, self.by_moment)).with_text

        def scores(group: Group) -> Floats:
            rows, named = self.items.rows, np.any([self._of_members(group, one, _is_direct) for one in self.matches], 0)
            if not (self.by_moment and rows.is_timed):
                return log_odds(group.with_text(group.linear(rows), named, self.has_words))
            text = (np.repeat(one, rows.sizes, axis=0) for one in (named, self.has_words))
            return bags.peaks(log_odds(group.with_text(group.lines.of(rows.rows), *text)), rows.starts)

        found = []
        for columns, joint in (self.detectors.in_groups(scores), self.detectors.in_family(alone)):
            if len(columns):
                (place := np.full(len(self.detectors.bias), -1))[columns] = np.arange(len(columns))
                found.append((place, joint))
        return found

    @cached_property
    def by_people(self) -> list[Ints]:
        """Those that are confirmed, and those that are refuted, also by a yes for another of their group."""
        if (human_labels := self.items.human_labels) is None:
            return []

        detectors, (confirmed, refuted) = self.detectors, said_of(self.detectors, self.items)
        is_one_moment, outdone = (self.items.rows.sizes == 1) | (not self.by_moment), [refuted]
        for group in [*detectors.groups, *(detectors.relatives.groups if detectors.relatives else ())]:
            members = self._of_members(group, human_labels, _says(True))
            item, member = np.nonzero((members.sum(axis=1, keepdims=True) > members) & is_one_moment[:, None])
            outdone.append(_spread(item, member, group.concepts, detectors.columns, _kin(detectors)[1]))
        return [confirmed, np.concatenate(outdone)]

    def _of_members(self, group: Group, lists: pa.Array | None, counts: Callable[..., Bools]) -> Bools:
        found = np.zeros((len(self.items.rows.sizes), len(group.concepts)), bool)
        columns = {name_key(name): at for at, name in enumerate(group.concepts)}
        found.ravel()[_places(lists, counts, columns, _kin(self.detectors)[0])] = True
        return found


def features_with_text(detectors: Detectors, items: Items) -> Floats:
    """Rows that are moved by their items' words, so that a detector's product with one is about its `with_text`."""
    batch, (directions, gains) = _Batch(detectors, items), detectors.directions
    if items.words is None:
        return items.rows.rows
    item, concept = np.divmod(batch.named, len(gains))
    steps = gains / np.einsum("ij,ij->i", directions, directions).clip(min=1e-12)
    moves = sparse.csr_matrix((steps[concept], (item, concept)), (len(items.words), len(gains))) @ directions
    moves += 0 if batch.expected is None else batch.expected
    return items.rows.rows + np.repeat(moves, items.rows.sizes, axis=0)


def _kin(detectors: Detectors) -> tuple[Kin, Kin]:
    """A yes also holds for a concept's ancestors, and a no for its descendants."""
    return (family.above, family.below) if (family := detectors.family) else ({}, {})


def _places(lists: pa.Array | None, counts: Callable[..., Bools], columns: Mapping[str, int], kin: Kin) -> Ints:
    if lists is None or not len(flat := lists.flatten()):
        return np.zeros(0, np.int64)
    entries = pa.RecordBatch.from_struct_array(flat)
    names, kept = entries["concept"].dictionary_encode(), counts(entries)
    item = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0))
    return _spread(item[kept], np.asarray(names.indices)[kept], names.dictionary.to_pylist(), columns, kin)


def _spread(item: Ints, name: Ints, names: Sequence[str], columns: Mapping[str, int], kin: Kin) -> Ints:
    """The places of pairs of an item and one of the `names`, and those of the item and that name's `kin`."""
    own = [[columns[one] for one in (key, *kin.get(key, ())) if one in columns] for key in map(name_key, names)]
    sizes, flat = np.array([*map(len, own)], np.int64), np.fromiter(chain.from_iterable(own), np.int64)
    column = flat[spans((np.cumsum(sizes) - sizes)[name], sizes[name])]
    return np.repeat(item, sizes[name]) * (1 + max(columns.values())) + column


def _says(label: bool) -> Callable[[pa.RecordBatch], Bools]:
    return lambda human_labels: np.asarray(human_labels["label"]) == label


def _is_direct(matches: pa.RecordBatch) -> Bools:
    return (np.asarray(matches["score"]) > 0) & ~np.asarray(pc.is_in(matches["matcher"], pa.array(EXPANSIONS)))


def _products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """Some entries of left @ right.T. Past a share of them, computing all is the cheaper."""
    first, last = columns.min(initial=len(right)), columns.max(initial=0)
    if rows.ndim > 1 or 32 * len(rows) > len(left) * (last - first) >= 0:
        return (left @ right[first : last + 1].T)[rows, columns - first]
    return np.einsum("ij,ij->i", left[rows], right[columns])
