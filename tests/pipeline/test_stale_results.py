"""Sequences of commands after which a result could be out of date, or work lost."""

import errno
import os
import socket
import subprocess
import sys
import time
from itertools import count

import numpy as np
import psutil
import pytest

from tests.collection import NAMES, rows_of, write_csv, write_features
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.storage.filesystem import LocalPath
from well_spark.ui.review.session import ReviewSession

HEADER = ["id", "title", "tags", "split"]


def facts_of(collection, stage):
    return collection.json("summary.json")["stages"][stage]["facts"]


def test_an_export_never_replaces_marks(trained, capsys):
    human_labels = write_csv(trained.folder / "marks/review.csv", ["id", "concept", "label"], [("0001", "Dog", 1)])
    before = human_labels.read_bytes()
    for target in (human_labels, human_labels.with_name("tags.csv"), trained.output / "scores/tags.parquet"):
        assert trained.run("export", str(target), "trusted=marks") == 2
        assert "Export elsewhere" in capsys.readouterr().err
    assert [path.read_bytes() for path in human_labels.parent.iterdir()] == [before]


def test_a_file_whose_split_has_another_name_is_refused(collection, capsys):
    write_csv(collection.folder / "metadata/1.csv", HEADER, collection.metadata[:500])
    write_csv(collection.folder / "metadata/2.csv", [*HEADER[:3], "subset"], collection.metadata[500:])
    assert collection.run("run", "metadata=metadata") == 2
    message = capsys.readouterr().err
    assert all(part in message for part in ("2.csv", '"split"', "subset"))


@pytest.mark.drill
def test_titles_that_come_after_their_features_give_a_fresh_runs_detectors_and_a_new_concept_costs_its_own(
    finished, collection
):
    def night(name, rows, *more):
        write_csv(collection.folder / f"metadata/{name}.csv", HEADER, rows)
        assert collection.run("run", "metadata=metadata", "truth=null", *more) == 0

    night(1, collection.metadata[:60])
    night(2, collection.metadata[60:])
    np.testing.assert_allclose(collection.detectors().weights, finished.detectors().weights, atol=1e-6)

    write_features(collection.folder / "more.parquet", ["a", "b"], collection.features[:2])
    features = f"features={collection.folder}/*.parquet"
    night(3, [[item, "clip", "dogs", "train"] for item in "ab"], features)
    with (collection.folder / "concepts.txt").open("a") as file:
        file.write("music: concert\n")
    assert collection.run("run", "metadata=metadata", "truth=null", features) == 0
    assert [facts_of(collection, "train")[name] for name in ("detectors", "detectors_reused")] == [4, 3]


@pytest.mark.drill
def test_no_stage_goes_ahead_of_a_takedown(trained, capsys):
    listed = write_csv(trained.folder / "gone.csv", ["id"], [["nobody"]])
    assert (trained.run("pool", f"exclude={listed}"), trained.run("match", f"exclude={listed}")) == (0, 0)
    write_csv(listed, ["id"], [[trained.ids[0]]])
    assert trained.run("score", f"exclude={listed}") == 2
    assert "is out of date" in capsys.readouterr().err


def test_old_scores_are_not_evaluated_for_new_detectors(trained, capsys):
    assert trained.run("train", "train.dimensions=1") == 0
    assert not (trained.output / "evaluation.json").exists()
    assert trained.run("evaluate", "train.dimensions=1") == 2
    assert "Run `well-spark score` first" in capsys.readouterr().err


@pytest.mark.drill
def test_marks_that_no_longer_apply_and_items_without_metadata_get_a_note(collection):
    write_csv(collection.folder / "marks.csv", ["id", "concept", "label"], [("gone", "Dog", 1), ("0001", "Hound", 1)])
    del collection.metadata[1:3]
    collection.write_metadata()
    assert collection.run("run", "trusted=marks.csv") == 0
    notes = " ".join(collection.json("summary.json")["notes"])
    for note in ('does not have: "Hound"', "1 of 1 labels were not used", "2 items have features, and no row"):
        assert note in notes


def test_a_review_follows_a_comparison(trained):
    assert trained.run("compare", "compare.methods=[batch]") == 0
    with reading_job(load_config(trained.config)) as job:
        assert [one["name"] for one in ReviewSession(job).overview()] == NAMES


def test_a_missing_connector_is_not_worth_a_retry(collection, capsys):
    write_csv(collection.folder / "delta/_delta_log/0.json", ["{}"], [])
    assert collection.run("match", "metadata=delta") == 2
    assert "--packages io.delta" in capsys.readouterr().err


def test_a_full_disk_leaves_a_failed_summary_and_no_draft(trained, monkeypatch):
    write, calls, before = LocalPath.write, count(), rows_of(trained.output / "features", "id")

    def filling(place, content):
        if "locks" not in place.uri and next(calls) >= 2:  # the summary, and its reserve
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(place, content)

    monkeypatch.setattr(LocalPath, "write", filling)
    assert trained.run("pool", "redo=true") == 1
    summary = trained.json("summary.json")
    assert (summary["status"], summary["error"][:14]) == ("failed", "A disk is full")
    assert not (trained.output / "_work/scratch").exists()
    assert rows_of(trained.output / "features", "id") == before


def test_reruns_while_mlflow_is_down_add_nothing_to_the_outbox(trained):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        uri, waiting = f"mlflow.tracking_uri=http://127.0.0.1:{down.getsockname()[1]}", []
        for _ in range(2):
            assert trained.run("run", "mlflow.enabled=true", uri, "mlflow.wait_seconds=0.2") == 0
            waiting.append(sorted((trained.output / "_work/outbox").iterdir()))
    assert waiting[0] == waiting[1] != []


def test_a_run_leaves_the_scratch_of_an_export_alone(trained):
    with reading_job(load_config(trained.config)) as job:
        (scratch := job.scratch.new()).write(b"half an export")
        assert trained.run("run") == 0
        assert scratch.read() == b"half an export"
    assert not scratch.exists()


@pytest.mark.drill
def test_check_works_on_a_read_only_output(trained):
    for path in (trained.output, *trained.output.rglob("*")):
        path.chmod(0o555)
    obeying = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    assert subprocess.run([*obeying, "touch", trained.output / "file"]).returncode != 0
    command = [*obeying, sys.executable, "-m", "well_spark", "check", trained.config]
    assert "600 rows" in subprocess.check_output(command, text=True)


@pytest.mark.drill
def test_a_killed_run_leaves_no_temporary_folder(collection, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    command = [sys.executable, "-m", "well_spark", "run", collection.config, "mlflow.enabled=true"]
    variables = os.environ | {"TMPDIR": str(temporary)}
    run = psutil.Popen(command, env=variables)
    while not (collection.output / "_work/rows").exists():
        assert run.poll() is None
        time.sleep(0.05)
    time.sleep(1)
    for process in [run, *run.children(recursive=True)]:
        process.kill()
    run.wait()
    subprocess.run(command, env=variables, check=True)
    assert list(temporary.iterdir()) == []
    assert not (collection.output / "_work/scratch").exists()
