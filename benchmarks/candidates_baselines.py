"""What the maximum margin set method is compared with.

Every comparison gets its regularisation picked on the test labels, which flatters it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.svm import LinearSVC

from well_spark.candidates.method.estimator import MaximumMarginSet
from well_spark.candidates.method.feature_map import linear_map

COSTS = (0.03, 0.3, 1, 3, 30)
REGULARISATIONS = (3e-3, 5e-4, 1e-4)


def supervised(X: np.ndarray, labels: np.ndarray, X_test: np.ndarray) -> Iterator[np.ndarray]:
    """An SVM's predictions, for each cost."""
    classes = np.array(sorted(set(labels), key=str), object)
    code = {label: k for k, label in enumerate(classes)}
    feature_map = linear_map(X)
    features, test = feature_map.transform(X), feature_map.transform(X_test)
    for cost in COSTS:
        svm = LinearSVC(C=cost, dual=False, tol=1e-3)
        yield classes[svm.fit(features, [code[label] for label in labels]).predict(test)]


def every_candidate(X: np.ndarray, names: Sequence[list], X_test: np.ndarray) -> Iterator[np.ndarray]:
    """An SVM that sees each instance once under each of its candidates."""
    for candidates in _with_and_without_null(names):
        rows = [row for row, labels in enumerate(candidates) for _ in labels]
        yield from supervised(X[rows], np.array([c for labels in candidates for c in labels], object), X_test)


def instance_alone(X: np.ndarray, names: Sequence[list], X_test: np.ndarray) -> Iterator[np.ndarray]:
    """A partial-label learner: it knows each instance's candidates, and nothing of bags."""
    for candidates in _with_and_without_null(names):
        for regularisation in REGULARISATIONS:
            yield MaximumMarginSet(regularisation=regularisation).fit(X, candidates).predict(X_test)


def best_accuracy(predictions: Iterator[np.ndarray], truth: np.ndarray) -> float:
    return max(100 * np.mean(predicted == truth) for predicted in predictions)


def _with_and_without_null(names: Sequence[list]) -> list[list[list]]:
    # Null is a candidate everywhere and tends to win everywhere, so these learners may also leave it out.
    return [[[*listed, None] for listed in names], [listed or [None] for listed in names]]
