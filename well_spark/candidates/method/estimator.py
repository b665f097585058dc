"""The maximum margin set method in one process, as a scikit-learn estimator."""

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
    """A multiclass classifier learned from bags of instances whose label vector is only known to be in a set.

    It implements the maximum margin set method of Jie and Orabona, "Learning from Candidate Labeling Sets", 2010.
    A label is a string or an integer. None is the null class: an instance that has none of the names.

    Parameters
    ----------
    kernel : {"linear", "rbf"}, default="linear"
        The RBF kernel is approximated by an explicit feature map.
    regularisation : float, optional
        The weight λ of the squared norm. By default it is chosen on held-out bags.
    gamma : float, optional
        The RBF kernel's γ, for standardised rows of mean square norm 1. By default it is chosen likewise.
    null_handicap : float, optional
        What is subtracted from the null class's score, where bags have names. By default it is chosen likewise.
    temperature : float, default=0.6
        How softly the early rounds choose among listed candidates. At 0 they take the best one.
    rounds : int, default=8
        The number of rounds of the concave-convex procedure (CCCP).
    epochs : int, optional
        The number of Pegasos epochs in a round. By default more data gets fewer.
    random_state : int, default=0
        The same seed and data give the same model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of `decision_function`. None comes last.
    labeling_ : ndarray of shape (n_samples,)
        Each training row's label in the best candidate of its bag.
    history_ : list of dict
        The training metrics after 0, 1, … `rounds` rounds.
    feature_map_, coef_, plan_
        The fitted feature map, the weights, and the settings that they were trained with.

    Examples
    --------
    >>> import numpy as np
    >>> from well_spark import MaximumMarginSet
    >>> ann, bob, cy = np.eye(3)
    >>> candidates = [["Ann", "Bob"], ["Ann", "Cy"], ["Bob", "Ann"], ["Bob", "Cy"], ["Cy", "Ann"], ["Cy", "Bob"]]
    >>> model = MaximumMarginSet(regularisation=0.01).fit([ann, ann, bob, bob, cy, cy], candidates)
    >>> model.predict([cy, ann]).tolist()
    ['Cy', 'Ann']
    """

    def fit(
        self,
        X: ArrayLike,
        candidates: Iterable[Iterable[Label]] | Sequence[Bag],
        bags: Iterable[Hashable] | None = None,
    ) -> Self:
        """Learns from each row's possible labels or, with `bags`, from the names in the caption of its bag.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The instances.
        candidates : list of lists of labels, or list of bags
            One list for each row. For other kinds of candidate set, pass the result of a function in
            `well_spark.candidate_sets`.
        bags : array-like of shape (n_samples,), optional
            Each row's bag. A name then goes to at most one row of its bag, and the other rows are null.

        Returns
        -------
        MaximumMarginSet
            This estimator, fitted.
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
        """Returns a score for each row of `X` and each class, in the order of `classes_`."""
        check_is_fitted(self, "coef_")
        rows = self._validated(X, reset=False)
        blocks = (rows[first : first + BLOCK] for first in range(0, len(rows), BLOCK))
        return np.vstack([self.feature_map_.transform(block) @ self.coef_.T for block in blocks])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predicts the top-scoring label of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The instances.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, with None for the null class.
        """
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
