"""The label model's parts, against independent oracles and generated scores whose true chances are known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

from well_spark import WellLearner
from well_spark.learning.label_model import answers, cut, direction, verdicts
from well_spark.learning.label_model.counts import SCORES, Scale, counted
from well_spark.learning.label_model.model import Observed, before_answers, conclude
from well_spark.learning.label_model.posterior import Posterior
from well_spark.learning.label_model.selection import may_be_samples
from well_spark.learning.logistic import Precision, laplace, soft_platt
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.zero_shot.rivals import fit_zero_shot


@pytest.fixture
def items(rng):
    shows = rng.random((3000, 3)) < 0.15
    return (shows @ rng.normal(size=(3, 16)) + rng.normal(size=(3000, 16))).astype(np.float32), shows


def test_soft_platt_is_logistic_regression(rng):
    scores = rng.normal(size=(2000, 2))
    shows = rng.random(scores.shape) < expit(scores * [2, 0.5] - [3, 0])
    for line, own, labels in zip(np.transpose(soft_platt(scores, 1.0 * shows)), scores.T, shows.T, strict=True):
        oracle = LogisticRegression(C=10, tol=1e-8).fit(own[:, None], labels)
        np.testing.assert_allclose(line, [*oracle.coef_[0], *oracle.intercept_], atol=1e-3)


def test_names_that_fit_every_picture_of_a_collection_flag_only_their_own(rng):
    looks, kind, shop = unit(rng.normal(size=(12, 64))), rng.integers(12, size=2000), unit(rng.normal(size=64))
    pictures = unit(shop + looks[kind] + 0.1 * rng.normal(size=(2000, 64))).astype(np.float32)
    found = fit_zero_shot(pictures, np.float32(5 * (looks + shop)), np.float32(8 * unit(rng.normal(size=(60, 64)))))
    scores = pictures @ np.array([one.weights for one in found]).T
    odds = (scores - scores.mean(0)) / scores.std(0) * [one.slope for one in found] + [one.intercept for one in found]
    assert f1_score(np.eye(12)[kind], odds > 0, average="macro") > 0.9


@pytest.mark.parametrize("width", [5, 80], ids=["many answers", "few answers"])
def test_the_laplace_posterior_is_that_of_logistic_regression(rng, width):
    design, shows = rng.normal(size=(60, width)), rng.random(60) < 0.4
    mode, precision, *_ = laplace(design, np.zeros(60), shows)
    oracle = LogisticRegression(fit_intercept=False, tol=1e-9).fit(design, shows)
    np.testing.assert_allclose(mode, oracle.coef_[0], atol=1e-4)
    probabilities = expit(design @ mode)
    hessian = np.eye(width) + design.T @ np.diag(probabilities * (1 - probabilities)) @ design
    np.testing.assert_allclose(precision.solve(hessian), np.eye(width), atol=1e-3)


def test_its_mode_under_noisy_answers_is_an_optimisers(rng):
    design, offset, says = rng.normal(size=(40, 4)), rng.normal(size=40), rng.random(40)

    def loss(mode):
        yes = 0.2 + 0.7 * expit(offset + design @ mode)
        return mode @ mode / 2 - says @ np.log(yes) - (1 - says) @ np.log1p(-yes)

    assert laplace(design, offset, says, 0.2, 0.9)[0] == pytest.approx(minimize(loss, np.zeros(4)).x, abs=1e-3)


def test_the_first_question_narrows_the_doubt_most_and_its_twin_is_not_asked(rng):
    design, probabilities = rng.normal(size=(12, 6)), rng.uniform(0.2, 0.8, 12)
    curvature = probabilities * (1 - probabilities)

    def doubt_left(at):
        covariance = np.linalg.inv(np.eye(6) + curvature[at] * np.outer(design[at], design[at]))
        return curvature @ np.diag(design @ covariance @ design.T)

    assert direction.most_helpful(design, probabilities, Precision(design[:0]), 1).tolist() == [
        min(range(12), key=doubt_left)
    ]
    twice = direction.most_helpful(np.vstack([design, design]), np.tile(probabilities, 2), Precision(design[:0]), 3)
    assert len(set(twice % 12)) == 3


@pytest.mark.parametrize(("recall", "false_alarms"), [(0.95, 0.01), (0.6, 0.2), (0.3, 0.05)])
def test_a_mention_is_worth_about_its_likelihood_ratio_and_the_tags_nearly_the_best(rng, recall, false_alarms):
    shows = rng.random((8, 20_000)) < 0.1
    scores, named = rng.normal(3 * shows), rng.random(shows.shape) < np.where(shows, recall, false_alarms)
    observed = [
        Observed.of(own, np.array([1.0 + 0 * has, has, ~has]), has.sum())
        for own, has in zip(scores, named, strict=True)
    ]
    model = before_answers(observed)
    ratios = np.log([recall / false_alarms, (1 - recall) / (1 - false_alarms)])
    assert ((shares := model.gains.mean(axis=0) / ratios) > 0.5).all() and (shares < 1.3).all()  # look-alikes lessen it
    for own, truth, found in zip(scores, shows, conclude(model, observed), strict=True):
        best = max(f1_score(truth, own > bar) for bar in np.arange(1.6, 2.9, 0.3))
        assert f1_score(truth, own >= found.curve.threshold) > best - (0.05 if recall > 0.5 else 0.1)


def test_answers_give_the_posterior_that_sampling_gives(rng):
    """Two concepts have answers, which also move the third."""
    before, scores = Posterior.around(np.full(3, 2.0), np.full(3, -3.0), 1.0), rng.normal(1.5, 0.7, (3, 15))
    says = rng.random(scores.shape) < expit(2 * scores - 1.5)
    yes, no = np.stack([counted(own, np.array([said, ~said])) for own, said in zip(scores, says, strict=True)], 1)
    yes[2] = no[2] = 0
    after, _ = answers.after_answers(before, SCORES, yes, no, answers.exact())
    shared, (own, slope) = rng.normal(size=40_000), rng.normal(size=(2, 3, 40_000))
    probabilities = expit(before.draws(SCORES[used := (yes + no).any(axis=0)], shared, own, slope)).clip(
        1e-12, 1 - 1e-12
    )
    weights = np.exp(
        (np.log(probabilities) * yes[:, None, used] + np.log1p(-probabilities) * no[:, None, used]).sum(axis=(0, 2))
    )
    levels = np.average(shared + own, axis=1, weights=weights)
    np.testing.assert_allclose(after.intercept + 1.5 * after.slope, levels, atol=0.08)
    np.testing.assert_allclose(after.level_error**2, np.cov(shared + own, aweights=weights).diagonal(), rtol=0.15)
    assert levels[2] > 0.5


@pytest.mark.parametrize("error", [-2, 0, 1.5])
def test_spot_checks_make_a_cut_as_right_as_asked_whatever_the_probabilities_said(rng, error):
    concept, odds = rng.integers(20, size=20_000), rng.normal(2, 2, 20_000)
    shows, bins = rng.random(20_000) < expit(odds + error + rng.normal(0, 0.5, 20)[concept]), cut.bin_of(odds)
    np.add.at(counts := np.zeros((20, len(cut.EDGES)), int), (concept, bins), 1)
    precisions = []
    for asked in np.split(np.arange(3000), 10):
        chosen = cut.choose_cut(counts, 0, cut.Answers(concept[asked], bins[asked], shows[asked]), 0.9, 0)
        precisions.append(shows[bins >= chosen.first_bin[concept]].mean())
    assert np.sum(np.array(precisions) >= 0.88) >= 9
    assert np.median(precisions) < max(0.95, shows.mean() + 0.01)


def test_no_tags_give_no_cut():
    none = cut.Answers(*np.zeros((2, 0), int), np.zeros(0, bool))
    assert cut.choose_cut(np.zeros((3, len(cut.EDGES)), int), 0, none, 0.9, 0).precision is None


def test_a_persons_spot_checks_correct_a_judge_that_says_yes_too_often(rng):
    concept, log_odds = rng.integers(3, size=20_000), rng.uniform(0, 6, 20_000)
    shows, bins = rng.random(20_000) < expit(log_odds - 1.5), cut.bin_of(log_odds)
    np.add.at(counts := np.zeros((3, len(cut.EDGES)), int), (concept, bins), 1)
    lenient = cut.Answers(concept[-200:], bins[-200:], 1.0 * (shows | (rng.random(20_000) < 0.7))[-200:])
    precisions = []
    for own in np.split(np.arange(600), 10):
        chosen = cut.choose_cut(counts, 0, cut.Answers(concept[own], bins[own], shows[own]), 0.9, 0, lenient)
        assert chosen.judged > 0 and chosen.answers > 0
        precisions.append(shows[bins >= chosen.first_bin[concept]].mean())
    assert np.sum(np.array(precisions) >= 0.88) >= 8 and shows.mean() < 0.8


def test_a_detector_that_is_no_better_than_chance_flags_nothing(items, rng):
    learner = WellLearner().fit(items[0], rng.random((3000, 1)) < 0.5)
    assert not learner.predict(items[0]).any()
    record = learner.detectors_.catalogue.concepts[0]
    assert (record.verdict, record.tag_precision) == ("not visible", None)


def test_three_examples_carry_a_concept(items):
    X, shows = items
    trusted = np.zeros((3000, 1))
    trusted[examples := np.flatnonzero(shows[:, 0])[:3]] = 1
    scores = WellLearner().fit(X, 0 * trusted, trusted=trusted).decision_function(X)
    centred = unit(X - X.mean(axis=0))
    cosine = average_precision_score(shows[:, 0], centred @ centred[examples].mean(axis=0))
    assert average_precision_score(shows[:, 0], scores) > cosine - 0.05


@pytest.mark.parametrize("value", [100, -1e9])
def test_one_wild_value_does_no_harm_and_is_known(items, value):
    X, shows = items
    wild = X.copy()
    wild[7, np.abs(X[shows[:, 0]].mean(axis=0)).argmax()] = value
    clean, learner = (WellLearner().fit(rows, shows) for rows in (X, wild))
    maps = [average_precision_score(shows, one.decision_function(X)) for one in (clean, learner)]
    assert maps[1] > maps[0] - 0.005
    assert np.flatnonzero(learner.detectors_.projection.is_outlier(wild)).tolist() == [7]


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_flags_the_items_of_the_best_expected_f1(seed):
    rng = np.random.default_rng(seed)
    scores, slope, intercept = rng.exponential(size=3000), rng.uniform(1, 5), rng.uniform(-6, 1)
    scaled = np.sort(Scale.of(scores).apply(scores))[::-1]
    found = np.cumsum(expit(slope * scaled + intercept))
    f1 = 2 * found / (np.arange(1, 3001) + found[-1])
    sure = Posterior(*np.array([[slope], [intercept], [0], [0], [0]]))
    (threshold,) = verdicts.thresholds(sure, counted(scaled, np.ones((1, 3000))))
    assert f1[np.sum(scaled >= threshold) - 1] > f1.max() - 0.003


@pytest.mark.parametrize("seed", range(5))
def test_ten_examples_of_each_answer_are_no_sample_for_any_concept(seed):
    rng, items = np.random.default_rng(seed), np.full((30, 64), 100.0)
    anywhere, top = np.full(64, 1 / 64), np.repeat([0, 1 / 4], [60, 4])
    yes, no = rng.multinomial(10, top, 30), rng.multinomial(10, anywhere, 30)
    assert not may_be_samples(items, yes, no).any()
    asked = rng.multinomial(20, anywhere, 30)
    assert may_be_samples(items, asked * (top > 0), asked * (top == 0)).mean() > 0.9  # any test errs by chance
