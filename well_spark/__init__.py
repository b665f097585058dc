"""Concept detectors for video and images, learned from what uploaders typed.

The public Python interface is `__all__`, here, in `spark` and in `candidate_sets`. Other modules may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from well_spark.candidates.method.estimator import MaximumMarginSet
    from well_spark.candidates.model_files import load_candidates_model
    from well_spark.core.errors import InputError
    from well_spark.model.detectors import Detectors
    from well_spark.pipeline.from_notebook import write_output
    from well_spark.pipeline.opening import open
    from well_spark.tracking.registry import register_model
    from well_spark.training.estimators import WellClassifier, WellLearner

__all__ = [
    "Detectors",
    "InputError",
    "MaximumMarginSet",
    "WellClassifier",
    "WellLearner",
    "load_candidates_model",
    "open",
    "register_model",
    "write_output",
]

# Imported on first use: every Spark worker and every command imports this package.
_HOMES = {
    "Detectors": "model.detectors",
    "InputError": "core.errors",
    "MaximumMarginSet": "candidates.method.estimator",
    "WellClassifier": "training.estimators",
    "WellLearner": "training.estimators",
    "load_candidates_model": "candidates.model_files",
    "open": "pipeline.opening",
    "register_model": "tracking.registry",
    "write_output": "pipeline.from_notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'well_spark' has no attribute {name!r}")
    return getattr(import_module(f"well_spark.{_HOMES[name]}"), name)
