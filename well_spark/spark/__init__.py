"""well-spark on DataFrames, in your own session: on Spark 3.5, on Spark 4 and through Spark Connect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from well_spark.candidates.trainer import CandidateSetModel, CandidateSetTrainer
    from well_spark.dataframes.matching import match
    from well_spark.dataframes.pooling import pool
    from well_spark.spark.encoder import MediaEncoder
    from well_spark.spark.matcher import ConceptMatcher, ConceptMatcherModel
    from well_spark.spark.model import WellModel
    from well_spark.spark.trainer import WellTrainer

__all__ = [
    "CandidateSetModel",
    "CandidateSetTrainer",
    "ConceptMatcher",
    "ConceptMatcherModel",
    "MediaEncoder",
    "WellModel",
    "WellTrainer",
    "match",
    "pool",
]
_HOMES = {
    "CandidateSetModel": "candidates.trainer",
    "CandidateSetTrainer": "candidates.trainer",
    "ConceptMatcher": "spark.matcher",
    "ConceptMatcherModel": "spark.matcher",
    "MediaEncoder": "spark.encoder",
    "WellModel": "spark.model",
    "WellTrainer": "spark.trainer",
    "match": "dataframes.matching",
    "pool": "dataframes.pooling",
}


def __getattr__(name: str) -> Any:
    """Imported on first use: `match` and `pool` do not need `pyspark.ml`, which is slow to import."""
    if name not in __all__:
        raise AttributeError(f"module 'well_spark.spark' has no attribute {name!r}")
    return getattr(import_module(f"well_spark.{_HOMES[name]}"), name)
