"""Read sampling weights: how much of the population each row stands for."""

from typing import Any

import numpy as np

from fairorth._input.numbers import parse_numbers
from fairorth._input.table import Table, read_aligned


def read_weights(sample_weight: Any, table: Table, *, whole: bool = True) -> np.ndarray:
    """Return the weight of each row of `table` as given, or ones for None.

    Unless the rows are the `whole` of the data, their weights may all be zero.
    """
    if sample_weight is None:
        return np.ones(len(table))
    aligned = read_aligned(sample_weight, "sample_weight", table)
    if aligned.n_columns != 1:
        raise ValueError(f"sample_weight has {aligned.n_columns} columns. Pass one weight per row.")
    weights = parse_numbers(aligned.column(0), "sample_weight")
    invalid = ~(np.isfinite(weights) & (weights >= 0))
    if invalid.any():
        first = weights[invalid][0]
        fault = "missing" if np.isnan(first) else "infinite" if np.isinf(first) else "negative"
        raise ValueError(
            f"sample_weight is {fault} ({first:g}) at position {invalid.argmax()}, and unusable in "
            f"{invalid.sum():,} row(s) in all. Give every row a finite weight of at least 0; a "
            "weight of 0 leaves the row out."
        )
    if whole and not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights.copy()


def relative_weights(weights: np.ndarray) -> np.ndarray:
    """Scale weights to a mean of 1. Equal weights become exactly 1."""
    # Rounding to single precision removes the last bits, in which a common factor shows.
    fractions, exponents = np.frexp(weights / weights.max())
    rounded = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return rounded / rounded.mean()
