"""Stored models of earlier releases open, and the docs tell of every name, command and config key."""

import ast
import json
import re
import tomllib
from pathlib import Path

import numpy as np

import well_spark
from docs import generate
from well_spark.config.loading import config_keys
from well_spark.core.errors import EXTRAS

ROOT = Path(__file__).parents[1]
RELEASED = Path(__file__).with_name("released")


def test_the_generated_reference_is_current():
    """If not, run python -m docs.generate."""
    assert {path: path.read_text("utf-8") for path in generate.pages()} == generate.pages()


def test_files_of_format_1_open_and_give_the_same_results():
    expected = json.loads((RELEASED / "format1/expected.json").read_text())
    detectors = well_spark.Detectors.load(RELEASED / "format1/detectors")
    assert detectors.concepts == expected["concepts"]
    np.testing.assert_allclose(detectors.score(expected["features"]), expected["scores"], atol=1e-5)
    model = well_spark.load_candidates_model(RELEASED / "format1/candidates_model")
    assert model.predict(np.eye(4)).tolist() == expected["labels"]


def test_the_reference_has_every_config_key_and_job():
    text = "".join(generate.pages().values())
    keys = list(config_keys())
    leaves = [key for key in keys if not any(other.startswith(key + ".") for other in keys)]
    assert [key for key in leaves if f"`{key}`" not in text and f"- `{key.rpartition('.')[2]}`" not in text] == []
    assert [path for path in ROOT.glob("jobs/*.py") if f"**`{path.stem} " not in text] == []


def test_only_the_commands_need_sparks_jvm():
    """Spark Connect has none. A call of one of `cluster`'s helpers counts as a use."""
    package = ROOT / "well_spark"
    sources = {path.relative_to(package).as_posix(): path.read_text() for path in package.rglob("*.py")}
    jvm, cluster = r"\._(jvm|jsc|jdf|gateway)\b", sources.pop("dataframes/cluster.py")
    helpers = [one.name for one in ast.parse(cluster).body if re.search(jvm, ast.unparse(one))]
    assert "hadoop" in helpers
    names = "|".join(helpers)
    use = rf"{jvm}|[sS]parkContext|SparkFiles|cluster\.({names})\b|dataframes\.cluster import .*\b({names})\b"
    users = {name for name, text in sources.items() if re.search(use, text)}
    assert {name for name in users if not name.startswith(("storage/", "inputs/"))} == {
        "pipeline/session.py",
        "stages/ingest/extract.py",
        "stages/train/memory.py",
    }


def test_the_advice_to_install_an_extra_names_its_packages():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name: packages for name, packages in declared.items() if name != "dev"} == EXTRAS
