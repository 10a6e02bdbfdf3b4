"""Increasing functions of one number, fitted to data."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from fairorth._stats.ranks import even_angles, mid_ranks

_MAX_BINS = 30


@dataclass(frozen=True)
class Curve:
    """A broken line that rises strictly, and goes on beyond its ends."""

    x: np.ndarray
    y: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x, y = self.x, self.y
        beyond = values - values.clip(x[0], x[-1])
        slopes = np.where(
            beyond < 0, *((y[i] - y[j]) / (x[i] - x[j]) for i, j in [(0, 1), (-2, -1)])
        )
        return np.interp(values, x, y) + slopes * beyond


def bin_by_rank(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Count the `shares` of the weight that lie below each value. Ties stay together."""
    return shares.searchsorted(mid_ranks(values, weights))


def fit_curve(values: np.ndarray, y: np.ndarray, weights: np.ndarray, size: float) -> Curve:
    """Fit the mean of y, or its log-odds if it is boolean, by centred isotonic regression."""
    n_bins = int(np.clip(size ** (1 / 3), 3, _MAX_BINS))
    bins = bin_by_rank(values, weights, even_angles(n_bins)[1:-1])
    bins = np.unique(bins, return_inverse=True)[1]
    counts, at, sums = (np.bincount(bins, size * weights * v) for v in (1, values, y))
    blocks = isotonic_regression(sums / counts, weights=counts).blocks[:-1]
    counts, at, sums = (np.add.reduceat(v, blocks) for v in (counts, at, sums))
    means = sums / counts
    if y.dtype == bool:  # half a row of each class keeps the ends finite
        means = logit(means.clip(0.5 / (counts + 1), 1 - 0.5 / (counts + 1)))
    rising = means > np.maximum.accumulate(np.append(-np.inf, means[:-1]))
    if rising.sum() < 2:  # no signal: keep the order, at next to no cost
        unit = 1.0 if y.dtype == bool else np.abs(y - means[0]).mean() or 1.0
        return Curve(at[0] / counts[0] + np.arange(2.0), means[0] + 1e-3 * unit * np.arange(2))
    return Curve((at / counts)[rising], means[rising])
