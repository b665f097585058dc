"""A night costs what it touches, and leaves what a whole run would."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from tests.collection import rows_of, run_stage, write_csv, write_features
from well_spark.core.hashing import xxhash64
from well_spark.dataframes.cluster import from_arrow
from well_spark.stages.pool import overlap
from well_spark.stages.train import audit, source
from well_spark.storage import tables


def test_the_drivers_hash_is_sparks(spark):
    rng, texts = np.random.default_rng(0), [None, "", "é犬", *("x" * length for length in range(1, 70))]
    numbers, lacks = rng.integers(-(2**63), 2**63, len(texts)), rng.random(len(texts)) < 0.2
    columns = texts, pa.array(numbers, mask=lacks), numbers.astype(np.int32), [numbers[: at % 4] for at in range(72)]
    table = pa.table(list(columns), list("abcd"))
    wanted = [row[0] for row in from_arrow(spark, table).select(F.xxhash64(*"abcd")).collect()]
    assert xxhash64(*table[3:].columns).to_pylist() == wanted[3:]
    assert xxhash64(*table.columns).to_pylist() == wanted


@pytest.mark.parametrize(
    "is_given",
    [False, pytest.param(True, marks=pytest.mark.drill)],
    ids=["matches", "ready and human labels, and a small sample"],
)
def test_the_driver_trains_what_sparks_tasks_do(trained, monkeypatch, is_given):
    settings = ["redo=true"]
    if is_given:
        labels = pd.read_parquet(trained.output / "labels")[["id", "concept", "score"]]
        labels.to_csv("given.csv", index=False)
        pairs = [
            *labels.to_numpy()[::40, :2].tolist(),
            *([item, labels["concept"][0].upper()] for item in trained.ids[::50]),
        ]
        pairs = {(item, name.lower()): (item, name, at % 2) for at, (item, name) in enumerate(pairs)}
        write_csv(trained.folder / "human.csv", ["id", "concept", "label"], pairs.values())
        settings += ["labels=given.csv", "trusted=human.csv", "train.background_mb=0.05", "train.share=0.9"]
        assert trained.run("match", *settings) == 0

    def outcome(without):
        with monkeypatch.context() as patch:
            patch.delattr(source, without)
            assert trained.run("train", *settings) == 0
        notes = json.loads((trained.output / "summary.json").read_text())["notes"]
        audit_rows = rows_of(trained.output / "audit", *pd.read_parquet(trained.output / "audit").columns)
        return trained.detectors().digest, notes, rows_of(trained.output / "_work/fits", "key"), audit_rows

    on_driver = outcome(without="SparkLabels")
    monkeypatch.setattr(overlap, "MOST_ITEMS_HERE", 0)
    monkeypatch.setattr(overlap, "are_few", lambda files: False)
    monkeypatch.setattr(audit, "_MOST_JOINED_HERE", 0)
    assert outcome(without="DriverLabels") == on_driver


@pytest.mark.drill
@pytest.mark.parametrize("most_read_here", [tables.MOST_READ_HERE, 0])
def test_a_day_comes_changes_and_goes_and_no_other_file_is_written(collection, monkeypatch, most_read_here):
    monkeypatch.setattr(tables, "MOST_READ_HERE", most_read_here)
    daily, output = ["metadata=days", "features=keyframes", "truth=null", "score.items=all"], collection.output

    def write_day(name, rows):
        write_csv(collection.folder / f"days/{name}.csv", ["id", "title", "tags", "split"], collection.metadata[rows])
        write_features(collection.folder / f"keyframes/{name}.parquet", collection.ids[rows], collection.features[rows])

    def night(last):
        assert collection.run("run", *daily, "report.enabled=true") == 0
        scores = pd.read_parquet(output / "scores")
        table = scores.pivot(index="id", columns="concept", values="score")[collection.detectors().concepts]
        np.testing.assert_allclose(table, collection.detectors().score(collection.features[:last]), atol=1e-5)
        best = scores.sort_values(["score", "id"], ascending=[False, True]).groupby("concept").head(21)
        shown = pd.read_parquet(output / "_work/best").query("place <= 21")
        assert {*zip(shown["concept"], shown["id"], strict=True)} == {*zip(best["concept"], best["id"], strict=True)}
        for name in ("labels", "audit", "missing", "questions"):
            assert {*pd.read_parquet(output / name)["id"]} <= {*collection.ids[:last]}
        stages = collection.json("summary.json")["stages"]
        assert stages["match"]["facts"]["items"] == stages["pool"]["facts"]["items"] == last
        return stages["train"]["facts"]["detectors_reused"], stages["score"]["facts"]["items_scored"]

    def files():
        names = ("items", "labels", "features", "_work/rows", "scores")
        return {path for name in names for path in (output / name).rglob("*.parquet")}

    write_day("1", slice(584))
    write_day("2", slice(584, 594))
    assert night(594) == (0, 594)
    first = files()
    write_day("3", slice(594, 600))
    assert night(600) == (3, 6)
    collection.features[599] += 1
    write_day("3", slice(594, 600))
    assert night(600) == (3, 1)
    assert first < files()
    for path in collection.folder.glob("[dk]*/[23].*"):  # the second was learned from
        path.unlink()
    assert night(584) == (3, 0)


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.drill
def test_a_catalogs_table_is_followed_by_its_files_and_a_view_by_its_rows(make_job, spark, tmp_path, is_view):
    def pooled():
        facts = run_stage(make_job(features={"table": "shown" if is_view else "days"}), "pool").facts
        return facts["items"], facts["files_read"]

    spark.sql(f"create table days (id int, features array<float>) using parquet location '{tmp_path}/days'")
    try:
        for day in (1, 2):
            spark.sql(f"insert into days values ({day}, array(1.0f))")
            spark.sql(f"create or replace temporary view shown as select id, array({day}f) features from days")
            assert pooled() == (day, 1)
    finally:
        spark.sql("drop table days")
    assert rows_of(tmp_path / "out/features", "features") == [([2.0 if is_view else 1.0],)] * 2
