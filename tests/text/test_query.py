from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.core.errors import InputError
from well_spark.text.query import parse_free_query, parse_query

NAMES = ["dog", "Salt and Pepper", "rock & roll (live)", "salt", "pepper"]
WORLDS = np.array(list(product([0.0, 1.0], repeat=len(NAMES))))

formulas = st.recursive(
    st.integers(0, len(NAMES) - 1).map(lambda at: (NAMES[at], f"x[{at}]")),
    lambda inner: st.one_of(
        inner.map(lambda a: (f"({a[0]})", f"({a[1]})")),
        inner.map(lambda a: (f"NOT {a[0]}", f"not {a[1]}")),
        st.tuples(inner, st.sampled_from([("AND", "and"), ("OR", "or"), ("NOT", "and not")]), inner).map(
            lambda parts: tuple(" ".join(side) for side in zip(*parts, strict=True))
        ),
    ),
    max_leaves=6,
)


@given(formulas)
def test_certain_concepts_combine_as_in_python(formula):
    text, code = formula
    assert parse_query(text, NAMES).probability(WORLDS.T).tolist() == [bool(eval(code, {"x": x})) for x in WORLDS]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOG and salt not pepper", 0.5 * 0.4 * 0.8),
        ("salt and pepper", 0.9),
        ("salt AND pepper", 0.08),
        ('"salt" or dog', 0.7),
    ],
)
def test_chances_multiply(text, expected):
    assert parse_query(text, NAMES).probability(np.array([[0.5, 0.9, 0.1, 0.4, 0.2]]).T) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("dgo", 'mean "dog"'), ("", "missing"), ("dog AND", "missing"), ("dog salt", "no AND"), ("(dog", "not closed"),
     ("dog)", "never opened"), ("(" * 50 + "dog", "nested"), ("dog OR " * 200, "200 words")],
)  # fmt: skip
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_query(text, NAMES)


@pytest.mark.parametrize(
    ("text", "phrases", "columns"),
    [
        ("dog and beach", [], [0, 1]),
        ("a dog and a cat on a sofa", ["a dog and a cat on a sofa"], [2]),
        ('DOG AND (犬 OR "rock AND roll") NOT 犬', ["犬", "rock AND roll"], [0, 2, 3]),
    ],
)
def test_words_that_are_no_concept_become_phrases(text, phrases, columns):
    query, found = parse_free_query(text, ["dog", "beach"])
    assert (found, query.columns) == (phrases, columns)


LISTED = [
    "n01443537 goldfish, Carassius auratus",
    "crane (bird)",
    "crane (machine)",
    "/a/art_gallery 7",
    "fish, goldfish",
]


@pytest.mark.parametrize(
    ("text", "phrases", "columns"),
    [
        ("carassius auratus and art gallery", [], [0, 3]),
        ("Fish AND a castle", ["a castle"], [4, 5]),
        ("crane (bird) NOT art_gallery", [], [1, 3]),
        ("crane OR goldfish", ["crane", "goldfish"], [5, 6]),
    ],
)
def test_a_listed_concept_answers_to_a_name_that_is_its_alone(text, phrases, columns):
    query, found = parse_free_query(text, LISTED)
    assert (found, query.columns) == (phrases, columns)


def test_a_whole_name_comes_before_a_part_of_another():
    assert parse_query("dog or scissors", ["rock, paper, or scissors", "dog", "scissors"]).columns == [1, 2]
