"""Splits the log odds that `decide` gives into what each kind of evidence adds.

The split starts from an average item without text, and puts the item's own evidence in, one kind after another. For a
linear detector the order does not matter. In a group, the other members stay as they are for the average item. What
then remains up to `decide`'s result is the work of other concepts: a group's rivals, or a parent's children.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.groups import Group, Lines, log_odds
from well_spark.learning.preprocessing.projection import Projection
from well_spark.model.decisions import Decisions, Items, decide
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import halved
from well_spark.text.concepts import name_key

PARTS = ("base", "pictures", "motion", "sound", "text", "other_concepts", "human_labels")
_MODALITIES = ("features", "motion", "sound")  # as `FeatureSet.column` names the parts after the base
_VALUES_AT_ONCE = 2**22


class Contributions(NamedTuple):
    decisions: Decisions  # of the pairs, in their order
    parts: Floats  # pairs by PARTS, in log odds. A human label adds an infinite amount, since it settles the matter


def contributions(detectors: Detectors, items: Items, item: Ints, concept: Ints) -> Contributions:
    """Explains some distinct pairs, which are given by their items' places in the batch and their concepts' columns."""
    width, evidence = len(detectors.bias), _Evidence(detectors)
    places = item * width + concept
    found = decide(detectors, items).tags(lambda some: np.isin(some.pairs.item * width + some.pairs.concept, places))
    order = np.argsort(found.pairs.item * width + found.pairs.concept)[np.argsort(np.argsort(places))]
    found = replace(found, some=found.pairs.part(order))
    batch, steps = found.batch, np.zeros((len(places), len(PARTS) - 2))
    named = np.zeros((len(items.rows.sizes), width), bool)
    named.ravel()[batch.named] = True
    for at in np.unique(item):
        own, rows = item == at, items.rows.take(np.array([at])).rows
        expected = None if batch.expected is None else batch.expected[at]
        steps[own] = evidence.steps(_Item(rows, named[at], batch.has_words[at], expected), concept[own])
    steps = np.column_stack([steps, found.log_odds])
    by_people = np.array([-np.inf, np.inf, 0])[found.human_labels]
    return Contributions(found, np.column_stack([np.diff(steps, prepend=0), by_people]))


class _Item(NamedTuple):
    rows: Floats  # one for each segment
    named: Bools  # for each concept, whether the item's text names it
    has_words: bool
    expected: Floats | None  # the row that its words lead one to expect


@dataclass(frozen=True)
class _Evidence:
    detectors: Detectors

    def steps(self, item: _Item, columns: Ints) -> Floats:
        """Each concept's log odds for the average item, and then after each modality and after the text."""
        detectors, records = self.detectors, [self.detectors.catalogue.concepts[at] for at in columns]
        weights, peaks = detectors.weights[columns], np.array([one.peak or 0 for one in records])
        named, unnamed = detectors.mentions[:, columns]
        text = np.where(item.named[columns], named, unnamed * item.has_words)
        text += 0 if item.expected is None else weights @ item.expected
        slopes, intercepts, _ = detectors.curves[:, columns, None]
        steps = slopes * self._scores(item.rows, Lines(weights, detectors.bias[columns]), peaks, text) + intercepts
        for name in {one.group for one in records if one.group is not None}:
            (group, members), asked = self._groups[name], np.array([one.group == name for one in records])
            text = group.with_text(np.zeros(1), item.named[None, members], np.array([item.has_words]))[0]
            scores = self._scores(item.rows, group.lines, group.peaks, text)
            places = np.nonzero(columns[asked, None] == members)[1]
            parts = np.array_split(places, 1 + len(places) * scores.size // _VALUES_AT_ONCE)
            steps[asked] = np.vstack([_beside_average_rivals(scores, some) for some in parts])
        return steps

    def _scores(self, rows: Floats, lines: Lines, peaks: Floats, text: Floats) -> Floats:
        """The steps of linear scores. A video's best segment counts for the share `peaks`, as in `bags.of_items`."""
        moved = rows - self._average
        moved = np.array([(moved * (self._modalities == at)) @ lines.weights.T for at in range(len(_MODALITIES))])
        best = np.take_along_axis(moved, lines.of(rows).argmax(axis=0)[None, None], 1)[:, 0]
        added = peaks * best + (1 - peaks) * moved.mean(axis=1)
        return np.column_stack([lines.of(self._average), *added, text]).cumsum(axis=1, dtype=np.float64)

    @cached_property
    def _modalities(self) -> Ints:
        """The modality of each projected column."""
        detectors, head = self.detectors, self.detectors.zero_shot_head
        kinds, blocks = detectors.catalogue.features.kinds, detectors.projection.blocks
        of_sets = np.array([_MODALITIES.index(one.column) for one in kinds])
        # A projection that covers several feature sets counts for the first, and so do the relations.
        parts = [np.repeat(of_sets[: len(blocks) - 1], np.diff(blocks))]
        parts += [np.full(kinds[at].width, of_sets[at]) for at in (head.feature_sets if head else ())]
        found = np.concatenate(parts)
        return np.pad(found, (0, detectors.weights.shape[1] - len(found)), constant_values=of_sets[0])

    @cached_property
    def _average(self) -> Floats:
        """The average item's projected row. A feature set that an item lacks has these values, and so adds nothing."""
        detectors = self.detectors
        parts = [np.zeros(detectors.preprocessing.dimensions)]
        if head := detectors.zero_shot_head:
            parts.append(np.broadcast_to(head.mean, head.centre.shape))
        if relations := detectors.relations:
            zeros = np.zeros(relations.means.shape[1], np.float32)
            to_centre = Projection(np.array([0, 1]), np.array([False]), zeros[None], zeros, zeros)
            parts.append(replace(relations, projection=to_centre).apply(np.zeros((1, 1)))[0])
        row = np.concatenate(parts)
        return (halved(row) if detectors.catalogue.rounds else row).astype(np.float32)

    @cached_property
    def _groups(self) -> dict[str, tuple[Group, Ints]]:
        """Each group by its name, with its members' columns."""
        detectors = self.detectors
        return {
            name: (group, np.array([detectors.columns[name_key(one)] for one in group.concepts]))
            for name, group in zip(detectors.catalogue.groups, detectors.groups, strict=True)
        }


def _beside_average_rivals(scores: Floats, members: Ints) -> Floats:
    """From the steps of a group's lines to those of some members' log odds. Only a member's own two lines move."""
    is_own = np.arange(len(scores)) % (len(scores) // 2) == members[:, None, None]
    lines = np.where(is_own, scores.T, scores[:, 0])
    found = log_odds(lines.reshape(-1, len(scores))).reshape(*lines.shape[:2], len(scores) // 2)
    return found[np.arange(len(members)), :, members]
