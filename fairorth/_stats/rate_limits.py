"""Bound the gap and the impact ratio among some groups, at all selection rates at once."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fairorth._stats.bounds import RATES, Precision
from fairorth._stats.distances import shares_of_bins

_RATIOS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class RateLimits:
    """A bound on every gap, and limits on each group's share of each cell or above each cut-off."""

    bound: float
    kind: str | None = None  # "cells" or "score"; None if there is only the bound
    # (groups and then all of them together, cells or cut-offs)
    low: np.ndarray = field(default_factory=lambda: np.empty(0))
    high: np.ndarray = field(default_factory=lambda: np.empty(0))
    common: np.ndarray = field(default_factory=lambda: np.empty(0))  # the shares seen in them all

    @classmethod
    def of(
        cls,
        bound: float,
        values: np.ndarray,
        groups: np.ndarray,
        weights: np.ndarray,
        persons: np.ndarray,
        n_cells: int,
        risk: float,
        heaviest: float = 1.0,
    ) -> Self:
        """Find the limits for cells, or for scores if `n_cells` is 0; `risk` is theirs alone."""
        if n_cells:
            kind, bins, n_limits = "cells", values, n_cells
        else:  # limits that hold for the cut-offs at each of RATES hold for those between, too
            kind, bins, n_limits = "score", _bins_from_the_top(values, weights), len(RATES)
        apart, together = np.unique(groups, return_inverse=True)[1], np.zeros_like(groups)
        each = risk / (2 * n_limits * (apart.max() + 2))
        limits = []
        for codes in (apart, together):
            totals = np.bincount(codes, weights)
            seen = shares_of_bins(bins, codes, weights / totals[codes], len(totals), n_cells)
            if kind == "score":
                seen = np.pad(seen.cumsum(axis=1), [(0, 0), (1, 0)])
            precision = Precision.of(codes, weights, persons, len(totals), heaviest)
            limits.append(precision.limits(seen, each))
        low, high = np.concatenate(limits, axis=1)
        return cls(bound, kind, low, high, seen[0])

    def at(self, rate: float) -> tuple[float, float]:
        """Return the widest gap and the lowest ratio of any covered rule that selects `rate`."""
        gap, ratio, least_rate = self.bound, 0.0, rate
        if self.kind == "score":
            from_top = self.low, self.high, self.common
            from_bottom = [1 - part[..., ::-1] for part in (self.high, self.low, self.common)]
            gaps, ratios, rates = np.transpose([_cut(rate, *from_top), _cut(rate, *from_bottom)])
            gap, ratio, least_rate = min(gap, gaps.max()), ratios.min(), rates.min()
        elif self.kind == "cells":
            ratio = self._ratio_of_cells(rate)
            # The lowest group's rate is at most the common one; the same goes for refusals.
            for common, lowest in [(rate, ratio), (1 - rate, self._ratio_of_cells(1 - rate))]:
                gap = min(gap, common / lowest - common) if lowest > 0 else gap
        if least_rate > 0:  # the highest group's rate is at least the common one
            ratio = max(ratio, 1 - gap / least_rate)
        return float(gap), float(ratio)

    def _ratio_of_cells(self, rate: float) -> float:
        """For any ρ, one group's rate is at least ρ times another's, less the cells' shortfalls."""
        low, high, ratios = self.low[:-1], self.high[:-1], []
        for group, shares in enumerate(high if rate > 0 else []):
            others = np.delete(low, group, axis=0)
            shortfalls = (_RATIOS[:, None, None] * shares - others).clip(0).sum(axis=2)
            ratios.append((_RATIOS[:, None] - shortfalls / rate).max(axis=0).min())
        return min(ratios, default=0.0)


def _bins_from_the_top(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    ranks = np.unique(-scores, return_inverse=True)[1]
    above = np.bincount(ranks, weights / weights.sum()).cumsum()
    return np.unique(np.searchsorted(RATES, above), return_inverse=True)[1][ranks]


def _cut(rate: float, low: np.ndarray, high: np.ndarray, common: np.ndarray) -> list[float]:
    """Return the worst gap, ratio and true rate of a cut-off at `rate`, here or in truth."""
    least_rate = low[-1, common <= rate].max(initial=0)
    low, high = low[:, :-1], high[:, 1:]  # for any cut-off between two neighbouring ones
    possible = (low[-1] <= rate) & (rate <= high[-1])
    low, high = low[:-1, possible], high[:-1, possible]
    others = np.array([np.delete(low, group, axis=0).min(axis=0) for group in range(len(low))])
    return [(high - others).max(), (others / high).min(), least_rate]
