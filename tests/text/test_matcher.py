import math
from itertools import product
from string import ascii_lowercase

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.text.concepts import parse_concepts
from well_spark.text.matcher import Matcher
from well_spark.text.terms import concept_terms
from well_spark.text.tokens import tokenise, without_markup
from well_spark.text.trie import Trie
from well_spark.text.words import head_of, is_only_word, stems_of, words_of

FIELDS = {"title": 1.0, "description": 0.6, "tags": 1.0}


def match(concepts, title=None, description=None, tags=None, wordnet=None):
    matcher = Matcher(concept_terms(parse_concepts(concepts, "c"), wordnet), FIELDS)
    return matcher.match(tokenise(without_markup(pa.array([title, description, tags], pa.string())))).to_pylist()


@pytest.mark.parametrize(
    ("concept", "text"),
    [
        ("dog", "Two DOGS!"),
        ("dog", "the dog's bowl"),
        ("dog", "dog_001.jpg"),
        ("dog", "#dog🐕"),
        ("dog", "cat&amp;dog"),
        ("dog", "<p>my <b>dog</b></p>"),
        ("makingPizza", "we make pizzas"),
        ("makingPizza", "Making a pizza"),
        ("makingPizza", "makingpizza"),
        ("assemblingABike", "assembling bikes"),
        ("assemblingABike", "assemblingabike"),
        ("theGreatWall", "great wall"),
        ("tabletPC", "tablet pc"),
        ("insideTheOrientalPearlTVTower", "inside the Oriental Pearl TV Tower"),
        ("golden retriever", "goldenretrievers"),
        ("golden retriever", "Golden-Retriever"),
        ("golden retriever", "golden\u00a0<i>retriever</i>"),
        ("plant_life", "plant life"),
        ("St. Bernard", "a St. Bernard"),
        ("St. Bernard", "st bernard"),
        ("iPhone", "IPHONE"),
        ("café", "CAFE\u0301"),
        ("cafe", "Café"),
        ("Straße", "STRASSE"),
        ("犬", "かわいい犬です"),
        ("東京タワー", "今日は東京タワーへ"),
        ("собака", "Собака"),
        ("कुत्ता", "मेरा कुत्ता"),
        ("dog: 🐕", "walk🐕"),
        *(
            ("dog", text)
            for text in (r"a\nDog", r"a\r\n\tdog", r"a\\ndog", r"http://a.org\ndog", "my dogâ€™s", "#CuteDog")
        ),
        *(("café", text) for text in ("cafÃ©", "CAFÃ‰", "cafÃƒÂ©", r"caf\u00e9", r"caf\xc3\xa9", "caf&amp;eacute;")),
        *((f"it: {sign}", f"my{sign}!") for sign in ("⭐", "⌚", "❤️", "🇫🇷", "🀄", "👍")),
        pytest.param("dog", f"&#{'9' * 5000};dog", id="a long entity"),
        ("dog", "\x1b[1;32mdog\x1b[0m"),
        ("it: 👍", "👍🏽"),
        ("it: 🐕", r"\ud83d\udc15"),
        ("nature", r"D:\photos\nature"),
        ("golden retriever", "#GoldenRetriever"),
        ("youtube", "#YouTube"),
        ("lego star wars", "LEGO® Star Wars™"),
        ("acqua", "dell’acqua"),
        ("oiseau", "qu'oiseau"),
        ("istanbul", "İstanbul'da"),
        ("강아지", "강아지들이"),
        ("بحر", "شاطئ البحر"),
        ("パン", "朝のパンです"),
        ("cá", "cà phê, cá nướng"),
        ("café crème", "cafe crème"),
        *zip(
            ("ısık", "Łódź", "Tromso", "Đà Nẵng", "œuf", "Ærø"),
            ("ISIK", "lodz", "TROMSØ", "da nang", "oeuf", "aero"),
            strict=True,
        ),
        ("n01443537 goldfish, Carassius auratus", "a carassius auratus"),
        ("12. Crane_(bird)", "cranes"),
        ("/a/art_gallery 7", "art gallery"),
        ("/a/apartment_building/outdoor 8", "an apartment building"),
        ("/m/011k07,Tortoise", "tortoises"),
        ("1,000 lakes", "1,000 lakes"),
    ],
)
def test_what_matches(concept, text):
    assert [row["concept"] for row in match(concept, text)] == [concept.partition(":")[0]]


@pytest.mark.parametrize(
    ("concept", "text"),
    [
        ("dog", "hotdog"),
        ("dog", "dogma"),
        ("dog", '<a href="dog.html" class="dog">cat</a>'),
        ("dog", "http://example.org/dog"),
        ("hot dog", "hot, dog"),
        ("hot dog", "so hot.<br>Dog days"),
        ("makingPizza", "pizza"),
        ("vitamin A", "vitamin C"),
        ("a.*", "anything"),
        ("कुत्ता", "कत्त"),
        ("nice", r"today\nIce"),
        ("hot dog", "#hot #dog"),
        ("hot dog", "#hot#dog"),
        ("clock", "six o'clock"),
        ("can", "can't"),
        ("well", "we'll"),
        ("개", "개발"),
        ("パン", "動物園のパンダ"),
        ("dừa", "bánh dứa"),
        ("it: 🇫🇷", "🇦🇫🇷🇺"),
        ("crane (bird)", "a bird"),
    ],
)
def test_what_does_not_match(concept, text):
    assert match(concept, text) == []


def test_a_phrase_does_not_run_from_one_field_into_the_next():
    assert match("hot dog", title="hot", description="dog") == []


def test_the_score_grows_with_fields_and_mentions_and_says_why():
    (row,) = match("dog: puppy", title="x", description="dog and puppy", tags="puppies")
    assert row["score"] == pytest.approx(0.6 * (1 + math.log(2)) + 1, abs=1e-4)
    assert (row["term"], row["field"], row["matcher"]) == ("dog", "description", "name")


