"""Concepts that know of each other."""

import pytest

from tests.text.test_matcher import match
from well_spark.core.errors import InputError
from well_spark.text.concepts import format_concepts, parse_concepts
from well_spark.text.overlaps import likely_groups, overlaps


@pytest.mark.parametrize(
    ("concepts", "title", "matched"),
    [
        ("blue\nnavy blue", "Navy Blue cap", {"navy blue"}),
        ("blue\nnavy blue", "navy blue and blue", {"navy blue", "blue"}),
        ("blue\nnavy blue", "navy, blue", {"blue"}),
        ("shirts\ntshirts", "Men's T-shirt", {"tshirts"}),
        ("shirts\nT-shirt", "tshirts", {"T-shirt"}),
        ("dog\nsausage: hot dog", "a hot dog", {"sausage"}),
        ("red wine\nwine glass", "red wine glass", {"red wine", "wine glass"}),
    ],
)
def test_the_longest_listed_name_wins(concepts, title, matched):
    assert {one["concept"] for one in match(concepts, title)} == matched


@pytest.mark.parametrize(
    ("concepts", "title", "matched"),
    [
        ("animal\ndog", "a dog", {"animal", "dog"}),
        ("[one of: pet]\nanimal\ndog", "a dog", {"dog"}),
        ("[one of: pet]\nanimal\ndog", "a dog and a horse", {"dog"}),
        ("[one of: pet]\nanimal\ndog", "a horse", {"animal"}),
        ("blue\nnavy blue\nshirts\ntshirts", "Navy Blue T-shirt", {"navy blue", "tshirts"}),
        ("car\nautomobile", "an automobile", {"automobile"}),
        ("jeans\nshirts", "Levis shirt", {"shirts"}),
    ],
)
def test_a_related_term_brings_in_another_concept_only_as_a_kind(wordnet, concepts, title, matched):
    assert {one["concept"] for one in match(concepts, title, wordnet=wordnet)} == matched


@pytest.mark.parametrize(
    "heading", ["[one of: colour]", "[One Of:colour]", '"[ one of : colour ]",,', "[one-of colour]"]
)
def test_a_heading_starts_a_group(heading):
    concepts = parse_concepts(
        f"dog\n{heading}\n\n# a note\nblue\nnavy: marine\n[ANY]\nfloral\n{heading}\nred\nblue", "c"
    )
    assert [one.group for one in concepts] == [None, "colour", "colour", None, "colour"]
    assert parse_concepts(format_concepts(concepts), "c") == concepts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[one of: a]\nred\n[one of: b]\nRed",
            'line 4: "Red" is in the group "b" here, and in the group "a" on line 2',
        ),
        ("red\n[one of: a]\nred", "in no group on line 1"),
        ("[one of: a]\n[any]\nred", 'line 1: the group "a" has no concepts'),
        ("red\n[one of: a]\n# nothing", 'line 2: the group "a" has no concepts'),
        ("[one of: a] red, blue", "line 1: a heading stands alone"),
    ],
)
def test_a_bad_group_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_concepts(text, "c")


def test_overlaps_are_listed(wordnet):
    found = list(overlaps(parse_concepts("blue\nnavy blue\nanimal\ndog: pup\npup\nsky", "c"), wordnet))
    for line in ('"dog" and "pup" have a name', '"navy blue" has "blue" in it', '"dog" is a kind of "animal"'):
        assert any(one.startswith(line) for one in found)
    assert not any("sky" in one for one in found)


def test_concepts_that_avoid_each_other_and_cover_most_items_are_a_likely_group():
    matched = {name: {*range(at, 300, 3)} for at, name in enumerate(["blue", "green", "red"])}
    assert list(likely_groups(matched | {"large": {*range(150)}, "rare": {1}}, 300)) == [["blue", "green", "red"]]
