"""The safety net: merge cells that prices could not balance.

Identical rows must share a cell, so on a table with few distinct rows no prices may do.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances

from fairorth._balance.gaps import TOLERANCE, Comparison


def merge_cells(
    comparison: Comparison, cells: np.ndarray, centers: np.ndarray, budget: float
) -> np.ndarray:
    """Return the cell that each cell turns into, so that no gap is clearly beyond the budget."""
    shares, members = comparison.shares(cells, len(centers)), np.arange(len(centers))
    sizes, means = np.bincount(cells, comparison.rows.weights, len(centers)), centers.copy()
    while (gaps := comparison.gaps(shares, ordered=False)).excess > budget + TOLERANCE:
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
