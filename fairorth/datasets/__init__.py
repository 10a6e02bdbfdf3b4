"""Data sets for examples and benchmarks."""

from fairorth.datasets._compas import fetch_compas
from fairorth.datasets._uci import load_adult, load_german

__all__ = ["fetch_compas", "load_adult", "load_german"]
