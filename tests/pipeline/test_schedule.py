"""Daily runs, and runs that are stopped halfway."""

import signal
import threading

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.collection import NAMES, rows_of, write_csv, write_features
from well_spark.artefacts.updates import Checkpoints
from well_spark.training.curves import metric_name


@pytest.mark.drill
def test_three_days_equal_one_run_over_all_three(finished, collection):
    daily = ["metadata=metadata", "features=keyframes"]
    for day, rows in enumerate(np.array_split(np.arange(len(collection.ids)), 3), 1):
        metadata = [collection.metadata[at] for at in rows]
        write_csv(collection.folder / f"metadata/2026-01-0{day}/a.csv", ["id", "title", "tags", "split"], metadata)
        ids = [row[0] for row in metadata]
        write_features(collection.folder / f"keyframes/2026-01-0{day}/a.parquet", ids, collection.features[rows])
        for stage in ("match", "pool"):
            assert collection.run(stage, *daily) == 0
            facts = collection.json("summary.json")["stages"][stage]["facts"]
            assert (facts["files_read"], facts["items"]) == (1, 200 * day)
    assert collection.run("train", *daily) == 0
    for table, *columns in (("labels", "id", "concept", "score"), ("features", "id", "features")):
        assert rows_of(collection.output / table, *columns) == rows_of(finished.output / table, *columns)
    np.testing.assert_allclose(collection.detectors().weights, finished.detectors().weights, atol=1e-6)


@pytest.mark.drill
def test_a_terminated_training_goes_on_from_its_blocks_in_the_same_mlflow_run(spark, trained, monkeypatch, caplog):
    settings = ["train.iterations=3", "train.block_mb=0.001", "mlflow.enabled=true"]
    add, before = Checkpoints.add, trained.detectors().digest

    done = []

    def add_one_block_and_terminate(table, *block):
        if not done:
            done.append(add(table, *block))
            threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGTERM]).start()
            spark._jvm.Thread.sleep(10_000)  # a driver spends most of its time waiting for the JVM
        return done[0]

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "add", add_one_block_and_terminate)
        assert trained.run("train", *settings) == 1
    assert trained.json("summary.json")["error"].startswith("Stopped by a signal")
    assert "Traceback" not in caplog.text
    assert trained.detectors().digest == before
    assert trained.run("train", *settings) == 0
    assert trained.json("summary.json")["stages"]["train"]["facts"]["detectors_reused"] > 0

    client = MlflowClient(trained.tracking_uri)
    (run,) = client.search_runs([client.get_experiment_by_name("well-spark").experiment_id])
    assert run.info.status == "FINISHED"
    for name in NAMES:
        steps = [point.step for point in client.get_metric_history(run.info.run_id, f"{metric_name(name)}/objective")]
        assert sorted(steps) == [
            step for concept, step in rows_of(trained.output / "history", "concept", "iteration") if concept == name
        ]


@pytest.mark.drill
def test_a_night_keeps_what_has_hardly_changed_and_redo_gives_the_exact_result(finished, collection, capsys):
    daily = ["metadata=metadata", "features=keyframes", "truth=null", "score.items=all"]

    def night(name, rows, features=collection.features, *more, status=0):
        metadata = [collection.metadata[at] for at in rows]
        if not (path := collection.folder / f"metadata/{name}.csv").exists():
            write_csv(path, ["id", "title", "tags", "split"], metadata)
        write_features(collection.folder / f"keyframes/{name}.parquet", [row[0] for row in metadata], features[rows])
        assert collection.run("run", *daily, *more) == status
        return {
            fact: value
            for stage in collection.json("summary.json")["stages"].values()
            for fact, value in stage["facts"].items()
        }

    dogs = [at for at in range(300, 600) if collection.metadata[at][2:] == ["dogs", "train"]][:15]
    rest = np.delete(np.arange(600), dogs)
    night("1", rest[:-6])
    before = collection.detectors()
    facts = night("2", rest[-6:])
    assert (facts["detectors_reused"], facts["items_scored"], collection.detectors().digest) == (3, 6, before.digest)
    scores = pd.read_parquet(collection.output / "scores").pivot(index="id", columns="concept", values="score")[NAMES]
    np.testing.assert_allclose(scores, before.score(collection.features[rest]), atol=1e-5)
    assert "and kept 3 from the last run" in capsys.readouterr().out

    assert night("3", dogs)["detectors_reused"] == 2
    assert (collection.detectors().weights != before.weights).any(axis=1).tolist() == [True, False, False]
    assert rows_of(collection.output / "labels", "id", "concept") == rows_of(
        finished.output / "labels", "id", "concept"
    )
    assert collection.run("train", *daily, "redo=true") == 0
    np.testing.assert_allclose(collection.detectors().weights, finished.detectors().weights, atol=1e-6)

    collection.metadata = [[f"new {row[0]}", *row[1:]] for row in collection.metadata]
    night(
        "4", range(140), collection.features @ np.linalg.qr(np.random.default_rng(1).normal(size=(12, 12)))[0], status=2
    )
    assert "as if another extractor had made them" in capsys.readouterr().err
    assert night("4", range(140), collection.features + 1.5)["detectors_reused"] == 0
    assert "have drifted" in capsys.readouterr().out
