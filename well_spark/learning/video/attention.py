"""Learning from a label that holds for only a part of a video.

Self-pacing picks each matched video's easy segments, whose mean then stands for it among the positives. Every segment
of the negative sample is a negative. Afterwards the detector is judged on whole videos again.
"""

from dataclasses import replace

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.metrics import average_precision
from well_spark.learning.problem import Examples, Problem, Round, Segments
from well_spark.learning.svm.rows import Rows
from well_spark.learning.video import bags
from well_spark.learning.well import v_step

AGES = (2.0, 2.5, 3.0, 3.0)  # how far below its video's best a segment has no weight left, in deviations
RIDGE = 0.5  # in mean variances
REDUNDANCY = 0.5  # a video's segments resemble each other, so n of them count as n^(1 - REDUNDANCY) negatives
PEAKS = (1.0, 0.5, 0.0)
LEAST_GAIN = 1.05  # in AP. A mean cannot find a short event in a long video, so it must earn its place


def attend(examples: Examples, segments: Segments) -> Examples:
    """With one row for each labelled item."""
    labelled, negative_sample, eligible = segments
    rows, sizes, count = examples.labelled, np.diff(labelled), len(examples.labelled)
    spaced = examples.negative_sample[:: 1 + len(examples.negative_sample) // 2048]
    variances = spaced.var(axis=0) + np.float32(1e-12)
    shrunk = variances + RIDGE * variances.mean()
    # A related term is yet to be confirmed, so it teaches only where nothing else does.
    is_source = (examples.trusted >= 0) & ((examples.expansion == 0) | (examples.expansion > 0).all())
    is_source &= examples.importance * is_source > 0
    zero_shot = (
        0 if examples.zero_shot is None else examples.zero_shot[:count] / max(examples.zero_shot[count:].std(), 1e-9)
    )
    crowding = np.repeat(np.log10(sizes).clip(min=1), sizes)  # or a long video's many middling segments would prevail
    weights: Floats = eligible
    for age in AGES if count else ():
        own = bags.summed(rows, labelled, weights / np.repeat(bags.summed(weights, labelled), sizes))
        own = (own - spaced.mean(axis=0)) * is_source[:, None]
        directions = (own.sum(axis=0) - own) / shrunk  # each video is judged by all the others
        directions /= np.sqrt(directions**2 @ variances)[:, None].clip(min=1e-9)
        scores = np.einsum("ij,ij->i", rows, np.repeat(directions, sizes, axis=0)) + zero_shot
        scores = np.where(eligible > 0, scores + np.log(eligible.clip(min=1)), -np.inf)
        weights = v_step.weights("linear", np.repeat(bags.peaks(scores, labelled), sizes) - scores, age / crowding)
    weights = weights / np.repeat(bags.summed(weights, labelled), sizes)
    pooled = examples.zero_shot
    if pooled is not None:
        pooled = np.concatenate([bags.summed(pooled[:count], labelled, weights), pooled[count:]])
    absence = np.repeat(examples.absence / np.diff(negative_sample) ** REDUNDANCY, np.diff(negative_sample))
    return replace(examples, labelled=bags.summed(rows, labelled, weights), absence=absence, zero_shot=pooled)


def whole_items(examples: Examples, segments: Segments, problem: Problem, base: Round) -> tuple[Problem, Round, float]:
    """The problem and its detector with one row an item, and how much an item's best segment counts."""
    labelled, negative_sample, _ = segments
    count, sizes, attended = len(labelled) - 1, np.diff(labelled), problem.rows.labelled
    starts = np.append(labelled[:-1], labelled[-1] + negative_sample)
    scores = Rows(examples.labelled, examples.negative_sample).scores(base.weights)
    scores += 0 if examples.zero_shot is None else base.zero_shot_weight * examples.zero_shot
    # A video's label pulls each of its segments as far as that resembles the attended ones.
    lengths = np.einsum("ij,ij->i", attended, attended).clip(min=1e-9)
    pull = np.repeat(attended * ((base.scores - base.left_out)[:count] / lengths)[:, None], sizes, axis=0)
    left_out = np.concatenate(
        [scores[: labelled[-1]] - np.einsum("ij,ij->i", examples.labelled, pull), base.left_out[count:]]
    )

    def by_item(values: Floats) -> Floats:
        return np.concatenate([values[:count], bags.peaks(values[count:], negative_sample)])

    labels, judged, peak, best = by_item(problem.labels), by_item(problem.importance) > 0, PEAKS[0], 0.0
    for share in PEAKS if base.c else ():
        found = average_precision(labels[judged], bags.of_items(left_out, starts, share)[judged])
        if found > LEAST_GAIN * best:
            peak, best = share, found
    rows = Rows(
        bags.item_rows(examples.labelled, left_out[: labelled[-1]], labelled, peak),
        bags.item_rows(examples.negative_sample, left_out[labelled[-1] :], negative_sample, peak),
    )
    zero_shot = None if examples.zero_shot is None else bags.item_rows(examples.zero_shot, left_out, starts, peak)
    scores, left_out = bags.item_rows(scores, left_out, starts, peak), bags.of_items(left_out, starts, peak)
    whole = base._replace(belief=by_item(base.belief), scores=scores, left_out=left_out)
    return problem.mapped(by_item, rows, zero_shot), whole, peak
