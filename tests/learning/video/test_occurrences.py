"""The rule that turns segments' probabilities into occurrences."""

from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from benchmarks import timelines
from well_spark.learning.video.occurrences import COST, best_path, presences

SEEDS = st.integers(0, 2**32 - 1)


def spans_of(count, seconds=2.0):
    return seconds * (np.arange(count)[:, None] + [0, 1])


def found(*log_odds, seconds=2.0, averaged=0.0, tagged=None):
    """Each member's spans, with a threshold of one half."""
    columns, zeros = expit(np.array(log_odds, float).T), np.zeros(len(log_odds))
    members = presences(columns, spans_of(len(columns), seconds), zeros, zeros + averaged, np.array(tagged or zeros))
    return [[(one.start, one.end) for one in member.moments()] for member in members]


@given(SEEDS, st.integers(1, 6), st.integers(1, 2))
def test_the_path_is_the_best_of_all_that_there_are(seed, count, members):
    def total(path):
        runs = sum(member >= 0 for member, _ in groupby(path))
        return sum(gains[at, member] for at, member in enumerate(path) if member >= 0) - COST * runs

    gains = 2 * np.random.default_rng(seed).normal(size=(count, members))
    gains[gains < -2.5] = -np.inf
    assert total(best_path(gains)) == pytest.approx(max(map(total, product(range(-1, members), repeat=count))))


def test_a_weak_segment_neither_makes_an_occurrence_nor_splits_one():
    assert found([3, -1, 3, -6, -6, 0.3, -6, 4, -6]) == [[(0, 6), (14, 16)]]


def test_a_long_stretch_just_below_the_threshold_is_no_occurrence():
    assert found([-0.1] * 30 + [-9, 5]) == [[(62, 64)]]


def test_a_flicker_between_dense_keyframes_is_no_occurrence():
    assert found([-3] * 10 + [3] + [-3] * 9 + [3] * 10, seconds=0.1) == [[(2, 3)]]


def test_the_members_of_a_group_take_turns():
    assert found([4, 4, -5, -5, 4], [-5, -5, 4, 4, -5]) == [[(0, 4), (8, 10)], [(4, 8)]]


def test_only_a_threshold_for_means_is_raised_by_the_segments_scatter():
    noisy = [-9, -2, -8, 2, -7, -1, -9, 12, 16, 11, -6]
    assert (found(noisy), found(noisy, averaged=1)) == ([[(6, 8), (14, 20)]], [[(14, 20)]])


def test_a_tag_takes_its_best_moment_even_from_a_rival():
    assert found([-9, -9, -2, -2.2, -9], [5, 5, 2, 2, -9], tagged=[1, 0]) == [[(4, 8)], [(0, 4)]]


def test_without_an_occurrence_the_best_moment_is_the_best_segment_and_its_likely_neighbours():
    column = np.array([[0.08], [0.001], [0.05], [0.09], [0.06], [0.02]])
    (presence,) = presences(column, spans_of(6, 10), *np.zeros((3, 1)))
    assert (presence.moments(), presence.best()) == ([], (30, 20, 50, 0.09))


@given(SEEDS, st.integers(3, 30), st.integers(1, 3))
def test_occurrences_never_overlap_and_hold_every_tag_and_no_refuted_member(seed, count, members):
    rng = np.random.default_rng(seed)
    probabilities, spans = expit(rng.normal(-1, 20 * rng.random(), (count, members))), spans_of(count, 3 * rng.random())
    is_refuted, tagged = np.arange(members) == 2, rng.random(members) * (np.arange(members) == 0)
    some = presences(probabilities, spans, np.where(is_refuted, np.inf, 0), rng.random(members), tagged)
    assert np.sum([one.occurs for one in some], axis=0).max() <= 1
    assert some[0].best() in some[0].moments() and some[0].best().probability >= tagged[0]
    assert all(moment.probability >= 0.5 for one in some[1:] for moment in one.moments())
    assert not any(one.moments() for one in some[2:])


@pytest.mark.parametrize(("on_means", "as_group"), [*product([False, True], repeat=2)])
def test_trained_detectors_find_the_occurrences_in_generated_recordings(on_means, as_group):
    trial = timelines.generated(*timelines.GENERATED["short shots"], np.random.default_rng(1))
    assert min(timelines.outcome(timelines.trained(trial, on_means, as_group), trial)) > 0.75
