"""`judge` through the commands, on generated pictures whose pixels tell a mock which item they are of."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from tests.collection import NAMES, rows_of, write_csv
from tests.footage import COLOURS, encoded, picture, tar, write_encoder, write_video
from tests.judges import completion, mock_server, transformers_server
from well_spark import Detectors
from well_spark.cli import main
from well_spark.media.checkpoint import find_checkpoint
from well_spark.pipeline.runner import Runner
from well_spark.stages.ingest.files import FILES
from well_spark.stages.judge.pictures import picture_versions

pytestmark = pytest.mark.drill
KEY, WORDS = "sk-never-stored", ("Dog", "izza", "concert")
MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


@pytest.fixture
def judged(collection, monkeypatch):
    """Ten stripes spell an item's number."""
    (folder := collection.folder / "pictures").mkdir()
    for at, item in enumerate(collection.ids):
        stripes = np.uint8(255 * (at >> np.arange(10) & 1))
        Image.fromarray(np.tile(stripes.repeat(8), (16, 1))).save(folder / f"{item}.png")
    monkeypatch.setenv("WELL_SPARK_JUDGE_KEY", KEY)

    def truthful(call):
        call.item = int((np.asarray(call.picture.convert("L"))[4, 4::8] > 127) @ 2 ** np.arange(10))
        call.concept = next(at for at, word in enumerate(WORDS) if word.lower() in call.question.lower())
        return collection.fault(call) or completion("Yes" if collection.shows[call.item, call.concept] else "No")

    with mock_server(truthful) as server:
        collection.fault, collection.calls = lambda call: None, server.calls
        collection.pairs = lambda: [(collection.ids[call.item], NAMES[call.concept]) for call in server.calls]
        with collection.config.open("a") as file:
            yaml.safe_dump({"pictures": str(folder), "judge": {"url": server.url, "model": "mock"}}, file)
        yield collection


