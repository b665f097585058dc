"""Tags and verdicts on generated collections, where web labels are bad and people correct them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.corrections import WAYS, chosen
from well_spark import WellLearner
from well_spark.learning.detector.labels import Labels
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.preprocessing.step import ReferenceWords, TextEmbeddings, ZeroShotHead
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Items, decide
from well_spark.training.arrays import Collection, learn

WIDTH, TRAIN = 80, 3000


class Shop(NamedTuple):
    """Its first TRAIN items are learned from."""

    X: np.ndarray
    shows: np.ndarray
    looks: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(cls, seed, shares=(0.06,) * 5, distance=3.6):
        rng = np.random.default_rng(seed)
        shows, looks = rng.random((3 * TRAIN, len(shares))) < shares, unit(rng.normal(size=(len(shares), WIDTH)))
        return cls(np.float32(distance * shows @ looks + rng.normal(size=(len(shows), WIDTH))), shows, looks, rng)

    def labels(self, precision, recall=0.6):
        share = self.shows.mean(axis=0)
        wrong = recall * share * (1 / precision - 1) / (1 - share)
        return self.rng.random(self.shows[:TRAIN].shape) < np.where(self.shows[:TRAIN], recall, wrong)

    def fit(self, Y, **more):
        return WellLearner().fit(self.X[:TRAIN], Y, **more)

    def f1(self, learner):
        return f1_score(self.shows[TRAIN:], learner.predict(self.X[TRAIN:]), average="macro")

    def best_f1(self, learner):
        right = np.take_along_axis(
            self.shows[TRAIN:], np.argsort(-learner.decision_function(self.X[TRAIN:]), 0), 0
        ).cumsum(0)
        return np.mean(np.max(2 * right / (np.arange(1, len(right) + 1)[:, None] + right[-1]), axis=0))

    def ap(self, learner, at=0):
        return average_precision_score(self.shows[TRAIN:, at], learner.decision_function(self.X[TRAIN:])[:, at])


def titles(Y):
    return [" ".join(["my picture", *(f"word{at}" for at in np.flatnonzero(own))]) for own in Y]


def records(learner):
    return learner.detectors_.catalogue.concepts


@pytest.mark.parametrize(("precision", "recall"), [(0.2, 0.6), (0.4, 0.3), (0.4, 0.95), (0.9, 0.6)])
def test_tags_are_nearly_the_best_however_many_labels_are_wrong(precision, recall):
    shop = Shop.of(0)
    learner = shop.fit(Y := shop.labels(precision, recall), text=titles(Y))
    assert shop.f1(learner) > shop.best_f1(learner) - 0.07 > 0.4
    assert not {one.verdict for one in records(learner)} - {"good", "needs review"}


@pytest.mark.parametrize("share", [0.25, 0.95])
def test_a_common_concept_gets_its_tags(share):
    shop = Shop.of(0, (share, 0.06, 0.06))
    tags = shop.fit(shop.labels(0.98)).predict(shop.X[TRAIN:])
    assert f1_score(shop.shows[TRAIN:, 0], tags[:, 0]) > 0.85


@pytest.mark.parametrize("count", [30, 300])
def test_words_that_say_nothing_give_no_tags_though_the_projection_has_learned_from_them(count):
    shop = Shop.of(0)
    Y = shop.rng.random((TRAIN, 5)) < count / TRAIN
    assert not shop.fit(Y, text=titles(Y)).predict(shop.X).any()


def test_a_member_of_a_group_whose_labels_say_nothing_gets_no_tags_and_takes_none():
    shop = Shop.of(0)
    Y = shop.labels(0.9)
    Y[:, 0] = shop.rng.random(TRAIN) < 0.3
    tags = shop.fit(Y, groups={"kind": ["0", "1", "2"]}).predict(shop.X[TRAIN:])
    assert not tags[:, 0].any()
    assert f1_score(shop.shows[TRAIN:, 1:3], tags[:, 1:3], average="macro") > 0.7


@pytest.mark.parametrize(
    ("labels", "verdict"), [("complete", "good"), ("five", "too little evidence"), ("shuffled", "not visible")]
)
def test_a_verdict_says_what_the_labels_support(labels, verdict):
    shop = Shop.of(0, distance=6)
    Y = shop.shows[:TRAIN]
    Y = {"complete": Y, "five": Y & (Y.cumsum(axis=0) <= 5), "shuffled": shop.rng.permutation(Y)}[labels]
    assert {one.verdict for one in records(shop.fit(Y))} == {verdict}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.drill), 1])
def test_true_human_labels_never_cost_much_however_they_were_chosen(way, seed, request):
    if (way, seed) == ("at random", 1):
        reason = "an unlucky sample, with 4 of 130 answers yes where 8 are expected, costs .012"
        request.applymarker(pytest.mark.xfail(reason=reason))
    shop = Shop.of(seed)
    plain = shop.fit(Y := shop.labels(*[(0.9, 0.4), (0.4, 0.6)][seed]))
    scores, tags = plain.decision_function(shop.X[:TRAIN]), plain.predict(shop.X[:TRAIN])
    for count in (1, int(shop.rng.integers(2, 30)), 100):
        trusted = np.zeros(Y.shape)
        for at, truth in enumerate(shop.shows[:TRAIN].T):
            items = chosen(way, count, truth, scores[:, at], tags[:, at], shop.rng)
            trusted[items, at] = 2 * truth[items] - 1
        learner = shop.fit(Y, trusted=trusted)
        assert shop.f1(learner) > shop.f1(plain) - 0.01
        right = shop.shows[TRAIN:][learner.predict(shop.X[TRAIN:])].mean()
        assert np.mean([one.tag_precision[1] for one in records(learner)]) < right + 0.1


def test_examples_without_negatives_give_tags_that_are_mostly_right_and_no_good_verdict():
    shop = Shop.of(0)
    trusted = shop.shows[:TRAIN] & (shop.shows[:TRAIN].cumsum(axis=0) <= 30)
    learner = shop.fit(np.zeros(trusted.shape), trusted=1.0 * trusted)
    assert shop.shows[TRAIN:][learner.predict(shop.X[TRAIN:])].mean() > 0.5
    assert {one.verdict for one in records(learner)} == {"too little evidence"}


def test_questions_teach_what_uploaders_leave_unnamed():
    """They name mostly its clearest pictures."""
    shop = Shop.of(0, (0.0,))
    clarity = shop.X @ shop.looks[0]
    truth, trusted = clarity + 0.3 * shop.rng.normal(size=len(clarity)) > 0.6, np.zeros((TRAIN, 1))
    Y = (truth & (shop.rng.random(len(truth)) < 0.6 * expit(3 * (clarity - 1.6))))[:TRAIN, None]
    first = learner = shop.fit(Y)
    for _ in range(5):
        trusted[learner.questions_["0"], 0] = 2 * truth[learner.questions_["0"]] - 1
        learner = shop.fit(Y, trusted=trusted)
    assert np.count_nonzero(trusted) == 50
    before, after = (f1_score(truth[TRAIN:], one.predict(shop.X[TRAIN:])) for one in (first, learner))
    assert after > before + 0.05


@pytest.mark.parametrize("spread", [0.1, 1])
def test_a_bulk_upload_counts_as_a_few_labels(spread):
    """Near copies, or pictures that only share a look, with one text."""
    shop = Shop.of(0)
    Y = shop.labels(0.9)
    text = [f"{title} number{at}" for at, title in enumerate(titles(Y))]
    upload = 4 * unit(shop.rng.normal(size=WIDTH)) + spread * shop.rng.normal(size=(1500, WIDTH))
    learner = WellLearner().fit(
        np.vstack([shop.X[:TRAIN], upload]), np.vstack([Y, np.eye(5)[[0] * 1500]]), text=text + ["word0 sale"] * 1500
    )
    assert shop.ap(learner) > shop.ap(shop.fit(Y, text=text)) - 0.03
    assert learner.belief_[TRAIN:, [0]].count_nonzero() <= 10


def test_one_uploaders_wrong_labels_count_as_a_few_and_right_ones_all_count():
    shop = Shop.of(0)
    for shows, most_dropped in ((False, 1), (True, 0)):
        own = np.flatnonzero(shop.shows[:TRAIN, 0] == shows)[-60:]
        items = np.union1d(np.flatnonzero(shop.shows[:TRAIN, 0])[:80], own)
        labels = Labels(
            items, np.ones(len(items)), 0 * items, 0 * items, uploader=np.where(np.isin(items, own), -1, items + 1)
        )
        fit = learn(Collection(Bags(shop.X[:TRAIN]), [WIDTH]), {"": labels}, TrainSettings(), 0).fits[""]
        bulk = fit.items[fit.belief == 0]
        assert len(bulk) == pytest.approx(55 * most_dropped, abs=most_dropped)
        assert np.isin(bulk, own).all()


def test_one_text_on_many_different_right_pictures_loses_nothing():
    shop = Shop.of(0)
    learner = shop.fit(Y := shop.labels(0.9), text=titles(Y))
    different = [f"{title} number{at}" for at, title in enumerate(titles(Y))]
    assert learner.belief_.count_nonzero() > 0.85 * Y.sum()
    assert shop.ap(learner) > shop.ap(shop.fit(Y, text=different)) - 0.005


def test_placeholder_pictures_take_no_tags_from_the_others_and_get_none():
    shop = Shop.of(0)
    Y, X = shop.labels(0.9), shop.X[:TRAIN].copy()
    X[::2] = placeholder = shop.rng.normal(size=WIDTH)
    learner = WellLearner().fit(X, Y)
    assert shop.f1(learner) > shop.best_f1(learner) - 0.07 > 0.6
    assert not learner.predict(placeholder[None]).any()


def test_detectors_from_ready_labels_do_not_believe_words():
    shop = Shop.of(0)
    detectors = shop.fit(shop.labels(0.9)).detectors_
    matches = pa.array([[{"concept": "0", "score": 1.0, "matcher": "name"}]] * 500)
    found = decide(detectors, Items(detectors.preprocess(shop.X[:500]), None, pa.array(["0"] * 500), matches))
    np.testing.assert_array_equal(found.is_tag, found.shows)


def test_a_related_term_must_fit_the_name():
    """No title says "footwear". Its related terms are "socks", which is something else, and "boots"."""
    shop = Shop.of(0, (0.15, 0.08), 5)
    socks, boots = (
        np.flatnonzero(shop.shows[:TRAIN, 1] & ~shop.shows[:TRAIN, 0]),
        np.flatnonzero(shop.shows[:TRAIN, 0])[:20],
    )
    items = np.concatenate([socks, boots])
    labels = {"footwear": Labels(items, np.full(len(items), 0.5), 0 * items, np.repeat([1, 2], [len(socks), 20]))}
    reference_words = ReferenceWords([0], np.float32(unit(shop.rng.normal(size=(30, WIDTH)))))
    text_embeddings = TextEmbeddings(reference_words, {"footwear": np.float32(shop.looks[0])})
    learned = learn(
        Collection(Bags(shop.X[:TRAIN]), [WIDTH], text_embeddings=text_embeddings), labels, TrainSettings(), 0
    )
    detectors = learned.detectors
    assert shop.shows[TRAIN:, :1][detectors.score(shop.X[TRAIN:]) >= detectors.thresholds].mean() > 0.8
    assert (detectors.catalogue.concepts[0].matches, detectors.catalogue.concepts[0].verdict) == (20, "unknown")


def test_a_phrase_that_nothing_shows_gets_a_low_probability(rng):
    """It fits the collection worse than everyday words do, yet some pictures best."""
    zero_shot_head = ZeroShotHead([0], np.zeros(2), 1.0, np.array([1.0, 0.0]))
    pictures = np.column_stack([np.ones(2000), rng.normal(size=2000)])
    absent, present = (
        zero_shot_head.curve(one).probabilities(pictures @ one).max() for one in np.array([[-3, 1.2], [1, 1.2]])
    )
    assert absent < 0.1 < 0.8 < present
