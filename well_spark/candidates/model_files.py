"""A trained MaximumMarginSet as files."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from well_spark.candidates.method.bags import Label
from well_spark.candidates.method.cccp import Plan
from well_spark.candidates.method.estimator import MaximumMarginSet
from well_spark.candidates.method.feature_map import FeatureMap
from well_spark.core.errors import InputError
from well_spark.core.formats import FORMAT_VERSION, Files, arrays_in, check_format, npz
from well_spark.learning.arrays import Floats

_DESCRIPTION, _ARRAYS = "model.json", "arrays.npz"


def to_files(classes: Sequence[Label], feature_map: FeatureMap, plan: Plan, weights: Floats) -> Files:
    description = {"format_version": FORMAT_VERSION, "classes": list(classes), "plan": asdict(plan)}
    return {
        _DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode(),
        _ARRAYS: npz(weights=weights, **feature_map._asdict()),
    }


def from_files(files: Files, path: object) -> MaximumMarginSet:
    description = json.loads(files[_DESCRIPTION])
    check_format(description["format_version"], path)
    arrays = arrays_in(files[_ARRAYS])
    model = MaximumMarginSet("rbf" if len(arrays["landmarks"]) else "linear")
    model.coef_, gamma = arrays.pop("weights"), float(arrays.pop("gamma"))
    model.feature_map_, model.plan_ = FeatureMap(gamma=gamma, **arrays), Plan(**description["plan"])
    model.classes_, model.n_features_in_ = np.array(description["classes"]), len(arrays["mean"])
    return model


def load_candidates_model(path: str | Path) -> MaximumMarginSet:
    """Loads the classifier that `well-spark candidates` has trained.

    Parameters
    ----------
    path : str or Path
        The local `candidates_model` folder in that command's output.

    Returns
    -------
    MaximumMarginSet
        Ready to predict. Its `labeling_` and `history_` are not stored.

    Examples
    --------
    >>> from well_spark import load_candidates_model
    >>> model = load_candidates_model("out/candidates_model")  # doctest: +SKIP
    >>> model.predict([[0, 0, 1, 0]]).tolist()  # doctest: +SKIP
    ['Cy']

    Any other folder is refused:

    >>> load_candidates_model("out/demo/results")
    Traceback (most recent call last):
    well_spark.core.errors.InputError: out/demo/results: no whole model here ...
    """
    try:
        return from_files({name: Path(path, name).read_bytes() for name in (_DESCRIPTION, _ARRAYS)}, path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: no whole model here ({error}). Give a run's `candidates_model` folder.") from None
