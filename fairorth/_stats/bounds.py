"""The arithmetic of the certificate, on plain arrays.

One fixed rule attains a pair's true distance. Its observed gap cannot exceed the observed distance,
and falls short of the true one by more than the margin only with a small risk.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from fairorth._stats import distances
from fairorth._stats.precision import Precision, gap_margin, large_enough

Kind = Literal["cells", "score", "gaussians"]
_DISTANCES = {
    "cells": distances.between_cells,
    "score": distances.between_scores,
    "gaussians": distances.between_gaussians,
}
# Shares of the risk. A margin grows only with the root of its logarithm, so they matter little.
_HEADLINES = 2 / 3
_MONTE_CARLO = 0.1


@dataclass(frozen=True)
class Outputs:
    """What the transformer emits for some rows, and whose they are."""

    kind: Kind
    values: np.ndarray  # a cell, a score, or a Gaussian's mean and standard deviation
    groups: np.ndarray
    n_groups: int
    weights: np.ndarray
    persons: np.ndarray
    n_cells: int = 0

    def where(self, rows: np.ndarray) -> Self:
        parts = ("values", "groups", "weights", "persons")
        return replace(self, **{part: getattr(self, part)[rows] for part in parts})

    @cached_property
    def precision(self) -> Precision:
        return Precision.of(self.groups, self.weights, self.persons, self.n_groups)

    @property
    def u(self) -> np.ndarray:
        """Each row's share of its group's weight."""
        return self.weights / np.bincount(self.groups, self.weights)[self.groups]


def compare(outputs: Outputs, expected: np.ndarray | None = None) -> pd.DataFrame:
    """Return a row for each two groups that have rows, or are `expected` to."""
    rows = np.bincount(outputs.groups, minlength=outputs.n_groups)
    groups = np.flatnonzero(rows if expected is None else (rows > 0) | expected)
    a, b = groups[np.array(np.triu_indices(len(groups), 1))]
    precision = outputs.precision
    large = large_enough(precision.sizes)
    found = distances.Distances(*np.zeros((3, len(rows), len(rows))))
    if np.count_nonzero(rows) > 1:
        measure = _DISTANCES[outputs.kind]
        found = measure(outputs.values, outputs.groups, outputs.u, precision.sizes)
    pairs = {
        "a": a,
        "b": b,
        "rows_a": rows[a],
        "rows_b": rows[b],
        "large_a": large[a],
        "large_b": large[b],
        "observed": np.where(rows[a] * rows[b] > 0, found.observed[a, b].clip(0, 1), 0.0),
        "floor": found.floor[a, b],
        "n_draws": found.n_draws,
        "scatter": np.broadcast_to(found.scatter, found.floor.shape)[a, b],
    }
    return pd.DataFrame(pairs | precision.of_gaps(a, b))


def is_large(pairs: pd.DataFrame) -> pd.Series:
    return pairs["large_a"] & pairs["large_b"]


def margins(pairs: pd.DataFrame, risk: float) -> pd.Series:
    """Return what to add to each observed distance, for it to fall short only with this risk."""
    sampling = pairs["variance"], pairs["step"], pairs["ranges"]
    if np.isinf(pairs["n_draws"]).all():
        return pd.Series(gap_margin(*sampling, risk), pairs.index)
    # Maurer and Pontil's empirical Bernstein inequality.
    per_draw = np.log(2 / (risk * _MONTE_CARLO)) / (pairs["n_draws"] - 1)
    monte_carlo = np.sqrt(2 * pairs["scatter"] * per_draw) + 7 / 3 * per_draw
    return monte_carlo + gap_margin(*sampling, risk * (1 - _MONTE_CARLO))


def bound_pairs(pairs: pd.DataFrame, headlines: list[pd.Series], risk: float) -> pd.DataFrame:
    """Add bounds that all hold at once. Each of the `headlines` marks pairs whose worst is quoted.

    Which of those is truly the worst is fixed, though unknown. So the highest of their bounds
    holds if that one pair's does, and costs one share of the risk however many there are.
    """
    distinct = {marks.to_numpy().tobytes(): marks for marks in headlines if marks.any()}
    each = risk * _HEADLINES / len(distinct)
    reach = pairs["observed"] + margins(pairs, max(each, risk / len(pairs)))
    total = reach
    if each > risk / len(pairs):
        total = pairs["observed"] + margins(pairs, risk * (1 - _HEADLINES) / len(pairs))
        for marks in distinct.values():
            total = total.mask(marks, total.clip(upper=reach[marks].max()))
    margin = total - pairs["observed"]
    noise_share = ((margin + np.minimum(pairs["observed"], pairs["floor"])) / total).fillna(1)
    # `reach` tells apart the pairs that share a headline's bound.
    return pairs.assign(
        margin=margin, bound=total.clip(upper=1), noise_share=noise_share, reach=reach
    )


def growth_needed(pairs: pd.DataFrame, bound: float) -> float:
    """Estimate how many times more rows would bring every pair under `bound`; may be infinite."""
    real = (pairs["observed"] - pairs["floor"]).clip(lower=0)
    if (real >= bound).any():
        return np.inf
    return float(((pairs["margin"] + pairs["floor"]) / (bound - real)).max() ** 2)
