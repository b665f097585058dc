from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.core.errors import InputError
from well_spark.text.concepts import Concept, format_concepts, parse_concepts
from well_spark.text.terms import concept_terms, spellings
from well_spark.text.words import numberless, words_of_name


def test_a_file_as_people_save_it():
    text = '\ufeff# pets\r\n\r\n  Dog :puppy ;hound,,\r\n"jaguar: panther, - car",,\r\nDog: puppy, hound\r\n'
    assert parse_concepts(text, "c") == [Concept("Dog", ("puppy", "hound")), Concept("jaguar", ("panther",), ("car",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [("dog\ncat\nDOG", "line 3.*also on line 1"), ("dog\n: puppy", "line 2"), ("\n# none", "no concepts")],
)
def test_a_bad_line_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_concepts(text, "c")


TERMS = st.lists(st.text("abcéß犬", min_size=1, max_size=4), min_size=1, max_size=3).map(" ".join)
CONCEPTS = st.builds(Concept, TERMS, st.lists(TERMS, max_size=2).map(tuple), st.lists(TERMS, max_size=2).map(tuple))


@given(st.lists(CONCEPTS, min_size=1, max_size=5, unique_by=lambda concept: concept.name.casefold()))
def test_written_concepts_read_back(concepts):
    assert parse_concepts(format_concepts(concepts), "c") == concepts


def test_fcvid_names_load(data):
    concepts = parse_concepts((data / "metadata_samples/fcvid_categories.txt").read_text(), "fcvid")
    assert len(concepts) == 239
    assert ["assembling", "a", "bike"] in [words_of_name(concept.name) for concept in concepts]


def test_a_description_stands_for_the_name_and_is_no_alias():
    jaguar, pizza = parse_concepts("jaguar: panther, -car, = a big, spotted cat\nmakingPizza: pizza_oven", "file")
    assert (jaguar.aliases, jaguar.excluded, jaguar.phrases) == (
        ("panther",),
        ("car",),
        ("a big, spotted cat", "panther"),
    )
    assert pizza.phrases == ("making Pizza", "pizza oven")


@pytest.mark.parametrize(
    ("line", "names", "told"),
    [
        ("n01443537 goldfish, Carassius auratus", ("goldfish", "Carassius auratus"), "goldfish, Carassius auratus"),
        ("12. crane (bird)", ("crane",), "crane (bird)"),
        ("/a/art_gallery 7", ("art_gallery",), "art gallery"),
        ("/a/airport/indoor 3", ("airport",), "airport (indoor)"),
        ("/m/011k07,Tortoise", ("Tortoise",), "Tortoise"),
        ('22,/t/dd00002,"Baby cry, infant cry"', ("Baby cry", "infant cry"), "Baby cry, infant cry"),
        ("1,000 lakes", ("1,000 lakes",), "1,000 lakes"),
    ],
)
def test_the_ids_of_a_class_list_reach_neither_the_matcher_nor_the_model(line, names, told):
    (concept,) = parse_concepts(line, "c")
    assert (concept.name, concept.names, concept.phrases) == (line, names, (told,))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *((*pair.split(), True) for pair in ("orange oranges", "box boxes", "horse horses", "puppy puppies")),
        *((*pair.split(), True) for pair in ("cookie cookies", "beach beaches", "tomato tomatoes", "glass glasses")),
        *((*pair.split(), False) for pair in ("orange orang", "oranges orang", "train training", "locale local")),
    ],
)
def test_only_a_plural_is_the_same_word(one, other, same):
    assert (numberless(one) == numberless(other)) == same


@given(st.text(':,;-=#()"\t\n é1n/⭐'))
def test_any_text_gives_concepts_that_can_be_matched_or_one_message(text):
    with suppress(InputError):
        assert all(spellings(term.text) for term in concept_terms(parse_concepts(text, "c"), None))
