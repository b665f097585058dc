"""Puts training together, once for arrays, DataFrames and an output folder."""
