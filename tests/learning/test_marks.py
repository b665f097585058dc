import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from well_spark.learning.methods import fit_detector
from well_spark.learning.settings import Settings
from well_spark.learning.trust import marks
from well_spark.learning.trust.marks import Marks, review


def test_the_posterior_is_that_of_logistic_regression(rng):
    design, shows = rng.normal(size=(60, 5)), rng.random(60) < 0.4
    mode, precision = marks.posterior(design, np.zeros(60), shows)
    np.testing.assert_allclose(
        mode, LogisticRegression(fit_intercept=False, tol=1e-9).fit(design, shows).coef_[0], atol=1e-4
    )
    chances = expit(design @ mode)
    np.testing.assert_allclose(precision, np.eye(5) + design.T @ np.diag(chances * (1 - chances)) @ design, atol=1e-3)


def test_the_first_question_narrows_the_doubt_most_and_its_twin_is_not_asked(rng):
    design, chances = rng.normal(size=(12, 6)), rng.uniform(0.2, 0.8, 12)
    curvature = chances * (1 - chances)

    def doubt_left(at):
        covariance = np.linalg.inv(np.eye(6) + curvature[at] * np.outer(design[at], design[at]))
        return curvature @ np.diag(design @ covariance @ design.T)

    best = min(range(12), key=doubt_left)
    assert marks.most_helpful(design, chances, np.eye(6), 1).tolist() == [best]
    twice = marks.most_helpful(np.vstack([design, design]), np.tile(chances, 2), np.eye(6), 3)
    assert len(set(twice % 12)) == 3


@pytest.fixture
def biased(world):
    """Half of the web labels are on a look-alike."""
    background, shows = world.draw(other=3400, concept=300, look_alike=300), np.repeat([0, 1, 0], [3400, 300, 300]) > 0
    fitted = fit_detector(world.examples(world.draw(concept=80, look_alike=80), background=background), Settings(), 0)
    scores = background @ fitted.weights + fitted.bias

    def after(items, count=0):
        return review(
            fitted.base.statistics,
            background,
            scores,
            Marks(background[items], scores[items], shows[items]),
            items,
            count,
        )

    return after, scores, shows


def test_questions_help_more_than_random_marks(biased, rng):
    from sklearn.metrics import average_precision_score

    (after, scores, shows), asked = biased, np.zeros(0, int)
    for _ in range(5):
        asked = np.append(asked, after(asked, 10).questions)
    assert len(set(asked)) == 50
    before, random, ours = (
        average_precision_score(shows, one)
        for one in (scores, after(rng.choice(4000, 50, replace=False)).scores, after(asked).scores)
    )
    assert ours > max(before, random) + 0.05
    wide, narrow = (after(items).estimate for items in (asked[:0], asked))
    assert logit(narrow.high) - logit(narrow.low) < logit(wide.high) - logit(wide.low)


def test_marks_at_both_extremes_do_not_flood_the_results(biased):
    after, scores, _ = biased
    order = np.argsort(scores)
    shares = [
        np.mean((one := after(items)).scores >= one.calibration.threshold)
        for items in (order[:0], order[np.r_[:10, -10:0]])
    ]
    assert 0.5 * shares[0] < shares[1] <= 1.1 * shares[0]


@pytest.mark.parametrize(
    ("labelled", "verdict"),
    [({"concept": 300}, "good"), ({"concept": 5}, "too little evidence"), ({"other": 200}, "not visible")],
)
def test_a_verdict_says_what_the_labels_support(world, labelled, verdict):
    rows = world.draw(**labelled)
    rows[:, 0] += 0.2 * ("concept" in labelled)  # so far out that few tags can be wrong
    examples = world.examples(rows, background=np.vstack([rows, world.draw(other=2700, concept=30)]))
    examples.absence[: len(rows)] = 0
    fitted = fit_detector(examples, Settings(), 0)
    assert fitted.estimate.verdict == verdict
    assert (fitted.calibration.probabilities(fitted.background_scores).max() > 0.9) == (verdict == "good")
