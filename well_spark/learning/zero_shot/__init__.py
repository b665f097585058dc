"""Detectors from the text embeddings of the concepts' names."""
