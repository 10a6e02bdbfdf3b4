"""How well scores rank and predict the outcome in each group."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression

from fairorth._audit.intervals import Rates
from fairorth._audit.population import Breakdown

_CALIBRATION_BINS = 10


def auc(groups: Breakdown, ranks: np.ndarray, positive: np.ndarray) -> tuple[Rates, np.ndarray]:
    """Return each group's ROC AUC, and each row's influence on it, as DeLong defines it."""
    values, influence = np.full(len(groups.labels), np.nan), np.zeros(len(ranks))
    for group, rows, levels in _ranked(groups, ranks):
        weights, is_positive = groups.weights[rows], positive[rows]
        if is_positive.all() or not is_positive.any():
            continue
        totals = np.bincount(is_positive, weights)
        shares = weights / totals[1 * is_positive]
        negatives, positives = (np.bincount(levels, shares * (is_positive == c)) for c in (0, 1))
        beaten = negatives.cumsum() - negatives / 2
        beaten_by = 1 - positives.cumsum() + positives / 2
        values[group] = np.clip(positives @ beaten, 0, 1)
        placements = np.where(is_positive, beaten[levels], beaten_by[levels])
        influence[rows] = shares * (placements - values[group])
    # Scores that are noise give an AUC as precise as this many coin tosses (Mann and Whitney).
    first, second = groups.rows(positive).sizes, groups.rows(~positive).sizes
    sizes = 3 * first * second / (first + second + 1)
    return Rates(values, groups.variances(influence), sizes), influence


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def pooled_chances(ranks: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the chance of a positive outcome that each row's score stands for, over all rows."""
    totals = np.bincount(ranks, weights)
    rates = np.bincount(ranks, weights * positive) / totals
    return isotonic_regression(rates, weights=totals).x[ranks]


def calibration_error(groups: Breakdown, ranks: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return each group's mean distance between chance and outcome rate, over its deciles."""
    found = np.full(len(groups.labels), np.nan)
    for group, rows, levels in _ranked(groups, ranks):
        shares = groups.weights[rows] / groups.totals[group]
        of_level = np.bincount(levels, shares)
        bins = ((of_level.cumsum() - of_level / 2) * _CALIBRATION_BINS).astype(int)
        found[group] = np.abs(np.bincount(bins[levels], shares * errors[rows])).sum()
    return found


def _ranked(groups: Breakdown, ranks: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each group that has rows, those rows by rising score, and their ranks within it."""
    order = np.argsort(groups.codes * (ranks.max() + 1) + ranks)
    for group, rows in enumerate(np.split(order, groups.counts.cumsum())[:-1]):
        if len(rows):
            yield group, rows, np.append(0, np.diff(ranks[rows]) > 0).cumsum()
