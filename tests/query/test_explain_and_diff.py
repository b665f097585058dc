import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics.pairwise import cosine_similarity

import well_spark
from tests.collection import NAMES, TAGS, write_csv, write_features
from well_spark import InputError
from well_spark.model.contributions import PARTS
from well_spark.query import differences
from well_spark.storage import tables


def printed(capsys, collection, *arguments):
    capsys.readouterr()
    assert collection.run(*arguments) == 0
    return capsys.readouterr().out.splitlines()


def exported(collection, *overrides):
    assert collection.run("export", "tags.parquet", *overrides) == 0
    return pd.read_parquet("tags.parquet").set_index(["concept", "id"])["probability"]


def test_an_explanation_agrees_with_the_export_the_text_and_the_training_items(trained):
    results, tags = well_spark.open(trained.output), exported(trained)
    cosines = cosine_similarity(results.detectors.preprocess(trained.features).rows)
    for at, (item, _, typed, _) in enumerate(trained.metadata[:12]):
        rows = results.explain(item)
        assert rows["probability"].is_monotonic_decreasing and {*rows["concept"]} == {*NAMES}
        np.testing.assert_allclose(rows[[*PARTS]].sum(axis=1), rows["log_odds"], atol=1e-5)
        np.testing.assert_allclose(expit(rows["log_odds"]), rows["probability"], atol=1e-5)
        nearest = [other for other in np.argsort(-cosines[at]) if other % 3 and other != at][:5]
        for row in rows.itertuples():
            assert row.is_tag == ((row.concept, item) in tags)
            assert not row.is_tag or row.probability == pytest.approx(tags[row.concept, item], abs=1e-4)
            term = TAGS[NAMES.index(row.concept)]
            assert (row.field == "tags") == (row.text > 1) == (term in typed)
            assert [(one["id"], one["is_labelled"]) for one in row.similar] == [
                (trained.ids[other], term in trained.metadata[other][2]) for other in nearest
            ]
            assert row.similar[0]["similarity"] == pytest.approx(cosines[at, nearest[0]], abs=2e-3)


def test_the_command_applies_human_labels_and_exclusions_at_once(trained, capsys):
    before = well_spark.open(trained.output).explain("0001", "dog").iloc[0]
    first, second = (one["id"] for one in before["similar"][:2])
    labels = [
        ("0001", "Dog", 1),
        ("0001", "makingPizza", 0),
        (second, "Dog", int(not before["similar"][1]["is_labelled"])),
    ]
    write_csv(trained.folder / "human.csv", ["id", "concept", "label"], labels)
    write_csv(trained.folder / "exclude.csv", ["id"], [[first]])
    keys = "trusted=human.csv", "exclude=exclude.csv"
    (line,) = printed(capsys, trained, "explain", "0001", "dog", "--json", *keys)
    row = json.loads(line, parse_constant=pytest.fail)
    assert (row["probability"], row["is_tag"], row["human_labels"], row["pictures"]) == (1, True, None, before.pictures)
    assert (row["similar"][0]["id"], row["similar"][0]["is_labelled"]) == (second, labels[2][2])
    header, dog, _, pizza, *rest = printed(capsys, trained, "explain", "0001", keys[0])
    assert "human labels" in header and "sound" not in header and "holiday clip" in rest[-1]
    assert (dog.split()[:4], pizza.split()[:4]) == (["Dog", "yes", "1.000", "+inf"], [NAMES[1], "no", "0.000", "-inf"])
    assert trained.run("explain", first, keys[1]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.explain("nobody"), 'no item "nobody"'),
        (lambda results: results.explain("0001", "dgo"), 'Did you mean "Dog"'),
        (lambda results: results.explain("0001", "unicorn"), '"unicorn": .*match'),
        (lambda results: results.diff("nowhere"), "no results here"),
        (lambda results: results.diff(__file__), "is a file"),
    ],
)
def test_a_bad_argument_gets_one_message(finished, call, message):
    with pytest.raises(InputError, match=message):
        call(well_spark.open(finished.output))


@pytest.mark.drill
def test_a_diff_is_the_difference_of_the_two_exports(trained, capsys, monkeypatch):
    """Today has other features, other items, one concept respelled, one added and one removed."""
    shutil.copytree(trained.output, "yesterday")
    then, rng = exported(trained).rename({"Dog": "dog"}), np.random.default_rng(0)
    ids = [*trained.ids[:500], *(f"new{at}" for at in range(100))]
    write_features(trained.folder / "today.parquet", ids, trained.features + rng.normal(size=trained.features.shape))
    (trained.folder / "today.txt").write_text("dog\nmakingPizza\nmusic: concert\n")
    keys = "features=today.parquet", "concepts=today.txt", "truth=null"
    assert trained.run("run", *keys) == 0
    now = exported(trained, *keys)

    monkeypatch.setattr(differences, "_ID_BYTES_AT_ONCE", 1000)
    rows = (results := well_spark.open(trained.output)).diff("yesterday")
    assert {*rows["concept"]} == {"dog", "music", *NAMES[1:]} and (rows.gained + rows.lost).is_monotonic_decreasing
    for row in rows.to_dict("records"):
        for kind, unshared, has, lacks in (
            ("gained", "of_new_items", now, then),
            ("lost", "of_removed_items", then, now),
        ):
            own = has.drop(lacks.index, errors="ignore").get(row["concept"], pd.Series())
            shared = own[own.index.isin(ids[:500])]
            assert (row[kind], row[unshared]) == (len(own), len(own) - len(shared))
            assert shared[row[f"{kind}_examples"][: len(shared)]].tolist() == sorted(shared, reverse=True)[:5]
    assert results.diff(results).empty and results.diff(trained.output).columns.equals(rows.columns)

    lines = printed(capsys, trained, "diff", "yesterday", "--top", "1", *keys)
    assert len(lines) == 5 and f"Gained {rows.gained.sum()} tags ({rows.of_new_items.sum()} on new" in lines[3]
    assert printed(capsys, trained, "diff", str(trained.config), *keys) == ["Both outputs have the same tags."]
    monkeypatch.setattr(tables, "MOST_READ_HERE", 0)
    monkeypatch.setattr(differences, "database", None)  # so that only Spark can do it
    assert [*map(json.loads, printed(capsys, trained, "diff", "yesterday", "--json", *keys))] == rows.to_dict("records")
