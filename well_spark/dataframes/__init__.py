"""Matching, pooling and scoring on DataFrames, in anyone's Spark session."""
