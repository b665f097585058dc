"""The learner, on generated clusters."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from well_spark.candidate_sets import annotators, constraints, label_vectors
from well_spark.candidates.method.bags import pack
from well_spark.candidates.method.cccp import ROUNDS, assess, average, cccp_round, train
from well_spark.candidates.method.cross_validation import Hyperparameters, tune
from well_spark.candidates.method.estimator import MaximumMarginSet
from well_spark.candidates.method.feature_map import rbf_map
from well_spark.candidates.method.sets import captions, keyframes, partial_labels
from well_spark.core.errors import InputError

NAMES = np.array([*"abcdefg", None], object)


def clusters(classes, spread=1.0, seed=0):
    """Features of each class index, on scales that differ a millionfold."""
    centres = np.random.default_rng(0).normal(size=(len(NAMES), 16))
    noise = np.random.default_rng(seed + 1).normal(size=(len(classes), 16))
    return (centres[classes] + spread * noise + 5) * np.logspace(-3, 3, 16)


def caption_bags(n_bags, spread=1.0):
    """Each bag has two named instances and an unnamed one, and its caption has one distractor."""
    drawn = np.random.default_rng(0).random((n_bags, 7)).argsort(axis=1)[:, :3]
    classes = np.column_stack([drawn[:, :2], np.full(n_bags, 7)]).ravel()
    return clusters(classes, spread), np.repeat(NAMES[drawn], 3, axis=0), np.arange(3 * n_bags) // 3, classes


def two_candidates(truth, n_classes):
    return np.column_stack([truth, np.random.default_rng(0).integers(n_classes, size=len(truth))])


@pytest.mark.drill
def test_one_candidate_a_bag_is_the_crammer_singer_svm():
    X, y = make_blobs(300, 5, centers=4, cluster_std=6, random_state=0)
    model = MaximumMarginSet(regularisation=0.01, rounds=2, epochs=300).fit(X, y[:, None])
    svm = LinearSVC(multi_class="crammer_singer", C=1 / (0.01 * 300), fit_intercept=False, tol=1e-6)
    svm.fit(model.feature_map_.transform(X), y)
    assert np.linalg.norm(model.coef_ - svm.coef_) < 0.02 * np.linalg.norm(svm.coef_)


@pytest.mark.drill
def test_the_objective_falls():
    y = np.arange(600) % 6
    model = MaximumMarginSet(regularisation=0.003, temperature=0, epochs=60).fit(clusters(y), two_candidates(y, 6))
    objective = [metrics["objective"] for metrics in model.history_]
    assert len(objective) == ROUNDS + 1
    assert all(after < before + 1e-3 for before, after in pairwise(objective))
    assert objective[-1] < 0.9 * objective[1]


def test_partial_labels_keep_their_type_and_resolve():
    y = np.arange(600) % 6
    candidates = 10 * two_candidates(y, 6)
    model = MaximumMarginSet().fit(clusters(y), candidates)
    predicted = model.predict(clusters(y, seed=1))
    assert predicted.dtype.kind == "i"
    assert np.mean(predicted == 10 * y) > 0.93
    assert (model.labeling_[:, None] == candidates).any(axis=1).all()


@pytest.mark.drill
def test_captions_with_shuffled_rows_come_near_the_supervised_learner():
    X, names, bags, y = caption_bags(400, spread=1.3)
    order = np.random.default_rng(0).permutation(len(X))
    model = MaximumMarginSet().fit(X[order], names[order], bags=bags[order])
    supervised = MaximumMarginSet().fit(X, NAMES[y, None])
    unaided = MaximumMarginSet(null_handicap=0).fit(X, names, bags=bags)
    truth = np.tile(y, 20)  # enough rows to measure a gap of a point
    test = clusters(truth, 1.3, seed=1)
    accuracy = [np.mean(m.predict(test) == NAMES[truth]) for m in (model, supervised, unaided)]
    assert accuracy[0] > accuracy[1] - 0.03
    assert accuracy[0] > accuracy[2] + 0.03
    assert np.mean(model.labeling_ == NAMES[y[order]]) > 0.88
    assert model.classes_.tolist() == NAMES.tolist()


def test_a_name_goes_to_several_keyframes():
    video = np.arange(40 * 30) // 30
    topic = video % 8  # 7 is null: those videos have no names
    y = np.where(np.arange(len(video)) % 30 < 6, topic, 7)
    model = MaximumMarginSet().fit(clusters(y, 0.7), keyframes(NAMES[topic, None], video))
    assert np.mean(model.labeling_[y < 7] == NAMES[y[y < 7]]) > 0.85
    assert np.mean(np.equal(model.labeling_[y == 7], None)) > 0.97


def test_rbf_learns_what_no_line_can():
    X, y = make_circles(300, noise=0.08, factor=0.4, random_state=0)
    linear, rbf = (
        np.mean(MaximumMarginSet(kernel).fit(X[:200], two_candidates(y[:200], 2)).predict(X[200:]) == y[200:])
        for kernel in ("linear", "rbf")
    )
    assert linear < 0.8 < 0.95 < rbf


def test_the_feature_map_reproduces_the_centred_kernel():
    X = clusters(np.arange(80) % 8)
    feature_map = rbf_map(X, gamma=0.5, seed=0)
    features, centring = feature_map.transform(X)[:, :-1], np.eye(80) - 1 / 80
    kernel = centring @ rbf_kernel(feature_map.standardise(X), gamma=0.5) @ centring
    np.testing.assert_allclose(features @ features.T, kernel / kernel.diagonal().mean(), atol=1e-3)


@pytest.mark.drill
def test_averaged_shards_come_within_a_point_of_one_process():
    X, names, bag_of_row, y = caption_bags(4000, spread=1.3)
    bags = captions(names, bag_of_row)
    feature_map, plan = tune(X[:1500], bags[:500], NAMES, Hyperparameters(), len(X))
    single, _ = train(feature_map.transform(X), pack(bags, NAMES), plan)

    shards = [
        (feature_map.transform(X[rows]), pack(captions(names[rows], bag_of_row[rows]), NAMES))
        for rows in [*np.split(np.arange(len(X)), 8), np.arange(0)]
    ]
    weights = np.zeros_like(single)
    for number in range(ROUNDS):
        given = weights
        weights, totals = average([cccp_round(*shard, given, plan, number, s) for s, shard in enumerate(shards)])
        weights = weights.astype(np.float32)

    whole = assess(feature_map.transform(X), pack(bags, NAMES), given)[1]
    assert (totals.bags, totals.loss) == (4000, pytest.approx(whole.loss, rel=1e-4))
    test = feature_map.transform(clusters(y, 1.3, seed=1))
    alone, averaged = (np.mean((test @ w.T).argmax(axis=1) == y) for w in (single, weights))
    assert averaged > 0.8
    assert averaged == pytest.approx(alone, abs=0.01)


def test_a_seed_fixes_the_model_and_it_pickles():
    X, names, bags, _ = caption_bags(20)
    model = MaximumMarginSet().fit(X, names, bags)
    again = pickle.loads(pickle.dumps(clone(model).fit(X, names, bags)))
    np.testing.assert_array_equal(model.decision_function(X), again.decision_function(X))
    assert not np.array_equal(model.coef_, clone(model).set_params(random_state=1).fit(X, names, bags).coef_)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_smallest_problems(kernel):
    model = MaximumMarginSet(kernel)
    assert model.fit([[1.0]], [["a"]]).predict([[2.0]]).tolist() == ["a"]
    assert model.fit([[0, 5], [1, 5]], [[], []], bags=[0, 1]).predict([[2, 5]]).tolist() == [None]
    assert model.fit([[0, 5], [1, 5]], [[1], ["b"]]).predict([[0, 5], [1, 9]]).tolist() == [1, "b"]


@pytest.mark.parametrize(
    ("settings", "X", "candidates", "message"),
    [
        ({}, [[0], [1]], [["a"]], "describe 1 rows and X has 2"),
        ({}, [[0], [1]], partial_labels([["a"]]) * 2, "exactly one bag"),
        ({}, [[0], [1]], [*partial_labels([["a"]]), ["b"]], "either ready bags"),
        ({}, [[np.nan]], [["a"]], "X: .*NaN"),
        ({"kernel": "poly"}, [[0]], [["a"]], "kernel is 'poly': .*'linear' or 'rbf'"),
        ({"regularisation": 0}, [[0]], [["a"]], "regularisation is 0: .*greater than 0"),
        ({"rounds": 1.5}, [[0]], [["a"]], "rounds is 1.5: .*integer"),
        ({"null_handicap": -1}, [[0]], [["a"]], "null_handicap is -1"),
    ],
)
def test_bad_input(settings, X, candidates, message):
    with pytest.raises(InputError, match=message):
        MaximumMarginSet(**settings).fit(X, candidates)


ANN, BOB, CY, STRANGER = np.eye(4)
EITHER = ["Ann", "Bob"]


@pytest.mark.parametrize(
    ("X", "bags", "labels"),
    [
        (
            [ANN, ANN, STRANGER, BOB, STRANGER, BOB, STRANGER],
            keyframes([["Ann"]] * 3 + [["Bob"]] * 3 + [[]], bags=[1, 1, 1, 2, 2, 2, 3]),
            ["Ann", "Ann", None, "Bob", None, "Bob", None],
        ),
        (
            [ANN, BOB, ANN, CY],
            annotators([["Ann", "Bob"], ["Bob", "Cy"], ["Cy", "Ann"], ["Bob", "Cy"]], bags=[1, 1, 2, 2]),
            ["Ann", "Bob", "Ann", "Cy"],
        ),
        (
            [ANN, ANN, BOB, BOB],
            constraints([["Ann"], EITHER, EITHER, EITHER], must_link=[(0, 1), (2, 3)], cannot_link=[(1, 2)]),
            ["Ann", "Ann", "Bob", "Bob"],
        ),
        ([ANN, BOB, ANN], label_vectors({1: [EITHER[::-1], EITHER], 2: [["Ann"]]}, [1, 1, 2]), ["Ann", "Bob", "Ann"]),
    ],
    ids=["keyframes", "annotators", "constraints", "vectors"],
)
def test_each_kind_of_bag_gives_its_rows_their_labels(X, bags, labels):
    assert MaximumMarginSet().fit(X, bags).labeling_.tolist() == labels


def test_faces_from_screenplay_names(data):
    table = pd.read_parquet(data / "partial_labels" / "lost.parquet")
    train, test = table[table["fold"] > 0], table[table["fold"] == 0]
    model = MaximumMarginSet().fit(np.stack(train["features"]), train["candidates"])
    assert np.mean(model.predict(np.stack(test["features"])) == test["truth"]) > 0.7
