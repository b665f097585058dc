import numpy as np
import pytest
from sklearn.svm import LinearSVC

from well_spark.learning import svm
from well_spark.learning.svm.rows import Rows

both_losses = pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])


@pytest.fixture
def task(world):
    rows = Rows(world.draw(other=30, concept=70), world.draw(other=500))
    return rows, np.repeat([1.0, -1.0], [100, 500])


def objective(weights, rows, labels, costs, loss):
    return svm.objective(weights, labels * rows.scores(weights), costs, loss)


@both_losses
@pytest.mark.parametrize("c", [0.05, 5.0])
def test_reaches_the_optimum_of_scikit_learn(task, rng, loss, c):
    rows, labels = task
    weights = rng.random(len(rows)) * (rng.random(len(rows)) > 0.2)
    peer = LinearSVC(C=c, loss=loss, tol=1e-8, max_iter=10**6, random_state=0)
    peer.fit(np.vstack([rows.labelled, rows.negative_sample]), labels, sample_weight=weights)
    theirs = np.append(peer.coef_, peer.intercept_)

    usual = svm.fit(rows, labels, c * weights, loss, rng).weights
    exact = svm.fit(rows, labels, c * weights, loss, rng, tolerance=1e-7).weights

    best = objective(theirs, rows, labels, c * weights, loss)
    assert objective(usual, rows, labels, c * weights, loss) == pytest.approx(best, rel=1e-3)
    np.testing.assert_allclose(exact, theirs, atol=1e-2)


@both_losses
def test_a_warm_start_forgets_the_old_costs_and_is_left_unchanged(task, rng, loss):
    rows, labels = task
    old = svm.fit(rows, labels, np.full(len(rows), 2.0), loss, rng)
    before = old.weights.copy()
    costs = rng.choice([0, 0.1, 3], len(rows))

    warm, cold = (svm.fit(rows, labels, costs, loss, rng, start, 1e-7) for start in (old, None))

    np.testing.assert_allclose(warm.weights, cold.weights, atol=1e-2)
    assert not warm.duals[costs == 0].any()
    np.testing.assert_array_equal(old.weights, before)


def test_one_compilation_serves_writable_and_mapped_rows_without_a_copy(task, rng, tmp_path):
    rows, labels = task
    np.save(tmp_path / "background.npy", rows.negative_sample)
    mapped = np.load(tmp_path / "background.npy", mmap_mode="r")
    for negative_sample in (mapped, np.array(mapped)):
        shared = Rows(rows.labelled.astype(np.float64), negative_sample)
        costs = np.ones(len(rows))
        for loss in ("hinge", "squared_hinge"):
            svm.left_out(shared, labels, costs.astype(np.float32), svm.fit(shared, labels, costs, loss, rng))
        assert np.shares_memory(shared.negative_sample, negative_sample)
    assert {len(one.signatures) for one in (svm.hinge._sweep, svm.squared_hinge._descend, svm._undo_pulls)} == {1}


@pytest.mark.parametrize("c", [0.03, 0.5])
def test_left_out_scores_match_real_refits(task, rng, c):
    rows, labels = task
    costs = np.full(len(rows), c)
    solution = svm.fit(rows, labels, costs, "squared_hinge", rng, tolerance=1e-7)
    in_sample, left_out = solution.scores, svm.left_out(rows, labels, costs, solution)

    probed = np.arange(0, 200, 5)
    refits = [
        svm.fit(rows, labels, costs * (np.arange(len(rows)) != i), "squared_hinge", rng, solution, 1e-7) for i in probed
    ]
    real = np.array([rows.scores(refit.weights)[i] for i, refit in zip(probed, refits, strict=True)])

    np.testing.assert_allclose(in_sample, rows.scores(solution.weights), atol=1e-5)
    assert np.abs(left_out[probed] - real).mean() < 0.2 * np.abs(in_sample[probed] - real).mean()
