"""Segments, kinds of features, fields of text and the concepts' relations."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

from well_spark.learning.detector.fields import weigh_fields
from well_spark.learning.detector.labels import Labels, Mentions
from well_spark.learning.preprocessing import relations
from well_spark.learning.problem import Examples, Problem
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video import bags
from well_spark.learning.video.bags import Bags, starts_of
from well_spark.learning.video.timelines import Track, timeline
from well_spark.model.detectors import from_files, to_files
from well_spark.training.arrays import Collection, learn


def timed(rows, sizes):
    seconds = 10.0 * np.concatenate([np.arange(size) for size in sizes])
    return Bags(rows.astype("f4"), starts_of(sizes), np.column_stack([seconds, seconds + 10]).astype("f4"))


def labelled(tagged, **more):
    items = np.flatnonzero(tagged)
    return Labels(items, np.ones(len(items)), 0 * items, 0 * items, **more)


def trained(items, labels, widths=None, group_of=None, **settings):
    widths = widths or [items.rows.shape[1]]
    learned = learn(Collection(items, widths), labels, TrainSettings(**settings), 0, group_of=group_of or {})
    return from_files(to_files(learned.detectors), "")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 5), st.sampled_from([0, 0.5, 1]))
def test_bags_agree_with_a_loop_over_the_items(sizes, most, peak):
    rng = np.random.default_rng(0)
    items, weights = timed(rng.normal(size=(sum(sizes), 3)), sizes), np.float32([1, -2, 3])
    scores = items.rows @ weights
    wanted = [peak * scores[a:b].max() + (1 - peak) * scores[a:b].mean() for a, b in pairwise(items.starts)]
    np.testing.assert_allclose(bags.of_items(scores, items.starts, peak), wanted, atol=1e-5)
    np.testing.assert_allclose(bags.item_rows(items.rows, scores, items.starts, peak) @ weights, wanted, atol=1e-5)
    coarse = items.coarser(most)
    assert coarse.sizes.tolist() == np.minimum(sizes, most).tolist()
    lengths = np.diff(coarse.spans) / 10
    np.testing.assert_allclose(
        bags.summed(lengths * coarse.rows, coarse.starts), bags.summed(items.rows, items.starts), atol=1e-4
    )


def test_a_timeline_is_bounded_and_lacks_sound_where_there_is_none():
    seen, heard = Track(16), Track(16)
    for second in range(64):
        seen.add(second, second + 1, np.float32([second]))
    heard.add(0, 6, np.float32([7]))
    found = timeline([seen, heard, None], [1, 1, 1])
    np.testing.assert_array_equal(found.spans[:, 0], np.arange(0, 64, 4))
    np.testing.assert_array_equal(found.rows[:3], [[1.5, 7, np.nan], [5.5, 7, np.nan], [9.5, np.nan, np.nan]])


def test_segments_find_what_shows_for_a_tenth_of_a_video(rng):
    shows = np.zeros((600, 10), bool)
    shows[np.arange(60), rng.integers(10, size=60)] = True
    videos = timed(rng.normal(size=(6000, 30)) + 0.7 * shows.reshape(-1, 1), [10] * 600)
    labels = {"": labelled(shows.any(axis=1))}
    on_segments, on_means = trained(videos, labels), trained(Bags(bags.means(videos.rows, videos.starts)), labels)
    ours, plain = (average_precision_score(shows.ravel(), one.score(videos.rows)) for one in (on_segments, on_means))
    assert ours > max(0.8, plain + 0.1)
    assert on_segments.catalogue.concepts[0].peak == 1


def test_a_mention_labels_the_segments_around_it_and_not_what_is_always_there(rng):
    rows = 0.3 * rng.normal(size=(200, 12, 4))
    rows[:40, 0, 0] += 3  # these videos' title card
    rows[:40, 7, 1] += 2
    said = np.fromiter([Mentions([75.0], True)] * 40, object)
    detectors = trained(timed(rows.reshape(-1, 4), [12] * 200), {"": labelled(np.arange(200) < 40, mentions=said)})
    assert (detectors.score(rows[:40].reshape(-1, 4)).reshape(40, 12).argmax(axis=1) == 7).all()


def test_each_concept_leans_on_the_kind_that_shows_it_and_an_item_may_lack_one(rng):
    shows = rng.random((3000, 2)) < 0.1
    pictures, sound = (rng.normal(size=(3000, 20)) + 0.6 * shows[:, [at]] for at in range(2))
    sound[::3] = np.nan
    rows = np.hstack([pictures, sound]).astype("f4")
    detectors = trained(Bags(rows), {name: labelled(shows[:, at]) for at, name in enumerate("ab")}, [20, 20])
    scores, heard = detectors.score(rows), np.arange(3000) % 3 > 0
    assert average_precision_score(shows[~heard, 0], scores[~heard, 0]) > 0.8
    assert average_precision_score(shows[heard, 1], scores[heard, 1]) > 0.8
    with pytest.raises(ValueError, match="NaN"):
        detectors.score(np.where(np.arange(40) == 25, np.nan, rows[1]))


@pytest.mark.parametrize(("right", "worth"), [(1.0, (0.9, 1)), (0.1, (0.05, 0.4))])
def test_a_field_counts_as_far_as_its_matches_are_right(rng, right, worth):
    fields = np.repeat([0, 1], [60, 160])
    shows = np.append((fields == 0) | (rng.random(220) < right), np.zeros(2000, bool))
    rows, none = (0.2 * rng.normal(size=(2220, 20)) + 0.15 * shows[:, None]).astype("f4"), np.zeros(220, int)
    problem = Problem.of(Examples(rows[:220], none + 1.0, none, none, rows[220:], np.ones(2000)), "squared_hinge")
    importance = weigh_fields(problem, fields, rng).importance
    assert importance[0] == 1
    assert worth[0] <= importance[100] <= worth[1]


def test_left_out_predictions_are_those_of_refitting(rng):
    rows, targets = rng.normal(size=(30, 4)).astype("f4"), (rng.random((30, 2)) < 0.3).astype("f4")
    left_out = relations._ridge(lambda some: rows[some], sparse.csc_matrix(targets), 2.0)[1]
    for at in range(30):
        others = Ridge(2.0, fit_intercept=False).fit(np.delete(rows, at, 0), np.delete(targets, at, 0))
        np.testing.assert_allclose(left_out[at], others.predict(rows[[at]])[0], atol=1e-4)


@pytest.mark.parametrize("is_linear", [False, True])
def test_relations_are_kept_only_where_they_pay(rng, monkeypatch, is_linear):
    monkeypatch.setattr(relations, "FEWEST_ITEMS", 1000)
    monkeypatch.setattr(relations, "MOST_ITEMS", 3500)  # the others join the background through the finished map
    rows, axes = rng.normal(size=(5000, 6)).astype("f4"), rng.normal(size=(6, 32))
    fits = rows @ (axes / np.linalg.norm(axes, axis=0))
    shows = fits > 1.5 if is_linear else (fits > 1.3) & (np.roll(fits, 1, axis=1) < 1) | (np.roll(fits, 2, axis=1) > 2)
    labels = {str(at): labelled(column[:4000]) for at, column in enumerate(shows.T)}
    ours, plain = (trained(Bags(rows[:4000]), labels, relations=on, iterations=1) for on in (True, False))
    gain = np.subtract(*(average_precision_score(shows[4000:], one.score(rows[4000:])) for one in (ours, plain)))
    assert ours.relations is None if is_linear else gain > 0.05


def test_a_group_holds_for_videos_whose_colour_shows_in_one_segment(rng):
    colour, rows = rng.integers(3, size=900), rng.normal(size=(900, 5, 16))
    rows[np.arange(900), rng.integers(5, size=900)] += 1.5 * rng.normal(size=(3, 16))[colour]
    videos, said = timed(rows.reshape(-1, 16), [5] * 900), np.where(rng.random(900) < 0.2, (colour + 1) % 3, colour)
    labels = {name: labelled(said[:600] == at) for at, name in enumerate("rgb")}
    detectors = trained(videos.take(np.arange(600)), labels, group_of=dict.fromkeys(labels, "colour"))
    probabilities = detectors.probabilities(detectors.weigh(detectors.project(videos.take(np.arange(600, 900)))))
    assert probabilities.sum(axis=1).max() <= 1 + 1e-6
    assert np.mean(probabilities.argmax(axis=1) == colour[600:]) > 0.9
