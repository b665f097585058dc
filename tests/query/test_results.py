"""`well_spark.open`, and the commands over it."""

import json

import numpy as np
import pandas as pd
import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

import well_spark
from tests.collection import NAMES, write_csv, write_features
from well_spark import InputError
from well_spark.cli import main
from well_spark.evaluation import stage
from well_spark.query import index, search

QUERIES = ["dog", "dog AND makingPizza", "dog NOT makingPizza", "NOT (dog OR makingPizza)", "dog OR makingPizza"]


def test_a_search_of_an_output_ranks_as_its_scores_do(finished):
    scores = pd.read_parquet(finished.output / "scores").query("concept == 'Dog'").set_index("id")
    remote = well_spark.open(
        finished.output.name, filesystem=SubTreeFileSystem(str(finished.folder), LocalFileSystem())
    )
    for results in (well_spark.open(finished.output), remote, well_spark.open(finished.config)):
        found = results.search("dog", 5, where="split = 'test'")
        assert found["id"].tolist() == scores["with_text"].nlargest(5).index.tolist()
        assert set(found["title"]) == {"holiday clip"}
    assert results.search("dog", 600, min_probability=0.5)["probability"].min() == pytest.approx(0.55, abs=0.05)


def test_examples_find_their_like(finished, capsys):
    results, only = well_spark.open(finished.output), finished.shows.sum(axis=1) == 1
    dogs = np.array(finished.ids)[only & finished.shows[:, 0]][:3]
    assert finished.shows[results.search(like=dogs, top=30)["id"].astype(int), 0].mean() > 0.9
    both = finished.shows[results.search("makingPizza", like=dogs)["id"].astype(int), :2].all(axis=1)
    assert both.mean() > 5 * finished.shows[:, :2].all(axis=1).mean()
    assert [results.search(like=item)["id"][0] for item in finished.ids[:5]] == finished.ids[:5]
    assert main(["search", str(finished.config), "--where", "id < '03'", "--json", "--like", *dogs, "seed=0"]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [hit["id"] for hit in printed] == results.search(like=dogs, where="id < '03'")["id"].tolist()
    assert printed[0]["time"] is None


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "needs a query"),
        ({"like": "nobody"}, '"nobody" is neither'),
        ({"query": "dog AND price<500"}, "--where"),
        ({"query": "brand = 'x'"}, "--where"),
        ({"query": "new/p1.JPG"}, "--like"),
        ({"query": "dog", "where": "price < 5"}, 'column "price"'),
        ({"query": "dog", "top": 0}, "top is 0"),
    ],
)
def test_a_bad_search_is_named(finished, asked, message):
    with pytest.raises(InputError, match=message):
        well_spark.open(finished.output).search(**asked)


def test_what_is_no_output_is_refused(tmp_path):
    with pytest.raises(InputError, match="no results here"):
        well_spark.open(tmp_path)


@pytest.mark.drill
def test_the_index_gives_a_scans_hits_as_items_come_and_go(trained, monkeypatch, tmp_path):
    def hits():
        asked = [{"query": one} for one in QUERIES] + [{"like": ["0007"]}, {"query": "dog", "where": "id LIKE '%1'"}]
        return [results.search(**one, top=8).round(5).drop(columns="file").values[:, :2].tolist() for one in asked]

    def indexed(*overrides):
        with monkeypatch.context() as patch:
            patch.setattr(index, "INDEXED_FROM", 0)
            assert trained.run("score", *overrides) == 0
        found = hits()
        with monkeypatch.context() as patch:
            patch.setattr(search, "is_current", lambda *_: False)
            assert found == hits()
        return found, {path.name for path in (trained.output / "_work/index").glob("*.records")}

    monkeypatch.setattr(search, "SHORTLIST", 300)
    monkeypatch.setattr(index, "SHARD_BYTES", 20_000)
    (old := tmp_path / "features").mkdir()
    results = well_spark.open(trained.output)
    write_features(old / "a.parquet", trained.ids, trained.features)
    assert trained.run("pool", f"features={old}") == 0
    human_labels = write_csv(tmp_path / "marks.csv", ["id", "concept", "label"], [[trained.ids[0], NAMES[0], 1]])
    given = f"features={old}", f"trusted={human_labels}"
    found, first = indexed(*given)
    assert found[0][0] == [trained.ids[0], 1]

    write_features(old / "b.parquet", ["new"], trained.features[7:8] * 1.01)
    assert trained.run("pool", *given) == 0
    found, second = indexed(*given)
    assert first < second
    assert "new" in dict(found[5])
    (old / "b.parquet").unlink()
    assert trained.run("pool", *given) == 0
    assert indexed(*given)[1] == first


@pytest.fixture
def with_copies(collection, tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 80))
    rows[:, :12] += collection.features
    rows[[0, 2]], rows[5] = rows[1], rows[4] + 0.05
    write_features(tmp_path / "features.parquet", collection.ids, rows)


@pytest.mark.drill
@pytest.mark.usefixtures("with_copies")
def test_copies_are_grouped_and_a_leak_into_the_test_split_is_noted(collection, tmp_path):
    assert collection.run() == 0
    assert '1 test items seem to have a duplicate among the training items, such as "0000"' in " ".join(
        collection.json("evaluation.json")["notes"]
    )
    assert collection.run("duplicates", str(tmp_path / "copies.csv")) == 0
    found = pd.read_csv(tmp_path / "copies.csv", dtype={"id": str})
    assert found[["id", "group"]].values.tolist() == [["0000", 1], ["0001", 1], ["0002", 1], ["0004", 2], ["0005", 2]]
    assert found["similarity"].min() > 0.99

    write_csv(tmp_path / "exclude.csv", ["id"], [["0001"], ["0005"]])
    assert collection.run("duplicates", str(tmp_path / "copies.csv"), "exclude=exclude.csv") == 0
    assert pd.read_csv(tmp_path / "copies.csv", dtype={"id": str})["id"].tolist() == ["0000", "0002"]


@pytest.mark.drill
@pytest.mark.usefixtures("with_copies")
def test_a_leak_is_found_in_a_collection_too_large_for_the_driver(collection, monkeypatch):
    monkeypatch.setattr(stage, "MOST_COMPARED", 100)
    assert collection.run() == 0
    (note,) = (note for note in collection.json("evaluation.json")["notes"] if "duplicate" in note)
    assert '1 test items seem to have a duplicate among the training items, such as "0000"' in note
    monkeypatch.setattr(stage, "SAMPLED_TESTS", 20)
    assert collection.run("evaluate", "redo=true") == 0
    assert "Only 20 random test items were checked" in " ".join(collection.json("evaluation.json")["notes"])


def test_a_folder_is_filtered_by_its_metadata_without_spark_and_without_a_write(finished, tmp_path):
    (moved := tmp_path / "out").symlink_to(finished.output)
    before = sorted(finished.output.rglob("*"))
    found = well_spark.open(moved).search("dog", 600, where="contains(tags, 'concert')")
    assert sorted(found["id"]) == [row[0] for row in finished.metadata if "concert" in row[2]]
    assert sorted(finished.output.rglob("*")) == before
