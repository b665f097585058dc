import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from well_spark.learning.arrays import lowest
from well_spark.learning.top import Pairs, ScoreFilter, likeliest

SIZES = st.integers(1, 40)


def tiles(scores, step):
    return [(slice(first, first + step), scores[:, first : first + step]) for first in range(0, scores.shape[1], step)]


@given(SIZES, SIZES, SIZES, SIZES)
def test_each_items_likeliest_are_those_of_a_sort(items, concepts, step, count):
    rng = np.random.default_rng(0)
    scores, (slopes, intercepts) = rng.normal(size=(items, concepts)).astype("f4"), rng.random((2, concepts), "f4")
    found = likeliest(tiles(scores, step), slopes, intercepts, count)
    assert found.concept.tolist() == np.argsort(-(scores * slopes + intercepts))[:, :count].ravel().tolist()
    assert (found.score == scores[found.item, found.concept]).all()


@given(SIZES, SIZES, st.integers(1, 9))
def test_a_sieve_keeps_each_concepts_best_and_few_others(batch, step, count):
    scores, score_filter = (
        np.random.default_rng(0).normal(size=(400, 7)).astype("f4"),
        ScoreFilter(np.full(7, -np.inf), count),
    )
    found = Pairs.joined(
        [one for at in range(0, 400, batch) for one in score_filter.of_tiles(tiles(scores[at : at + batch], step))]
    )
    assert {*np.sort(scores, axis=0)[-count:].ravel()} <= {*found.score}
    assert len(found.score) < scores.size / 3


@given(st.lists(st.integers(0, 5)), st.integers(0, 12))
def test_the_lowest_are_those_of_a_stable_sort(values, count):
    assert lowest(np.array(values), count).tolist() == np.argsort(values, kind="stable")[:count].tolist()
