"""Which tags an export takes, to be as right as `export.precision` asks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from well_spark.decisions import Decisions, decide
from well_spark.detectors import Detectors
from well_spark.learning.arrays import Bools
from well_spark.learning.trust.cut import EDGES, FEWEST_ANSWERS, Answers, Cut, bin_of, choose_cut
from well_spark.spark.cluster import Batches, Step
from well_spark.spark.scoring import items_in
from well_spark.stages.job import Job
from well_spark.storage.scratch import Scratch

_CONFIRMED = len(EDGES)  # the column of counts after the last bin


def find_cut(job: Job, detectors: Detectors, items: Callable[[Step, Scratch | None], Batches]) -> Cut:
    counts, answers = np.zeros((len(detectors.bias), _CONFIRMED + 1), np.int64), [np.zeros((3, 0), np.int64)]
    for batch in items(partial(_census, detectors), job.scratch):
        concept, place, count, answer = map(np.asarray, batch.columns)
        np.add.at(counts, (concept, place), count)
        answers.append(np.array([concept, place, answer])[:, answer >= 0])
    concept, place, answer = np.hstack(answers)
    assert job.config.export.precision
    given = Answers(concept, place, answer == 1)
    return choose_cut(counts[:, :-1], int(counts[:, -1].sum()), given, job.config.export.precision, job.config.seed)


def _census(detectors: Detectors, batches: Batches) -> Batches:
    """Rows that count the tags of a concept and bin, and a row with a count of 0 for each answer."""
    counts = np.zeros((len(detectors.bias), _CONFIRMED + 1), np.int64)
    for items in items_in(detectors, batches):
        found = decide(detectors, items).tags(lambda some: some.is_tag | some.is_check)
        concept, place, marks = found.pairs.concept, bin_of(found.log_odds), found.marks
        np.add.at(counts, (concept, np.where(marks == 1, _CONFIRMED, place)), marks != 0)
        if (asked := found.is_check).any():
            yield _rows(concept[asked], place[asked], 0, marks[asked])
    yield _rows(*np.nonzero(counts), counts[counts > 0], -1)


def _rows(*columns: np.ndarray | int) -> pa.RecordBatch:
    arrays = [column.astype(np.int64) for column in np.broadcast_arrays(*columns)]
    return pa.record_batch(arrays, ["concept", "bin", "count", "answer"])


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
    if cut.answers >= FEWEST_ANSWERS:
        return f"{found}, measured by {cut.answers:,} spot checks."
    return f"{found}. That is only estimated: {cut.answers} of them are answered spot checks. {advice}"
