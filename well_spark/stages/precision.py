"""Which tags an export takes, to be as right as `export.precision` asks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.decisions import Decisions, decide
from well_spark.detectors import Detectors, Judged
from well_spark.learning.arrays import Bools, Ints
from well_spark.learning.trust.cut import EDGES, FEWEST_ANSWERS, Answers, Cut, Opinions, bin_of, choose_cut
from well_spark.learning.trust.marks import Rates
from well_spark.spark.cluster import Batches, Step
from well_spark.spark.scoring import items_in
from well_spark.stages.job import Job
from well_spark.stages.judge.answers import answers_of
from well_spark.storage.scratch import Scratch
from well_spark.text.concepts import name_key

_CONFIRMED = len(EDGES)  # the column of counts after the last bin
_UNTESTED = 0.15, 0.85  # the rates of a judge that has answered no question on a concept


def find_cut(job: Job, detectors: Detectors, items: Callable[[Step, Scratch | None], Batches]) -> Cut:
    counts, answers = np.zeros((len(detectors.bias), _CONFIRMED + 1), np.int64), [np.zeros((4, 0), np.int64)]
    judged = [
        one
        for one in answers_of(job)
        if one.kind == "spot check" and one.label is not None and name_key(one.concept) in detectors.columns
    ]
    ids, columns = (
        pa.array([one.id for one in judged], pa.string()),
        [detectors.columns[name_key(one.concept)] for one in judged],
    )
    for batch in items(partial(_census, detectors, ids, np.array(columns, np.int64)), job.scratch):
        concept, place, count, answer, number = map(np.asarray, batch.columns)
        np.add.at(counts, (concept, place), count)
        answers.append(np.array([concept, place, answer, number])[:, (answer >= 0) | (number >= 0)])
    rows, opinions = np.hstack(answers), None
    concept, place, answer, number = rows[:, rows[3] >= 0]
    if len(number):
        rates = np.array([_rates(detectors.catalogue.concepts[at].judged) for at in concept])
        opinions = Opinions(concept, place, np.array([judged[at].says for at in number]), answer, Rates(*rates.T))
    concept, place, answer, _ = rows[:, rows[3] < 0]
    target = job.config.export.precision
    assert target
    given = Answers(concept, place, answer == 1)
    cut = choose_cut(counts[:, :-1], int(counts[:, -1].sum()), given, target, job.config.seed, opinions)
    return cut._replace(judge=judged[0].model) if judged else cut


def _rates(judged: Judged | None) -> tuple[float, float]:
    return (judged.false_alarms, judged.false_alarms + judged.belief) if judged else _UNTESTED


def _census(detectors: Detectors, ids: pa.Array, columns: Ints, batches: Batches) -> Batches:
    """Rows that count the tags of a concept and bin, and a row with a count of 0 for each answer.

    The judge has answered those `ids` and `columns`. Its rows have their number there, and any person's answer.
    """
    counts = np.zeros((len(detectors.bias), _CONFIRMED + 1), np.int64)
    for items in items_in(detectors, batches):
        found = decide(detectors, items).tags(lambda some: some.is_tag | some.is_check)
        concept, place, marks = found.pairs.concept, bin_of(found.log_odds), found.marks
        np.add.at(counts, (concept, np.where(marks == 1, _CONFIRMED, place)), marks != 0)
        if (asked := found.is_check).any():
            yield _rows(concept[asked], place[asked], 0, marks[asked], -1)
        item, width = pc.index_in(ids, items.id).fill_null(-1).to_numpy().astype(np.int64), len(detectors.bias)
        if len(here := np.flatnonzero(item >= 0)):
            pairs = (found.pairs.item.astype(np.int64) * width + concept, item[here] * width + columns[here])
            _, tag, number = np.intersect1d(*pairs, return_indices=True)
            own = asked[tag] | (marks[tag] < 0)  # and not what a mark has taught
            yield _rows(concept[tag[own]], place[tag[own]], 0, marks[tag[own]], here[number[own]])
    yield _rows(*np.nonzero(counts), counts[counts > 0], -1, -1)


def _rows(*columns: np.ndarray | int) -> pa.RecordBatch:
    arrays = [column.astype(np.int64) for column in np.broadcast_arrays(*columns)]
    return pa.record_batch(arrays, ["concept", "bin", "count", "answer", "judged"])


def is_taken(cut: Cut | None, is_sure: bool, found: Decisions) -> Bools:
    """The tags that reach the cut or are confirmed; or else, all other tags."""
    if cut is None:
        return found.is_tag
    reaches = (bin_of(found.log_odds) >= cut.first_bin[found.pairs.concept]) | (found.marks == 1)
    return found.is_tag & (reaches == is_sure)


def told(cut: Cut) -> str:
    advice = "Answer the first rows of `spot_checks/` in `trusted`, and export again."
    if cut.precision is None:
        return f"No tags are surely that right. {advice} Or lower `export.precision`."
    low, precision, high = cut.precision
    found = f"Their precision is {precision:.1%}, with an 80% interval of {low:.1%} to {high:.1%}"
    judged = f"{cut.judged:,} model-labelled spot checks by {cut.judge}"
    if cut.answers >= FEWEST_ANSWERS:
        return f"{found}, measured by {cut.answers:,} spot checks{f' of a person, and {judged}' * bool(cut.judged)}."
    if cut.judged and not cut.answers:
        return f"{found}. That is measured only by the judge, which may be wrong: {judged}. To correct it: {advice}"
    if cut.judged:
        return f"{found}. That is measured by the judge, in {judged}, and corrected by {cut.answers} of a person's."
    return f"{found}. That is only estimated: {cut.answers} of them are answered spot checks. {advice}"
