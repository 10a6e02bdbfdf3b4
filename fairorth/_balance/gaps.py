"""The gaps that an output shows on its held-out rows, and how it is kept within a budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.ndimage import binary_propagation
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics.pairwise import euclidean_distances

from fairorth._balance.held_out import HeldOut
from fairorth._data.comparisons import Comparisons
from fairorth._stats.distances import kolmogorov, total_variation

BUDGETS = (0.0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 1.0)
WORTH_DRAWS = 0.02  # the gap that draws must remove, since they part like rows
_FALSE_ALARM = 0.01
# Pairs grow as the square of the groups, and with controls each pair weighs its rows anew.
_MOST_GROUPS, _MOST_WITH_CONTROLS = 100, 12
Setting = TypeVar("Setting", float, np.ndarray)
_TOLERANCE = 0.01  # a gap this far beyond the budget and the noise is not worth any accuracy
# Small leaves find the clumps of like rows in a code; more trees or rows find little else.
_N_TREES, _LEAF, _PROBED_ROWS = 16, 5, 10_000
_RANK_ROUNDING = 1e-3  # how far equal rows' ranks may differ, as the passes magnify rounding


@dataclass(frozen=True)
class Gaps:
    """A record for each two groups that are compared."""

    names: list[tuple[str, str]]
    by_bin: np.ndarray  # (pairs, bins): the difference between their shares
    observed: np.ndarray
    floor: np.ndarray  # what sampling alone shows under perfect balance, on average
    noise: np.ndarray  # the most that it plausibly shows on these rows

    @property
    def expected(self) -> float:
        """The widest gap to expect on new rows, where the sampling error of these is added."""
        return float(np.hypot(self.observed, self.floor).max(initial=0))

    @property
    def leakage(self) -> float:
        """The same for the user. If no two groups could be compared, any gap may be left."""
        return min(self.expected, 1.0) if self.names else 1.0

    @property
    def divergence(self) -> float:
        """One figure for all pairs, in which each counts by how well it is measured."""
        return float(np.sum((self.observed / self.floor.clip(1e-12)) ** 2))

    @property
    def beyond_noise(self) -> np.ndarray:
        return self.observed - self.noise

    @property
    def excess(self) -> float:
        return float(self.beyond_noise.max(initial=0))


@dataclass(frozen=True)
class GapMeter:
    """The comparisons of all factors and classes, among the groups that are large enough."""

    names: list[tuple[str, str]]
    ends: np.ndarray  # (pairs, 2): the two sides of each
    sides: sparse.csr_array  # (sides, rows): each row's share of a group
    sizes: np.ndarray  # of the sides
    noise_share: float

    @classmethod
    def of(cls, rows: HeldOut, group_aware: bool) -> Self:
        names: list[tuple[str, str]] = []
        ends, sizes = [np.empty((0, 2), dtype=int)], [np.empty(0)]
        matrices = [sparse.csr_array((0, len(rows.weights)))]
        for grouped in rows.grouped:
            most = _MOST_GROUPS if grouped.controls is None else _MOST_WITH_CONTROLS
            by_size = np.argsort(-grouped.sizes, kind="stable")
            compared = Comparisons.among(grouped, by_size[grouped.large[by_size]][:most])
            possible = compared.possible
            names += [(grouped.names[a], grouped.names[b]) for a, b in compared.pairs[possible]]
            ends.append(compared.ends[possible] + sum(map(len, sizes)))
            sizes.append(compared.sides.sizes)
            matrices.append(compared.matrix)
        # The balance is fitted to the very noise of common rows, and of all rows if it reads their
        # groups. Little of that noise is then left to excuse a gap.
        fitted = ~rows.stood_in if group_aware else rows.common
        noise_share = 1 - 0.5 * float(rows.weights @ fitted)
        sides = sparse.csr_array(sparse.vstack(matrices))
        return cls(names, np.vstack(ends), sides, np.concatenate(sizes), noise_share)

    def shares(self, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """Return each side's share in each bin."""
        entries = self.sides.data, bins[self.sides.indices], self.sides.indptr
        return sparse.csr_array(entries, (len(self.sizes), n_bins)).toarray()

    def gaps(self, shares: np.ndarray, *, ordered: bool) -> Gaps:
        """Measure the gap of the worst cut-off on `ordered` bins, or else of the worst set."""
        (a, b), (size_a, size_b) = shares[self.ends.T], self.sizes[self.ends.T]
        found = (kolmogorov if ordered else total_variation)(a, b, size_a, size_b)
        noise = self.noise_share * (found.floor + self._reach * found.spread)
        return Gaps(self.names, a - b, found.observed, found.floor, noise)

    def probe(
        self, points: np.ndarray, weights: np.ndarray, quarters: np.ndarray, seed: int
    ) -> np.ndarray:
        """Return each pair's gap under a forest's choice between the two; 0 if chance explains it.

        It is measured on the rows of the first two `quarters`, each judged by the other three.
        """
        judged = np.flatnonzero(quarters < 2)
        shares, densities = self.sides.T.tocsr(), np.zeros((len(judged), len(self.sizes)))
        for quarter in np.unique(quarters[judged]) if self.names else []:
            others = np.flatnonzero(quarters != quarter)
            learned = np.random.default_rng(seed).permutation(others)[:_PROBED_ROWS]
            forest = ExtraTreesRegressor(_N_TREES, min_samples_leaf=_LEAF, random_state=seed)
            wanted = shares[learned].toarray() / weights[learned, None]
            forest.set_params(max_features="sqrt").fit(points[learned], wanted, weights[learned])
            own = quarters[judged] == quarter
            densities[own] = forest.predict(points[judged[own]])
        sides, densities = shares[judged].toarray().T, densities.T
        totals = sides.sum(axis=1).clip(1e-300)
        sides /= totals[:, None]
        leads = ((sides[a] - sides[b]) @ (densities[a] > densities[b]) for a, b in self.ends)
        gaps = np.fromiter(leads, float)
        errors = np.sqrt((1 / (self.sizes * totals).clip(1))[self.ends].sum(axis=1)) / 2
        return np.where(gaps > self._reach * errors, gaps, 0)

    @property
    def _reach(self) -> float:
        """The standard errors by which chance can carry the worst of all pairs."""
        return float(norm.isf(_FALSE_ALARM / max(len(self.names), 1)))


