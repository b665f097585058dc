"""Readers for users' files. Each gives a row or a reason for every record."""
