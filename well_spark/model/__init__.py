"""Trained detectors, and the decisions that follow from their scores."""
