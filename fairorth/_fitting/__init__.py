"""Fit a whole model, at once or from a stream."""
