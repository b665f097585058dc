"""Concept detectors for video and images, learned from what uploaders typed.

The public Python interface is `__all__`, here, in `spark` and in `candidate_sets`. Other modules may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from well_spark.candidates_model import load_candidates_model
    from well_spark.detectors import Detectors
    from well_spark.errors import InputError
    from well_spark.estimators import WellClassifier, WellLearner
    from well_spark.learning.candidates.estimator import MaximumMarginSet
    from well_spark.pipeline.opening import open
    from well_spark.tracking.registry import register_model

__all__ = [
    "Detectors",
    "InputError",
    "MaximumMarginSet",
    "WellClassifier",
    "WellLearner",
    "load_candidates_model",
    "open",
    "register_model",
]

# Imported on first use: every Spark worker and every command imports this package.
_HOMES = {
    "Detectors": "detectors",
    "InputError": "errors",
    "MaximumMarginSet": "learning.candidates.estimator",
    "WellClassifier": "estimators",
    "WellLearner": "estimators",
    "load_candidates_model": "candidates_model",
    "open": "pipeline.opening",
    "register_model": "tracking.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'well_spark' has no attribute {name!r}")
    return getattr(import_module(f"well_spark.{_HOMES[name]}"), name)
