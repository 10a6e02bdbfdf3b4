"""Weighted ranks, measures of a ranking, and increasing curves that are fitted to one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit, ndtri

_MAX_BINS = 30  # for a noisy outcome
_MAX_FINE_BINS = 300  # for a guide; the widest then holds 0.5% of the rows
_COMMON = 0.05  # the share of the rows with one value, from which it spans half a decile
_BEYOND = np.array([0.01, 0.03, 0.1, 0.3, 1, 1e3, 2e3])  # knots past either end, in spans of x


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


def deciles_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Number the deciles upward. A common value, such as 0, gets a number of its own."""
    edges = np.unique(quantiles(values, weights, np.arange(1, 10) / 10))
    is_common = [weights[values == edge].sum() > _COMMON * weights.sum() for edge in edges]
    return edges.searchsorted(values, "right") + edges[is_common].searchsorted(values)


def even_angles(n_steps: int) -> np.ndarray:
    """Return shares from 0 to 1, spaced like their standard errors, so densest at the ends."""
    return np.sin(np.linspace(0, np.pi / 2, n_steps + 1)) ** 2


@dataclass(frozen=True)
class Curve:
    """A broken line that never falls, and goes on beyond its ends."""

    x: np.ndarray
    y: np.ndarray

    @classmethod
    def identity(cls) -> "Curve":
        return cls(np.arange(2.0), np.arange(2.0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x, y = self.x, self.y
        beyond = values - values.clip(x[0], x[-1])
        first, last = (y[1] - y[0]) / (x[1] - x[0]), (y[-1] - y[-2]) / (x[-1] - x[-2])
        return np.interp(values, x, y) + np.where(beyond < 0, first, last) * beyond

    def flat_between(self, low: float, high: float) -> "Curve":
        """Give all values from `low` to `high` the curve's value in their middle."""
        before, after, level = self.x < low, self.x > high, self(np.array([low + high]) / 2)
        return Curve(
            np.concatenate([self.x[before], [low, high], self.x[after]]),
            np.concatenate([self.y[before], level, level, self.y[after]]),
        )


def bin_by_rank(values: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Number bins of rising values from 0, the narrowest at the ends. Ties stay together."""
    bins = even_angles(n_bins)[1:-1].searchsorted(mid_ranks(values, weights))
    return np.unique(bins, return_inverse=True)[1]


def fit_curve(
    values: np.ndarray,
    guide: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    size: float,
) -> Curve:
    """Fit the mean of y, or its log-odds if it is boolean, as a rising function of `values`.

    y is noisy, so it fixes only a few knots. The shape between and beyond them comes from the
    `guide`, a prediction of y or another smooth quantity. Means stay within the range of y.
    """
    counts = size * weights / weights.sum()
    fine = _isotonic(values, guide, counts, int(np.clip(2 * size**0.5, 3, _MAX_FINE_BINS)))
    coarse = _isotonic(fine(values), y, counts, int(np.clip(size ** (1 / 3), 3, _MAX_BINS)))
    span = fine.x[-1] - fine.x[0]
    x = np.concatenate([fine.x[0] - span * _BEYOND[::-1], fine.x, fine.x[-1] + span * _BEYOND])
    # The slope between the last two knots would be mostly noise, so the ends take the mean slope.
    guided, slope = fine(x), np.ptp(coarse.y) / np.ptp(coarse.x)
    inner = np.interp(guided, coarse.x, coarse.y)
    beyond = slope * (guided - guided.clip(coarse.x[0], coarse.x[-1]))
    if y.dtype == bool:
        return Curve(x, inner + beyond)
    room = np.where(beyond < 0, inner - y.min(), y.max() - inner).clip(1e-300)
    return Curve(x, (inner + room * beyond / (room + np.abs(beyond))).clip(y.min(), y.max()))


def _isotonic(values: np.ndarray, y: np.ndarray, counts: np.ndarray, n_bins: int) -> Curve:
    """Return the centred isotonic regression on bins of the values. It rises strictly."""
    bins = bin_by_rank(values, counts, n_bins)
    at, sums, counts = (np.bincount(bins, counts * v) for v in (values, y, 1))
    blocks = isotonic_regression(sums / counts, weights=counts).blocks[:-1]
    at, sums, counts = (np.add.reduceat(v, blocks) for v in (at, sums, counts))
    at, means = at / counts, sums / counts
    if y.dtype == bool:  # half a row of each class keeps the ends finite
        means = logit(means.clip(0.5 / (counts + 1), 1 - 0.5 / (counts + 1)))
    elif len(means) > 1:  # as a little room at the ends keeps the order there
        means = means.clip(
            y.min() + 1e-3 * (means[1] - y.min()), y.max() - 1e-3 * (y.max() - means[-2])
        )
    rising = means > np.maximum.accumulate(np.append(-np.inf, means[:-1]))
    rising[1:] &= np.diff(at) > 0
    if rising.sum() >= 2:
        return Curve(at[rising], means[rising])
    # There is no signal. Keep the order, at next to no cost.
    unit = 1.0 if y.dtype == bool else np.abs(y - means[0]).mean() or 1.0
    steps = np.arange(2.0)
    return Curve(at[0] + (values.std() or 1.0) * steps, means[0] + 1e-3 * unit * steps)
