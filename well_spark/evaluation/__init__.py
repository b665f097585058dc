"""Measures scores and tags against the truth."""
