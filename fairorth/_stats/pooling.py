"""Compare pairs of groups within strata: their rates, their means, and whether strata agree.

All functions take the rows of many `pairs` one after another. Pair k has the groups 2k and 2k + 1,
and numbers for its strata and its persons that no other pair has. Results have a value per pair.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from fairorth._stats.means import rates_of, variances_of
from fairorth._stats.ratios import SelectionRates
from fairorth._stats.sizes import Grouped

_LEAST_EXPECTED = 2  # persons in each cell of a stratum, for a chi-squared term to be one
_TINY = 1e-9
Rows = TypeVar("Rows", bound=Grouped)


def spread_alike(pairs: Rows) -> Rows:
    """Give the rows Mantel and Haenszel's weights, so that a plain gap or ratio is the pooled one.

    Both groups then weigh ab / (a + b) in a stratum where they had the weights a and b.
    """
    others = np.abs(_centred(pairs, pairs.groups % 2))
    return replace(pairs, weights=pairs.weights * others)


def pooled_rates(pairs: Grouped, selected: np.ndarray) -> SelectionRates:
    """Return the pooled rates. What the strata explain is no part of their ratio's variance."""
    rates = SelectionRates.of(spread_alike(pairs), selected)
    values = np.where(rates.values > 0, rates.values, np.inf)
    # The error of the log ratio is that of the difference between these relative selections.
    _, variances = mean_differences(pairs, selected / values[pairs.groups], around_it=False)
    overall = (rates.variances / values**2).reshape(-1, 2).sum(axis=1)
    is_defined = np.isfinite(values).reshape(-1, 2).all(axis=1) & (overall > 0)
    unexplained = np.divide(variances, overall, out=np.ones(len(overall)), where=is_defined)
    return replace(rates, variances=rates.variances * unexplained.repeat(2))


def mean_differences(
    pairs: Grouped, values: np.ndarray, *, around_it: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first group's mean minus the second's within the strata, and its variance.

    It is the group's coefficient in a regression with a fixed effect for each stratum. Residuals
    are taken `around_it`, or else around no difference. NaN if no stratum holds both groups.
    """
    x, y = _centred(pairs, 1 - pairs.groups % 2), _centred(pairs, values)
    spread = _sums(pairs, pairs.weights * x**2)
    spread = np.where(spread > _TINY, spread, np.nan)
    differences = _sums(pairs, pairs.weights * x * y) / spread
    if around_it:
        y = y - np.nan_to_num(differences)[pairs.groups // 2] * x
    return differences, _variances(pairs, pairs.weights * x * _unshrunk(pairs, y)) / spread**2


def chances_of_no_gap(pairs: Grouped, selected: np.ndarray) -> np.ndarray:
    """Return the p-value of Cochran, Mantel and Haenszel's test, with continuity correction.

    Its variance is multiplied by the design effect of the weights and the persons.
    """
    plain = replace(pairs, weights=1.0 * pairs.repeats, persons=np.arange(len(selected)))
    x, y = _centred(plain, pairs.groups % 2), _centred(plain, selected)
    strata = np.asarray(pairs.controls)
    n, spread = (np.bincount(strata, plain.weights * terms)[strata] for terms in (1, y**2))
    variances = _sums(pairs, plain.weights * x**2 * spread / (n - 1).clip(1))
    terms = pairs.weights * _centred(pairs, pairs.groups % 2) * _centred(pairs, selected)
    with np.errstate(divide="ignore", invalid="ignore"):
        variances *= _variances(pairs, terms) / _variances(plain, plain.weights * x * y)
        return special.chdtrc(1, (np.abs(_sums(pairs, terms)) - 0.5).clip(0) ** 2 / variances)


def chances_of_agreement(pairs: Grouped, selected: np.ndarray) -> np.ndarray:
    """Return the p-value of the score test that all strata have one ratio of selection rates.

    Strata that are too small take no part, and it is NaN unless two are left.
    """
    strata, n_pairs = np.asarray(pairs.controls), pairs.n_groups // 2
    pair = np.zeros(strata.max(initial=0) + 1, dtype=int)
    pair[strata] = pairs.groups // 2
    cells = replace(pairs, groups=2 * strata + pairs.groups % 2, n_groups=2 * len(pair))
    rates = rates_of(cells, selected)
    p, n = np.nan_to_num(rates.values).reshape(-1, 2), rates.trials.reshape(-1, 2)
    hits, total = (p * n).sum(axis=1), n.sum(axis=1)
    kept = n.min(axis=1) * np.minimum(hits, total - hits) > _LEAST_EXPECTED * total
    (p, q), (m, n), hits, total, pair = p[kept].T, n[kept].T, hits[kept], total[kept], pair[kept]

    def sums(terms: np.ndarray) -> np.ndarray:
        return np.bincount(pair, terms, n_pairs).astype(float)  # of no strata, they are integers

    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (sums(p * m * n / total) / sums(q * m * n / total))[pair]
        # The likeliest second rate, given that ratio, is the root of a quadratic.
        linear = ratio * (m + q * n) + n + p * m
        fitted = 2 * hits / (linear + np.sqrt((linear**2 - 4 * ratio * total * hits).clip(0)))
        variance = ratio * fitted * (1 - ratio * fitted) / m + ratio**2 * fitted * (1 - fitted) / n
        errors = p - ratio * q
        # The pooled ratio is not quite the one that fits best; the last term allows for that.
        statistic = sums(errors**2 / variance)
        statistic -= sums(errors * fitted / variance) ** 2 / sums(fitted**2 / variance)
    # Each term has a mean of n / (n - 1) and not 1, which adds up over many small strata.
    freedom = np.where(np.bincount(pair, None, n_pairs) > 1, sums(total / (total - 1)) - 1, np.nan)
    return special.chdtrc(freedom, statistic.clip(0))


def _centred(pairs: Grouped, values: np.ndarray) -> np.ndarray:
    """Return each row's distance from the mean of its stratum."""
    strata = np.asarray(pairs.controls)
    totals = np.bincount(strata, pairs.weights)[strata]
    return values - np.bincount(strata, pairs.weights * values)[strata] / totals


def _unshrunk(pairs: Grouped, residuals: np.ndarray) -> np.ndarray:
    """Enlarge residuals from the means of strata, as the HC2 standard errors of a regression do.

    A person who makes up much of a stratum pulls its mean, and hides that share of the variance.
    """
    strata = np.asarray(pairs.controls)
    members = pd.factorize(pairs.persons * (strata.max(initial=0) + 1) + strata)[0]
    own = np.bincount(members, pairs.weights / pairs.repeats)[members]
    leverage = own / np.bincount(strata, pairs.weights)[strata]
    return residuals / np.sqrt(np.where(leverage < 1 - _TINY, 1 - leverage, 1))


def _sums(pairs: Grouped, terms: np.ndarray) -> np.ndarray:
    return np.bincount(pairs.groups // 2, terms, pairs.n_groups // 2).astype(float)


def _variances(pairs: Grouped, terms: np.ndarray) -> np.ndarray:
    whole = replace(pairs, groups=pairs.groups // 2, n_groups=pairs.n_groups // 2)
    return variances_of(whole, terms)
