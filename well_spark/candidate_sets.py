"""Builds the bags that `MaximumMarginSet.fit` takes, from what users have."""

from well_spark.candidates.method.sets import annotators, constraints, keyframes, label_vectors

__all__ = ["annotators", "constraints", "keyframes", "label_vectors"]
