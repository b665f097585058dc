"""Which concepts can be trained, which labels they keep, and how they are packed into blocks of about equal cost."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.core.errors import none_trainable
from well_spark.learning.detector.labels import best_labels, most_labels, why_untrainable
from well_spark.learning.settings import TrainSettings
from well_spark.training.sample import Sample

MOST_CONCEPTS = 64  # in a block, unless that would make more waves
MOST_WAVES = 32  # each reads all blocks' labels to find its own
LABEL_BYTES = 100


class LabelCounts(NamedTuple):
    """One concept's labels, in numbers."""

    concept: str
    labels: int = 0
    matches: int = 0  # training items with features and a web label
    masked: int = 0  # labelled items of the negative sample, which are no negatives for this concept
    confirmed: int = 0  # human labels that say yes
    refuted: int = 0  # and that say no
    digest: int = 0  # of all labels' stamps
    inner_digest: int = 0  # of the stamps of the human labels, and of the labels within the negative sample
    kept: int = 0  # at most `train.max_matches`
    has_enough: bool = True  # labels to learn from

    def block_bytes(self, width: int) -> int:
        return self.outside * 4 * width + (self.kept + self.masked) * LABEL_BYTES

    @property
    def outside(self) -> int:
        """A bound on the kept labels whose items are not in the negative sample."""
        return min(self.labels - self.masked, self.kept)


def trainable_concepts(
    names: Sequence[str], totals: Sequence[LabelCounts], sample: Sample, settings: TrainSettings
) -> tuple[list[LabelCounts], dict[str, str]]:
    """The concepts that get a detector, and why each other one does not."""
    found, trainable, skipped = {one.concept: one for one in totals}, [], {}
    for one in (found.get(name, LabelCounts(name)) for name in names):
        reason = why_untrainable(
            one.labels, one.confirmed, one.refuted, one.masked, sample.negative_sample, settings.min_matches
        )
        if reason and sample.preprocessing.zero_shot_head is None:
            skipped[one.concept] = reason
        else:
            kept = min(one.labels, most_labels(settings, sample.negative_sample))
            trainable.append(one._replace(kept=kept, has_enough=not reason))
    if not trainable:
        raise none_trainable(skipped)
    return trainable, skipped


def best_of_each(most: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Keeps the `most` best labels of each concept. They come sorted by concept, and are never held whole."""
    runs = (
        (name, batch.slice(end - count, count))
        for batch in batches
        for names, counts in [[part.to_pylist() for part in pc.value_counts(batch["concept"]).flatten()]]
        for name, count, end in zip(names, counts, np.cumsum(counts), strict=True)
    )
    for _, own in groupby(runs, lambda run: run[0]):
        held: list[pa.RecordBatch] = []
        for _, run in own:
            some = pa.Table.from_batches([*held, run])
            confidence, trusted, ties = (np.asarray(some[name]) for name in ("confidence", "trusted", "tie"))
            held = some.take(
                best_labels(confidence, trusted, np.asarray(some["expansion"].is_valid()), ties, most)
            ).to_batches()
        yield from held


def pack_blocks(
    concepts: Sequence[LabelCounts],
    sample: Sample,
    settings: TrainSettings,
    slots: int,
    most_concepts: int = MOST_CONCEPTS,
) -> list[list[str]]:
    """The costliest concept goes first, each to the cheapest block. Whole waves of blocks keep all `slots` busy."""
    negatives, budget = len(sample.negative_sample.rows), settings.block_mb * 2**20
    width = math.ceil(sample.negative_sample.width * negatives / len(sample.ids))  # of an item with its segments
    needed = max(
        min(len(concepts) / most_concepts, MOST_WAVES * slots),
        sum(one.block_bytes(width) for one in concepts) / budget,
    )
    blocks: list[list[str]] = [[] for _ in range(math.ceil(needed / slots) * slots)]
    loads = [(0, 0, at) for at in range(len(blocks))]  # cost, bytes, block
    for one in sorted(concepts, key=lambda one: -one.kept):
        size = one.block_bytes(width)
        if loads[0][1] and loads[0][1] + size > budget:
            heapq.heappush(loads, (0, 0, len(blocks)))
            blocks.append([])
        cost, held, at = loads[0]
        heapq.heapreplace(loads, (cost + negatives + one.kept, held + size, at))
        blocks[at].append(one.concept)
    return [block for block in blocks if block]
