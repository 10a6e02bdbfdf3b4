"""The arithmetic of the certificate, on plain arrays.

One fixed rule attains a pair's true distance. Its observed gap cannot exceed the observed distance,
and falls short of the true one by more than the margin only with a small risk.
"""

import numpy as np
import pandas as pd

from fairorth._stats.precision import gap_margin

# Shares of the risk. A margin grows only with the root of its logarithm, so they matter little.
_HEADLINES = 2 / 3
_MONTE_CARLO = 0.1


def _margins(pairs: pd.DataFrame, risk: float) -> np.ndarray:
    """Return what to add to each observed distance, for it to fall short only with this risk."""
    names = "variance", "step", "ranges", "n_draws", "scatter"
    variance, step, ranges, n_draws, scatter = (pairs[name].to_numpy() for name in names)
    if np.isinf(n_draws).all():
        return gap_margin(variance, step, ranges, risk)
    # Maurer and Pontil's empirical Bernstein inequality.
    per_draw = np.log(2 / (risk * _MONTE_CARLO)) / (n_draws - 1)
    monte_carlo = np.sqrt(2 * scatter * per_draw) + 7 / 3 * per_draw
    return monte_carlo + gap_margin(variance, step, ranges, risk * (1 - _MONTE_CARLO))


def bound_pairs(pairs: pd.DataFrame, headlines: list[pd.Series], risk: float) -> pd.DataFrame:
    """Add bounds that all hold at once. Each of the `headlines` marks pairs whose worst is quoted.

    Which of those is truly the worst is fixed, though unknown. So the highest of their bounds
    holds if that one pair's does, and costs one share of the risk however many there are.
    """
    observed, floor = pairs["observed"].to_numpy(), pairs["floor"].to_numpy()
    distinct = {marks.tobytes(): marks for marks in map(np.asarray, headlines) if marks.any()}
    each = risk * _HEADLINES / len(distinct) if distinct else 0.0
    total = reach = observed + _margins(pairs, max(each, risk / len(pairs)))
    if each > risk / len(pairs):
        total = observed + _margins(pairs, risk * (1 - _HEADLINES) / len(pairs))
        for marks in distinct.values():
            total[marks] = total[marks].clip(max=reach[marks].max())
    margin = total - observed
    with np.errstate(invalid="ignore"):  # a group without rows has an infinite margin
        noise_share = np.nan_to_num((margin + np.minimum(observed, floor)) / total, nan=1)
    # `reach` tells apart the pairs that share a headline's bound.
    return pairs.assign(
        margin=margin, bound=total.clip(max=1), noise_share=noise_share, reach=reach
    )


def growth_needed(pairs: pd.DataFrame, bound: float) -> float:
    """Estimate how many times more rows would bring every pair under `bound`; may be infinite."""
    real = (pairs["observed"] - pairs["floor"]).clip(lower=0)
    if (real >= bound).any():
        return np.inf
    return float(((pairs["margin"] + pairs["floor"]) / (bound - real)).max() ** 2)
