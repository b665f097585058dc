"""Builds the bags that `MaximumMarginSet.fit` takes, from what users have."""

from well_spark.learning.candidates.links import constraints
from well_spark.learning.candidates.sets import annotators, keyframes, label_vectors

__all__ = ["annotators", "constraints", "keyframes", "label_vectors"]
