"""Compare two groups within strata: their means, and whether the strata tell one story.

`first` marks the rows of one group; all the other rows belong to the second.
"""

import numpy as np
from scipy import special

from fairorth._stats.sizes import effective_sizes

_LEAST_EXPECTED = 2  # persons in each cell of a stratum, for a chi-squared term to be one
_TINY = 1e-9


def centred(values: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return each row's distance from the mean of its stratum."""
    totals = np.bincount(strata, weights)[strata]
    return values - np.bincount(strata, weights * values)[strata] / totals


def without_leverage(
    residuals: np.ndarray, weights: np.ndarray, persons: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Enlarge residuals from the means of strata, as the HC2 standard errors of a regression do.

    A person who makes up much of a stratum pulls its mean, and hides that share of the variance.
    """
    members = np.unique(persons * (strata.max() + 1) + strata, return_inverse=True)[1]
    leverage = np.bincount(members, weights)[members] / np.bincount(strata, weights)[strata]
    return residuals / np.sqrt(np.where(leverage < 1 - _TINY, 1 - leverage, 1))


def mean_difference(
    values: np.ndarray,
    first: np.ndarray,
    weights: np.ndarray,
    persons: np.ndarray,
    strata: np.ndarray,
) -> tuple[float, float]:
    """Return the first group's mean minus the second's within the strata, and its variance.

    It is the group's coefficient in a regression with a fixed effect for each stratum.
    """
    x, y = centred(first, weights, strata), centred(values, weights, strata)
    spread = weights @ x**2
    if spread < _TINY:  # no stratum holds both groups
        return np.nan, np.nan
    difference = weights @ (x * y) / spread
    residuals = without_leverage(y - difference * x, weights, persons, strata)
    errors = np.bincount(persons, weights * x * residuals) / spread
    return float(difference), float(errors @ errors)


def stratified_tables(
    selected: np.ndarray,
    first: np.ndarray,
    weights: np.ndarray,
    persons: np.ndarray,
    strata: np.ndarray,
) -> np.ndarray:
    """Return the (strata, first or not, selected or not) numbers of effective persons."""
    n_strata = strata.max() + 1
    cells = 2 * strata + ~first
    sums = np.bincount(2 * cells + ~selected, weights, 4 * n_strata).reshape(-1, 2)
    totals = sums.sum(axis=1, keepdims=True)
    sizes = effective_sizes(cells, weights, persons, 2 * n_strata)[:, None]
    return (sizes * sums / np.where(totals > 0, totals, 1)).reshape(-1, 2, 2)


def chance_of_no_gap(tables: np.ndarray) -> float:
    """Return the p-value of Cochran, Mantel and Haenszel's test, with continuity correction."""
    tables = tables[tables.sum(axis=(1, 2)) > 1]
    rows, columns, n = tables.sum(axis=2), tables.sum(axis=1), tables.sum(axis=(1, 2))
    excess = np.sum(tables[:, 0, 0] - rows[:, 0] * columns[:, 0] / n)
    variance = np.sum(rows.prod(axis=1) * columns.prod(axis=1) / (n**2 * (n - 1)))
    return special.chdtrc(1, max(abs(excess) - 0.5, 0) ** 2 / variance) if variance else np.nan


def chance_of_agreement(tables: np.ndarray) -> float:
    """Return the p-value of Breslow and Day's test that all strata have one odds ratio.

    Strata that are too small take no part, and it is NaN unless two are left.
    """
    rows, columns, n = tables.sum(axis=2), tables.sum(axis=1), tables.sum(axis=(1, 2))
    kept = (n > 0) & (rows.min(axis=1) * columns.min(axis=1) >= _LEAST_EXPECTED * n)
    (a, b), (c, d) = tables[kept].transpose(1, 2, 0)
    n, members, chosen = n[kept], a + b, a + c
    if len(n) < 2 or not (a @ d and b @ c):
        return np.nan
    odds = np.sum(a * d / n) / np.sum(b * c / n)
    # The count that has these odds, given the margins, is the root of a quadratic.
    linear, constant = d - a + odds * (members + chosen), odds * members * chosen
    fitted = 2 * constant / (linear + np.sqrt(linear**2 + 4 * (1 - odds) * constant))
    cells = np.array([fitted, members - fitted, chosen - fitted, d - a + fitted])
    statistic = (a - fitted) ** 2 @ (1 / cells).sum(axis=0)
    # Each term has a mean of n / (n - 1) and not 1, which adds up over many small strata.
    return float(special.chdtrc(np.sum(n / (n - 1)) - 1, statistic))
