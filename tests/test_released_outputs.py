"""Whole output folders of earlier releases, beside their inputs, are searched, scored and continued."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient
from scipy.special import expit

import well_spark
from tests.collection import write_csv
from tests.faults import Killed, failing
from well_spark import Detectors
from well_spark.cli import main
from well_spark.config.loading import load_config
from well_spark.core.errors import RunError
from well_spark.pipeline.reading import reading_job
from well_spark.storage.commits import Commits
from well_spark.storage.locations import Session
from well_spark.ui.review.session import ReviewSession, View

RELEASED = Path(__file__).with_name("released")
FLOAT16 = 2e-3  # rows are stored so now, and those releases did not round them


@pytest.fixture
def enter(spark, tmp_path, monkeypatch):
    def enter(name):
        monkeypatch.chdir(shutil.copytree(RELEASED / name, tmp_path / "copy"))

    return enter


def check_search(capsys, *arguments):
    opened = well_spark.open("output").search(arguments[0], 1)["id"][0]
    capsys.readouterr()
    assert main(["search", "config.yaml", *arguments, "--json"]) == 0
    found, expected = (
        map(json.loads, text.splitlines()) for text in (capsys.readouterr().out, Path("search.jsonl").read_text())
    )
    assert opened == json.loads(Path("search.jsonl").read_text().splitlines()[0])["id"]
    for hit, then in zip(found, expected, strict=True):
        if then.get("start") is not None:  # an occurrence may reach further than the best moment that releases gave
            assert hit["start"] <= then.pop("start") and then.pop("end") <= hit["end"]
        assert {key: hit[key] for key in then} == pytest.approx(then, abs=FLOAT16)


def scores():
    return pd.read_parquet("output/scores").set_index(["id", "concept"])[["score", "probability"]].sort_index()


def summary():
    return json.loads(Path("output/summary.json").read_text())


def test_format_1_from_tables(enter, capsys):
    enter("format1/tables")
    before, quality = scores(), json.loads(Path("output/evaluation.json").read_text())["map"]
    check_search(capsys, "dog NOT makingPizza")
    assert main(["sync", "config.yaml", "mlflow.tracking_uri=sqlite:///late.db"]) == 0
    assert MlflowClient(f"sqlite:///{Path.cwd()}/late.db").search_runs(["1"])[0].data.metrics["map"] == quality
    quiet = ["config.yaml", "mlflow.enabled=false"]
    assert main(["report", *quiet]) == main(["score", *quiet, "redo=true"]) == 0
    pd.testing.assert_frame_equal(scores(), before, atol=FLOAT16)

    assert main(["train", *quiet]) == 0  # from the old labels, items and features
    Path("concepts.txt").write_text("Dog\nmakingPizza\nrock & roll (live): concert\nmusic: concert\n")
    assert main(["run", *quiet, "report.enabled=false"]) == 0
    assert summary()["stages"]["train"]["facts"]["detectors"] == 4
    assert summary()["stages"]["evaluate"]["facts"]["map"] == pytest.approx(quality, abs=0.03)


@pytest.mark.parametrize(
    "name", ["format1/tables", "format1/media", "format2/tables", "format2/media", "format3/tables"]
)
def test_a_released_output_is_explained_and_compared(name):
    results, stored = well_spark.open(RELEASED / name / "output"), pd.read_parquet(RELEASED / name / "output/scores")
    for item in stored["id"].unique()[:2]:
        rows = results.explain(item).query("human_labels == 0")
        assert [*rows["similar"].map(len)] == [0 if name.startswith("format1") else 5] * len(rows) != []
        is_alone = rows["concept"].isin([one.name for one in results.detectors.catalogue.concepts if not one.group])
        alone = rows[is_alone].merge(stored[stored["id"] == item], on="concept")
        without_text = alone[["base", "pictures", "motion", "sound"]].sum(axis=1)
        np.testing.assert_allclose(expit(without_text), alone["probability_y"], atol=5 * FLOAT16)
        np.testing.assert_allclose(alone["other_concepts"], 0, atol=1e-4)
    assert results.diff(RELEASED / name / "output").empty


def test_format_1_is_reported_with_its_pictures(enter):
    enter("format1/media")
    assert main(["report", "config.yaml", "redo=true"]) == 0
    assert summary()["stages"]["report"]["facts"]["pictures"] == 21


def as_if_made_here(spark):
    """A keyframe's stamp has its file's path and time, which a checkout changes. Both releases hashed them so."""
    manifest = json.loads((path := Path("output/keyframes/_well_spark.json")).read_text())
    manifest["details"]["encoder"] = str(Path("encoder").resolve())
    path.write_text(json.dumps(manifest))
    for part in Path("output/keyframes").rglob("*.parquet"):
        table = pq.read_table(part, partitioning=None)
        files = [Path(*Path(file).parts[-2:]).resolve() for file in table["file"].to_pylist()]
        facts = [(f"file:{file}", file.stat().st_size, file.stat().st_mtime_ns // 10**6) for file in files]
        rows = [(item, *own) for item, own in zip(table["id"].to_pylist(), facts, strict=True)]
        stamps = spark.createDataFrame(rows, "a string, b string, c long, d long").selectExpr("xxhash64(*)").collect()
        pq.write_table(table.set_column(5, "stamp", [[row[0] for row in stamps]]), part)
        part.with_name(f".{part.name}.crc").unlink(missing_ok=True)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["format1/media", pytest.param("format2/media", marks=pytest.mark.drill)])
def test_keyframes_and_their_encoder_are_kept_and_nothing_is_encoded_again(spark, enter, capsys, name):
    pytest.importorskip("torch")
    enter(name)
    check_search(capsys, "red", "--top", "3")
    as_if_made_here(spark)
    before, keyframes = scores(), contents(next(Path("output/keyframes").glob("batch=*")))
    assert main(["run", "config.yaml", "extract.encoder=null", "report.enabled=false"]) == 0
    assert summary()["stages"]["extract"]["facts"]["files_read"] == 0
    assert summary()["stages"]["pool"]["why"] == ["the stored results are from an earlier release"]
    assert keyframes.items() <= contents("output/keyframes").items()
    np.testing.assert_allclose(scores()["score"], before["score"], atol=0.1)  # trained again, to a tolerance of 1%


def test_format_2_is_read_without_a_write_and_goes_on_with_its_marks(enter, capsys):
    enter("format2/tables")
    stored, before = contents("output"), scores()
    check_search(capsys, "dog NOT makingPizza")
    with reading_job(load_config("config.yaml")) as job:
        assert ReviewSession(job).show(View(concept="Dog"))["concept"]["marks"] == 13
    assert main(["export", "config.yaml", "tags.csv"]) == 0
    assert contents("output") == stored

    quality = json.loads(Path("output/evaluation.json").read_text())["map"]
    assert main(["sync", "config.yaml", "mlflow.tracking_uri=sqlite:///late.db"]) == 0
    assert main(["report", "config.yaml"]) == main(["score", "config.yaml"]) == 0
    pd.testing.assert_frame_equal(scores()[["score"]], before[["score"]], atol=FLOAT16)
    assert main(["run", "config.yaml", "report.enabled=false"]) == 0
    assert Detectors.load("output").catalogue.concepts[0].marks == 13
    assert Path("output/trusted.csv").read_bytes() == stored[Path("output/trusted.csv")]
    assert summary()["stages"]["evaluate"]["facts"]["map"] == pytest.approx(quality, abs=0.03)
    assert not Path("output/_work/blocks").exists()


def same_rows(found, then):
    found, then = (rows.sort_values(["id", "concept"], ignore_index=True) for rows in (found, then))
    pd.testing.assert_frame_equal(found, then, atol=1e-4, check_like=True)


def exported(name, *overrides):
    assert main(["export", "config.yaml", name, *overrides]) == 0
    return pd.read_csv(name, dtype={"id": str})


def test_format_3_gives_what_it_gave_and_goes_on_with_its_human_labels_and_spot_checks(enter, capsys):
    enter("format3/tables")
    stored, before, tags = contents("output"), pd.read_parquet("output/scores"), pd.read_csv("tags.csv", dtype={0: str})
    check_search(capsys, "dog NOT makingPizza")
    with reading_job(load_config("config.yaml")) as job:
        shown = ReviewSession(job).show(View(concept="Dog"))
    assert (shown["concept"]["marks"], shown["checks"]["people"]["answers"]) == (20, 50)
    same_rows(exported("all.csv", "export.precision=null"), tags)
    precise = exported("precise.csv")
    assert 0 < len(precise) == len(precise.merge(tags, on=["id", "concept"]))
    assert len(well_spark.open("output").search("dog", 3, where="title IS NOT NULL")) == 3
    assert contents("output") == stored

    quality = json.loads(Path("output/evaluation.json").read_text())["map"]
    assert main(["report", "config.yaml", "redo=true"]) == main(["score", "config.yaml", "redo=true"]) == 0
    same_rows(pd.read_parquet("output/scores"), before)
    assert main(["run", "config.yaml", "report.enabled=false"]) == 0
    assert {name for own in pd.read_parquet("output/items")["columns"] for name, _ in own} == {"split"}
    catalogue = Detectors.load("output").catalogue
    assert ([one.marks for one in catalogue.concepts], catalogue.groups) == ([20, 0, 6, 0], {"colour": ["red", "blue"]})
    assert Path("output/trusted.csv").read_bytes() == stored[Path("output/trusted.csv")]
    assert summary()["stages"]["evaluate"]["facts"]["map"] == pytest.approx(quality, abs=0.03)


@pytest.mark.drill
def test_format_3_trains_from_its_items_which_have_no_upload_keys(enter):
    enter("format3/tables")
    for human_labels in ("trusted=output/trusted.csv", "trusted=null"):  # in tasks, and on the driver
        assert main(["train", "config.yaml", "redo=true", human_labels]) == 0
        assert summary()["stages"]["train"]["facts"]["detectors_reused"] == 0
        Path("output/trusted.csv").unlink(missing_ok=True)


@pytest.mark.parametrize("step", [pytest.param(1, marks=pytest.mark.drill), 29])
def test_a_kill_during_the_migration_loses_nothing(spark, tmp_path, monkeypatch, capsys, step):
    """From its first change to the output on, every so many storage calls."""
    monkeypatch.setattr("well_spark.storage.lock._is_dead", lambda *_: True)  # as the killed process would be
    kills, items = 0, pd.read_parquet(RELEASED / "format1/tables/output/items").drop(columns=["batch", "matches"])
    for calls in count(0, step):
        monkeypatch.chdir(shutil.copytree(RELEASED / "format1/tables", tmp_path / str(calls)))
        with suppress(Killed), failing(calls), reading_job(load_config("config.yaml")):
            break
        kills += 1
        if Commits(Session(lambda: spark, True).at("output")).are_pending():  # only a command finishes it
            with pytest.raises(RunError, match="was killed at it"):
                well_spark.open("output")
            assert main(["search", "config.yaml", "dog"]) == 0
        check_search(capsys, "dog NOT makingPizza")
        found = pd.read_parquet("output/items")[items.columns]
        pd.testing.assert_frame_equal(*(side.sort_values("id", ignore_index=True) for side in (found, items)))
    assert kills > 1


@pytest.mark.drill
@pytest.mark.parametrize("commit", ["4e09692", "6815fe2"])
def test_videos_that_a_release_itself_has_extracted(spark, tmp_path, monkeypatch, capsys, commit):
    """Needs the repository's history."""
    archive = subprocess.run(["git", "archive", commit, "well_spark"], cwd=RELEASED.parents[1], capture_output=True)
    (release := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
    monkeypatch.chdir(
        shutil.copytree(RELEASED / "format2/media", tmp_path / "copy", ignore=shutil.ignore_patterns("output"))
    )
    Path("config.yaml").write_text(Path("config.yaml").read_text().replace(", sound: false", ""))
    write_csv(Path("marks.csv"), ["id", "concept", "label"], [("v0", "red", 1), ("v1", "red", 0)])
    old = [sys.executable, "-m", "well_spark"]
    variables = os.environ | {"PYTHONPATH": str(release), "PYSPARK_PYTHON": sys.executable}
    silent = ["extract.sound=false"] if commit == "6815fe2" else []
    subprocess.run([*old, "run", "config.yaml", "trusted=marks.csv", *silent], env=variables, check=True)
    found = subprocess.check_output([*old, "search", "config.yaml", "red", "--top", "3", "--json"], env=variables)
    Path("search.jsonl").write_bytes(found)
    check_search(capsys, "red", "--top", "3")
    keyframes = pd.read_parquet("output/keyframes")
    assert main(["run", "config.yaml", "trusted=marks.csv", *silent]) == 0
    assert summary()["stages"]["extract"]["facts"]["files_read"] == 0
    assert Detectors.load("output").catalogue.concepts[0].marks == 2
    assert pd.read_parquet("output/keyframes")["thumbnail"].equals(keyframes["thumbnail"])
