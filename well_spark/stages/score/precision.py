"""Chooses the tags that an export keeps, so that they reach `export.precision`."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import Batches, rows_in
from well_spark.dataframes.scoring import items_in
from well_spark.inputs.trusted_file import Pair
from well_spark.learning.arrays import Bools, Ints
from well_spark.learning.label_model.cut import EDGES, FEWEST_ANSWERS, Answers, Cut, bin_of, choose_cut
from well_spark.model.decisions import Decisions, decide
from well_spark.model.detectors import Detectors
from well_spark.stages.score.items import take_items
from well_spark.stages.score.spot_checks import JUDGED_CHECKS, Draw
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table
from well_spark.text.concepts import name_key

_CONFIRMED = len(EDGES)  # the column of counts after the last bin
_ADVICE = (
    "Answer the first open spot checks in their order, with `well-spark review` or from `spot_checks/` in `trusted`, "
    "and export again."
)


def find_cut(job: Job, detectors: Detectors, human_labels: StoragePath | None) -> tuple[Cut | None, str | None]:
    """Returns the cut and a statement of the precision that it reaches; or neither, without `export.precision`."""
    if not (target := job.config.export.precision):
        return None, None
    draw, judged = Draw.of(job), job.read(JUDGED_CHECKS)
    labels = _labels_on(human_labels, [check.id for check in draw.checks]) if human_labels and draw.checks else {}
    sample, gaps = draw.by_people(labels)
    judged_sample = {
        pair for pair in draw.with_judge(labels, judged) if pair in judged and judged[pair].label is not None
    }
    pairs = sorted({*sample, *judged_sample})
    concept = np.array([detectors.columns[key] for _, key in pairs], np.int64)
    counts, bin_of_pair = np.zeros((len(detectors.bias), _CONFIRMED + 1), np.int64), np.full(len(pairs), -1)
    ids = pa.array([item for item, _ in pairs], pa.string())
    for batch in take_items(job, detectors, human_labels, partial(_count_tags, detectors, ids, concept), job.scratch):
        column, bins, count, number = map(np.asarray, batch.columns)
        np.add.at(counts, (column, bins), count)
        bin_of_pair[number[number >= 0]] = bins[number >= 0]

    def answers(given: Mapping[Pair, float], dtype: type) -> Answers:
        at = [number for number, pair in enumerate(pairs) if pair in given and bin_of_pair[number] >= 0]
        return Answers(concept[at], bin_of_pair[at], np.array([given[pairs[number]] for number in at], dtype))

    by_people = answers({pair: labels[pair] for pair in sample}, bool)
    by_judge = answers({pair: judged[pair].says for pair in judged_sample.difference(sample)}, float)
    opinions = by_judge if len(by_judge.says) else None
    cut = choose_cut(counts[:, :-1], int(counts[:, -1].sum()), by_people, target, job.config.seed, opinions)
    # Where none of a concept's tags fell short, the cut only marks its worst tag. Its moments may lie lower.
    has_lower = (counts[:, :-1] * (np.arange(len(EDGES)) < cut.first_bin[:, None])).any(axis=1)
    cut = cut._replace(first_bin=np.where(has_lower, cut.first_bin, cut.first_bin.clip(max=bin_of(logit(target)))))
    for child, ancestors in detectors.family.above.items() if detectors.family else ():  # none without its parent
        line = [detectors.columns[key] for key in (child, *ancestors)]
        cut.first_bin[line[0]] = cut.first_bin[line].max()
    is_above = np.arange(len(EDGES)) >= cut.first_bin[:, None]
    only_confirmed = counts[:, :-1].any() and not counts[:, :-1][is_above].any()  # their 100% would say nothing
    stated = cut._replace(precision=None) if only_confirmed else cut
    return cut, describe_precision(stated, gaps, next((one.model for one in judged.values()), None))


def _labels_on(human_labels: StoragePath, ids: Sequence[str]) -> dict[Pair, bool]:
    """Returns the human labels of these items. Where two disagree, the no wins."""
    labels: dict[Pair, bool] = {}
    for row in rows_in(Table(human_labels, ["id", "concept", "label"]).take(iter, pa.array({*ids}, pa.string()))):
        pair = row["id"], name_key(row["concept"])
        labels[pair] = row["label"] and labels.get(pair, True)
    return labels


def _count_tags(detectors: Detectors, ids: pa.Array, columns: Ints, batches: Batches) -> Batches:
    """Counts the tags in each concept and bin of log odds.

    It also yields the bin of each pair of `ids` and `columns` that is a tag, with that pair's `number` and a count of
    0.
    """
    counts = np.zeros((width := len(detectors.bias), _CONFIRMED + 1), np.int64)
    for items in items_in(detectors, batches):
        found = decide(detectors, items).tags(lambda some: some.is_tag | (some.human_labels == 0))
        concept, bins, human_labels = found.pairs.concept, bin_of(found.log_odds), found.human_labels
        np.add.at(counts, (concept, np.where(human_labels == 1, _CONFIRMED, bins)), human_labels != 0)
        item = pc.index_in(ids, items.id).fill_null(-1).to_numpy().astype(np.int64)
        if len(here := np.flatnonzero(item >= 0)):
            pairs = (found.pairs.item.astype(np.int64) * width + concept, item[here] * width + columns[here])
            _, tag, number = np.intersect1d(*pairs, return_indices=True)
            yield _rows(concept[tag], bins[tag], 0, here[number])
    yield _rows(*np.nonzero(counts), counts[counts > 0], -1)


def _rows(*columns: np.ndarray | int) -> pa.RecordBatch:
    arrays = [column.astype(np.int64) for column in np.broadcast_arrays(*columns)]
    return pa.record_batch(arrays, ["concept", "bin", "count", "number"])


def is_taken(cut: Cut | None, is_sure: bool, found: Decisions) -> Bools:
    """Selects the tags that reach the cut or that a person confirmed. Without `is_sure`, it selects the others."""
    if cut is None:
        return found.is_tag
    is_above = (bin_of(found.log_odds) >= cut.first_bin[found.pairs.concept]) | (found.human_labels == 1)
    return found.is_tag & (is_above == is_sure)


def reaches(cut: Cut | None, column: int, probability: float) -> bool:
    """Whether a moment is as likely as the tags of its concept that are taken."""
    return cut is None or probability == 1 or bool(bin_of(logit(probability)) >= cut.first_bin[column])


def describe_precision(cut: Cut, gaps: Sequence[str], judge: str | None) -> str:
    """`gaps` describe tags that people's answers do not cover. `judge` names any model that answered too."""
    advice = " ".join([*gaps, _ADVICE])
    if cut.precision is None:
        return (
            f"No tags are surely that right, apart from any that you confirmed. {advice} Or lower `export.precision`."
        )
    low, precision, high = cut.precision
    found = f"Their precision is {precision:.1%}, with an 80% interval of {low:.1%} to {high:.1%}"
    if cut.answers >= FEWEST_ANSWERS and not gaps:
        judged = f" of a person, and {cut.judged:,} model-labelled spot checks by {judge}" if cut.judged else ""
        return f"{found}, measured by {cut.answers:,} spot checks{judged}."
    if judge:
        return (
            f"Their precision cannot be measured without a person's spot checks, since the judge, {judge}, may say yes "
            f"too readily. It takes {FEWEST_ANSWERS} among these tags, and {cut.answers:,} count so far. {advice}"
        )
    few = f": {cut.answers} of them are answered spot checks, and it takes {FEWEST_ANSWERS}" if not gaps else ""
    return f"{found}. That is only estimated{few}. {advice}"
