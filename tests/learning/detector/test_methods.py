from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from scipy.special import expit

from well_spark.learning.detector.methods import fit_detector
from well_spark.learning.label_model.model import before_answers, conclude
from well_spark.learning.metrics import average_precision
from well_spark.learning.settings import Method, Settings

pytestmark = pytest.mark.filterwarnings("error")

METHODS = [Settings(method=method) for method in get_args(Method)]
VARIANTS = [
    Settings(loss="hinge"),
    Settings(regulariser="binary", keep_positives=0.5, keep_negatives=0.5),
    Settings(leave_one_out=False),
    Settings(loss="hinge", c=1, age=1e-3, curriculum="matched", pace_negatives=True, leave_one_out=False),
]


@pytest.mark.parametrize("settings", METHODS + VARIANTS[:3])
def test_each_method_learns_and_repeats_itself(world, settings):
    examples = world.examples(world.draw(other=50, concept=150))
    fitted = fit_detector(examples, settings, 7)
    assert world.quality(fitted) > 0.8
    assert len(fitted.history) == (1 if settings.method == "batch" else settings.iterations)
    np.testing.assert_array_equal(fitted.weights, fit_detector(examples, settings, 7).weights)


@pytest.mark.parametrize(
    ("method", "curve"),
    [("spl", "positives_kept"), ("baby_learning", "positives_kept"), ("hard_negatives", "negatives_kept")],
)
def test_baselines_start_small_and_grow(world, method, curve):
    examples = world.examples(world.draw(other=50, concept=150), negative_sample=world.draw(other=6000))
    kept = [getattr(each, curve) for each in fit_detector(examples, Settings(method=method), 0).history]
    assert kept[0] < 0.4 < 0.7 < kept[-1]


def test_boosting_lowers_the_exponential_loss(world):
    history = fit_detector(world.examples(world.draw(concept=150)), Settings(method="adaboost"), 0).history
    assert history[-1].objective < 0.95 * history[0].objective


def test_background_rows_that_do_not_count_leave_no_trace(world):
    examples = world.examples(world.draw(other=20, concept=80))
    examples.absence[:300] = 0
    spoiled = examples.negative_sample.copy()
    spoiled[:300] = world.draw(concept=300)
    settings = Settings(method="batch", c=0.1)
    plain, other = (fit_detector(each, settings, 0) for each in (examples, replace(examples, negative_sample=spoiled)))
    np.testing.assert_array_equal(plain.weights, other.weights)


@pytest.mark.parametrize("right", [100, 200, 300, 500])
def test_the_precision_estimate_is_near_the_truth(world, right):
    fitted = fit_detector(world.examples(world.draw(other=500 - right, concept=right)), Settings(), 0)
    assert fitted.precision == pytest.approx(right / 500, abs=0.1)


def test_the_audit_finds_wrong_and_missing_labels(world):
    fitted = fit_detector(world.examples(world.draw(other=100, concept=200)), Settings(), 0)
    for verdict in (fitted.plausibility, fitted.belief):
        assert average_precision(np.arange(300) < 100, -verdict) > 0.9
        assert len(np.unique(verdict)) > 290
    assert fitted.plausibility.mean() == pytest.approx(2 / 3, abs=0.07)
    assert average_precision(np.repeat([0, 1, 0], [2000, 20, 20]), fitted.sample_scores) > 0.4


def test_pictures_confirm_one_expansion_and_reject_another(world):
    labelled = np.vstack([world.draw(concept=60), world.draw(narrower=50), world.draw(look_alike=50)])
    examples = world.examples(labelled, expansion=np.repeat([0, 4, 9], [60, 50, 50]))
    fitted = fit_detector(examples, Settings(), 0)
    assert fitted.belief[60:110].mean() > 0.7
    assert not fitted.belief[110:].any()
    assert fitted.weights[2] > 0.3 * fitted.weights[0] > abs(fitted.weights[1])


def test_expansions_serve_as_labels_where_nothing_else_does(world):
    assert world.quality(fit_detector(world.examples(world.draw(concept=80), expansion=3), Settings(), 0)) > 0.8


