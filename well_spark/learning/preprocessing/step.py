"""The preprocessing: all that concepts have in common, learned once from a bounded sample of the training items."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.label_model import uploads
from well_spark.learning.label_model.curve import Calibration
from well_spark.learning.preprocessing import feature_sets
from well_spark.learning.preprocessing.profile import profile
from well_spark.learning.preprocessing.projection import Projection, unit
from well_spark.learning.preprocessing.relations import Matches, Relations, fit_relations
from well_spark.learning.settings import TrainSettings
from well_spark.learning.zero_shot.rivals import ZeroShot, by_feature_set, fit_zero_shot

MOST_WORDS, WORD_RIDGE = 4000, 3.0
_COMPARED_COLUMNS = 128


class Words(NamedTuple):
    spellings: list[list[str]]  # of each word, the commonest word first
    term_matrix: sparse.csr_matrix  # which item has which


class ReferenceWords(NamedTuple):
    """Text embeddings of everyday words, side by side for the feature sets that share a space with text."""

    feature_sets: Sequence[int]
    vectors: Floats


class TextEmbeddings(NamedTuple):
    reference_words: ReferenceWords
    concepts: dict[str, Floats]  # each one's embedding


@dataclass(frozen=True)
class ZeroShotHead:
    """Turns a text's embedding into a detector: how much better than a reference word it fits a picture."""

    feature_sets: Sequence[int]
    centre: Floats  # of the reference words. Some pictures fit any text well, and this takes that out
    scale: Floats | float  # how far those words' fits differ, in each column's feature set
    mean: Floats | float = 0.0  # of the collection's embeddings

    @classmethod
    def fit(cls, sample: Floats, edges: Ints, reference_words: ReferenceWords) -> "ZeroShotHead":
        """Each feature set counts alike."""
        sets, centre = reference_words.feature_sets, reference_words.vectors.mean(axis=0)
        parts = [unit(np.asarray(sample[:, edges[at] : edges[at + 1]], np.float32)) for at in sets]
        parts = [part[~np.isnan(part[:, 0])] for part in parts]
        words = np.hsplit(reference_words.vectors - centre, np.cumsum([part.shape[1] for part in parts])[:-1])
        scales = [_root_mean_square(part @ own.T) * len(sets) ** 0.5 for part, own in zip(parts, words, strict=True)]
        mean = np.concatenate([part.sum(axis=0) / max(len(part), 1) for part in parts])
        return cls(sets, centre, np.repeat(np.array(scales, np.float32), [part.shape[1] for part in parts]), mean)

    def embeddings(self, raw: Floats, edges: Ints) -> Floats:
        """Where there are several feature sets, one that an item lacks counts as the average."""
        own = np.hstack([unit(np.asarray(raw[:, edges[at] : edges[at + 1]], np.float32)) for at in self.feature_sets])
        np.copyto(own, self.mean if self.feature_sets[1:] else 0, where=np.isnan(own))
        return own

    def zero_shot(self, embeddings: Floats) -> Floats:
        return ((embeddings - self.centre) / self.scale).astype(np.float32)

    def curve(self, zero_shot: Floats) -> Calibration:
        """A rough one, for a phrase that is searched for: from how far its score is above the collection's mean.

        Any score has a top, so that must also be well above a reference word's, or nothing shows the phrase.
        """
        mean = max(float(np.sum(zero_shot * self.mean)), 1.0)
        return Calibration(slope=1.4, intercept=-3.2 - 1.4 * mean, threshold=2.0 + mean)


@dataclass(frozen=True)
class OwnWords:
    """From an item's words to the row that they lead one to expect, less the mean row."""

    spellings: list[list[str]]
    matrix: Floats

    def expected(self, term_matrix: sparse.csr_matrix) -> Floats:
        return np.asarray(_normalised(term_matrix) @ self.matrix)


