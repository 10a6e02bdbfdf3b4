"""The safety net: merge cells that prices could not balance.

Identical rows must share a cell, so on a table with few distinct rows no prices may do.
"""

import numpy as np
from scipy.spatial.distance import cdist, pdist

_TOLERANCE = 0.01


def merge_cells(counts: np.ndarray, centers: np.ndarray, budget: float) -> np.ndarray:
    """Return the cell that each cell turns into, given (strata, groups, cells) row counts."""
    counts = counts.astype(float)
    members = np.arange(len(centers))
    sizes = counts.sum(axis=(0, 1))
    means = centers.copy()
    while (gaps := _worst_gaps(counts, budget)) is not None:
        # Merging removes what two opposite gaps have in common, at Ward's cost in variance.
        relief = np.abs(gaps)[:, None] + np.abs(gaps) - np.abs(gaps[:, None] + gaps)
        weight = np.outer(sizes, sizes) / np.maximum(sizes[:, None] + sizes, 1)
        cost = weight * cdist(means, means, "sqeuclidean")
        kept, lost = np.unravel_index((relief / (cost + 1e-12)).argmax(), relief.shape)
        means[kept] = np.average(means[[kept, lost]], axis=0, weights=sizes[[kept, lost]])
        for array in (counts, sizes):
            array[..., kept] += array[..., lost]
            array[..., lost] = 0
        members[members == lost] = kept
    distances = cdist(means[members], centers)
    return np.where(members[:, None] == members, distances, np.inf).argmin(axis=1)


def _worst_gaps(counts: np.ndarray, budget: float) -> np.ndarray | None:
    """Return the gap in each cell for the pair furthest beyond the budget and its noise, if any."""
    worst, gaps = budget + _TOLERANCE, None
    for stratum in counts:
        present = stratum[stratum.any(axis=1)]
        if len(present) < 2:
            continue
        sizes = present.sum(axis=1)
        shares = present / sizes[:, None]
        first, second = np.triu_indices(len(sizes), 1)
        # Under perfect balance, the distance's mean plus two standard deviations.
        spread = 0.4 * np.sqrt(present.sum(axis=0) / sizes.sum()).sum() + 0.6
        excess = pdist(shares, "cityblock") / 2 - spread * np.sqrt(
            1 / sizes[first] + 1 / sizes[second]
        )
        if excess[pair := excess.argmax()] > worst:
            worst, gaps = excess[pair], shares[first[pair]] - shares[second[pair]]
    return gaps
