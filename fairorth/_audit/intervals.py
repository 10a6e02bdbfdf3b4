"""Closed-form confidence intervals, which cost nothing next to a bootstrap."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    """A value with its interval."""

    value: float
    low: float
    high: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def wilson(
    rates: np.ndarray, sizes: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's limits for proportions; NaN where the rate is."""
    z = stats.norm.isf((1 - confidence) / 2)
    n = np.maximum(sizes, 1)
    center = (rates + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z * np.sqrt(rates * (1 - rates) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return np.clip(center - reach, 0, rates), np.clip(center + reach, rates, 1)


def mean_interval(values: np.ndarray, confidence: float) -> Estimate:
    """Return a mean with Student's interval."""
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean, np.nan, np.nan)
    reach = float(stats.t.isf((1 - confidence) / 2, len(values) - 1) * stats.sem(values))
    return Estimate(mean, mean - reach, mean + reach)


def shared_confidence(confidence: float, n_groups: int, n_metrics: int = 1) -> float:
    """Return the level per pair of groups at which all pairs hold at once (Bonferroni)."""
    return 1 - (1 - confidence) / max(n_metrics * n_groups * (n_groups - 1) / 2, 1)


def largest_difference(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> Estimate:
    """Return the largest difference between two groups, combining limits as Newcombe does."""
    known = ~np.isnan(values)
    if known.sum() < 2:
        return UNDEFINED
    below, above = (
        np.nan_to_num(reach[known], nan=np.inf, posinf=np.inf)
        for reach in (values - low, high - values)
    )
    gaps = values[known, None] - values[known]
    distinct = ~np.eye(len(gaps), dtype=bool)
    lows = gaps - np.hypot(below[:, None], above)
    highs = gaps + np.hypot(above[:, None], below)
    return Estimate(float(gaps.max()), float(max(lows.max(), 0)), float(highs[distinct].max()))


def smallest_ratio(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> Estimate:
    """Return the lowest rate over the highest, combining limits on the log scale."""
    if values.max() == 0:
        return UNDEFINED
    positive = values > 0
    logs = largest_difference(*(np.log(part[positive]) for part in (values, low, high)))
    if positive.all():
        return Estimate(*np.exp([-logs.value, -logs.high, -logs.low]).tolist())
    return Estimate(0.0, 0.0, float(min(high[~positive].min() / low.max(), 1)))
