"""Readers for users' files. For every record, each gives a row or the reason why it could not be read."""
