"""Detectors as an MLflow pyfunc model. Stored models name this module, so it must keep its name."""

import tempfile
import warnings
from importlib.metadata import version
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from well_spark.decisions import Items, decide
from well_spark.detectors import Detectors

DATA = "data/detectors"  # where MLflow puts them within a model
_NEEDS = ("ftfy", "numpy", "pandas", "pyarrow", "pydantic", "PyStemmer", "regex", "scipy")


class ServedDetectors:
    def __init__(self, detectors: Detectors) -> None:
        self._detectors = detectors

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Takes a matrix, or one column of vectors. Gives a column of scores for each concept."""
        rows = np.asarray(model_input)
        if rows.dtype == object:
            rows = np.array([np.hstack(row) for row in rows])
        found = decide(self._detectors, Items(self._detectors.rows(rows)))
        return pd.DataFrame(found.score, columns=self._detectors.concepts)


def _load_pyfunc(path: str) -> ServedDetectors:
    return ServedDetectors(Detectors.load(path))


def save_model(detectors: Path, target: Path) -> None:
    """`detectors` is a folder of that name."""
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    # Without named outputs, spark_udf would give the first concept alone. Inputs are left open: any floats will do.
    outputs = Schema([ColSpec("float", name) for name in Detectors.load(detectors).concepts])
    with tempfile.TemporaryDirectory() as local, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        _copy_code(files("well_spark"), code := Path(local, "well_spark"))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=__name__,
            data_path=detectors,
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name)}" for name in _NEEDS],
            signature=ModelSignature(outputs=outputs),
        )


def _copy_code(source: Traversable, target: Path) -> None:
    """No package index has well-spark, so a model brings it along. It may have been imported from a zip file."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.name.endswith(".py"):
            (target / entry.name).write_bytes(entry.read_bytes())
        elif entry.is_dir() and entry.name != "__pycache__":
            _copy_code(entry, target / entry.name)
