"""Says why items got their tags or did not: the parts of their log odds, their terms, and similar training items."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import rows_in
from well_spark.dataframes.scoring import items_in
from well_spark.learning.arrays import Bools, Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.video import bags
from well_spark.model.contributions import PARTS, contributions
from well_spark.model.detectors import Detectors
from well_spark.stages.match.items import captions
from well_spark.stages.match.labels import LABELS
from well_spark.stages.score.items import look_up_items
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table
from well_spark.text.concepts import name_key
from well_spark.text.terms import EXPANSIONS

Pair = tuple[str, int]  # an id and a detector's column
Explanation = dict[str, Any]
SIMILAR = 5
_MATCH = ("term", "field", "matcher")
_SIMILARITIES_AT_ONCE = 2**24


class TrainingItems(NamedTuple):
    """Those of the negative sample, whose size is bounded."""

    ids: pa.Array
    rows: Floats  # projected. A video is the mean of its segments
    lengths: Floats
    is_gone: Bools

    @classmethod
    def of(cls, job: Job, gone: pa.Array) -> "TrainingItems | None":
        """There are none where the detectors were trained elsewhere, or on another sample than the stored one."""
        if not (job.has(NEGATIVE_SAMPLE) and job.has(DETECTORS)):
            return None
        if job.manifest(DETECTORS).needs.get(NEGATIVE_SAMPLE.name) not in (None, job.manifest(NEGATIVE_SAMPLE).key):
            return None
        sample = load_sample(job)
        rows, starts = sample.negative_sample.rows, sample.negative_sample.starts
        rows, is_gone = bags.means(rows, starts) if len(starts) else rows, np.array(pc.is_in(sample.ids, gone))
        is_gone[sample.stale] = True
        return cls(sample.ids, rows, np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-9), is_gone)

    def directions(self, items: bags.Bags) -> Floats:
        return unit(bags.means(items.rows[:, : self.rows.shape[1]], bags.starts_of(items.sizes)))

    def most_like(self, directions: Mapping[str, Floats]) -> dict[str, list[tuple[str, float]]]:
        """Returns each item's nearest other items, with their cosines."""
        ids, rows = [*directions], np.array([*directions.values()])
        found, count, step = {}, min(SIMILAR + 1, len(self.ids)), max(1, _SIMILARITIES_AT_ONCE // len(self.ids))
        for start in range(0, len(rows), step):
            cosines = np.where(self.is_gone, -np.inf, rows[start : start + step] @ self.rows.T / self.lengths)
            for item, own in zip(ids[start : start + step], cosines, strict=True):
                best = np.argpartition(-own, count - 1)[:count]
                near = zip(self.ids.take(best).to_pylist(), own[best].tolist(), strict=True)
                others = [(other, cosine) for other, cosine in near if other != item and math.isfinite(cosine)]
                found[item] = sorted(others, key=lambda one: (-one[1], one[0]))[:SIMILAR]
        return found


def explanations(
    job: Job,
    pairs: Collection[Pair],
    detectors: Detectors,
    human_labels: StoragePath | None,
    training: TrainingItems | None = None,
) -> dict[Pair, Explanation]:
    """Explains any number of pairs in one pass, as dicts that JSON can hold. Pairs of unknown items are left out.

    Each has the columns of `Results.explain`. Where a human label decides, `log_odds` and `human_labels` are None in
    place of an infinity, and `is_tag` is its answer. `similar` is empty without the `training` items.
    """
    columns_of, names = defaultdict[str, set[int]](set), detectors.concepts
    for item, column in pairs:
        columns_of[item].add(column)
    found, directions = dict[Pair, Explanation](), dict[str, Floats]()
    batches = look_up_items(job, detectors, human_labels, pa.array([*columns_of], pa.string())) if pairs else iter(())
    for items in items_in(detectors, batches):
        ids, matches = items.id.to_pylist(), [] if items.matches is None else items.matches.to_pylist()
        terms = {item: _best_matches(own or []) for item, own in zip(ids, matches, strict=False)}
        places = [(at, column) for at, item in enumerate(ids) for column in sorted(columns_of[item])]
        decided, parts = contributions(detectors, items, *np.transpose(places))
        numbers = np.column_stack([decided.probability_with_text, parts.sum(axis=1), parts]).round(6) + 0.0
        for (at, column), is_tag, (probability, *odds) in zip(places, decided.is_tag, numbers.tolist(), strict=True):
            match = terms.get(ids[at], {}).get(name_key(names[column]), {})
            found[ids[at], column] = {
                "concept": names[column],
                "probability": probability,
                "is_tag": bool(is_tag),
                **{
                    key: one if math.isfinite(one) else None
                    for key, one in zip(("log_odds", *PARTS), odds, strict=True)
                },
                **{key: match.get(key) for key in _MATCH},
                "similar": [],
            }
        directions |= zip(ids, training.directions(items.rows), strict=True) if training else ()
    if training and directions:
        _add_similar(job, found, training.most_like(directions), human_labels)
    return found


def _best_matches(matches: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """By each concept's `name_key`. A term of its own comes before an expansion term."""
    ranked = sorted(matches, key=lambda one: (one["matcher"] not in EXPANSIONS, one["score"]))
    return {name_key(one["concept"]): one for one in ranked if one["score"] > 0}


def _add_similar(
    job: Job,
    found: Mapping[Pair, Explanation],
    nearest: Mapping[str, Sequence[tuple[str, float]]],
    human_labels: StoragePath | None,
) -> None:
    """A similar item `is_labelled` if it has a web label or a yes for the concept, and no person has refuted that."""
    ids = pa.array({other for own in nearest.values() for other, _ in own}, pa.string())
    tables = [Table(job.folder(LABELS), ["id", "concept"])] if job.has(LABELS) else []
    tables += [Table(human_labels, ["id", "concept", "label"])] if human_labels else []
    labels = defaultdict[tuple[str, str], bool](lambda: True)
    for row in (row for table in tables for row in rows_in(table.take(iter, ids))):
        labels[row["id"], name_key(row["concept"])] &= row.get("label", True)
    titles = {item: own["title"] or own["text"] for item, own in captions(job, ids).items()}
    for (item, _), one in found.items():
        key = name_key(one["concept"])
        one["similar"] = [
            {"id": other, "similarity": round(cosine, 4), "title": titles.get(other)}
            | {"is_labelled": labels.get((other, key), False)}
            for other, cosine in nearest[item]
            if cosine > 0  # in a small collection, even the nearest may be unlike it
        ]
