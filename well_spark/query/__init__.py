"""Queries on a finished output: search, export, explanations, duplicates and differences, which `results` offers.

A large collection has a search index in three modules: `index` builds and queries it, `index_shards` is the file format
of its parts, and `quantisation` compresses the features in them. A search's filter is in two: `filter_expression`
checks and evaluates the SQL, and `filter_items` finds the metadata to evaluate it on.
"""
