"""Fits one concept's detector, with WELL or a baseline."""
