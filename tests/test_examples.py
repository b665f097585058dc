"""The demo works, and the examples in the docs and in the docstrings run on its output."""

import doctest
import inspect
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import well_spark
import well_spark.candidate_sets
import well_spark.spark
from docs.generate import METHODS
from tests import footage
from tests.judges import completion, mock_server
from well_spark.cli import main
from well_spark.media.checkpoint import DEFAULT_AUDIO_ENCODER, DEFAULT_ENCODER, DEFAULT_VIDEO_ENCODER
from well_spark.query.results import Results

ROOT = Path(__file__).parents[1]
MODULES = well_spark, well_spark.spark, well_spark.candidate_sets
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__} | {"Results": Results}
NEVER_CONSTRUCTED = "Detectors", "InputError", "Results", "CandidateSetModel", "ConceptMatcherModel"  # by users
MEMBERS = {f"{kind}.{name}": getattr(PUBLIC[kind], name) for kind, names in METHODS.items() for name in names.split()}


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    """What the demo printed. The tests run in the folder where it ran."""
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed := io.StringIO()):
        patch.chdir(folder := tmp_path_factory.mktemp("demo"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        assert main(["demo"]) == 0
        yield printed.getvalue()


def test_the_demo_shows_tags_a_timeline_and_well_ahead_and_has_nothing_to_warn_of(demo, capsys):
    output = Path("out/demo/results").absolute()
    assert int(re.search(r"(\d+)% of their titles", demo)[1]) > 50
    assert (output / "report.html").as_uri() in demo and "###" in demo
    assert (output / "report.html").read_text().count("/9j/") > 200  # JPEG, in base 64
    assert "\nnote" not in demo and "\nskipped" not in demo
    measured = json.loads((output / "evaluation.json").read_text())
    assert measured["precision"] > 0.8 and measured["recall"] > 0.5
    assert measured["map"] > json.loads((output / "comparison.json").read_text())["methods"]["batch"]["map"]
    assert main(shlex.split(demo.splitlines()[-1])[1:]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 10


def blocks_of(text):
    return re.findall(r"```(\w+)\n(.*?)```", text, re.S)


def follow(blocks):
    """Does what a reader would. A file's first line is a comment with its name."""
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":  # Spark's own working folder is that of the first test
            exec(re.sub(r'(spark\.read\.\w+\(")', rf"\1{Path.cwd()}/", code), names)
        elif language != "sh":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("well-spark") and "--version" not in line:  # in this process, where Spark is running
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
            else:
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})


def opening_of(page):
    """The examples above its first heading, and those in Python below it."""
    start, _, rest = (ROOT / f"docs/guide/{page}.md").read_text().partition("\n## ")
    assert blocks_of(start)
    return blocks_of(start) + [block for block in blocks_of(rest) if block[0] == "python"]


@pytest.fixture
def reader(demo, tmp_path, monkeypatch):
    """A folder with the demo's files, in which an example may change them."""
    shutil.copytree("out/demo", tmp_path / "out/demo", ignore=shutil.ignore_patterns("*.gif"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_files(reader):
    """A reader's videos and products. Tiny models lie in folders that have the default models' names."""
    pytest.importorskip("torch")
    footage.write_vision_language_model(Path(DEFAULT_ENCODER), ["dog", "beach", "pizza", "heels", "sandals", "watches"])
    footage.write_video_model(Path(DEFAULT_VIDEO_ENCODER))
    footage.write_listener(Path(DEFAULT_AUDIO_ENCODER))
    rng, colours = np.random.default_rng(0), ["red", "green", "blue"] * 20
    Path("videos").mkdir()
    for number, colour in enumerate(colours[:24]):
        footage.download(Path("videos"), number, colour, rng, ["A puppy", "At the beach", "Making pizza"][number % 3])
    pictures = [footage.encoded(footage.picture(colour, rng)) for colour in colours]
    products = {"id": range(60), "title": ["Pumps", "Sandals", "A watch"] * 20, "image": pictures}
    pd.DataFrame(products).to_parquet("products.parquet")


SLOW = {"wrong-tags", "nightly", "cluster"}
APART = {"videos", "gpu", "catalogue", "judge"}  # they need more than the demo's files, and have their own tests


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(path.stem, marks=[pytest.mark.drill] * (path.stem in SLOW))
        for path in sorted(ROOT.glob("docs/guide/*.md"))
        if path.stem not in APART
    ],
)
def test_a_guide_can_be_followed(page, capsys):
    follow(opening_of(page))
    assert "\nnote" not in (printed := capsys.readouterr().out), printed
    assert "the same tags" not in printed  # a correction must show


@pytest.mark.usefixtures("reader")
def test_the_readme_trains_on_a_dataframe(capsys):
    follow([block for block in blocks_of((ROOT / "README.md").read_text()) if block[0] == "python"])
    assert "|found" in capsys.readouterr().out.replace(" ", "")


@pytest.mark.drill
@pytest.mark.usefixtures("own_files")
def test_a_video_archive_gets_tags_and_timelines_without_a_note(capsys):
    follow(opening_of("videos") + opening_of("gpu"))
    follow(blocks_of((ROOT / "README.md").read_text().partition("## On a folder")[2].partition("\n## ")[0]))
    assert "\nnote" not in (printed := capsys.readouterr().out), printed
    assert {*pd.read_csv("tags.csv")["concept"]} == {*pd.read_csv("moments.csv")["concept"]} >= {"dog", "beach"}


@pytest.mark.drill
@pytest.mark.usefixtures("own_files")
def test_a_catalogue_gets_its_taxonomys_tags(capsys):
    follow(opening_of("catalogue"))
    assert re.search(r"Pumps .*footwear > heels", capsys.readouterr().out)


@pytest.mark.drill
@pytest.mark.usefixtures("reader")
def test_a_judge_is_asked_about_every_concept():
    with mock_server(lambda call: completion("No")) as server:
        follow([(kind, code.replace("http://localhost:8000/v1", server.url)) for kind, code in opening_of("judge")])
    assert len(server.calls) == len(pd.read_parquet("out/judged/answers")) == 80


@pytest.mark.parametrize("name", [name for name in PUBLIC | MEMBERS if name not in NEVER_CONSTRUCTED])
def test_a_public_name_documents_its_parameters_and_its_result(name):
    public = (PUBLIC | MEMBERS)[name]
    text = inspect.getdoc(public)
    signature = inspect.signature(public)
    parameters = getattr(public, "PARAMS", signature.parameters).keys() - {"self"}
    listed = {one for line in re.findall(r"^([\w, *]+?)(?: : .*)?$", text, re.M) for one in re.findall(r"\w+", line)}
    assert parameters <= listed
    assert inspect.isclass(public) or signature.return_annotation is None or "Returns\n-------" in text


@pytest.mark.usefixtures("demo")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_of_a_public_name_runs(name, spark):
    """A class has one example for all of its methods."""
    if name == "MediaEncoder":
        pytest.importorskip("torch")
        footage.write_encoder(Path("models/resnet"))
        footage.framed((64, 48)).save("dog.jpg")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"spark": spark}, name, None, 0)
    runner, report = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS), []
    assert any(example.want for example in test.examples)
    assert not runner.run(test, out=report.append).failed, "".join(report)
