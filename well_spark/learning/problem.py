"""A concept's examples as one labelled set, and what a method makes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from well_spark.learning import precision, svm
from well_spark.learning.arrays import Bools, Floats, Ints, Sorted, in_order
from well_spark.learning.label_model.counts import Scale
from well_spark.learning.settings import Loss
from well_spark.learning.svm.rows import Rows, Solution

TOLERANCE = 1e-2  # a gap this small no longer changes a ranking


@dataclass(frozen=True)
class Examples:
    """A concept's labelled rows, and the negative sample that all concepts share and none copies."""

    labelled: Floats  # float32 rows that have a web label, a trusted label or both
    confidence: Floats  # each one's match score; 0 where it has only a trusted label
    trusted: Ints  # 1, -1, or 0 where it has no trusted label
    expansion: Ints  # 0 for a match of the concept itself; else the number of a term that pictures must confirm
    negative_sample: Floats  # float32, perhaps read-only
    absence: Floats  # how far a sampled row counts as a negative; 0 for one that is matched or trusted
    oversampling: float = 1.0  # how many times likelier a matched item is to be here than an unmatched one
    importance: Floats | float = 1.0  # of each labelled row
    zero_shot: Floats | None = (
        None  # a vision-language model's score for each labelled row, then for the negative sample
    )
    zero_shot_curve: tuple[float, float] | None = None  # as in `ZeroShot`
    already_answered: Ints = field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # the negative sample's rows with a trusted label
    fields: Ints | None = None  # for each labelled row, the number of the text field that it was matched in
    blocks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the columns where feature sets begin and end
    related: Floats | None = None  # what the concepts' relations say of each row, as `zero_shot` is laid out
    # The weights that give those two scores, on the columns of the preprocessing that follow these rows'.
    score_weights: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    has_enough: bool = True  # as in `ConceptContext`
    c: float | None = None  # if an earlier detector of the concept has found it
    refits: Floats = field(default_factory=lambda: np.zeros((0, 0, 0)))  # as in `NegativeSample`
    folds: Ints | None = None  # then of each row, as `zero_shot` is laid out


class Segments(NamedTuple):
    """Where the rows of some examples, and their zero-shot scores, are segments. All else has one entry an item."""

    labelled: Ints  # each item's first row, then the number of rows
    negative_sample: Ints
    eligible: Floats  # each labelled segment's claim to its item's label


class Detector(NamedTuple):
    """One SVM and its scores for the rows of its problem."""

    solution: Solution
    scores: Floats
    left_out: Floats  # each row's score without its own label
    objective: float
    curvature: float  # of all rows' losses together

    def as_round(self, c: float, belief: Floats, age: float = np.nan) -> "Round":
        return Round(self.solution.weights, c, belief, self.scores, self.left_out, self.objective, age, self.curvature)


class Round(NamedTuple):
    """A detector on the way, as every method yields them."""

    weights: Floats  # the last is the bias
    c: float
    belief: Floats  # each row's weight v
    scores: Floats
    left_out: Floats
    objective: float
    age: float = np.nan
    curvature: float = 0.0
    zero_shot_weight: float = 0.0  # in these scores
    related: float = 0.0  # the weight of the relations' score


@dataclass(frozen=True)
class Problem:
    """Each array has one entry a row: the labelled rows, then the negative sample."""

    rows: Rows
    labels: Floats  # ±1; a trusted label overrules a web label
    importance: Floats  # how much a row counts before any pacing; 0 leaves it out
    confidence: Floats
    expansion: Ints  # 0, or the number of the related term that a row matched
    trusted: Bools
    loss: Loss
    zero_shot: Floats | None = None
    c: float | None = None
    thinning: float = 1.0  # how many negatives each one here stands for

    @classmethod
    def of(cls, examples: Examples, loss: Loss) -> "Problem":
        padding = (0, len(examples.negative_sample))
        labels = np.pad(np.where(examples.trusted < 0, -1, 1), padding, constant_values=-1)
        return cls(
            rows=Rows(examples.labelled, examples.negative_sample, examples.absence > 0),
            labels=labels.astype(np.float32),
            importance=np.concatenate(
                [np.ones(len(examples.labelled)) * examples.importance, examples.absence], dtype=np.float32
            ),
            confidence=np.pad(examples.confidence.astype(np.float64), padding),
            expansion=np.pad(examples.expansion, padding),
            trusted=np.pad(examples.trusted != 0, padding),
            loss=loss,
            zero_shot=examples.zero_shot,
            c=examples.c,
        )

    @cached_property
    def positives(self) -> Bools:
        return (self.labels > 0) & (self.importance > 0)

    @cached_property
    def negatives(self) -> Bools:
        return (self.labels < 0) & (self.importance > 0)

    @cached_property
    def matches(self) -> Bools:
        """The positives that rest on a web label alone."""
        return self.positives & ~self.trusted

    @cached_property
    def direct(self) -> Bools:
        """The matches of the concept's own terms."""
        return self.matches & (self.expansion == 0)

    def mapped(self, change: Callable[[np.ndarray], Any], rows: Rows, zero_shot: Floats | None) -> "Problem":
        """For other rows, whose labels and weights `change` makes of these."""
        names = ("labels", "importance", "confidence", "expansion", "trusted")
        return replace(self, rows=rows, zero_shot=zero_shot, **{name: change(getattr(self, name)) for name in names})

    def of_sample(self, values: Floats) -> Floats:
        """Those of a fair sample of the collection, if there is one."""
        return values[len(self.rows.labelled) :] if len(self.rows.negative_sample) else values

    def standardised(self, scores: Floats) -> Floats:
        return Scale.of(self.of_sample(scores)).standardised(scores)

    def without_human_labels(self) -> "Problem":
        """A human label may strike out a web label, but adds no row and spares none its pacing: it is no sample."""
        confirmed = (self.labels > 0) & (self.confidence > 0)
        return replace(
            self, importance=self.importance * (~self.trusted | confirmed), trusted=self.trusted & ~confirmed
        )

    def balanced(self) -> "Problem":
        """The same problem, with the negatives counting no more in all than the positives."""
        ratio = min(1, self.importance[self.positives].sum() / self.importance[self.negatives].sum())
        return replace(self, importance=np.where(self.negatives, ratio * self.importance, self.importance))

    def solve(self, costs: Floats, rng: np.random.Generator, warm_start: Detector | None = None) -> Detector:
        """Fit an SVM in which each row costs `costs` times its importance."""
        costs = (costs * self.importance).astype(np.float32)
        start = warm_start.solution if warm_start else None
        solution = svm.fit(self.rows, self.labels, costs, self.loss, rng, start, TOLERANCE)
        objective = svm.objective(solution.weights, self.labels * solution.scores, costs, self.loss)
        left_out, curvature = svm.left_out(self.rows, self.labels, costs, solution), svm.curvature(costs, solution)
        return Detector(solution, solution.scores, left_out, objective, curvature)

    def objective(self, detector: Detector, costs: Floats) -> float:
        """The SVM's objective under other costs than it was fitted to."""
        margins = self.labels * detector.scores
        return svm.objective(detector.solution.weights, margins, costs * self.importance, self.loss)

    def losses(self, scores: Floats) -> Floats:
        return svm.losses(self.labels * scores, self.loss)

    def null(self, scores: Floats) -> Sorted:
        """How a wrong label scores: as the negatives do."""
        return in_order(scores[self.negatives])

    def p_values(self, scores: Floats, of: Bools) -> Floats:
        return precision.p_values(scores[of], self.null(scores))
