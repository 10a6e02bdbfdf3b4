"""Data sets for examples and benchmarks."""

from fairorth.datasets._uci import load_adult, load_german

__all__ = ["load_adult", "load_german"]