def meet_budgets(
    path: list[Setting], gaps_of: Callable[[Setting], Gaps], budget: float
) -> dict[float, Setting]:
    """Find each budget's setting on a `path` from full balance to none.

    It is where the gap to expect on new rows meets the budget. Settings must allow interpolation.
    """
    steps, found = np.arange(len(path)), {}
    expected = np.maximum.accumulate([min(gaps_of(setting).expected, 0.999) for setting in path])
    for allowed in sorted({*BUDGETS, budget}):
        position = float(np.interp(allowed, expected + 1e-9 * steps, steps))
        step = min(int(position), len(path) - 2)
        found[allowed] = path[step] + (position - step) * (path[step + 1] - path[step])
    return found


def merge_cells(
    meter: GapMeter, cells: np.ndarray, weights: np.ndarray, centers: np.ndarray, budget: float
) -> np.ndarray:
    """Return the cell that each cell turns into, so that no gap is clearly beyond the budget.

    This is the safety net. Rows that tie must stay together, so on a table with few distinct rows
    no multipliers may balance the groups.
    """
    shares, members = meter.shares(cells, len(centers)), np.arange(len(centers))
    sizes, means = np.bincount(cells, weights, len(centers)), centers.copy()
    while (gaps := meter.gaps(shares, ordered=False)).excess > budget + _TOLERANCE:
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
    gaps: Gaps, ranks: np.ndarray, bins: np.ndarray, weights: np.ndarray, budget: float
) -> list[tuple[float, float]]:
    """Return the ranges of the ranks that must tie, since a cut-off within them makes a gap."""
    allowed = budget + np.maximum(gaps.noise, _TOLERANCE)
    unfair = (np.abs(gaps.by_bin.cumsum(axis=1)) > allowed[:, None]).any(axis=0)
    if not unfair.any():
        return []
    # A range reaches halfway to its neighbours, so that rounding moves no tie out of it.
    lowest, highest = np.full((2, len(unfair)), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, bins, ranks)
    np.maximum.at(highest, bins, ranks)
    between = highest[:-1], lowest[1:]
    starts = np.append(-2.0, np.average(between, axis=0, weights=[0.49, 0.51]))
    stops = np.append(np.average(between, axis=0, weights=[0.51, 0.49]), 2.0)
    # Rounding can also part equal rows into two bins. A range goes on past such a crowded border.
    near = (np.abs(ranks - border) < _RANK_ROUNDING for border in stops)
    unfair = binary_propagation(unfair, mask=unfair | [weights @ own > _TOLERANCE for own in near])
    changes = np.diff(unfair.astype(int), prepend=0)
    return list(zip(starts[changes > 0].tolist(), stops[changes < 0].tolist(), strict=True))
