import numpy as np
import pyarrow as pa
import pytest

from well_spark.core.errors import InputError
from well_spark.text.concepts import parse_concepts
from well_spark.text.labelling import from_files, learn_labeller, to_files
from well_spark.text.languages import language_shares
from well_spark.text.matcher import Matcher
from well_spark.text.settings import MatchSettings
from well_spark.text.terms import concept_terms

GERMAN = {"dog": "hund", "beach": "strand", "bread": "brot"}
FILLERS = "mein unser heute gestern morgen abend sehr immer wieder endlich zusammen wunderbar".split()  # noqa: SIM905
ENGLISH = "my our today yesterday morning evening very always again finally together wonderful".split()  # noqa: SIM905


def scanned(lines, titles):
    concepts, nothing = parse_concepts(lines, "c"), pa.nulls(len(titles), pa.string())
    matcher = Matcher(concept_terms(concepts, None), MatchSettings().fields.model_dump())
    return concepts, matcher.scan(pa.record_batch({"title": titles, "description": nothing, "tags": nothing}))


def titles_of(nouns, fillers):
    rng = np.random.default_rng(0)
    return [" ".join([noun, *rng.choice(fillers, 2)]) for noun in nouns for _ in range(25)]


def embed(texts):
    """A generated model, for which a word and its translation are the same."""

    def vector(word):
        return np.random.default_rng([*GERMAN.get(word, word).encode()]).normal(size=64)

    vectors = np.array(
        [
            sum(vector(word.lower()) for word in text.split() if word not in "das ist this is") + np.zeros(64)
            for text in texts
        ]
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float32), np.zeros((1, 64))


def test_foreign_titles_get_labels_below_literal_ones_and_a_stored_labeller_needs_no_model():
    titles = [*titles_of(GERMAN.values(), FILLERS), "dog", "hund aus holz"]
    concepts, items = scanned("dog: -holz\nbeach\nbread", titles)
    labeller, notes = learn_labeller(concepts, pa.table(items), MatchSettings(topics=0), 0, embed=embed)
    assert "texts are German" in notes[0]
    labels = from_files(to_files([], labeller), "")[1].label(items["words"], items["matches"]).to_pandas()
    best = labels.sort_values("score").groupby("item").last()
    assert best["concept"][:75].tolist() == [name for name in GERMAN for _ in range(25)]
    assert {*best["matcher"][:75]} == {"translation"}
    assert best["score"][:75].max() < best["score"][75]
    assert labels.query("item == 76 and concept == 'dog'").empty
    assert not labels.duplicated(["item", "concept"]).any()


def test_english_titles_need_no_model_and_a_missing_model_is_a_note():
    def missing(texts):
        raise InputError("No model.")

    for fillers, count in ((ENGLISH, 0), (FILLERS, 1)):
        concepts, items = scanned("dog\nbeach", titles_of(["hund", "brot", "strand"], fillers))
        labeller, notes = learn_labeller(concepts, pa.table(items), MatchSettings(topics=0), 0, embed=missing)
        assert not labeller.adds_labels
        assert len(notes) == count and all("No model." in note for note in notes)
    with pytest.raises(InputError, match="No model"):
        learn_labeller(concepts, pa.table(items), MatchSettings(text_model="named"), 0, embed=missing)


def test_languages_are_named_and_nonsense_is_none():
    texts = ["mon chien court dans le jardin", "my dog runs in the garden", "xqz vrrk blorptz", "犬 が 庭 で 走 る"]
    assert language_shares(pa.array(texts)) == dict.fromkeys(["fr", "en", "unknown", "ja"], 0.25)


def test_an_alias_matches_its_inflected_forms():
    titles = ["mit Klimmzügen", "ein Klimmzug", "deux chevaux", "Klimmstange", "caring"]
    _, items = scanned("pull-ups: Klimmzüge\nhorse: cheval\nauto: car", titles)
    found = [[match["concept"] for match in own] for own in items["matches"].to_pylist()]
    assert found == [["pull-ups"], ["pull-ups"], ["horse"], [], []]
