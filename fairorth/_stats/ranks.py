"""Weighted ranks, and the measures of a ranking that are built on them."""

import numpy as np
from scipy.special import ndtri


def mid_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of the weight below each value, with half of the share that ties with it."""
    ranks = np.unique(values, return_inverse=True)[1]
    shares = np.bincount(ranks, weights) / weights.sum()
    return (shares.cumsum() - shares / 2)[ranks]


def normal_scores(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile at each value's rank."""
    return ndtri(mid_ranks(values, weights).clip(1e-9, 1 - 1e-9))


def auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> float:
    """Return the chance that a positive row outranks a negative one; a tie counts half."""
    lead = np.average(mid_ranks(scores, weights)[positive], weights=weights[positive]) - 0.5
    return float(0.5 + lead * weights.sum() / weights[~positive].sum())


def spearman(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Return the correlation of the ranks, or 0 if either is constant."""
    a, b = mid_ranks(first, weights) - 0.5, mid_ranks(second, weights) - 0.5
    scale = np.sqrt((weights @ a**2) * (weights @ b**2))
    return float(weights @ (a * b) / scale) if scale > 1e-12 * weights.sum() else 0.0


def quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return, for each share, the lowest value with more than that share at or below it."""
    distinct, ranks = np.unique(values, return_inverse=True)
    below = np.bincount(ranks, weights).cumsum() / weights.sum()
    # Rounding keeps a share that falls exactly between two rows from depending on the last bit.
    return distinct.take(below.round(9).searchsorted(np.round(shares, 9), "right"), mode="clip")


def even_angles(n_steps: int) -> np.ndarray:
    """Return shares from 0 to 1, spaced like their standard errors, so densest at the ends."""
    return np.sin(np.linspace(0, np.pi / 2, n_steps + 1)) ** 2
