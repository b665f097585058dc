import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog, minimize

from well_spark.learning.precision import group_by_confidence
from well_spark.learning.well import curriculum, v_step


def chain(seed):
    """Losses, groups, importances, and the matrix A of the curriculum's constraints A v >= 0."""
    rng = np.random.default_rng(seed)
    losses = np.maximum(0, rng.normal(1, 1, 14)).round(1)
    groups = rng.integers(curriculum.NO_GROUP, 2 + seed % 4, 14)
    pairs = np.argwhere((groups[:, None] < groups) & (groups[:, None] != curriculum.NO_GROUP))
    return losses, groups, rng.uniform(0.2, 2, 14), np.eye(14)[pairs[:, 0]] - np.eye(14)[pairs[:, 1]]


@pytest.mark.parametrize("seed", range(12))
def test_the_linear_step_solves_the_quadratic_programme(seed):
    losses, groups, importance, order = chain(seed)
    general = minimize(
        lambda v: importance @ (v * losses + 1.5 / 2 * (v**2 - 2 * v)),
        np.full(14, 0.5),
        method="SLSQP",
        bounds=[(0, 1)] * 14,
        constraints=LinearConstraint(order, 0),
        options={"ftol": 1e-13, "maxiter": 500},
    )
    ours = v_step.weights("linear", curriculum.constrained(losses, groups, importance), 1.5)
    np.testing.assert_allclose(ours, general.x, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_binary_step_solves_the_linear_programme(seed):
    losses, groups, importance, order = chain(seed)
    general = linprog(importance * (losses - 1.05), A_ub=-order, b_ub=np.zeros(len(order)), bounds=(0, 1))
    ours = v_step.weights("binary", curriculum.constrained(losses, groups, importance), 1.05)
    assert (order @ ours >= 0).all()
    assert importance @ (ours * losses + v_step.penalty("binary", ours, 1.05)) == pytest.approx(general.fun)


def test_a_few_distinct_scores_are_each_a_group():
    groups = group_by_confidence(np.repeat([0.3, 1.0, 0.6], [900, 8, 40]))
    np.testing.assert_array_equal(groups, np.repeat([2, 0, 1], [900, 8, 40]))


def test_continuous_scores_are_grouped_by_their_order_alone(rng):
    confidence = rng.random(540)
    groups = group_by_confidence(confidence)
    assert np.bincount(groups).tolist() == [20, 40, 120, 360]
    assert (np.diff(groups[np.argsort(-confidence)]) >= 0).all()
    np.testing.assert_array_equal(groups, group_by_confidence(np.exp(9 * confidence)))


@pytest.mark.parametrize("regulariser", ["linear", "binary"])
@pytest.mark.parametrize("share", [0.1, 0.6, 0.95])
def test_the_age_keeps_the_share_asked_for(rng, regulariser, share):
    losses = rng.exponential(size=1000)
    belief = v_step.weights(regulariser, losses, v_step.age_keeping(share, losses, regulariser))
    assert belief.mean() == pytest.approx(share, abs=0.005)


def test_dropout_has_a_rate_for_each_class_and_never_empties_one(rng):
    labels = np.repeat([1.0, -1.0], 10_000)
    kept = v_step.dropout(labels, 0.3, 0.02, rng)
    assert [kept[:10_000].mean(), kept[10_000:].mean()] == pytest.approx([0.3, 0.02], rel=0.2)
    assert v_step.dropout(np.array([1.0, -1.0]), 1e-9, 1e-9, rng).all()
