"""How well a probe's held-out chances separate each pair of groups."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, the gap in selection rate that a probe produces."""

    first: np.ndarray
    second: np.ndarray
    gaps: np.ndarray
    errors: np.ndarray  # standard errors
    null_errors: np.ndarray  # the same for a probe that tosses a coin


def pair_gaps(
    chances: np.ndarray, groups: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> PairGaps:
    """Select a row where it is likelier under one group than the other; compare the rates."""
    likelihoods = chances / np.bincount(groups, weights)
    rates = np.empty((len(sizes), len(sizes)))  # how often a row of group a is taken for a, not b
    for group in range(len(sizes)):
        rows = likelihoods[own := groups == group]
        votes = np.sign((rows[:, [group]] / rows - 1).round(9))
        rates[group] = (np.average(votes, axis=0, weights=weights[own]) + 1) / 2
    smoothed = (rates * sizes[:, None] + 1) / (sizes[:, None] + 2)
    variances = smoothed * (1 - smoothed) / sizes[:, None]
    first, second = np.triu_indices(len(sizes), 1)
    # The folds learn from each other's rows, which can double the binomial variance.
    errors = np.sqrt(2 * (variances + variances.T))
    null_errors = np.sqrt(0.5 / sizes[first] + 0.5 / sizes[second])
    gaps = rates + rates.T - 1
    return PairGaps(first, second, gaps[first, second], errors[first, second], null_errors)


def worst_auc(
    chances: np.ndarray, groups: np.ndarray, weights: np.ndarray, pairs: np.ndarray
) -> float:
    """Return the ROC AUC of the one of `pairs` that the probe separates best."""
    members = [np.flatnonzero(groups == group) for group in range(chances.shape[1])]
    logs, best = np.log(chances), 0.0
    for a, b in pairs:
        rows = np.concatenate([members[a], members[b]])
        ranks = np.unique((logs[rows, a] - logs[rows, b]).round(9), return_inverse=True)[1]
        of_a, of_b = (np.bincount(ranks, weights[rows] * (groups[rows] == g)) for g in (a, b))
        best = max(best, of_a @ (of_b.cumsum() - of_b / 2) / (of_a.sum() * of_b.sum()))
    return float(best)
