"""The last step of training: one label model gives all detectors their curves, and they form their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from well_spark.core.provenance import Provenance
from well_spark.learning import groups
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.detector.labels import Labels
from well_spark.learning.groups import Group, Lines
from well_spark.learning.label_model import model as label_model
from well_spark.learning.label_model.curve import NEVER, Calibration
from well_spark.learning.label_model.model import Model, Observed
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.preprocessing.step import Preprocessing, TextEmbeddings
from well_spark.learning.video import bags
from well_spark.learning.zero_shot import rivals
from well_spark.model.detectors import Catalogue, ConceptRecord, Detectors
from well_spark.text.names import descendants_of, parents_of

if TYPE_CHECKING:
    from well_spark.learning.detector.methods import Fitted

MOST_ITEMS = 16_384  # of the negative sample's, that this step looks at
_MOST_VALUES = 2**24


class Trained(NamedTuple):
    record: ConceptRecord
    weights: Floats
    bias: float
    places: Ints  # of its labelled items among the negative sample's first
    known: Ints  # what is known of each, as in `fit_group`
    observed: Observed

    @classmethod
    def of(
        cls, name: str, matches: int, labels: Labels, places: Ints, fitted: "Fitted", terms: Sequence[str] = ()
    ) -> "Trained":
        """`places` are those of the labels' items in the negative sample, or -1. `terms` are the expansions, from 1."""
        facts = {
            fact: getattr(fitted, fact) for fact in ("precision", "c", "first_c", "stopped_at", "prior_share", "peak")
        }
        matches -= int(np.sum((labels.expansion > 0) & (labels.trusted == 0) & (fitted.belief == 0)))  # not confirmed
        human_labels = int(np.count_nonzero(labels.trusted))
        sources = {
            "matches": matches and fitted.history,
            "trusted": human_labels,
            "meaning": fitted.prior_share,
            "relations": fitted.related,
        }
        facts |= {
            "rests_on": [source for source, counts in sources.items() if counts],
            "marks": human_labels,
            "group": None,
            "terms": sorted(terms[at - 1] for at in fitted.stand_ins) if terms else [],
        }
        facts |= fitted.calibration._asdict() | {"spread": fitted.observed.scale.spread}
        cases = [labels.trusted > 0, labels.trusted < 0, np.isin(labels.expansion, [0, *fitted.stand_ins])]
        known = np.select(cases, [groups.CONFIRMED, groups.REFUTED, groups.NAMED])
        known[fitted.bulk] = 0
        kept = (places >= 0) & (places < MOST_ITEMS) & (known != 0)
        record = ConceptRecord(name=name, matches=matches, **facts)
        return cls(record, fitted.weights, float(fitted.bias), places[kept], known[kept], fitted.observed)


def _set(record: ConceptRecord, *parts: NamedTuple) -> None:
    for fact, value in (pair for part in parts for pair in part._asdict().items()):
        setattr(record, fact, value)


def _allow_tags(records: Mapping[str, ConceptRecord], parents: Mapping[str, str]) -> None:
    """A parent whose own detector gives no tags is still tagged with its children, so it needs a threshold."""
    tagged = {name for name, record in records.items() if record.threshold < NEVER}
    for name, below in descendants_of(parents).items():
        if name not in tagged and tagged.intersection(below):
            records[name].threshold = (groups.SHOWS - records[name].intercept) / records[name].slope


@dataclass(frozen=True)
class Assembly:
    preprocessing: Preprocessing
    negative_sample: NegativeSample
    text_embeddings: TextEmbeddings | None
    group_of: Mapping[str, str | None]
    is_from_text: bool  # whether the labels were matched in it. Else nothing says what a mention is worth

    def detectors(
        self, trained: Sequence[Trained], skipped: dict[str, str], features: Provenance, method: str
    ) -> Detectors:
        """The records are changed in place."""
        records, weights, bias, _, _, observed = zip(*trained, strict=True)
        model, _ = label_model.after_answers(label_model.before_answers(observed), observed)
        stated = model._replace(gains=model.gains * self.is_from_text)
        members: dict[str, list[int]] = {}
        for at, (record, found) in enumerate(zip(records, label_model.conclude(stated, observed), strict=True)):
            _set(record, found.curve, found.estimate)
            record.named, record.unnamed = found.named, found.unnamed
            if (group := self.group_of.get(record.name)) is not None:
                members.setdefault(group, []).append(at)
        members = {name: own for name, own in members.items() if own[1:]}
        formed = [self._group(name, [trained[at] for at in own], model.of(own)) for name, own in members.items()]
        names = {name: group.concepts for name, group in zip(members, formed, strict=True)}
        by_name = {record.name: record for record in records}
        parents = parents_of([*by_name, *skipped], by_name)
        _allow_tags(by_name, parents)
        catalogue = Catalogue(
            method=method, features=features, concepts=list(records), skipped=skipped, groups=names, parents=parents
        )
        matrix, biases = np.array(weights, np.float32), np.array(bias, np.float32)
        return Detectors(catalogue, weights=matrix, bias=biases, groups=formed, **vars(self.preprocessing))

    @cached_property
    def _rows(self) -> Floats:
        """A video stands as the mean of its segments."""
        items = self.negative_sample.take(np.arange(min(len(self.negative_sample.absence), MOST_ITEMS)))
        return bags.means(items.rows, items.starts) if items.is_timed else items.rows

    def _group(self, name: str, members: Sequence[Trained], model: Model) -> Group:
        rows, records = self._rows[: _MOST_VALUES // len(members)], [one.record for one in members]
        known = np.zeros((MOST_ITEMS, len(members)), np.int8)
        for column, one in zip(known.T, members, strict=True):
            column[one.places] = one.known
        own = Lines(
            np.array([one.record.slope * one.weights for one in members]),
            np.array([one.record.slope * one.bias + one.record.intercept for one in members]),
        )
        known, has_tags = known[: len(rows)], np.array([one.threshold < NEVER for one in records])
        lines, mentions = groups.fit_group(
            rows, self.preprocessing.dimensions, own, self._fits(records), known, model, has_tags
        )
        peaks = np.tile(np.array([one.peak or 0 for one in records], np.float32), 2)
        group = Group([one.name for one in records], lines, mentions * self.is_from_text, peaks)
        log_odds = groups.log_odds(group.with_text(lines.of(rows), known == groups.NAMED, np.ones(len(rows), bool)))
        found = label_model.estimates_of_items(log_odds, groups.SHOWS, model, [one.observed for one in members])
        for record, estimate, is_tagged in zip(records, found, has_tags, strict=True):
            _set(record, Calibration(1.0, 0.0, groups.SHOWS if is_tagged else NEVER), estimate)
            record.group = name
        return group

    def _fits(self, records: Sequence[ConceptRecord]) -> Lines | None:
        """Of the members' names, which tell which of them are common. Not of names that examples have overruled."""
        if not (self.preprocessing.zero_shot_head and self.text_embeddings) or any(
            one.marks and not one.matches and one.prior_share < 0.2 for one in records
        ):
            return None
        names = rivals.SHARPNESS * self.preprocessing.zero_shot_head.zero_shot(
            np.array([self.text_embeddings.concepts[one.name] for one in records])
        )
        first = self.preprocessing.dimensions
        weights = np.pad(names, ((0, 0), (first, self._rows.shape[1] - first - names.shape[1])))
        return Lines(weights, -weights @ self._rows.mean(axis=0) / 2)