def test_trusted_labels_correct_a_bias_of_the_web_labels(world):
    web, checked = world.draw(concept=100, look_alike=200), world.draw(other=120, concept=40, look_alike=40)
    trusted = np.repeat([0, -1, 1, -1], [300, 120, 40, 40])
    examples = world.examples(np.vstack([web, checked]), confidence=trusted == 0, trusted=trusted)
    fitted = fit_detector(examples, Settings(), 0)
    assert world.quality(fitted) > world.quality(fit_detector(world.examples(web), Settings(), 0)) + 0.3
    np.testing.assert_array_equal(fitted.belief[300:], trusted[300:] > 0)


@pytest.mark.parametrize(("negatives", "positives"), [(0, 5), (5, 0), (3, 1)])
def test_a_handful_of_trusted_labels_does_no_harm(world, negatives, positives):
    web, checked = world.draw(other=50, concept=150), world.draw(other=negatives, concept=positives)
    trusted = np.repeat([0, -1, 1], [200, negatives, positives])
    examples = world.examples(np.vstack([web, checked]), confidence=trusted == 0, trusted=trusted)
    alone = fit_detector(world.examples(web, negative_sample=examples.negative_sample), Settings(), 0)
    assert world.quality(fit_detector(examples, Settings(), 0)) > world.quality(alone) - 0.02


@pytest.mark.parametrize("checked", [0, 100])
def test_probabilities_allow_for_missing_and_wrong_labels(world, checked):
    # A tenth of the items show the concept; half of those are labelled, and a third of the labels are wrong.
    labelled = np.vstack([world.draw(other=100, concept=200), world.draw(other=9 * checked, concept=checked)])
    trusted = np.repeat([0, -1, 1], [300, 9 * checked, checked])
    examples = world.examples(labelled, trusted == 0, trusted, negative_sample=world.draw(other=3500, concept=200))
    fitted = fit_detector(examples, Settings(), 0)

    scores, truth = world.draw(other=4500, concept=500) @ fitted.weights + fitted.bias, np.arange(5000) >= 4500
    slope, intercept, threshold = fitted.calibration
    probabilities, flagged = expit(slope * scores + intercept), scores >= threshold
    assert probabilities.mean() == pytest.approx(0.1, abs=0.025)
    assert np.mean((probabilities - truth) ** 2) < 0.035
    assert 2 * truth[flagged].sum() / (flagged.sum() + 500) > 0.75


DEGENERATE = {
    "one of each": lambda w: w.examples(w.draw(concept=1), negative_sample=w.draw(other=1)),
    "tiny": lambda w: w.examples(w.draw(concept=3)[:, :2], negative_sample=w.draw(other=5)[:, :2]),
    "zeros": lambda w: w.examples(np.zeros((40, 3)), w.rng.random(40) + 1, negative_sample=np.zeros((9, 3))),
    "constant": lambda w: w.examples(np.ones((40, 1)), negative_sample=np.ones((50, 1))),
    "no signal": lambda w: w.examples(w.draw(other=60), negative_sample=w.draw(other=200)),
    "mostly positive": lambda w: w.examples(w.draw(concept=200), negative_sample=w.draw(other=2)),
    "only trusted positives": lambda w: w.examples(w.draw(concept=6), confidence=0, trusted=1),
    "no background": lambda w: w.examples(w.draw(3, 3), 0, np.repeat([-1, 1], 3), negative_sample=w.draw()),
    "matches overruled": lambda w: w.examples(w.draw(4, 1), [1, 1, 1, 1, 0], [-1, -1, -1, -1, 1]),
    "expansions all rejected": lambda w: w.examples(w.draw(2, 8), expansion=np.repeat([1, 0], [2, 8])),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_finite_answers(world, case):
    examples = DEGENERATE[case](world)
    for settings in METHODS + VARIANTS:
        fitted = fit_detector(examples, settings, 0)
        assert np.isfinite([*fitted.weights, fitted.bias, *fitted.calibration, *fitted.sample_scores]).all()
        assert len(fitted.belief) == len(fitted.plausibility) == len(examples.labelled)
        assert all(
            0 <= share <= 1
            for share in (
                *fitted.belief,
                *fitted.plausibility,
                fitted.precision or 0,
                *filter(None, next(conclude(before_answers([fitted.observed]), [fitted.observed])).estimate[1:4]),
            )
        )
