import os
import subprocess
import sys

import pytest
from sklearn.metrics import average_precision_score

from tests.collection import NAMES, make_collection, write_features


def test_a_run_trains_good_detectors_and_skips_what_has_no_matches(finished):
    scores = finished.detectors().score(finished.features[::3])
    assert finished.json("evaluation.json")["map"] == pytest.approx(
        average_precision_score(finished.shows[::3], scores)
    )
    assert finished.json("evaluation.json")["map"] > 0.9
    assert finished.detectors().concepts == NAMES
    assert "0 matches" in finished.json("summary.json")["skipped_concepts"]["unicorn"]


def test_a_rerun_redoes_only_what_a_change_affects(trained, capsys):
    def ran(*overrides):
        assert trained.run("run", *overrides) == 0
        return [name for name, stage in trained.json("summary.json")["stages"].items() if stage["ran"]]

    assert ran() == []
    assert '"unicorn": 0 matches' in capsys.readouterr().out
    assert ran("train.method=batch") == ["train", "score", "evaluate"]
    assert trained.json("summary.json")["stages"]["score"]["why"] == ["`train.method` changed"]


@pytest.mark.drill
def test_each_stage_names_the_concept_that_made_it_run(trained, finished):
    concepts = trained.folder / "concepts.txt"
    concepts.write_text(f"{(finished.folder / 'concepts.txt').read_text()}clip\n")
    assert trained.run("run", f"concepts={concepts}") == 0
    stages = trained.json("summary.json")["stages"]
    assert [stages[name]["why"] for name in ("match", "train", "score")] == [['the concept "clip" was added']] * 3


def test_a_failed_stage_leaves_the_earlier_output_whole(trained):
    before = {path: path.read_bytes() for path in (trained.output / "features").rglob("*.parquet")}
    write_features(trained.folder / "ragged.parquet", list("abc"), [[1, 2], [1, 2], [1]])
    assert trained.run("pool", "features=ragged.parquet") == 2
    assert before == {path: path.read_bytes() for path in (trained.output / "features").rglob("*.parquet")}
    summary = trained.json("summary.json")
    assert (summary["status"], summary["exit_code"]) == ("failed", 2)


def test_a_stage_says_which_must_come_before_it(collection, capsys):
    assert collection.run("train") == 2
    assert "Run `well-spark match` first" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "status", "message"),
    [
        ("truth.path=nowhere.csv", 2, "nowhere.csv: no such file"),
        ("metadata.columns.id=key", 2, 'no column "key"'),
        ("features.columns.features=vector", 2, 'no column "vector"'),
        ("train.iteration=3", 2, "Did you mean `train.iterations`"),
        ("seed=1", 1, "Spark needs Java 17 or later"),
    ],
)
def test_bad_input_is_refused_before_java_is_even_looked_for(tmp_path, override, status, message):
    command = [sys.executable, "-m", "well_spark", "run", str(make_collection(tmp_path).config), override]
    done = subprocess.run(command, env=os.environ | {"JAVA_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == status
    assert message in done.stderr
    assert [line[:6] for line in done.stderr.splitlines() if not line.endswith("started")] == ["error:"]


@pytest.mark.drill
def test_each_stage_in_a_process_of_its_own_gives_what_a_run_does(collection, finished):
    for stage in ("match", "pool", "train", "score", "evaluate", "report"):
        command = [sys.executable, "-m", "well_spark", stage, str(collection.config), "report.enabled=true"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert collection.json("evaluation.json")["map"] == pytest.approx(finished.json("evaluation.json")["map"])


def test_a_rerun_with_nothing_to_do_and_a_search_need_no_java(trained):
    def run(*words):
        command = [sys.executable, "-m", "well_spark", words[0], str(trained.config), *words[1:]]
        done = subprocess.run(
            command, env=os.environ | {"JAVA_HOME": str(trained.folder)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("run", "report.enabled=true").count("(up to date)") == 6
    best = trained.detectors().score(trained.features)[:, 0].argmax()
    assert run("search", "dog", "--top", "1").split()[1:] == [trained.ids[best], "holiday", "clip"]
