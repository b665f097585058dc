from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.collection import NAMES, make_collection, pool, rows_of, write_features
from well_spark.core.errors import InputError
from well_spark.core.provenance import Provenance
from well_spark.model.vectors import to_lists
from well_spark.stages.pool.stage import FEATURES, raw_table
from well_spark.stages.score.items import check_fit
from well_spark.stages.score.stage import check_size
from well_spark.storage import parquet_files, tables
from well_spark.storage.manifest import Manifest


def expected_scores(collection):
    detectors = collection.detectors()
    scores = detectors.score(collection.features)
    return scores, detectors.probabilities(scores)


def test_pooled_features_do_not_pass_through_the_driver_in_a_join(spark, make_job, tmp_path):
    job = make_job(features=str(write_features(tmp_path / "f.parquet", ["1"], [[1.0]])))
    pool(job)
    rows = raw_table(job, FEATURES).scan(iter, "id string, features array<float>", None)
    joined = rows.join(spark.range(10**9).selectExpr("string(id) id"), "id")
    assert "Broadcast" not in joined._jdf.queryExecution().executedPlan().toString()


def test_every_test_item_has_the_score_that_the_python_api_gives(finished):
    scores, _ = expected_scores(finished)
    found = {(item, name): score for item, name, score in rows_of(finished.output / "scores", "id", "concept", "score")}
    wanted = {(item, name): scores[int(item), k] for item in finished.ids[::3] for k, name in enumerate(NAMES)}
    assert found == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("most_held", [1000, 10], ids=["by Arrow", "by Spark"])
def test_each_wanted_row_of_many_files_and_row_groups_is_read_once(spark, make_job, monkeypatch, most_held):
    monkeypatch.setattr(parquet_files, "_PIECE_BYTES", 4000)
    monkeypatch.setattr(tables, "MOST_HELD_IDS", most_held)
    folder, rows = make_job().output.root, np.random.default_rng(0).random((300, 8), np.float32)
    table = pa.table({"id": np.arange(300).astype(str), "features": to_lists(rows)})

    folder.make_folder()
    for start, stop in pairwise([0, 0, 5, 300]):
        pq.write_table(table[start:stop], f"{folder}/{stop}.parquet", row_group_size=17)
    wanted = [*range(0, 100, 3), 299]
    only = spark.createDataFrame([(str(at),) for at in [*wanted, 3, 999]], "id string")
    for given, expected in ((only, wanted), (None, range(300))):
        found = (
            tables.Table(folder, ["id", "features"])
            .scan(lambda rows: rows, "id string, features array<float>", given)
            .collect()
        )
        assert sorted((int(row.id), row.features) for row in found) == [(at, rows[at].tolist()) for at in expected]


def test_a_few_items_of_a_large_table_take_a_task_a_core(spark, make_job, monkeypatch):
    monkeypatch.setattr(parquet_files, "_TASK_BYTES", 100)
    (folder := make_job().output.root).make_folder()
    for file in range(8):
        pq.write_table(pa.table({"id": [str(file)]}), f"{folder}/{file}.parquet")
    for only, tasks, rows in ((None, 8, 8), (pa.array(["1", "7"]), 2, 2), (pa.array([], pa.string()), 2, 0)):
        found = tables.Table(folder, ["id"]).scan(iter, "id string", only)
        assert (found.rdd.getNumPartitions(), found.count()) == (tasks, rows)


@pytest.mark.parametrize("limit", ["top_per_concept=7", "top_per_item=1", "min_probability=0.5"])
def test_a_limit_keeps_what_brute_force_keeps(trained, limit):
    assert trained.run("score", "score.items=all", f"score.{limit}") == 0
    scores, probabilities = expected_scores(trained)
    kept = {
        "top_per_concept=7": scores >= np.sort(scores, axis=0)[-7],
        "top_per_item=1": probabilities == probabilities.max(axis=1, keepdims=True),
        "min_probability=0.5": probabilities >= 0.5,
    }[limit]
    wanted = sorted((trained.ids[at], NAMES[k]) for at, k in np.argwhere(kept))
    assert rows_of(trained.output / "scores", "id", "concept") == wanted
    assert not (trained.output / "evaluation.json").exists()


def test_a_limit_that_no_row_reaches_gives_an_empty_table(trained):
    columns = pq.read_table(trained.output / "scores").schema.names
    assert trained.run("score", "score.min_score=1000") == 0
    assert pq.read_table(trained.output / "scores").to_pydict() == {name: [] for name in columns}


def test_keyframes_that_are_pooled_in_another_way_are_refused(finished, make_job, tmp_path):
    features = write_features(tmp_path / "f.parquet", ["1", "1"], finished.features[:2])
    pool(job := make_job(features=str(features), pool={"method": "max"}))
    with pytest.raises(InputError, match=r"pool.method: mean"):
        check_fit(job, finished.detectors())


def test_stored_detectors_score_another_collection_of_the_same_kind_only(finished, collection, capsys, tmp_path):
    other = ["metadata=null", "truth=null", f"detectors={finished.output}"]
    assert collection.run("run", *other) == 0
    assert len(rows_of(collection.output / "scores", "id")) == 3 * len(collection.ids)
    write_features(
        collection.folder / "features.parquet", collection.ids, make_collection(tmp_path / "b", seed=1).features
    )
    assert collection.run("run", *other) == 2
    assert "as if another extractor had made them" in capsys.readouterr().err
    write_features(collection.folder / "features.parquet", ["a"], [[1, 2]])
    assert collection.run("run", *other, "features.encoder=tiny") == 2
    assert "12 values from an unnamed encoder, but the features are 2 values from tiny" in capsys.readouterr().err


def test_a_request_for_trillions_of_rows_is_refused_with_the_key_to_set(make_job):
    details = {"provenance": Provenance.unnamed(8).model_dump(), "items": 10**8, "keyframes": 10**8, "is_timed": False}
    (output := make_job().output).commit(output.scratch.new(), "features", Manifest(details=details))
    with pytest.raises(InputError, match=r"10,000,000,000,000 scores.*score.top_per_item"):
        check_size(make_job(), 100_000)
    check_size(make_job(score={"top_per_item": 5}), 100_000)