def test_questions_and_spot_checks_are_asked_once_and_a_person_overrules_them(judged, capsys):
    def said(*arguments, status=0):
        capsys.readouterr()
        assert judged.run(*arguments) == status
        return "".join(capsys.readouterr())

    precise = "export.precision=0.8"
    assert "A judge needs pictures" in said("run", "pictures=null", status=2)
    assert "has no `judge`" in said("judge", "judge=null", status=2)
    assert "up to 120 calls to mock" in said("check", precise)  # it cannot know that one concept will be skipped
    said("run", "judge=null")
    plain = judged.detectors()
    (judged.folder / "none").mkdir()
    Image.new("L", (8, 8)).save(judged.folder / "none/other.png")
    assert "no picture here" in said("judge", "pictures=none", status=2)
    for item in judged.ids:
        (judged.folder / f"none/{item}.jpg").write_text("no picture")
    assert "can be read" in said("judge", "pictures=none", status=2)
    assert "no `features`, which a judge needs" in said("judge", "features=null", status=2)
    assert judged.calls == []

    printed = said("run", precise, "mlflow.enabled=true")
    assert "up to 60 calls" in printed and "90 model-labelled answers" in printed
    answers = pd.read_parquet(judged.output / "answers")
    assert sorted(judged.pairs()) == sorted({*zip(answers["id"], answers["concept"], strict=True)})
    assert answers.groupby(["kind", "concept"]).size().tolist() == [20] * 3 + [10] * 3
    assert {*answers["model"]} == {"mock"}
    questions = answers[answers["kind"] == "question"]
    assert (questions["id"].astype(int) % 3).all()  # no test item
    assert not any("holiday" in str(call.body) for call in judged.calls)
    assert not [path for path in judged.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    detectors = judged.detectors()
    assert not np.allclose(detectors.weights, plain.weights)
    assert [(*one.judged[:2], one.marks) for one in detectors.catalogue.concepts] == [("mock", 20, 0)] * 3
    assert judged.json("summary.json")["stages"]["train"]["facts"]["detectors"] == 3

    said("run", precise)
    assert not any(stage["ran"] for stage in judged.json("summary.json")["stages"].values())
    printed = said("export", "tags.csv", precise)
    assert "cannot be measured without a person's spot checks" in printed and "%" not in printed

    checks = pd.read_parquet(judged.output / "spot_checks")[:12]
    human_labels = [
        (item, name, int(judged.shows[int(item), NAMES.index(name)])) for item, name in checks.to_numpy()[:, :2]
    ]
    write_csv(judged.output / "trusted.csv", ["id", "concept", "label"], human_labels)
    assert "cannot be measured" in said("export", "tags.csv", precise)
    wrong = next(one for one in questions.itertuples() if one.label and one.id not in {*checks["id"]})
    write_csv(judged.output / "trusted.csv", ["id", "concept", "label"], [(wrong.id, wrong.concept, 0)])
    said("judge", precise, "score.items=all", "redo=true")
    scores = pd.read_parquet(judged.output / "scores").set_index(["id", "concept"])
    assert not scores.loc[(wrong.id, wrong.concept), "shows"]
    assert len(judged.calls) == 90


def test_taken_down_and_test_items_leave_the_answers(judged):
    gone = judged.ids[100:300]
    write_csv(judged.folder / "gone.csv", ["id"], zip(gone))
    assert judged.run("judge", "judge.answers=10") == 0
    first = judged.pairs()
    assert {item for item, _ in first} & {*gone}
    assert judged.run("judge", "judge.answers=10", "exclude=gone.csv") == 0
    later, answers = judged.pairs()[30:], pd.read_parquet(judged.output / "answers")
    assert len(answers) == 30 and len(later) == sum(item in gone for item, _ in first)
    assert not {*answers["id"], *(item for item, _ in later)} & {*gone}

    # Answers on items outside the background still count, and those on items that have become test items do not.
    moved = {*answers["id"][:7]}
    for row in judged.metadata:
        row[3] = "test" if row[0] in moved else row[3]
    judged.write_metadata()
    assert judged.run("judge", "judge.answers=10", "exclude=gone.csv", "train.background_mb=0.005") == 0
    assert judged.json("summary.json")["stages"]["train"]["facts"]["background_items"] < 200
    used = {one.name: one.judged.answers for one in judged.detectors().catalogue.concepts}
    assert used == Counter(answers["concept"][~answers["id"].isin(moved)])


def test_it_resumes_after_a_kill_and_passes_over_what_gets_no_answer(judged, capsys):
    assert judged.run("run", "judge=null") == 0
    reached, killed = threading.Event(), threading.Event()

    def hang(call):
        if len(judged.calls) == 8:
            reached.set()
            killed.wait()

    judged.fault = hang
    command = [sys.executable, "-m", "well_spark", "judge", str(judged.config), "judge.parallel=1"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            assert reached.wait(900)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            killed.set()
    judged.fault = lambda call: (400, "no such picture")
    assert judged.run("judge", "judge.parallel=1") == 1
    assert "4 questions in a row without a reply (status 400: no such picture)" in capsys.readouterr().err
    assert len(pd.read_parquet(judged.output / "answers")) == 7

    before, judged.calls[:] = judged.pairs()[:7], []
    judged.fault = lambda call: {3: (413, "too large"), 5: completion("Perhaps")}.get(len(judged.calls))
    assert judged.run("judge", "judge.parallel=1") == 0
    assert len({*before, *judged.pairs()}) == 7 + len(judged.calls) == 91
    notes = " ".join(judged.json("summary.json")["notes"])
    assert "neither yes nor no 1 times, as in 'Perhaps'" in notes and "too large" in notes

    judged.fault, judged.calls[:] = lambda call: completion("A striped picture"), []
    assert judged.run("judge", "judge.parallel=1", "judge.model=captioner") == 1
    assert len(judged.calls) == 20


def test_the_judge_sees_photos_and_a_videos_best_keyframe_at_full_size(spark, tmp_path):
    pytest.importorskip("torch")
    (folder := tmp_path / "media").mkdir()
    rng, colours = np.random.default_rng(0), ["red", "green", "blue"]
    for number in range(18):
        colour = colours[number % 3]
        scenes = [
            (picture(name, rng, (256, 200)), seconds) for name, seconds in (("grey", 4), (colour, 2), ("grey", 2))
        ]
        write_video(folder / f"video{number}.mp4", scenes)
    for colour in colours:
        picture(colour, rng, (300, 200)).save(folder / f"photo{colour}.jpg")
    (folder / "more.tar").write_bytes(tar({"member.jpg": encoded(picture("red", rng, (320, 200)))}))
    labels = [(f"video{number}", colours[number % 3], 1) for number in range(18)]

    def sees(call):
        middle = np.array(call.picture.getpixel((128, 100)))
        call.colour = min(COLOURS, key=lambda name: np.abs(middle - COLOURS[name]).sum())
        call.is_shown = call.colour in call.question
        return completion("Yes" if call.is_shown else "No")

    with mock_server(sees) as server:
        config = {
            "output": str(tmp_path / "out"),
            "media": str(folder),
            "labels": str(write_csv(tmp_path / "labels.csv", ["id", "concept", "score"], labels)),
            "extract": {"encoder": str(write_encoder(tmp_path / "encoder")), "sound": False, "motion": False},
            "judge": {"url": server.url, "model": "mock"},
            "mlflow": {"enabled": False},
        }
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        assert [main([command, str(tmp_path / "config.yaml")]) for command in ("judge", "run")] == [0, 0]
    assert Counter(call.picture.width for call in server.calls) == {256: 3 * 18, 300: 3 * 3, 320: 3}
    assert sum(call.is_shown for call in server.calls) == 18 + 3 + 1
    assert min(one.judged.belief for one in Detectors.load(tmp_path / "out").catalogue.concepts) > 0.6


def without_tiles(folder):
    """A server would scale each picture up and cut it into 17 tiles, which takes a CPU a minute."""
    (copy := folder / "model").mkdir()
    for file in find_checkpoint(MODEL).files:
        if file.name == "preprocessor_config.json":
            (copy / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False}))
        else:
            (copy / file.name).symlink_to(file)
    return copy


