"""The safety net: give up resolution where multipliers could not balance the groups.

Rows that tie must stay together, so on a table with few distinct rows no multipliers may do.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances

from fairorth._balance.gaps import Gaps, Pairs

_TOLERANCE = 0.01  # a gap this far beyond the budget and the noise is not worth any accuracy


def merge_cells(
    pairs: Pairs, cells: np.ndarray, weights: np.ndarray, centers: np.ndarray, budget: float
) -> np.ndarray:
    """Return the cell that each cell turns into, so that no gap is clearly beyond the budget."""
    shares, members = pairs.shares(cells, len(centers)), np.arange(len(centers))
    sizes, means = np.bincount(cells, weights, len(centers)), centers.copy()
    while (gaps := pairs.gaps(shares, ordered=False)).excess > budget + _TOLERANCE:
        worst = gaps.by_bin[gaps.beyond_noise.argmax()]
        over, under = np.flatnonzero(worst > 0), np.flatnonzero(worst < 0)
        # Merging removes what two opposite gaps have in common, at Ward's cost in variance.
        relief = np.minimum.outer(worst[over], -worst[under])
        weight = np.outer(sizes[over], sizes[under]) / np.add.outer(sizes[over], sizes[under])
        cost = weight * euclidean_distances(means[over], means[under], squared=True)
        first, second = np.unravel_index((relief / (cost + 1e-12)).argmax(), relief.shape)
        kept, lost = over[first], under[second]
        means[kept] = np.average(means[[kept, lost]], axis=0, weights=sizes[[kept, lost]])
        for array in (shares, sizes):
            array[..., kept] += array[..., lost]
            array[..., lost] = 0
        members[members == lost] = kept
    merged_into = np.arange(len(centers))
    for cell in np.flatnonzero(np.bincount(members) > 1):
        own = np.flatnonzero(members == cell)
        merged_into[own] = own[cdist(means[[cell]], centers[own]).argmin()]
    return merged_into


def merge_ranks(
    gaps: Gaps, ranks: np.ndarray, bins: np.ndarray, budget: float
) -> list[tuple[float, float]]:
    """Return the ranges of the ranks that must tie, since a cut-off within them makes a gap."""
    allowed = budget + np.maximum(gaps.noise, _TOLERANCE)
    unfair = (np.abs(gaps.by_bin.cumsum(axis=1)) > allowed[:, None]).any(axis=0)
    # A range reaches halfway to its neighbours, so that rounding moves no tie out of it.
    lowest, highest = np.full((2, len(unfair)), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, bins, ranks)
    np.maximum.at(highest, bins, ranks)
    between = highest[:-1], lowest[1:]
    starts = np.append(-2.0, np.average(between, axis=0, weights=[0.49, 0.51]))
    stops = np.append(np.average(between, axis=0, weights=[0.51, 0.49]), 2.0)
    changes = np.diff(unfair.astype(int), prepend=0)
    return list(zip(starts[changes > 0].tolist(), stops[changes < 0].tolist(), strict=True))