@dataclass(frozen=True)
class Preprocessing:
    projection: Projection | feature_sets.FeatureSets
    zero_shot_head: ZeroShotHead | None = None
    own_words: OwnWords | None = None
    relations: Relations | None = None
    profile: Floats | None = None  # of the raw features

    @property
    def dimensions(self) -> int:
        return int(self.projection.blocks[-1])

    @property
    def digest(self) -> str:
        """Equal for equal preprocessing."""
        return hashlib.sha256(b"".join(np.asarray(one).tobytes() for one in self.to_arrays().values())).hexdigest()[:20]

    def apply(self, raw: Floats) -> Floats:
        """The projected features that detectors weigh: the projection, any zero-shot embedding, and any relations."""
        parts = [self.projection.apply(raw)]
        if self.zero_shot_head:
            parts.append(self.zero_shot_head.embeddings(raw, self.projection.edges))
        if self.relations:
            parts.append(self.relations.apply(raw))
        return np.hstack(parts) if parts[1:] else parts[0]

    def zero_shot(self, embeddings: Floats, text_embeddings: TextEmbeddings | None) -> dict[str, ZeroShot]:
        """Of each concept, from the negative sample's `embeddings`."""
        if not (self.zero_shot_head and text_embeddings):
            return {}
        head, words = self.zero_shot_head, text_embeddings.reference_words.vectors
        names = head.zero_shot(np.array([*text_embeddings.concepts.values()]))
        embeddings = embeddings[:, : names.shape[1]]
        if len(head.feature_sets) > 1:
            names = by_feature_set(embeddings, names, np.diff(self.projection.edges)[head.feature_sets])
        return dict(zip(text_embeddings.concepts, fit_zero_shot(embeddings, names, head.zero_shot(words)), strict=True))

    def related(self, concept: str) -> int | None:
        """Its column among the relations, counted from the end of a row."""
        names = self.relations.concepts if self.relations else []
        return names.index(concept) - len(names) if concept in names else None

    def to_arrays(self) -> dict[str, Any]:
        arrays = feature_sets.to_arrays(self.projection, "projection") | (
            self.relations.to_arrays() if self.relations else {}
        )
        if self.profile is not None:
            arrays["profile"] = self.profile
        if self.zero_shot_head:
            head = self.zero_shot_head
            arrays |= {"meaning_kind": head.feature_sets, "meaning_centre": head.centre, "meaning_scale": head.scale}
            arrays["meaning_mean"] = head.mean
        if self.own_words:
            listed = "\n".join(map(" ".join, self.own_words.spellings)).encode()
            arrays |= {"words": np.frombuffer(listed, np.uint8), "words_matrix": self.own_words.matrix}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Preprocessing":
        zero_shot_head = own_words = None
        if "meaning_kind" in arrays:
            sets, mean = np.ravel(arrays["meaning_kind"]).tolist(), arrays.get("meaning_mean", 0.0)
            zero_shot_head = ZeroShotHead(sets, arrays["meaning_centre"], arrays["meaning_scale"], mean)
        if "words" in arrays:
            spellings = [line.split(" ") for line in arrays["words"].tobytes().decode().split("\n")]
            own_words = OwnWords(spellings, arrays["words_matrix"])
        relations = Relations.from_arrays(arrays) if "relations_means" in arrays else None
        return cls(
            feature_sets.from_arrays(arrays, "projection"), zero_shot_head, own_words, relations, arrays.get("profile")
        )


def fit_preprocessing(
    sample: Floats,
    widths: Sequence[int],
    words: Words | None,
    reference_words: ReferenceWords | None,
    matches: Matches | None,
    settings: TrainSettings,
    seed: int,
) -> tuple[Preprocessing, Floats]:
    """Returns the sample's rows too, in which no item's own labels have a part.

    `matches` may cover only the first items. If their relations are kept, only those items' rows are returned.
    """
    # Embeddings that were trained on text need no stretching toward words.
    term_matrix = words.term_matrix if words and not reference_words else None
    kept = _without_crowds(sample)
    words_kept = None if term_matrix is None else term_matrix[kept]
    projection = feature_sets.fit_feature_sets(sample[kept], words_kept, widths, settings.dimensions, seed)
    head = ZeroShotHead.fit(sample, projection.edges, reference_words) if reference_words else None
    preprocessing = Preprocessing(projection, head, profile=profile(sample, widths))
    rows, paced = preprocessing.apply(sample), settings.method == "well"
    first = slice(matches.of_items.shape[0] if matches else 0)
    if matches and (
        found := fit_relations(sample[first], widths, rows[first, : preprocessing.dimensions], matches, paced, seed)
    ):
        preprocessing, rows = replace(preprocessing, relations=found[0]), np.hstack([rows[first], found[1]])
        words = words and words._replace(term_matrix=words.term_matrix[first])
    return replace(preprocessing, own_words=_own_words(words, rows) if words and words.spellings else None), rows


def _without_crowds(sample: Floats) -> Ints | slice:
    """Many copies of one picture would pull the centre and the axes toward it. Some columns are enough to find them."""
    rows = np.nan_to_num(np.asarray(sample[:, :: 1 + sample.shape[1] // _COMPARED_COLUMNS], np.float32))
    rows -= rows.mean(axis=0)
    counting = uploads.evenly(uploads.shares(rows, uploads.near_copy_distance(rows)))
    return slice(None) if counting.all() or 10 * counting.sum() < len(rows) else np.flatnonzero(counting)


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.sum(values**2) / max(values.size, 1))) or 1.0


def _own_words(words: Words, rows: Floats) -> OwnWords:
    term_matrix = _normalised(words.term_matrix[:, :MOST_WORDS])
    gram = (term_matrix.T @ term_matrix).toarray() + WORD_RIDGE * np.eye(term_matrix.shape[1], dtype=np.float32)
    moments = term_matrix.T @ rows - np.outer(np.asarray(term_matrix.sum(axis=0)), rows.mean(axis=0))
    return OwnWords(words.spellings[:MOST_WORDS], linalg.cho_solve(linalg.cho_factor(gram), moments).astype(np.float32))


def _normalised(term_matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """A word says less of an item that has many."""
    return sparse.diags(np.maximum(term_matrix.getnnz(axis=1), 1).astype(np.float32) ** -0.5) @ term_matrix


class ConceptContext(NamedTuple):
    """What the preprocessing and the whole collection say of one concept."""

    matches: int
    has_enough: bool = True  # labels to learn from; else the zero-shot detector alone serves
    zero_shot: ZeroShot | None = None
    related: int | None = None  # from `Preprocessing.related`
    c: float | None = None  # that its earlier detector began with
