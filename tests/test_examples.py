"""The demo works, and the examples in the docs and in the docstrings run on its output."""

import doctest
import inspect
import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import well_spark
import well_spark.candidate_sets
import well_spark.spark
from well_spark.cli import main
from well_spark.query.results import Results

ROOT = Path(__file__).parents[1]
MODULES = well_spark, well_spark.spark, well_spark.candidate_sets
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__} | {"Results": Results}
NEVER_CONSTRUCTED = "Detectors", "InputError", "Results", "CandidateSetModel", "ConceptMatcherModel"  # by users
METHODS = {
    "Detectors": "load save score probabilities",
    "MaximumMarginSet": "fit predict",
    "Results": "search moments explain diff tag duplicates",
    "WellClassifier": "fit decision_function predict_proba predict",
    "WellLearner": "fit decision_function predict_proba predict",
}
MEMBERS = {f"{kind}.{name}": getattr(PUBLIC[kind], name) for kind, names in METHODS.items() for name in names.split()}


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    """What the demo printed. The tests run in the folder where it ran."""
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed := io.StringIO()):
        patch.chdir(folder := tmp_path_factory.mktemp("demo"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        assert main(["demo"]) == 0
        yield printed.getvalue()


def test_the_demo_shows_well_ahead(demo):
    page = Path("out/demo/results/report.html").absolute()
    assert demo.splitlines()[-1] == page.as_uri()
    assert page.read_text().count("UklGR") > 200  # WebP, in base 64
    verdicts = {one.name: one.verdict for one in well_spark.Detectors.load(page.parent).catalogue.concepts}
    assert verdicts.pop("postcode") == "not visible" and "good" in verdicts.values()
    for name, measured in json.loads((page.parent / "evaluation.json").read_text())["concepts"].items():
        assert measured["recall"] > 0.5 and verdicts[name] in {measured["verdict"], "needs review"}
    methods = json.loads(Path("out/demo/results/comparison.json").read_text())["methods"]
    assert methods["well"]["map"] > methods["batch"]["map"]


@pytest.mark.usefixtures("demo")
def test_the_examples_in_the_docs_run():
    examples = [
        code
        for page in ("docs/tutorial.md", "README.md", "docs/outputs.md")
        for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    ]
    assert len(examples) == 10
    names = {}
    for code in examples:
        exec(code, names)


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
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"spark": spark}, name, None, 0)
    runner, report = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS), []
    assert any(example.want for example in test.examples)
    assert not runner.run(test, out=report.append).failed, "".join(report)
