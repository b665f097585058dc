import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from well_spark import Detectors, WellLearner
from well_spark.learning.settings import Settings
from well_spark.training import on_driver
from well_spark.training.estimators import WellClassifier
from well_spark.training.task import BlockTask


@parametrize_with_checks(
    [WellClassifier()],
    expected_failed_checks=lambda _: {"check_methods_subset_invariance": "asks for more digits than float32 has"},
)
def test_it_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_it_takes_every_setting():
    assert Settings().model_dump().items() <= WellClassifier().get_params().items()


@pytest.mark.parametrize(
    "load",
    [
        lambda: datasets.load_digits(return_X_y=True),
        lambda: datasets.load_wine(return_X_y=True),
        lambda: datasets.load_breast_cancer(return_X_y=True),
        lambda: datasets.make_blobs(300, centers=[[1, 1], [5, 5]], random_state=0),
        lambda: datasets.make_classification(1000, 20, n_informative=5, random_state=0),
        lambda: datasets.make_classification(1000, 150, n_informative=20, random_state=0),
    ],
)
def test_on_clean_tables_it_is_about_as_accurate_as_logistic_regression(load):
    X, y = load()
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    ours, theirs = (cross_val_score(model, X, y == 1).mean() for model in (WellClassifier(), peer))
    assert ours > theirs - 0.03


def test_it_sees_through_wrong_labels_on_digits():
    rng = np.random.default_rng(0)
    X, digit = datasets.load_digits(return_X_y=True)
    tagged = np.where(digit == 3, rng.random(len(X)) < 0.8, rng.random(len(X)) < 0.1)
    model = WellClassifier().fit(X[::2], np.where(tagged[::2], "three", "other"), prior=tagged[::2])

    assert average_precision_score(digit[1::2] == 3, model.decision_function(X[1::2])) > 0.85
    assert np.mean((model.predict(X[1::2]) == "three") == (digit[1::2] == 3)) > 0.95
    right, wrong = ((tagged & shows)[::2] for shows in (digit == 3, digit != 3))
    assert model.sample_weight_[right].mean() > 2 * model.sample_weight_[wrong].mean()
    assert model.precision_ == pytest.approx(right.sum() / tagged[::2].sum(), abs=0.15)


@pytest.mark.parametrize(
    ("parameters", "y", "prior", "message"),
    [
        ({}, [1, 1, 1, 1], None, "only one class"),
        ({}, [0, 1, 2, 2], None, "3 classes"),
        ({}, [0, 0, 1, 1], [1, 1], "one a row"),
        ({}, [0, 0, 1, 1], [0, 0, 1, np.nan], "finite"),
        ({"dimensions": 0}, [0, 0, 1, 1], None, "dimensions"),
        ({"loss": "log"}, [0, 0, 1, 1], None, "squared_hinge"),
    ],
)
def test_bad_input_is_named(parameters, y, prior, message):
    with pytest.raises(ValueError, match=message):
        WellClassifier(**parameters).fit(np.eye(4), y, prior=prior)


@pytest.fixture(scope="module")
def digits():
    rng, (X, digit) = np.random.default_rng(0), datasets.load_digits(return_X_y=True)
    shows = digit[:, None] == np.arange(3)
    return X, shows, rng.random(shows.shape) < np.where(shows, 0.6, 0.03)


def test_many_concepts_at_once_give_detectors_that_can_be_stored(digits, tmp_path):
    X, shows, tagged = digits
    Y = sparse.csr_matrix(np.column_stack([tagged, np.zeros(len(X))]))
    with pytest.warns(match="1 concepts got no detector"):
        learner = WellLearner(n_jobs=2).fit(X[::2], Y[::2], concepts=["zero", "one", "two", "none"])
    assert (learner.concepts_, list(learner.skipped_)) == (["zero", "one", "two"], ["none"])
    assert average_precision_score(shows[1::2], learner.decision_function(X[1::2])) > 0.9
    assert np.mean(learner.predict(X[1::2]) == shows[1::2]) > 0.95
    belief = learner.belief_.toarray()
    assert belief[(tagged & shows)[::2]].mean() > 0.9 > 0.6 > belief[(tagged & ~shows)[::2]].mean()
    learner.detectors_.save(tmp_path)
    np.testing.assert_array_equal(Detectors.load(tmp_path).score(X), learner.decision_function(X))
    alone = WellLearner().fit(X[::2], Y[::2, [1]], concepts=["one"])
    np.testing.assert_array_equal(alone.detectors_.weights[0], learner.detectors_.weights[1])


def test_a_weight_of_zero_leaves_a_row_out_and_others_scale_its_cost(digits):
    X, _, tagged = digits
    weights = np.arange(len(X)) < 900
    fitted = (WellLearner().fit(X, tagged, weights), WellLearner().fit(X[:900], tagged[:900]))
    np.testing.assert_array_equal(*(one.decision_function(X) for one in fitted))
    doubled = WellLearner(method="batch", c=0.05).fit(X, tagged, np.full(len(X), 2))
    np.testing.assert_allclose(
        doubled.detectors_.weights, WellLearner(method="batch", c=0.1).fit(X, tagged).detectors_.weights, atol=1e-5
    )


def test_an_option_that_the_method_ignores_gets_a_note(digits):
    X, _, tagged = digits
    with pytest.warns(match="batch does not use `regulariser`, `iterations`"):
        noted = WellLearner(method="batch", regulariser="binary", iterations=3).fit(X, tagged)
    np.testing.assert_array_equal(
        noted.detectors_.weights, WellLearner(method="batch").fit(X, tagged).detectors_.weights
    )


@pytest.mark.drill
def test_worker_processes_fit_what_threads_do(monkeypatch):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 100))  # large enough for joblib to map it
    labels = features[:, :3] + rng.normal(size=(3000, 3)) > 2
    in_threads = WellLearner(n_jobs=2).fit(features, labels)
    monkeypatch.setattr(on_driver, "MOST_THREADS", 1)
    monkeypatch.setattr(on_driver, "FEWEST_PAIRS_FOR_PROCESSES", 0)
    monkeypatch.delattr(BlockTask, "_fit")  # only in this process
    assert WellLearner(n_jobs=2).fit(features, labels).detectors_.digest == in_threads.detectors_.digest
