"""What users pass becomes the right candidate sets, or a message that names the bag."""

from itertools import product

import numpy as np
import pytest

from well_spark.candidates.method.bags import MAX_INSTANCES, sorted_classes
from well_spark.candidates.method.sets import (
    annotators,
    captions,
    constraints,
    keyframes,
    label_vectors,
    partial_labels,
)
from well_spark.core.errors import InputError


def test_captions_group_scattered_rows_and_take_null_for_granted():
    first, second = captions([["ann", None], [], ["ann", "ann"]], ["p", "q", "p"])
    assert (first.key, first.rows, first.names) == ("p", [0, 2], ("ann",))
    assert (second.rows, second.labels()) == ([1], {None})


def test_each_annotator_is_one_vector():
    (bag,) = annotators([["cat", "cat"], ["dog", "fox"]], [7, 7])
    assert bag.vectors == [("cat", "dog"), ("cat", "fox")]


def test_classes_have_one_order():
    assert sorted_classes([None, "b", 10, "a", np.int64(9), 10]) == [9, 10, "a", "b", None]


def test_constraints_allow_exactly_the_labelings_that_meet_them():
    rng = np.random.default_rng(0)
    contradictions = 0
    for _ in range(200):
        allowed = [rng.permutation(3)[: rng.integers(2, 4)].tolist() for _ in range(5)]
        must, cannot = ([tuple(rng.permutation(5)[:2]) for _ in range(rng.integers(4))] for _ in range(2))
        expected = {
            z for z in product(*allowed) if all(z[i] == z[j] for i, j in must) and all(z[i] != z[j] for i, j in cannot)
        }
        if not expected:
            contradictions += 1
            with pytest.raises(InputError, match="no labeling meets"):
                constraints(allowed, must, cannot)
            continue
        bags = constraints(allowed, must, cannot)
        order = np.argsort([row for bag in bags for row in bag.rows])
        assert {tuple(np.concatenate(z)[order]) for z in product(*(bag.vectors for bag in bags))} == expected
    assert 10 < contradictions < 190


def test_a_long_must_link_chain_has_one_vector_a_class():
    (bag,) = constraints([range(4)] * 500, must_link=[(i, i + 1) for i in range(499)])
    assert bag.vectors == [[k] * 500 for k in range(4)]


TOO_MANY = MAX_INSTANCES + 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: partial_labels([["a"], []]), 'bag "1": it has no candidates'),
        (lambda: partial_labels(["cat"]), 'bag "0": expected a list of labels'),
        (lambda: partial_labels([[np.nan]]), 'bag "0": nan is not a label'),
        (lambda: partial_labels([[["a", "b"]]]), 'bag "0": .* is not a label'),
        (lambda: captions([["a"], ["b"]], ["p", "p"]), 'bag "p": its rows list different names'),
        (lambda: captions([["a"]], ["p", "p"]), "bags has 2 entries for 1 lists"),
        (lambda: keyframes([["a"]] * TOO_MANY, ["v"] * TOO_MANY), 'bag "v": it has 10,001 instances'),
        (lambda: annotators([["a", "b"], ["a"]], ["x", "x"]), 'bag "x": its rows have different numbers'),
        (lambda: label_vectors({"x": [["a"]]}, ["x", "x"]), 'bag "x": a candidate vector has 1 labels for 2'),
        (lambda: label_vectors({}, ["x"]), 'bag "x": it has no candidates'),
        (lambda: label_vectors({"y": [["a"]]}, ["x"]), 'bag "y": it has candidate vectors and no rows'),
        (lambda: constraints([[0, 1]] * 4, [(1, 2), (2, 3)], [(1, 3)]), r'bag "1" \(rows 1, 2, 3\): no label'),
        (lambda: constraints([range(10)] * 6, [], [(i, i + 1) for i in range(5)]), 'bag "0".*than 10,000'),
        (lambda: constraints([[0, 1]] * 2, [(0, 2)]), "two row numbers from 0 to 1"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
