"""Weighs the parts of one detector, each feature set and the concepts' relations, by how much each helps it."""

from itertools import pairwise

import numpy as np

from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.label_model.counts import Scale
from well_spark.learning.logistic import laplace, soft_platt
from well_spark.learning.metrics import average_precision
from well_spark.learning.problem import Problem, Round

PRIOR_DEVIATION = 0.25  # of a part's change, in log odds for one deviation of its scores
LEAST_BELIEF = 0.3
LEAST_GAIN = (
    1.05  # in left-out AP, for the feature sets to get any weight beside the relations, which have seen them already
)


def fuse(problem: Problem, base: Round, blocks: Ints, related: Floats | None) -> Round:
    """A logistic regression on the parts' left-out scores. It starts from the relations if any, else from the SVM."""
    used = problem.negatives | (problem.positives & (base.belief > LEAST_BELIEF))
    if (len(blocks) < 3 and related is None) or not problem.positives[used].any():
        return base
    in_sample, left_out = _by_feature_set(problem, base, blocks)
    start = np.ones(len(blocks) - 1, np.float32)
    if related is not None:
        in_sample, left_out = (np.column_stack([part, related]) for part in (in_sample, left_out))
        start = np.append(0 * start, np.float32(1))
    parts, shows = left_out[used], problem.positives[used]
    mean, spread = Scale.of(together := parts @ start)
    (slope,), (intercept,) = soft_platt((together[:, None] - mean) / spread, shows[:, None].astype(np.float32))
    slope, offset = max(slope, 1e-3) / spread, slope * (together - mean) / spread + intercept
    scales = PRIOR_DEVIATION / parts.std(axis=0).clip(min=1e-9)
    design = np.column_stack([(parts - parts.mean(axis=0)) * scales, np.full(len(parts), 10)])
    change = laplace(design, offset, shows)[0][:-1]
    weight, bias = np.maximum(start + change * scales / slope, 0).astype(np.float32), base.weights[-1:]
    if related is not None:
        judged = problem.importance > 0
        alone, mixed = (average_precision(problem.labels[judged], left_out[judged] @ one) for one in (start, weight))
        weight = weight if mixed > LEAST_GAIN * alone else start
        # The matches keep the relations' level, so that all such detectors' scores are on one scale.
        bias = np.mean(parts[shows] @ (start - weight), keepdims=True)
    weight = weight if weight.any() else start
    return base._replace(
        weights=np.append(base.weights[:-1] * weight[: len(blocks) - 1].repeat(np.diff(blocks)), bias),
        scores=in_sample @ weight + bias,
        left_out=left_out @ weight + bias,
        related=0.0 if related is None else float(weight[-1]),
    )


def _by_feature_set(problem: Problem, base: Round, blocks: Ints) -> tuple[Floats, Floats]:
    """A row's pull on its own score is shared among the feature sets as its squared length is."""
    scores, lengths = np.empty((2, len(problem.rows), len(blocks) - 1), np.float32)
    for at, (start, stop) in enumerate(pairwise(blocks)):
        own = [rows[:, start:stop] for rows in (problem.rows.labelled, problem.rows.negative_sample)]
        scores[:, at] = np.concatenate([np.einsum("ij,j->i", rows, base.weights[start:stop]) for rows in own])
        lengths[:, at] = np.concatenate([np.einsum("ij,ij->i", rows, rows) for rows in own])
    shares = lengths / lengths.sum(axis=1, keepdims=True).clip(min=1e-12)
    return scores, scores - (base.scores - base.left_out)[:, None] * shares
