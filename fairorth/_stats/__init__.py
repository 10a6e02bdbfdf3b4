"""Ranks, distances, intervals and bounds on plain arrays, below both fitting and measuring."""