def test_a_match_of_the_stem_alone_counts_for_less():
    (stem,), (plural,) = match("train", "training"), match("train", "trains")
    assert (stem["matcher"], plural["matcher"]) == ("stem", "name")
    assert stem["score"] < plural["score"]


def test_an_exclusion_vetoes_its_own_concept_only():
    rows = match("jaguar: -car\ncar", title="Jaguar", tags="cars")
    assert {row["concept"]: row["score"] for row in rows} == {"jaguar": 0, "car": 1}


def test_narrower_terms_are_expansions_where_the_concept_is_not_named(wordnet):
    (expansion,), (named,) = match("animals", "a poodle", wordnet=wordnet), match("dog", "poodle, dog", wordnet=wordnet)
    assert (expansion["matcher"], expansion["term"], expansion["score"]) == ("narrower", "poodle", 0.5)
    assert (named["matcher"], named["score"]) == ("name", 1)
    assert match("dog", "hotdog, frankfurter", wordnet=wordnet) == []
    assert match("dog: -toy", "toy poodle", wordnet=wordnet) == []


WORDS = st.lists(st.sampled_from(["cat", "red", "big", "sun"]), min_size=1, max_size=4)


@given(st.lists(WORDS, max_size=6), st.lists(st.lists(st.sampled_from(["cat", "red", "big", "sun", "x", ","]))))
def test_the_trie_finds_what_brute_force_finds(phrases, texts):
    tokens = tokenise(pa.array([" ".join(text) for text in texts], pa.string()))
    hits = Trie(enumerate(phrases)).find(tokens)
    expected = [
        (row, term)
        for row, text in enumerate(texts)
        for term, phrase in enumerate(phrases)
        for at in range(len(text))
        if text[at : at + len(phrase)] == phrase
    ]
    assert sorted(zip(tokens.text[hits.token], hits.term, strict=True)) == sorted(expected)


@given(st.lists(st.none() | st.text(max_size=30), max_size=5))
def test_a_batch_is_tokenised_as_its_texts_are_one_by_one(texts):
    tokens = tokenise(pa.array(texts, pa.string()))
    for row, text in enumerate(texts):
        expected = [word for chunk in (text or "").encode().split() for word in words_of(chunk.decode())]
        assert tokens.spellings.take(tokens.code[tokens.text == row]).to_pylist() == expected


def test_every_word_of_the_language_begins_as_its_stem_says(wordnet):
    # Named one by one, since other packages put their own files and folders beside them.
    names = [name for part in ("noun", "verb", "adj", "adv") for name in (f"index.{part}", f"{part}.exc")]
    lines = (line for name in names for line in (wordnet.folder / name).read_text().splitlines())
    listed = [line.split()[0] for line in lines if line[0] != " "]
    plain = list(filter(str.isalpha, listed))
    words = [word + ending for word in plain for ending in ("", "s", "ing")]
    endings = ("ed", "ly", "ies", "ying", "ness", "ility", "bility", "ational", "izer", "ency", "ably")
    words += [word[: len(word) - cut] + ending for word in plain[::20] for cut in (0, 1, 2) for ending in endings]
    words += map("".join, product(ascii_lowercase, ("", "s", "es", "ed", "ies", "ing", "ly", "sses", "eed")))
    pairs = list(zip(words, stems_of(words), strict=True))
    assert [word for word, stem in pairs if not word.startswith(head_of(stem))] == []
    assert [word for word, stem in pairs if is_only_word(stem) and word != stem] == []


def found(concepts, text):
    return {row["concept"] for row in match(concepts, text) if row["score"]}


@pytest.mark.parametrize("pair", ["bus buses", "knife knives", "child children", "fireman firemen", "lens lenses"])
def test_an_irregular_plural_is_the_same_word(pair):
    for name, text in (pair.split(), pair.split()[::-1]):
        assert [row["matcher"] for row in match(f"red {name}", f"red {text}")] == ["name"]
    assert found("ramen\nRoman", "Raman, Romen") == set()


@pytest.mark.parametrize("longer", ["wall push-ups", "wall pushups"])
@pytest.mark.parametrize("text", ["wall push-ups", "wall pushups", "wallpushups"])
def test_the_longer_name_wins_however_it_is_joined(longer, text):
    assert found(f"push-ups\n{longer}", text) == {longer}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, set()) for text in ("no dogs", "Dog-free beach", "without a dog", "this is not a dog", "ohne dog")),
        *((text, {"dog"}) for text in ("no, dogs", "No. 5 dog", "dog, free", "dog free stock photo", "no dog, my dog")),
        ("no parking", {"no parking"}),
        ("dog, not a toy", {"dog"}),
        ("passeio no parque com a Ana", {"parque"}),
    ],
)
def test_a_thing_that_is_said_to_be_absent_is_no_match(text, expected):
    assert found("dog: -toy\nno parking\nparking\nparque", text) == expected


def test_a_negation_does_not_run_into_the_next_field():
    assert [row["concept"] for row in match("dog", title="no", description="dog", tags="free")] == ["dog"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pumps", {"shop", "shop > women", "shop > women > heels"}),
        ("water pumps", set()),
        ("shoes for men", {"shop", "shop > men", "shop > men > shoes"}),
        ("shoes", {"shop", "shop > men > shoes", "shop > women > shoes"}),
    ],
)
def test_a_match_passes_up_the_taxonomy(text, expected):
    paths = ["", " > men", " > women", " > men > shoes", " > women > shoes", " > women > heels: pumps, -water"]
    assert found("\n".join(f"shop{path}" for path in paths), text) == expected
