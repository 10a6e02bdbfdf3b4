"""How well a probe's held-out chances separate each pair of groups."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, the gap in selection rate that a probe produces."""

    first: np.ndarray
    second: np.ndarray
    gaps: np.ndarray
    errors: np.ndarray  # standard errors
    null_errors: np.ndarray  # the same for a probe that tosses a coin


def pair_gaps(chances: np.ndarray, groups: np.ndarray) -> PairGaps:
    """Select a row where it is likelier under one group than the other; compare the rates."""
    sizes = np.bincount(groups)
    likelihoods = chances / sizes
    rates = np.empty((len(sizes), len(sizes)))  # how often a row of group a is taken for a, not b
    for group in range(len(sizes)):
        rows = likelihoods[groups == group]
        rates[group] = (np.sign((rows[:, [group]] / rows - 1).round(9)).mean(axis=0) + 1) / 2
    smoothed = (rates * sizes[:, None] + 1) / (sizes[:, None] + 2)
    variances = smoothed * (1 - smoothed) / sizes[:, None]
    first, second = np.triu_indices(len(sizes), 1)
    # The folds learn from each other's rows, which can double the binomial variance.
    errors = np.sqrt(2 * (variances + variances.T))
    null_errors = np.sqrt(0.5 / sizes[first] + 0.5 / sizes[second])
    gaps = rates + rates.T - 1
    return PairGaps(first, second, gaps[first, second], errors[first, second], null_errors)


def worst_auc(chances: np.ndarray, groups: np.ndarray) -> float:
    """Return the ROC AUC of the pair of groups that the probe separates best."""
    members = [np.log(chances[groups == group]) for group in range(chances.shape[1])]
    best = 0.0
    for a, b in zip(*np.triu_indices(len(members), 1), strict=True):
        odds = [rows[:, a] - rows[:, b] for rows in (members[a], members[b])]
        n_a, n_b = map(len, odds)
        ranks = rankdata(np.concatenate(odds).round(9))
        best = max(best, (ranks[:n_a].mean() - (n_a + 1) / 2) / n_b)
    return float(best)
