import socket

import numpy as np
import pytest
from mlflow import MlflowClient

from tests.collection import NAMES, rows_of
from well_spark import Detectors
from well_spark.training.curves import metric_name


def only_run(uri):
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("well-spark").experiment_id])
    return client, run


def test_a_run_logs_parameters_results_curves_and_detectors(finished, tmp_path):
    client, run = only_run(finished.tracking_uri)
    assert (run.info.status, run.info.run_id) == ("FINISHED", finished.json("summary.json")["mlflow_run_id"])
    assert run.data.params["train.method"] == "well"
    evaluation = finished.json("evaluation.json")
    assert [run.data.metrics[name] for name in ("map", "f1")] == [evaluation["map"], evaluation["f1"]]
    assert run.data.metrics["Dog/test_recall"] == evaluation["concepts"]["Dog"]["recall"]
    assert run.data.metrics["pool.items"] == len(finished.ids)
    assert min(run.data.metrics["score.bytes"], run.data.metrics["score.seconds"]) > 0
    for curve in ("objective", "age", "mean_loss", "positives_kept", "negatives_kept", "validation_ap"):
        stored = rows_of(finished.output / "history", "concept", "iteration", curve)
        for name in NAMES:
            points = client.get_metric_history(run.info.run_id, f"{metric_name(name)}/{curve}")
            expected = [row[1:] for row in stored if row[0] == name and np.isfinite(row[2])]
            assert expected
            assert sorted((point.step, point.value) for point in points) == expected
    logged = Detectors.load(client.download_artifacts(run.info.run_id, "detectors", str(tmp_path)))
    np.testing.assert_array_equal(logged.weights, finished.detectors().weights)


def test_names_that_mlflow_would_refuse_stay_distinct():
    names = ["a&b", "a+b", "a_b", "../x", "x" * 300, "x" * 301, "犬"]
    assert len({metric_name(name) for name in names}) == len(names)


@pytest.mark.parametrize("listening", [False, True], ids=["down", "silent"])
def test_what_mlflow_does_not_take_is_kept_and_sent_later(trained, capsys, listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        uri = f"http://ann:hunter2@127.0.0.1:{server.getsockname()[1]}"
        assert (
            trained.run("evaluate", "mlflow.enabled=true", f"mlflow.tracking_uri={uri}", "mlflow.wait_seconds=1") == 0
        )
    assert trained.json("summary.json")["mlflow_unsent"]
    stored = b"".join(path.read_bytes() for path in trained.output.rglob("*.json"))
    assert "hunter2" not in "".join(capsys.readouterr()) + stored.decode()
    assert trained.run("sync") == trained.run("sync") == 0
    client, run = only_run(trained.tracking_uri)
    assert run.info.status == "FINISHED"
    assert len(client.get_metric_history(run.info.run_id, "map")) == 1


def test_a_deleted_experiment_does_not_hold_up_later_runs(trained):
    client = MlflowClient(trained.tracking_uri)
    client.delete_experiment(client.create_experiment("gone"))
    assert trained.run("evaluate", "mlflow.enabled=true", "mlflow.experiment=gone") == 0
    assert trained.json("summary.json")["mlflow_unsent"]
    assert trained.run("evaluate", "mlflow.enabled=true") == 0
    assert only_run(trained.tracking_uri)[1].info.status == "FINISHED"
