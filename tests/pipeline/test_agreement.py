"""Every way to score gives one answer. `tag` needs media, and is compared in test_media.py."""

import json
import shutil
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.collection import NAMES, write_csv
from well_spark.spark import ConceptMatcher, WellModel
from well_spark.storage import tables
from well_spark.tracking.served import save_model

HUMAN_LABELS = {("0001", "Dog"): 1, ("0002", "Dog"): 0, ("0003", "makingPizza"): 1}
IN_BOTH_WAYS = pytest.mark.parametrize("most_read_here", [tables.MOST_READ_HERE, 0], ids=["locally", "through Spark"])


@pytest.fixture(scope="module")
def marked(finished, tmp_path_factory):
    """With marks, and all items scored."""
    copy = replace(finished, folder=tmp_path_factory.mktemp("agreement"))
    shutil.copytree(finished.output, copy.output)
    copy.config.write_text(finished.config.read_text().replace(str(finished.output), str(copy.output)))
    with copy.config.open("a") as file:
        file.write("score: {items: all}\n")
    write_csv(
        copy.output / "trusted.csv", ["id", "concept", "label"], [(*pair, yes) for pair, yes in HUMAN_LABELS.items()]
    )
    assert copy.run("run", "truth=null") == 0
    return copy


@pytest.fixture(scope="module")
def scores(marked):
    return pd.read_parquet(marked.output / "scores").set_index(["id", "concept"]).sort_index()


@IN_BOTH_WAYS
def test_export(marked, scores, tmp_path, monkeypatch, most_read_here):
    monkeypatch.setattr(tables, "MOST_READ_HERE", most_read_here)
    assert marked.run("export", str(tmp_path / "tags.parquet")) == 0
    found = pd.read_parquet(tmp_path / "tags.parquet").set_index(["id", "concept"])["probability"].to_dict()
    with_text, detectors = scores["with_text"].unstack()[NAMES], marked.detectors()
    wanted = detectors.probabilities(with_text).where(with_text >= detectors.thresholds).stack().dropna().to_dict()
    assert found == pytest.approx({pair: value for pair, value in (wanted | HUMAN_LABELS).items() if value}, abs=1e-4)
    assert {pair: found.get(pair, 0) for pair in HUMAN_LABELS} == HUMAN_LABELS


@IN_BOTH_WAYS
@pytest.mark.parametrize("top", [10, 2000])
def test_search(marked, scores, capsys, monkeypatch, most_read_here, top):
    monkeypatch.setattr(tables, "MOST_READ_HERE", most_read_here)
    assert marked.run("search", "dog", "--top", str(top), "--json") == 0
    found = {hit["id"]: hit["probability"] for hit in map(json.loads, capsys.readouterr().out.splitlines())}
    with_text = scores["with_text"].unstack()[NAMES].astype(float)
    wanted = marked.detectors().probabilities(with_text)["Dog"]
    wanted[["0001", "0002"]] = 1, 0
    assert found == pytest.approx(wanted.nlargest(top).to_dict(), abs=1e-4)


def test_well_model(spark, marked, scores):
    rows = [(*row, vector.tolist()) for row, vector in zip(marked.metadata, marked.features, strict=True)]
    rows = spark.createDataFrame(rows, "id string, title string, tags string, split string, features array<float>")
    matcher = ConceptMatcher(concepts=["Dog", "makingPizza", "rock & roll (live): concert"], wordnet=False)
    model = WellModel(marked.detectors(), outputCol="score", probabilityCol="probability", withTextCol="with_text")
    found = model.transform(matcher.fit(rows).transform(rows)).toPandas().set_index("id")
    for column in ("score", "probability", "with_text"):
        own = pd.DataFrame(np.stack(found[column]), found.index, NAMES).stack()
        unmarked = own.index.difference(list(HUMAN_LABELS))  # a DataFrame's rows bring no marks
        np.testing.assert_allclose(own[unmarked], scores.loc[unmarked, column], atol=2e-3)


def test_the_served_model(marked, scores, tmp_path):
    save_model(marked.output / "detectors", tmp_path / "model")
    found = mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(marked.features)
    np.testing.assert_allclose(found, scores["score"].unstack()[NAMES], atol=2e-3)

    # It sees neither words nor human labels. An export without them has its tags and probabilities.
    nothing = write_csv(tmp_path / "none.csv", ["id", "concept", "label"], [("nobody", "Dog", 1)])
    assert marked.run("export", str(tmp_path / "tags.parquet"), "metadata=null", f"trusted={nothing}") == 0
    exported = pd.read_parquet(tmp_path / "tags.parquet").set_index(["id", "concept"])["probability"].to_dict()
    served, detectors = pd.DataFrame(np.asarray(found), marked.ids, NAMES), marked.detectors()
    wanted = detectors.probabilities(served).where(served >= detectors.thresholds).stack().dropna().to_dict()
    assert len(wanted) > 100
    assert exported == pytest.approx(wanted, abs=1e-4)
