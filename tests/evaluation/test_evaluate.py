import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

import well_spark
from tests.collection import NAMES, write_csv
from well_spark.evaluation.metrics import measure
from well_spark.evaluation.stage import tag_figures, verdict_of


def test_measures_agree_with_scikit_learn_on_ties_too(spark):
    rng = np.random.default_rng(0)
    ids, true = np.array([f"{at:03}" for at in range(200)]), rng.random((6, 200)) < 0.2
    scores = np.array([(rng.normal(size=200) + row).round(digits) for digits, row in enumerate(true)])
    names = np.array(list("abcdef"))
    table = pa.table({"id": np.tile(ids, 6), "concept": names.repeat(200), "score": scores.ravel()})
    found = measure(spark.createDataFrame(table), spark.createDataFrame(table.filter(true.ravel())).drop("score"))
    for name, truth, score in zip(names, true, scores, strict=True):
        assert found[name]["ap"] == pytest.approx(average_precision_score(truth, score))
        for k in (3, 5, 10):
            assert found[name][f"p_at_{k}"] == pytest.approx(truth[np.argsort(-score, kind="stable")[:k]].mean())


def test_a_true_item_without_a_score_counts_as_missed(spark):
    scores = spark.createDataFrame([("1", "a", 0.9), ("2", "a", 0.1)], ["id", "concept", "score"])
    truth = spark.createDataFrame([("1", "a"), ("3", "a")], ["id", "concept"])
    assert measure(scores, truth)["a"]["ap"] == 0.5


@pytest.mark.parametrize(
    ("tags", "right", "ap", "estimated", "verdict"),
    [
        (50, 35, 0.6, "unknown", "good"),
        (50, 35, 0.6, "not visible", "good"),
        (50, 34, 0.6, "good", "needs review"),
        (24, 24, 0.9, "good", "needs review"),
        (0, 0, 0.9, "not visible", "needs review"),
        (0, 0, 0.12, "not visible", "not visible"),
        (9, 1, 0.12, "unknown", "needs review"),
        (9, 1, 0.12, "too little evidence", "too little evidence"),
    ],
)
def test_a_measured_verdict_follows_from_the_figures(tags, right, ap, estimated, verdict):
    assert verdict_of(tag_figures(tags, right, 100) | {"ap": ap, "positives": 100}, 1000, estimated) == verdict


def check_mistakes(found, collection, shows, tags):
    is_test, ids = np.arange(len(shows)) % 3 == 0, np.array(collection.ids)
    wrong, missed = (tags & ~shows) * is_test[:, None], (shows & ~tags) * is_test[:, None]
    counts = missed.T.astype(int) @ wrong
    listed = [(NAMES.index(one["concept"]), NAMES.index(one["taken_for"]), one) for one in found["confusions"]]
    assert [one["items"] for *_, one in listed] == sorted(counts[counts > 0], reverse=True) != []
    for true, taken, one in listed:
        assert one["items"] == counts[true, taken] and one["example"] in ids[missed[:, true] & wrong[:, taken]]
    results = well_spark.open(collection.output)
    for kind, pairs, sign in (("false_positives", wrong, -1), ("misses", missed, 1)):
        assert collection.json("summary.json")["stages"]["evaluate"]["facts"][kind] == pairs.sum()
        for name, own in zip(NAMES, pairs.T, strict=True):
            probabilities = results.search(f'"{name}"', len(ids)).set_index("id")["probability"][ids[own]]
            surest = {one["id"]: one["probability"] for one in found["concepts"][name][kind]}
            assert [*surest.values()] == pytest.approx(sorted(probabilities, key=lambda one: sign * one)[:5], abs=1e-5)
            assert [*surest.values()] == pytest.approx(probabilities[[*surest]].tolist(), abs=1e-5)
        every = [one["probability"] for own in found["concepts"].values() for one in own[kind]]
        assert [one["probability"] for one in found[kind]] == sorted(every, key=lambda one: sign * one) != []


@pytest.mark.parametrize("precision", ["null", pytest.param(0.97, marks=pytest.mark.drill)])
def test_the_exported_tags_are_measured_whatever_the_scores_keep(trained, capsys, precision):
    shows = trained.shows.copy()
    shows[:, 1] = ~shows[:, 1]  # this truth refutes a good detector
    write_csv(
        trained.folder / "other.csv", ["id", "concept"], [(trained.ids[a], NAMES[k]) for a, k in np.argwhere(shows)]
    )
    write_csv(trained.folder / "human.csv", ["id", "concept", "label"], [(one, "Dog", 1) for one in trained.ids[:12:3]])
    keys = "truth=other.csv", "trusted=human.csv", "score.top_per_concept=5", f"export.precision={precision}"
    before = (trained.output / "detectors/detectors.json").read_bytes()
    assert trained.run("run", *keys) == trained.run("export", "tags.csv", *keys) == 0
    assert (trained.output / "detectors/detectors.json").read_bytes() == before

    tags, found = np.zeros_like(shows), trained.json("evaluation.json")
    for row in pd.read_csv("tags.csv").itertuples():
        tags[row.id, NAMES.index(row.concept)] = True
    check_mistakes(found, trained, shows, tags)
    for figures, columns in [(found, slice(None)), *((found["concepts"][name], at) for at, name in enumerate(NAMES))]:
        expected = precision_recall_fscore_support(
            shows[::3, columns].ravel(), tags[::3, columns].ravel(), average="binary", zero_division=0
        )
        assert [figures[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert found["concepts"][NAMES[1]]["verdict"] == "needs review"
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "good" not in lines["train"]
    assert f"{found['precision']:.0%} of the" in lines["evaluate"] and '"needs review"' in lines["evaluate"]