@pytest.mark.parametrize("is_served", [True, False])
def test_a_real_model_answers_on_a_real_server_and_here(collection, tmp_path, is_served):
    """Each picture is of one colour, which the concepts are described by."""
    pytest.importorskip("openai" if is_served else "torch", reason='install ".[media]" and "transformers[serving]"')
    (folder := tmp_path / "pictures").mkdir()
    colours = {item: ("red", "blue")[at % 2] for at, item in enumerate(collection.ids)}
    for item, colour in colours.items():
        Image.new("RGB", (64, 64), colour).save(folder / f"{item}.png")
    (tmp_path / "concepts.txt").write_text("Dog: =a red colour\nmakingPizza: =a blue colour\n")
    settings = [
        f"pictures={folder}",
        f"judge.model={without_tiles(tmp_path) if is_served else MODEL}",
        "judge.answers=3",
    ]
    with transformers_server(tmp_path) if is_served else nullcontext() as url:
        more = [f"judge.url={url}", "judge.timeout_seconds=900", "judge.parallel=1"] if url else []
        assert collection.run("judge", *settings, *more) == 0
    answers = pd.read_parquet(collection.output / "answers")
    is_shown = [colours[one.id] in one.question for one in answers.itertuples()]
    assert len(answers) == 6 and 0 < sum(is_shown) < 6
    assert answers["label"].tolist() == is_shown


def test_an_answer_lasts_as_long_as_its_picture(judged):
    assert judged.run("judge", "judge.answers=5") == 0
    first, folder = judged.pairs(), judged.folder / "pictures"
    replaced, touched, lost = [*dict.fromkeys(item for item, _ in first)][:3]
    Image.new("L", (80, 16)).save(folder / f"{replaced}.png")
    os.utime(folder / f"{touched}.png", (0, 0))
    (folder / f"{lost}.png").unlink()
    assert judged.run("train", "judge.answers=5") == 0
    assert rows_of(judged.output / "answers", "id", "concept") == sorted(one for one in first if one[0] != replaced)
    assert judged.run("judge", "judge.answers=5") == 0
    assert len(judged.calls) == 15 + sum(item == replaced for item, _ in first)


def test_a_media_files_version_follows_its_bytes(make_job, tmp_path, monkeypatch):
    def versions(**colours):
        for name, colour in colours.items():
            Image.new("L", (8, 8), colour).save(tmp_path / f"media/{name}.png")
        job = make_job(media=str(tmp_path / "media"))
        Runner(job, [FILES], ["extract"]).run("extract")
        monkeypatch.setattr(job, "has", lambda artefact: True)  # as after extraction
        return picture_versions(job, {"a": None, "b": None, "lost": None})

    (tmp_path / "media").mkdir()
    before, after = versions(a=0, b=99), versions(a=0, b=200)
    assert {item: after[item] == version for item, version in before.items()} == {"a": True, "b": False}
