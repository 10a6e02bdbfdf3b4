"""The arithmetic of the certificate, on counts alone."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist


def pair_bounds(counts: np.ndarray, compared: np.ndarray, confidence: float) -> pd.DataFrame:
    """Bound the total variation distance between each two groups, for all pairs at once.

    `counts` is (strata, groups, cells), and `compared` marks the groups to compare in each stratum.
    One fixed set of cells attains a pair's true distance. By Hoeffding's inequality its observed
    gap, which cannot exceed the observed distance, falls short by more than the margin with a
    chance of at most δ. The union bound splits δ over the pairs.
    """
    tables = []
    for stratum in np.flatnonzero(compared.sum(axis=1) >= 2):
        groups = np.flatnonzero(compared[stratum])
        cells = counts[stratum, groups]
        sizes = cells.sum(axis=1)
        first, second = np.triu_indices(len(groups), 1)
        with np.errstate(divide="ignore"):
            spread = np.sqrt(1 / sizes[first] + 1 / sizes[second])
        pooled = cells.sum(axis=0) / max(sizes.sum(), 1)
        pairs = {
            "stratum": stratum,
            "a": groups[first],
            "b": groups[second],
            "rows_a": sizes[first],
            "rows_b": sizes[second],
            "observed": pdist(cells / np.maximum(sizes, 1)[:, None], "cityblock") / 2,
            "margin": spread,
            # The distance that sampling alone would show if the groups were perfectly balanced.
            "floor": np.minimum(spread, 2) * np.sqrt(pooled * (1 - pooled) / (2 * np.pi)).sum(),
        }
        tables.append(pd.DataFrame(pairs))
    table = pd.concat(tables, ignore_index=True)
    table["margin"] *= np.sqrt(np.log(len(table) / (1 - confidence)) / 2)
    table.loc[np.isinf(table["margin"]), "observed"] = 0.0
    table["bound"] = (table["observed"] + table["margin"]).clip(upper=1)
    noise = table["margin"] + np.minimum(table["observed"], table["floor"])
    table["noise_share"] = (noise / (table["observed"] + table["margin"])).fillna(1)
    return table


def growth_needed(table: pd.DataFrame, bound: float) -> float:
    """Estimate how many times more rows would bring every pair under `bound`; may be infinite."""
    real = (table["observed"] - table["floor"]).clip(lower=0)
    if (real >= bound).any():
        return np.inf
    return float(((table["margin"] + table["floor"]) / (bound - real)).max() ** 2)
