"""Scores the items, and measures the precision of their tags with spot checks."""
