"""The arithmetic of the certificate: how far a measured rate or gap can lie from the true one.

Persons are the independent draws. One who holds a share u of a group's weight, and of whose rows a
rule selects a share s, adds u (s − p) to the error in that group's rate p.

One fixed rule attains a pair's true distance. Its observed gap cannot exceed the observed distance,
and falls short of the true one by more than the margin only with a small risk.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairorth._stats.distances import shares_of_bins
from fairorth._stats.ranks import even_angles
from fairorth._stats.sizes import Grouped, person_totals

RATES = even_angles(1024)
# Shares of the risk. A margin grows only with the root of its logarithm, so they matter little.
_HEADLINES = 2 / 3
_MONTE_CARLO = 0.1
_RATIOS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Precision:
    """What the weights of each group's persons imply for the errors in its rates."""

    n_persons: np.ndarray
    heaviest: np.ndarray  # the largest u
    variances: np.ndarray  # (groups, RATES): the most that a rule with that rate can have
    overlaps: np.ndarray  # (groups, groups): Σ u_a u_b, over persons with rows in both

    @classmethod
    def of(cls, rows: Grouped, at_most: float = 1.0) -> Self:
        """Allow each group one person who weighs `at_most` times its mean weight.

        Rare, heavy persons are often missing from a sample, which then looks more precise than it
        is. They are missed only if a few at most were to be expected, which that allowance covers.
        """
        shape = rows.n_groups, rows.persons.max(initial=0) + 1
        u = sparse.csr_array((rows.shares, (rows.groups, rows.persons)), shape)
        n_persons, heaviest = np.diff(u.indptr), np.zeros(rows.n_groups)
        variances = np.zeros((rows.n_groups, len(RATES)))
        for group in np.flatnonzero(n_persons):
            own = u.data[u.indptr[group] : u.indptr[group + 1]]
            own[own.argmax()] = np.clip(at_most / len(own), own.max(), 1)
            heaviest[group], variances[group] = own.max(), _largest_variances(own)
        return cls(n_persons, heaviest, variances, (u @ u.T).toarray())

    def of_gaps(self, a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
        """Return what `_margins` needs to know about each pair of groups."""
        variance, overlap = self.variances.max(axis=1), self.overlaps[a, b]
        covariance = np.minimum(overlap, np.sqrt(variance[a] * variance[b]))
        ranges, ends = self.n_persons * self.heaviest**2, self.heaviest[[a, b],]
        empty = np.where(ends.min(axis=0) == 0, np.inf, 0)
        return {
            "variance": variance[a] + variance[b] + 2 * covariance + empty,
            "step": np.where(overlap > 0, ends.sum(axis=0), ends.max(axis=0)),
            "ranges": np.where(overlap > 0, np.inf, ranges[a] + ranges[b]) + empty,
        }

    def limits(self, rates: np.ndarray, risk: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest true rates behind observed ones, a row for each group.

        Each limit of a rule that was fixed beforehand fails with a chance of at most `risk`.
        """
        steps = self.heaviest[:, None] * RATES
        least_seen = RATES - _bernstein(self.variances, steps, risk)
        least_seen[self.n_persons == 0] = 0

        def highest(seen: np.ndarray) -> np.ndarray:
            rows = zip(np.maximum.accumulate(least_seen, axis=1), seen.clip(0, 1), strict=True)
            return RATES.take([np.searchsorted(*row, side="right") for row in rows], mode="clip")

        return 1 - highest(1 - rates), highest(rates)


def heaviest_person(groups: np.ndarray, weights: np.ndarray, persons: np.ndarray) -> float:
    """Return the most that a person weighs, as a multiple of the mean in their group."""
    groups, totals = person_totals(groups + 1, weights, persons)  # -1, for unknown, is a group here
    means = np.bincount(groups, totals)[groups] / np.bincount(groups)[groups]
    return float((totals / means).max())


def _bernstein(variance: np.ndarray, step: np.ndarray, risk: float) -> np.ndarray:
    skew = step * -np.log(risk) / 3
    return skew + np.sqrt(skew**2 + 2 * variance * -np.log(risk))


def _largest_variances(u: np.ndarray) -> np.ndarray:
    """Maximise Σ u² (s − p)² at each rate p: the heaviest persons are on the rarer side."""
    u, p = np.append(0, np.sort(u)[::-1]), np.minimum(RATES, 1 - RATES)
    squares = np.cumsum(u**2)
    rarer = np.interp(p, np.cumsum(u), squares)
    return (1 - p) ** 2 * rarer + p**2 * (squares[-1] - rarer)


def _margins(pairs: pd.DataFrame, risk: float) -> np.ndarray:
    """Return what to add to each observed distance, for it to fall short only with this risk.

    Hoeffding's inequality is the tighter one where persons weigh alike, and else Bernstein's.
    """
    monte_carlo = 0.0
    if np.isfinite(pairs["n_draws"]).any():  # Maurer and Pontil's empirical Bernstein inequality
        per_draw = np.log(2 / (risk * _MONTE_CARLO)) / (pairs["n_draws"] - 1)
        monte_carlo = np.sqrt(2 * pairs["scatter"] * per_draw) + 7 / 3 * per_draw
        risk *= 1 - _MONTE_CARLO
    hoeffding = np.sqrt(pairs["ranges"] * -np.log(risk) / 2)
    sampling = np.minimum(hoeffding, _bernstein(pairs["variance"], pairs["step"], risk))
    return np.asarray(monte_carlo + sampling)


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
        cls, bound: float, values: np.ndarray, rows: Grouped, n_cells: int, risk: float, most: float
    ) -> Self:
        """Find the limits for cells, or for scores if `n_cells` is 0; `risk` is theirs alone.

        `most` is what a person may weigh, as for `Precision`.
        """
        if n_cells:
            kind, bins, n_limits = "cells", values, n_cells
        else:  # limits that hold for the cut-offs at each of RATES hold for those between, too
            kind, bins, n_limits = "score", _bins_from_the_top(values, rows.weights), len(RATES)
        apart = np.unique(rows.groups, return_inverse=True)[1]
        each, limits = risk / (2 * n_limits * (apart.max() + 2)), []
        for codes in (apart, np.zeros_like(apart)):
            own = replace(rows, groups=codes, n_groups=codes.max() + 1)
            seen = shares_of_bins(bins, codes, own.shares, own.n_groups, n_cells)
            if kind == "score":
                seen = np.pad(seen.cumsum(axis=1), [(0, 0), (1, 0)])
            limits.append(Precision.of(own, most).limits(seen, each))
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
