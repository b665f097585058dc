"""The maximum margin set method in one process, in scikit-learn's manner."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import TypeAdapter
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from well_spark.candidates.method.bags import Bag, Label, pack, sorted_classes
from well_spark.candidates.method.cccp import assess, train
from well_spark.candidates.method.cross_validation import Hyperparameters, tune
from well_spark.candidates.method.feature_map import BLOCK
from well_spark.candidates.method.sets import captions, partial_labels
from well_spark.core.errors import InputError, validated
from well_spark.learning.arrays import Floats


class MaximumMarginSet(Hyperparameters, BaseEstimator):
    """A multiclass classifier learned from bags whose label vector is only known to be in a set.

    Parameters:
        kernel: "linear", or "rbf" through an explicit feature map.
        regularisation: λ. By default it is chosen on held-out bags.
        gamma: the RBF kernel's γ, for standardised rows of mean square norm 1. Chosen likewise.
        null_handicap: how much is taken off null's score, where bags have names. Chosen likewise.
        temperature: how softly the early rounds choose among listed candidates.
        rounds: CCCP rounds.
        epochs: Pegasos epochs in a round. By default fewer for more data.

    After `fit`:
        classes_: the labels, in the order of `decision_function`'s columns. Null is None, and last.
        labeling_: for each training row, its label in its bag's best candidate.
        history_: the metrics of the weights after 0, 1, … `rounds` rounds.
        feature_map_, coef_, plan_: the model, and the settings that it was trained with.
    """

    def fit(
        self,
        X: ArrayLike,
        candidates: Iterable[Iterable[Label]] | Sequence[Bag],
        bags: Iterable[Hashable] | None = None,
    ) -> Self:
        """Learn from each row's possible labels or, with `bags`, from the names in its bag's caption.

        For any other kind of candidate set, pass the bags that one of this package's functions builds.
        """
        given = validated(lambda **values: TypeAdapter(Hyperparameters).validate_python(values), self.get_params())
        rows = self._validated(X, reset=True)
        all_bags = _as_bags(list(candidates), bags, len(rows))
        classes = sorted_classes(label for bag in all_bags for label in bag.labels())
        packed = pack(all_bags, classes)
        self.feature_map_, self.plan_ = tune(rows, all_bags, classes, given, len(rows))
        features = self.feature_map_.transform(rows)
        self.coef_, history = train(features, packed, self.plan_, given.rounds)
        labeling, totals = assess(features, packed, self.coef_)
        self.history_ = [*history, totals.metrics(self.coef_, self.plan_.regularisation)]
        self.classes_ = _label_array(classes)
        self.labeling_ = self.classes_[labeling[np.argsort(packed.rows)]]
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each row and class."""
        check_is_fitted(self, "coef_")
        rows = self._validated(X, reset=False)
        blocks = (rows[first : first + BLOCK] for first in range(0, len(rows), BLOCK))
        return np.vstack([self.feature_map_.transform(block) @ self.coef_.T for block in blocks])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The top-scoring label of each row; None for null."""
        top = self.decision_function(X).argmax(axis=1)
        return self.classes_[top]

    def _validated(self, X: ArrayLike, reset: bool) -> Floats:
        try:
            return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        except ValueError as error:
            raise InputError(f"X: {error}") from error


def _as_bags(candidates: list[Any], bag_of_row: Iterable[Hashable] | None, n_rows: int) -> list[Bag]:
    if not any(isinstance(entry, Bag) for entry in candidates):
        bags = partial_labels(candidates) if bag_of_row is None else captions(candidates, bag_of_row)
    elif bag_of_row is None and all(isinstance(entry, Bag) for entry in candidates):
        bags = candidates
    else:
        raise InputError("candidates: pass either ready bags alone, or one list of labels for each row.")
    rows = np.sort([row for bag in bags for row in bag.rows])
    if not np.array_equal(rows, np.arange(n_rows)):
        raise InputError(
            f"candidates: they describe {len(rows)} rows and X has {n_rows}. Put each row of X in exactly one bag."
        )
    return bags


def _label_array(classes: Sequence[Label]) -> NDArray[Any]:
    """Plain numbers or strings where the labels allow it, so that scikit-learn's metrics accept them."""
    if any(all(isinstance(label, kind) for label in classes) for kind in (str, Real)):
        return np.array(classes)
    return np.fromiter(classes, object)
