"""A concept's meaning beside its labels, in a generated space where both are of known worth."""

import numpy as np
import pytest
from scipy import sparse

from well_spark.learning.detector.labels import Labels
from well_spark.learning.metrics import average_precision
from well_spark.learning.preprocessing.step import ReferenceWords, TextEmbeddings, Words, fit_preprocessing
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.training.arrays import Collection, learn

WIDTH, ITEMS = 96, 3000


@pytest.fixture
def space(rng):
    look, shows = rng.normal(size=WIDTH), rng.random(2 * ITEMS) < 0.15
    rows = (rng.normal(size=(len(shows), WIDTH)) + 0.3 * np.outer(shows, look)).astype(np.float32)
    reference_words = ReferenceWords([0], rng.normal(size=(30, WIDTH)).astype(np.float32))

    def fit(items, name):
        none = np.zeros(len(items), int)
        embeddings = None if name is None else TextEmbeddings(reference_words, {"c": name.astype(np.float32)})
        collection = Collection(Bags(rows[:ITEMS]), [WIDTH], text_embeddings=embeddings)
        detectors = learn(collection, {"c": Labels(items, none + 1.0, none, none)}, TrainSettings(), 0).detectors
        scores = detectors.score(rows[ITEMS:])[:, 0]
        return average_precision(shows[ITEMS:], scores), detectors.catalogue.concepts[0].prior_share

    return fit, np.flatnonzero(shows[:ITEMS]), look + 1.2 * rng.normal(size=WIDTH)


def test_both_together_beat_either_alone(space):
    fit, true, name = space
    alone, share = fit(true[:0], name)
    assert share == pytest.approx(1)
    assert fit(true[:15], name)[0] > max(alone, fit(true[:15], None)[0]) + 0.01


def test_zero_shot_counts_less_as_good_matches_grow(space):
    fit, true, name = space
    shares = [fit(true[:count], name)[1] for count in (2, 10, 50, 300)]
    assert shares == sorted(shares, reverse=True)
    assert shares[-1] < 0.5


def test_shuffled_labels_do_not_spoil_zero_shot(space, rng):
    fit, true, name = space
    for count in (10, 300):
        assert fit(np.sort(rng.choice(ITEMS, count, replace=False)), name)[0] > fit(true[:0], name)[0] - 0.01


def test_a_name_that_the_model_does_not_know_does_not_spoil_good_labels(space, rng):
    fit, true, _ = space
    assert fit(true[:200], rng.normal(size=WIDTH))[0] > fit(true[:200], None)[0] - 0.03


def test_words_lead_one_to_expect_what_ridge_regression_does(rng):
    from sklearn.linear_model import Ridge

    term_matrix = sparse.csr_matrix(rng.random((200, 6)) < 0.3, dtype=np.float32)
    sample = (term_matrix @ rng.normal(size=(6, 5)) + rng.normal(size=(200, 5))).astype(np.float32)
    preprocessing, rows = fit_preprocessing(
        sample, [5], Words([[word] for word in "abcdef"], term_matrix), None, None, TrainSettings(dimensions=5), 0
    )
    evened = term_matrix.toarray() / np.sqrt(np.maximum(term_matrix.toarray().sum(axis=1, keepdims=True), 1))
    oracle = Ridge(3.0, fit_intercept=False).fit(evened, rows - rows.mean(axis=0)).predict(evened)
    np.testing.assert_allclose(preprocessing.own_words.expected(term_matrix), oracle, atol=1e-4)


def test_three_examples_learn_from_the_items_that_look_like_them(rng):
    kinds = rng.integers(10, size=2000)
    rows = (0.4 * rng.normal(size=(10, WIDTH))[kinds] + rng.normal(size=(2000, WIDTH))).astype(np.float32)
    marked = {str(kind): np.flatnonzero(kinds == kind)[:3] for kind in range(10)}
    labels = {name: Labels(own, np.zeros(3), np.ones(3, int), np.zeros(3, int)) for name, own in marked.items()}
    learned, gains = learn(Collection(Bags(rows[:1000]), [WIDTH]), labels, TrainSettings(), 0), []
    for name, own in zip(labels, learned.detectors.score(rows).T, strict=True):
        centred = (rows - rows.mean(axis=0)) / np.linalg.norm(rows - rows.mean(axis=0), axis=1, keepdims=True)
        sides = own, centred @ centred[marked[name]].mean(axis=0)
        ours, cosine = (average_precision(kinds[1000:] == int(name), scores[1000:]) for scores in sides)
        gains.append(ours - cosine)
    assert np.mean(gains) > 0.05
