"""The sample of the training items that the preprocessing learns from, and every detector takes its negatives from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.label_model import uploads
from well_spark.learning.preprocessing import relations
from well_spark.learning.preprocessing.feature_sets import projected_widths
from well_spark.learning.preprocessing.projection import FULL_TEXT, SAMPLE_VALUES, folds_of
from well_spark.learning.preprocessing.step import Preprocessing, ReferenceWords, Words, fit_preprocessing
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags, by_item, means

MOST_ITEMS = 2_000_000  # their ids pass through the driver
FEWEST_SEGMENTS, MOST_SEGMENTS = 16, 1024  # that a long video is trained on, as memory allows
SAMPLED_SEGMENTS = 4  # at least, of a video in the preprocessing

Transform = Callable[[Floats], Floats]


@dataclass(frozen=True)
class NegativeSample:
    rows: Floats  # projected
    embeddings: Floats  # the rest of what `Preprocessing.apply` gives, which may be no columns
    absence: Floats  # how far an item counts as a negative for a concept that it has no label for
    starts: Ints  # as in `Bags`
    spans: Floats
    blocks: Ints  # the columns of `rows` where feature sets begin and end
    population: int  # the training items that it was drawn from
    refits: Floats = field(default_factory=lambda: np.zeros((0, 0, 0), np.float32))  # as in `Projection`, if any
    folds: Ints = field(default_factory=lambda: np.zeros(0, np.int8))  # then the one that each item was in
    near_copy: Floats = field(
        default_factory=lambda: np.zeros(1)
    )  # the squared distance within which items are near copies

    ARRAYS = ("rows", "embeddings", "absence", "starts", "spans", "blocks", "refits", "folds", "near_copy")

    @classmethod
    def mapped(cls, files: Sequence[Any], population: int) -> "NegativeSample":
        """From a saved copy of the first of `arrays`, which all processes of a host then share."""
        arrays = (np.asarray(np.load(file, mmap_mode="r")) for file in files)
        return cls(**dict(zip(cls.ARRAYS, arrays, strict=False)), population=population)

    @property
    def width(self) -> int:
        return self.rows.shape[1] + self.embeddings.shape[1]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.ARRAYS]

    def scored(self, weights: Floats, bias: float, peak: float | None) -> tuple[Floats, Floats]:
        """Each item's projected row and its score."""
        own, rest = np.split(weights, [self.rows.shape[1]])
        return by_item(self.rows, self.rows @ own + self.embeddings @ rest + bias, self.starts, peak)

    def take(self, places: Ints) -> Bags:
        own, rest = (Bags(part, self.starts, self.spans).take(places) for part in (self.rows, self.embeddings))
        return own._replace(rows=np.hstack([own.rows, rest.rows]))


class Budget(NamedTuple):
    items: int  # in the negative sample, at most
    segments: int  # of one item, at most


class Drawn(Protocol):
    """The training items in a seeded order, wherever they lie."""

    def rows(self, start: int, stop: int, segments: int, transform: Transform) -> Bags: ...

    def words(self, count: int) -> Words | None: ...

    def matches(self, count: int) -> relations.Matches | None: ...


def budget_of(
    settings: TrainSettings,
    widths: Sequence[int],
    reference_words: ReferenceWords | None,
    population: int,
    segments: float,
) -> Budget:
    """`segments` is their mean number in an item, or 0 where items are no timelines."""
    width = sum(projected_widths(widths, settings.dimensions)) + (
        reference_words.vectors.shape[1] if reference_words else 0
    )
    rows = min(MOST_ITEMS, settings.background_mb * 2**20 / (4 * width))
    most = int(np.clip(rows / population, FEWEST_SEGMENTS, MOST_SEGMENTS)) if segments else 1
    return Budget(max(2, int(rows / np.clip(segments, 1, most))), most)


def draw_negative_sample(
    drawn: Drawn,
    absence: Floats,
    population: int,
    widths: Sequence[int],
    budget: Budget,
    reference_words: ReferenceWords | None,
    settings: TrainSettings,
    seed: int,
) -> tuple[Preprocessing, NegativeSample]:
    """`absence` has an entry for each of the first items, up to the budget. The negative sample may hold fewer."""
    room, count = max(2, SAMPLE_VALUES // sum(widths)), len(absence)
    each = min(budget.segments, max(SAMPLED_SEGMENTS, room // count))
    head = min(count, max(2, room // each))
    sample, words = drawn.rows(0, head, each, np.asarray), drawn.words(head)
    if words and sample.is_timed:
        words = words._replace(term_matrix=words.term_matrix[np.repeat(np.arange(head), sample.sizes)])
    plentiful = settings.relations and head >= relations.FEWEST_ITEMS and not sample.is_timed
    matches = drawn.matches(min(head, relations.MOST_ITEMS)) if plentiful else None
    preprocessing, rows = fit_preprocessing(sample.rows, widths, words, reference_words, matches, settings, seed)
    folds = folds_of(len(sample.rows))[np.cumsum(sample.sizes) - 1].astype(np.int8)
    if preprocessing.relations:
        head = len(rows)
        count = min(count, max(head, int(settings.background_mb * 2**20 / rows[0].nbytes)))
    parts, done = ([sample._replace(rows=rows)], head) if each == budget.segments else ([], 0)
    del sample
    whole = Bags.joined(
        [*parts, *([drawn.rows(done, count, budget.segments, preprocessing.apply)] if done < count else [])]
    )
    own, rest = map(np.ascontiguousarray, np.hsplit(whole.rows, [preprocessing.dimensions]))
    near_copy = uploads.near_copy_distance(items := means(own, whole.starts) if whole.is_timed else own)
    # Enough of a crowd of copies stay negatives to keep its picture from being tagged.
    absence = (absence[:count] * uploads.evenly(10 * uploads.shares(items, near_copy))).astype(np.float32)
    negative_sample = NegativeSample(
        own, rest, absence, whole.starts, whole.spans, preprocessing.projection.blocks, population
    )
    negative_sample = replace(negative_sample, near_copy=np.array([near_copy]))
    if (refits := preprocessing.projection.refits) is None:
        return preprocessing, negative_sample
    # An item that the projection has not learned from may stand in any fold.
    return preprocessing, replace(negative_sample, refits=refits, folds=np.resize(folds, len(absence)))


def commonest(counts: dict[str, int]) -> list[str]:
    """The concepts to relate, from their direct matches in the sample; none if they are too few."""
    enough = sorted((-count, name) for name, count in counts.items() if count >= relations.FEWEST_MATCHES)
    return [name for _, name in enough[: relations.MOST_CONCEPTS] if len(enough) >= relations.FEWEST_CONCEPTS]


def absence_of(word_counts: Ints) -> Floats:
    """The more an uploader wrote, the more it means that a concept is not named. No text means next to nothing."""
    weights = np.sqrt(np.minimum(word_counts, FULL_TEXT)).clip(min=0.1)
    return (weights / weights.mean()).astype(np.float32)
