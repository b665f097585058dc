"""A judge is believed as far as it deserves, on generated items whose true odds are known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from well_spark.learning.background import Background
from well_spark.learning.trust import cut
from well_spark.learning.trust.curve import Calibration, best_threshold
from well_spark.learning.trust.judging import Case, lessons
from well_spark.learning.trust.marks import Rates, posterior

ITEMS, WIDTH, CONCEPTS = 1500, 8, 6
RNG = np.random.default_rng(0)
ROWS = np.float32(RNG.normal(size=(ITEMS, WIDTH)) / np.sqrt(WIDTH))
NONE = np.zeros(0, np.int64)
BACKGROUND = Background(ROWS, ROWS[:, :0], np.ones(ITEMS), NONE, np.zeros((0, 2)), NONE, ITEMS)
TRUE = 10 * np.eye(CONCEPTS, WIDTH, dtype=np.float32)
SHOWS = RNG.random((ITEMS, CONCEPTS)) < expit(ROWS @ TRUE.T - 4)
WEIGHTS, BIAS = np.float32(0.8 * TRUE + RNG.normal(size=TRUE.shape)), -5.5  # they flag too few


def case(at, asked, says, marked=NONE, known=0):
    curve = Calibration(1.0, 0.0, best_threshold(ROWS @ WEIGHTS[at] + BIAS, 1, 0))
    return Case(WEIGHTS[at], BIAS, None, curve, marked, BACKGROUND.take(asked), 1.0 * says, known + 0 * asked)


def after(errors, rounds=3):
    """Each concept's F1, and how far the judge is believed, if it errs so often on each."""
    says, asked = SHOWS ^ (np.random.default_rng(1).random(SHOWS.shape) < errors), [NONE] * CONCEPTS
    for _ in range(rounds + 1):
        cases = [case(at, own, says[own, at]) for at, own in enumerate(asked)]
        found = list(lessons(cases, BACKGROUND, ((own, 10) for own in asked)))
        asked = [np.append(own, one.done.questions) for own, one in zip(asked, found, strict=True)]
    assert {len({*own}) for own in asked} == {10 * rounds + 10}
    tags = np.array([one.done.scores >= one.done.calibration.threshold for one in found]).T
    f1 = 2 * (tags & SHOWS).sum(axis=0) / (tags.sum(axis=0) + SHOWS.sum(axis=0))
    return f1, np.array([one.rates.hits - one.rates.false_alarms for one in found])


def test_the_mode_under_noisy_answers_is_an_optimisers():
    design, offset, says = RNG.normal(size=(40, 4)), RNG.normal(size=40), RNG.random(40)

    def loss(mode):
        yes = 0.2 + 0.7 * expit(offset + design @ mode)
        return mode @ mode / 2 - says @ np.log(yes) - (1 - says) @ np.log1p(-yes)

    assert posterior(design, offset, says, Rates(0.2, 0.9))[0] == pytest.approx(minimize(loss, np.zeros(4)).x, abs=1e-3)


def test_a_good_judge_helps_and_one_that_guesses_or_always_agrees_does_no_harm():
    before, (good, belief) = after(0, 0)[0].mean(), after(0.1)
    assert good.mean() > before + 0.03
    assert 0.5 < belief.mean() < 0.9  # it is .8, but detectors that flag too few make right answers look wrong
    for errors in (0.5, ~SHOWS, 1):  # at random, yes to all, and always wrong
        poor, belief = after(errors)
        assert poor.mean() > before - 0.01
        assert belief.mean() < 0.25
    belief = after(np.array([0, 0, 0, 0, 0, 1]))[1]
    assert belief[-1] < 0.3 < 0.5 < belief[:-1].min()


def test_a_persons_marks_overrule_the_answers_and_test_the_judge():
    asked = np.argsort(np.abs(ROWS @ WEIGHTS[0] + BIAS))[:30]
    known = np.where(SHOWS[asked, 0], 1, -1)
    for says, least, most in ((SHOWS[asked, 0], 0.7, 1), (~SHOWS[asked, 0], 0, 0.1)):
        ((done, rates, _),) = lessons([case(0, asked, says, asked, known)], BACKGROUND)
        assert least <= rates.hits - rates.false_alarms <= most
        assert done.scores == pytest.approx(ROWS @ WEIGHTS[0] + BIAS, abs=1e-3)


def test_a_few_of_a_persons_spot_checks_correct_a_judge_that_says_yes_too_often():
    rng = np.random.default_rng(0)
    concept, log_odds = rng.integers(3, size=20_000), rng.uniform(0, 6, 20_000)
    shows, bins = rng.random(20_000) < expit(log_odds - 1.5), cut.bin_of(log_odds)
    np.add.at(counts := np.zeros((3, len(cut.EDGES)), int), (concept, bins), 1)

    def reached(says, checked):
        marks, rates = np.where(np.arange(200) < checked, shows[:200], -1), Rates(np.full(200, 0.1), np.full(200, 0.9))
        answers = cut.Answers(concept[:checked], bins[:checked], shows[:checked])
        opinions = cut.Opinions(concept[:200], bins[:200], 1.0 * says[:200], marks, rates)
        chosen = cut.choose_cut(counts, 0, answers, 0.9, 0, opinions)
        assert chosen.judged > 0 and (chosen.answers > 0) == (checked > 0)
        return shows[bins >= chosen.first_bin[concept]].mean()

    lenient = shows | (rng.random(20_000) < 0.7)
    assert reached(lenient, 0) < 0.8 < 0.86 < min(reached(lenient, 25), reached(shows ^ (rng.random(20_000) < 0.1), 0))
