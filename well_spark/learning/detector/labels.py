"""Which of a concept's labels it learns from. In one process and on Spark, they are selected here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.settings import TrainSettings

FEWEST_EXAMPLES = 3  # human labels that say yes, which are enough to train a concept


class Mentions(NamedTuple):
    times: Sequence[float]  # at which a concept is spoken of
    is_all: bool  # no other text names it, so the label says nothing of the rest of the video


class Labels(NamedTuple):
    """What is known of one concept: an entry for each item that has a web label, a trusted label or both."""

    item: Ints
    confidence: Floats  # the match score; 0 without a web label
    trusted: Ints  # 1, -1, or 0 without a trusted label
    expansion: Ints  # 0, or the number of the related term that matched
    field: Ints | None = None  # the number of the text field that counted most
    mentions: np.ndarray | None = None  # for each entry, its `Mentions` or None
    text: Ints | None = None  # a hash of the item's text, or 0
    uploader: Ints | None = None  # likewise

    def part(self, entries: np.ndarray) -> "Labels":
        return Labels._make(None if column is None else column[entries] for column in self)


def why_untrainable(
    labels: int, confirmed: int, refuted: int, masked: int, negative_sample: NegativeSample, least: int
) -> str | None:
    """People have `confirmed` or `refuted` some of the `labels`. The `masked` ones are not available as negatives."""
    if labels - refuted < least and confirmed < FEWEST_EXAMPLES:
        return (
            f"{labels - refuted} matches among the training items that have features, and `train.min_matches` is "
            f"{least}. Add aliases or data, or label {FEWEST_EXAMPLES} examples."
        )
    if len(negative_sample.absence) - masked + refuted < least:
        return f"fewer than {least} training items do not match it. Add items that show other things."
    return None


def most_labels(settings: TrainSettings, negative_sample: NegativeSample) -> int:
    """Segments count against the cap, unless the negative sample holds them all anyway."""
    if len(negative_sample.absence) == negative_sample.population:
        return settings.max_matches
    return max(1, settings.max_matches * len(negative_sample.absence) // len(negative_sample.rows))


def best_labels(confidence: Floats, trusted: Ints, is_expansion: Bools, ties: np.ndarray, most: int) -> Ints:
    """The entries to keep: human labels, then direct matches, then expansions, each by confidence and `ties`."""
    return np.sort(np.lexsort((ties, -confidence, is_expansion, trusted == 0))[:most])
