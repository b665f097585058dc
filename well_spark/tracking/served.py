"""Detectors as an MLflow pyfunc model. Stored models name this module, so it must keep its name."""

import base64
import io
import re
import tempfile
import warnings
from functools import partial
from importlib.metadata import distributions, version
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from well_spark.core.errors import InputError
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Items, decide
from well_spark.model.detectors import Detectors
from well_spark.model.file_features import features_of, reads_files
from well_spark.model.timelines import as_item

DATA = "data/detectors"  # where MLflow puts them within a model
_NEEDS = ("ftfy", "numpy", "pandas", "pyarrow", "pydantic", "PyStemmer", "regex", "scipy")
_MEDIA = ("av", "defusedxml", "huggingface-hub", "pillow", "pillow-heif", "torch", "transformers")
OUTPUTS = {"scores": "score", "probabilities": "probability", "tags": "shows"}
MAX_IMAGE_BYTES = 50_000_000


class ServedDetectors:
    def __init__(self, detectors: Detectors) -> None:
        self._detectors = detectors

    def predict(self, model_input: pd.DataFrame, params: dict[str, str] | None = None) -> pd.DataFrame:
        """From a matrix, or a column `features` or `image`, to a column for each concept."""
        try:
            if (output := (params or {}).get("output", "scores")) not in OUTPUTS:
                raise InputError(f'The parameter `output` is "{output}". Give one of {", ".join(OUTPUTS)}.')
            found = decide(self._detectors, Items(self._projected_features(pd.DataFrame(model_input))))
        except InputError as error:  # the server answers any other with a stack trace
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(getattr(found, OUTPUTS[output]), columns=self._detectors.concepts)

    def _projected_features(self, given: pd.DataFrame) -> Bags:
        if given.iloc[:1, 1:].isna().all(axis=None):  # on Spark, MLflow adds the signature's other columns, empty
            given = given.iloc[:, :1]
        if not given.size or ({"features", "image"} & {*given.columns} and given.shape[1] > 1):
            raise InputError("Give a matrix, or a column `features` of vectors, or a column `image`; and only one.")
        if "image" in given or isinstance(given.iat[0, 0], str | bytes | bytearray):
            return self._of_pictures(given.iloc[:, 0].explode().tolist())  # MLflow makes one row of a dict's list
        try:
            matrix = np.array(given if given.shape[1] > 1 else [*map(np.ravel, given.iloc[:, 0])], np.float32)
        except (ValueError, TypeError):
            raise InputError("Each row of `features` must be a list of as many numbers as the others.") from None
        return self._detectors.preprocess(matrix)

    def _of_pictures(self, images: list[Any]) -> Bags:
        files = [(Path(str(at)), partial(io.BytesIO, _content(at, image))) for at, image in enumerate(images)]
        items = []
        for row, segments in features_of(self._detectors, files):
            if isinstance(segments, str):
                raise InputError(f"image, row {row}: {segments}. Give a whole picture's file.")
            items.append(as_item(self._detectors, segments))
        return Bags.joined(items)


def _content(row: int, image: Any) -> bytes:
    try:
        if isinstance(image, str):
            image = base64.b64decode("".join(re.sub(r"^data:[^,]{0,100},", "", image).split()), validate=True)
        content = bytes(memoryview(image))
    except (ValueError, TypeError):
        raise InputError(
            f"image, row {row}: neither bytes nor base64. Give the picture's file as one of those."
        ) from None
    if len(content) > MAX_IMAGE_BYTES:
        raise InputError(f"image, row {row}: {len(content):,} bytes; the limit is {MAX_IMAGE_BYTES:,}. Shrink it.")
    return content


def _load_pyfunc(path: str) -> ServedDetectors:
    return ServedDetectors(Detectors.load(path))


def save_model(detectors: Path, target: Path) -> None:
    """`detectors` is a folder of that name."""
    import mlflow.pyfunc

    loaded = Detectors.load(detectors)
    media = [name for name in _MEDIA if reads_files(loaded.catalogue.features) and _is_installed(name)]
    with tempfile.TemporaryDirectory() as local, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        _copy_code(files("well_spark"), code := Path(local, "well_spark"))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=__name__,
            data_path=detectors,
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in (*_NEEDS, *media)],
            signature=_signature(loaded),
        )


def _signature(detectors: Detectors) -> ModelSignature:
    """MLflow drops unnamed columns, so a matrix's columns are named too, with one extra to detect a wider matrix."""
    names: list[Any] = [0, "features", "image"]  # 0 must come first. On Spark it gets any one column that is given
    inputs = [ColSpec(AnyType(), name, required=False) for name in names]
    inputs += [ColSpec("double", at + 1, required=False) for at in range(detectors.catalogue.features.width)]  # type: ignore[arg-type]
    outputs = Schema([ColSpec("float", name) for name in detectors.concepts])
    return ModelSignature(Schema(inputs), outputs, ParamSchema([ParamSpec("output", "string", "scores")]))  # type: ignore[arg-type]


def _is_installed(name: str) -> bool:
    return any(distributions(name=name))


def _copy_code(source: Traversable, target: Path) -> None:
    """No package index has well-spark, so a model brings it along. It may have been imported from a zip file."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.name.endswith(".py"):
            (target / entry.name).write_bytes(entry.read_bytes())
        elif entry.is_dir() and entry.name != "__pycache__":
            _copy_code(entry, target / entry.name)
