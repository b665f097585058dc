"""Each label reaches the learner with a hash of its item's words and one of its uploader."""

import json

import pyarrow as pa
import pytest

from tests.collection import match, rows_of, write_csv
from well_spark.core.hashing import UPLOAD_KEYS, keys_of
from well_spark.dataframes import cluster
from well_spark.spark import WellTrainer
from well_spark.stages.train import source as output_source
from well_spark.training import on_spark, task


@pytest.fixture
def arrived(monkeypatch):
    """The keys of each label in the last training, wherever it ran."""
    found, train, deal = {}, task.BlockTask.train, on_spark.SparkLabels._dealt

    def note(rows):
        assert [rows.schema.field(name).type for name in UPLOAD_KEYS] == [pa.int64()] * 2
        labels = [row for row in rows.to_pylist() if row["id"] and row["concept"]]
        found.clear()
        found.update({(row["id"], row["concept"]): tuple(map(row.get, UPLOAD_KEYS)) for row in labels})

    def dealt(*arguments):
        note(cluster.to_arrow((rows := deal(*arguments)).select(*task.INPUT)))
        return rows

    monkeypatch.setattr(task.BlockTask, "train", lambda own, rows, *rest: note(rows) or train(own, rows, *rest))
    monkeypatch.setattr(on_spark.SparkLabels, "_dealt", dealt)
    return found


def key(text):
    return keys_of(pa.array([text], pa.string()))[0].as_py()


@pytest.mark.drill
def test_the_driver_and_the_tasks_get_the_same_keys(collection, arrived, monkeypatch):
    rows = [[*row, ["ann", "bob", "", " ann "][at % 4]] for at, row in enumerate(collection.metadata)]
    rows[1][1:3], rows[2][1:3] = ["", ""], ["twice", "dogs"]
    rows.append([rows[2][0], "again", "dogs", "train", "bob"])
    write_csv(collection.folder / "metadata.csv", ["id", "title", "tags", "split", "User"], rows)
    assert collection.run("run", "truth=null") == 0
    on_driver, words = dict(arrived), dict(rows_of(collection.output / "items", "id", "words"))
    expected = {row[0]: (key(words[row[0]]), key(row[4].strip())) for row in rows}
    assert all(keys == expected[item] for (item, _), keys in on_driver.items() if item != "0002")
    assert {keys[1] for keys in on_driver.values()} == {key("ann"), key("bob"), None}

    monkeypatch.delattr(output_source, "DriverLabels")
    write_csv(collection.folder / "trusted.csv", ["id", "concept", "label"], [("0001", "Dog", 1)])
    assert collection.run("train", "trusted=trusted.csv", "redo=true") == 0
    assert arrived == on_driver | {("0001", "Dog"): (None, key("bob"))}

    write_csv(collection.folder / "ready.csv", ["id", "concept", "score"], [(*pair, 1) for pair in on_driver])
    assert collection.run("run", "labels=ready.csv", "truth=null") == 0
    assert arrived == on_driver


def test_the_trainer_takes_them_from_its_columns(spark, arrived):
    rows = [
        (at, [at % 2.0, at / 40], ["a"] * (at % 2), ["red car", None][at % 3 > 0], at // 30 or None, {"a": at % 2 > 0})
        for at in range(40)
    ]
    schema = "id int, features array<double>, web_labels array<string>, web_words string, owner int"
    frame = spark.createDataFrame(rows, f"{schema}, checked map<string,boolean>").coalesce(1)
    WellTrainer(uploaderCol="owner", trustedCol="checked", iterations=1).fit(frame)
    assert arrived == {(str(row[0]), "a"): (key(row[3]), row[4] and key("1")) for row in rows}


@pytest.mark.parametrize(
    "source", ["renamed", *(pytest.param(one, marks=pytest.mark.drill) for one in (23, 25, "ytdlp"))]
)
def test_items_store_hashes_of_their_words_and_uploader(make_job, tmp_path, source):
    items, path = [("1", "Dog!", "ann"), ("2", "dog", "ann"), ("3", "cat", "bob"), ("4", "", "")], tmp_path / "in"
    path.mkdir()
    metadata = {"path": str(path)}
    if source == "renamed":
        write_csv(path / "a.csv", ["id", "title", "owner", "user"], [(*item, "other") for item in items])
        metadata["columns"] = {"uploader": "owner"}
    for item, title, uploader in items:
        if source == "ytdlp":
            info = {"id": item, "title": title, "uploader_id": uploader}
            (path / f"{item}.info.json").write_text(json.dumps(info))
        elif source != "renamed":
            cells = [item, uploader, *[""] * 4, title] if source == 23 else ["0", item, "", uploader, *[""] * 4, title]
            (path / f"{item}.tsv").write_text("\t".join(cells + [""] * (source - len(cells))) + "\n")
            metadata["format"] = "yfcc"
    (tmp_path / "concepts.txt").write_text("dog")
    match(make_job(metadata=metadata, concepts=str(tmp_path / "concepts.txt")))
    _, texts, uploaders = zip(*rows_of(tmp_path / "out/items", "id", *UPLOAD_KEYS), strict=True)
    for keys in (texts, uploaders):
        assert keys[0] == keys[1] != keys[2]
        assert [one is None for one in keys] == [False, False, False, True]
