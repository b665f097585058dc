"""Generated items of three colours or none, whose labels are often another colour's."""

import numpy as np
import pyarrow as pa
import pytest

from well_spark import Detectors, InputError, WellLearner
from well_spark.model.decisions import Items, decide

NAMES, GROUPS = ["red", "green", "blue", "striped"], {"colour": ["red", "Green", "blue"]}


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    colour, striped = rng.integers(4, size=3000), rng.random(3000) < 0.3
    shows = np.column_stack([np.eye(4, dtype=bool)[colour, :3], striped])
    X = (shows @ rng.normal(size=(4, 20)) * 0.7 + rng.normal(size=(3000, 20))).astype(np.float32)
    said = np.where(rng.random(3000) < 0.2, rng.integers(4, size=3000), colour)
    Y = np.column_stack([np.eye(4)[said, :3], striped]) * (rng.random((3000, 1)) < 0.7)
    text = ["an item"] * 2000
    fitted = (WellLearner().fit(X[:2000], Y[:2000], concepts=NAMES, text=text, groups=one) for one in (GROUPS, None))
    return X[2000:], shows[2000:], *fitted


def test_at_most_one_shows_and_some_items_show_none(world):
    X, shows, grouped, plain = world
    wild = np.vstack([X, 5 * X[:200] + 5 * X[200:400]])
    assert grouped.predict_proba(wild)[:, :3].sum(axis=1).max() <= 1 + 1e-6
    assert grouped.predict(wild)[:, :3].sum(axis=1).max() == 1 < plain.predict(wild)[:, :3].sum(axis=1).max()
    assert grouped.predict(X)[~shows[:, :3].any(axis=1), :3].any(axis=1).mean() < 0.5
    assert grouped.predict(X)[shows[:, 0], 0].mean() > 0.85
    np.testing.assert_array_equal(grouped.decision_function(X)[:, 3], plain.decision_function(X)[:, 3])


def test_stored_and_chosen_detectors_keep_their_rivals(world, tmp_path):
    X, _, grouped, _ = world
    grouped.detectors_.only([3, 1]).save(tmp_path)
    detectors = Detectors.load(tmp_path)
    np.testing.assert_allclose(detectors.score(X), grouped.decision_function(X)[:, [3, 1]], atol=1e-5)
    assert ((detectors.score(X) >= detectors.thresholds) == grouped.predict(X)[:, [3, 1]]).all()


def test_words_and_a_yes_count_against_the_rest_of_the_group(world):
    X, shows, grouped, _ = world
    rows = grouped.detectors_.preprocess(X[shows[:, 0]][:3])
    matches = pa.array([[], [{"concept": "blue", "score": 1.0, "matcher": "name"}], []])
    human_labels = pa.array([[], [], [{"concept": "Green", "label": True, "is_check": False}]])
    found = decide(grouped.detectors_, Items(rows, None, pa.array(["a", "blue", "a"]), matches, human_labels))
    assert found.probability_with_text[1, 2] > 3 * found.probability[1, 2]
    assert found.probability_with_text[:, :3].sum(axis=1).max() <= 1
    assert found.is_tag[[0, 2], :3].tolist() == [[True, False, False], [False, True, False]]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["red", "blue"], "b": ["Red"]}, '"Red" is in both "a" and "b"'),
        ({"a": []}, '"a" has no list'),
        ({"a": "red"}, '"a" has no list'),
        ({"a": ["pink"]}, '"pink" in "a" is none of the concepts'),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(InputError, match=message):
        WellLearner().fit(np.eye(4), np.eye(4), concepts=NAMES, groups=groups)
