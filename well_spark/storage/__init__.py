"""Paths, Parquet tables, atomic commits and locks, on any file system that Spark reaches."""
