"""Whole output folders of earlier releases, beside their inputs, are searched, scored and continued."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from well_spark.cli import main

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def enter(spark, tmp_path, monkeypatch):
    def enter(name):
        monkeypatch.chdir(shutil.copytree(RELEASED / name, tmp_path / "copy"))

    return enter


def check_search(capsys, *arguments):
    capsys.readouterr()
    assert main(["search", "config.yaml", *arguments, "--json"]) == 0
    found, expected = (
        map(json.loads, text.splitlines()) for text in (capsys.readouterr().out, Path("search.jsonl").read_text())
    )
    for hit, then in zip(found, expected, strict=True):
        assert {key: hit[key] for key in then} == pytest.approx(then, abs=1e-5)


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
    pd.testing.assert_frame_equal(scores(), before, atol=1e-5)

    assert main(["train", *quiet]) == 0  # from the old labels, items and features
    Path("concepts.txt").write_text("Dog\nmakingPizza\nrock & roll (live): concert\npizza\n")
    assert main(["run", *quiet, "report.enabled=false"]) == 0
    assert summary()["stages"]["train"]["facts"]["detectors"] == 4
    assert summary()["stages"]["evaluate"]["facts"]["map"] == pytest.approx(quality, abs=0.03)


def test_format_1_from_pictures(enter, capsys):
    enter("format1/media")
    check_search(capsys, "red", "--top", "3")
    assert main(["report", "config.yaml", "redo=true"]) == 0
    assert summary()["stages"]["report"]["facts"]["pictures"] == 21

    # An output keeps its encoder, though none is named and the default is another.
    pytest.importorskip("torch")
    manifest = json.loads((path := Path("output/keyframes/_well_spark.json")).read_text())
    manifest["details"]["encoder"] = str(Path("encoder").resolve())  # the folder has moved
    path.write_text(json.dumps(manifest))
    before = scores()
    assert main(["run", "config.yaml", "extract.encoder=null", "report.enabled=false"]) == 0
    assert json.loads(path.read_text())["details"]["settings"] == manifest["details"]["settings"]
    np.testing.assert_allclose(scores()["score"], before["score"], atol=0.02)
