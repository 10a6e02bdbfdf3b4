"""Find the prices μ at which every cell holds the same share of each group.

A row goes to the cell that minimises `cost + pulls @ prices`. Smoothed by a temperature, that is
the dual of a convex problem: the least cost under which the pulls cancel within each cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, minimize

_STIFFNESS = 0.085
_LEAST_EVIDENCE = 4500  # a table with fewer rows is held to the standard of this many
_CHEAP = 2.0  # an imbalance that this price removes is removed entirely
_AVERAGING_TOLERANCE = 0.025
_CORRECTIONS = 2
_FEW_ROWS_PER_CELL = (4, 16)  # of a group: from excusing all chance imbalance to excusing none
_LOOSENING = (0.7, 0.45, 0.25, 0.12, 0.05)  # bounds on the prices, as shares of the largest


def choices(totals: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Turn (cells, rows) costs, in place, into chances; also return each smoothed minimum."""
    least = totals.min(axis=0)
    totals -= least
    totals *= -1 / temperature
    odds = np.exp(np.maximum(totals, -40, out=totals), out=totals)
    total = odds.sum(axis=0)
    odds /= total
    return odds, least - temperature * np.log(total)


def draw(chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Pick each row's cell from (cells, rows) chances, given a uniform number per row."""
    return (chances[:-1].cumsum(axis=0) < draws).sum(axis=0)


@dataclass(frozen=True)
class Market:
    """The balancing problem. For speed, the large arrays are float32 and have rows last."""

    costs: np.ndarray  # (cells, rows), in units of the variance of the expected target
    pulls: np.ndarray  # (constraints, rows), as believed
    weights: np.ndarray  # (rows,)
    sizes: np.ndarray  # (constraints,): the number of rows behind each
    strata: np.ndarray  # (constraints,): the stratum of each
    temperature: float
    bias: np.ndarray  # (cells, constraints): the true imbalance minus the believed one
    conviction: np.ndarray | float = 1.0  # (constraints,): the share of each imbalance to remove
    excused: np.ndarray | float = 0.0  # (cells, constraints): the rest, which is put down to chance

    def choices(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's chance of each cell, and its smoothed least cost."""
        totals = prices.astype(self.pulls.dtype) @ self.pulls
        totals += self.costs
        return choices(totals, self.temperature)

    @cached_property
    def _weighted_pulls(self) -> np.ndarray:
        return (self.pulls * self.weights).astype(self.pulls.dtype)

    def imbalance(self, chances: np.ndarray) -> np.ndarray:
        return chances @ self._weighted_pulls.T + self.bias

    def leakage(self, prices: np.ndarray) -> float:
        """Return the distance to expect on new rows between the worst pair of groups."""
        chances = self.choices(prices)[0]
        imbalance, cells = self.imbalance(chances), chances @ self.weights
        first, second = np.triu_indices(len(self.sizes), 1)
        first, second = (
            ends[self.strata[first] == self.strata[second]] for ends in (first, second)
        )
        gaps = imbalance[:, first] - imbalance[:, second]
        variances = np.outer(cells * (1 - cells), 1 / self.sizes[first] + 1 / self.sizes[second])
        # About the mean size of each gap once the sampling error of these rows is added.
        return np.sqrt(gaps**2 + 2 / np.pi * variances.clip(0)).sum(axis=0).max() / 2

    def survives_averaging(
        self, per_member: np.ndarray, shares: np.ndarray, true_pulls: np.ndarray
    ) -> bool:
        """Tell whether the members' mean costs balance as well as each member's own do.

        They usually do, costs being linear in beliefs. They fail to when the balance rests on
        the members' disagreement, as it can after too little training.
        """
        together = choices(np.einsum("mr,mcr->cr", shares, per_member), self.temperature)[0]
        alone = (choices(costs, self.temperature)[0] for costs in per_member)
        apart = sum(share * chances for share, chances in zip(shares, alone, strict=True))
        terms = true_pulls * self.weights
        shift = np.abs((together - apart) @ terms.T).sum(axis=0) / 2
        noise = 0.4 * np.sqrt((together - apart) ** 2 @ (terms**2).T).sum(axis=0)
        return bool((shift <= _AVERAGING_TOLERANCE + noise).all())

    def solve(self, start: np.ndarray, bound: float = np.inf, effort: int = 60) -> np.ndarray:
        """Maximise the dual over prices no larger than `bound`."""
        # A dear imbalance is penalised rather than forbidden, the more so the more rows show it.
        # Otherwise a speck of noise that is costly to remove would collapse all cells into one.
        evidence = self.sizes * max(1, _LEAST_EVIDENCE / len(self.weights))
        firmness = _STIFFNESS * max(len(self.costs), 10) * evidence
        curvature = self.pulls**2 @ self.weights / self.temperature / len(self.costs) + 1 / firmness
        unit = np.broadcast_to(curvature**-0.5, start.shape).ravel()
        offset = self.bias - self.excused

        def negative_dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            prices = (scaled * unit).reshape(start.shape)
            chances, least = self.choices(prices)
            dear = prices - prices.clip(-_CHEAP, _CHEAP)
            value = least @ self.weights + np.sum(prices * offset - dear**2 / firmness / 2)
            gradient = self.imbalance(chances) - self.excused - dear / firmness
            return -value, -gradient.ravel() * unit

        result = minimize(
            negative_dual,
            start.clip(-bound, bound).ravel() / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(-bound / unit, bound / unit),
            options={"maxiter": effort, "ftol": 1e-10, "gtol": 1e-5, "maxcor": 20},
        )
        return (result.x * unit).reshape(start.shape)

    def corrected(self, prices: np.ndarray, true_pulls: np.ndarray) -> "Market":
        """Allow for the part of the beliefs' error at these prices that is more than noise."""
        chances, _ = self.choices(prices)
        bias, trust = _sums_and_trust(chances, (true_pulls - self.pulls) * self.weights)
        return replace(self, bias=bias * trust * self.conviction)

    def sceptical(self, true_pulls: np.ndarray) -> "Market":
        """Excuse chance imbalance in groups with only a few rows per cell.

        There, prices that remove it would fit single rows, and make new rows leak more.
        """
        chances, _ = self.choices(np.zeros_like(self.bias))
        in_stratum = chances @ ((true_pulls != 0) * self.weights).T
        crowding = (in_stratum**2).sum(axis=0) / np.maximum(in_stratum.sum(axis=0) ** 2, 1e-300)
        least = np.interp(self.sizes * crowding, _FEW_ROWS_PER_CELL, (0, 1))
        imbalance, trust = _sums_and_trust(chances, self._weighted_pulls)
        conviction = np.maximum(2 * trust - 1, least)  # unless it is mostly real, leave it
        excused = imbalance * (1 - conviction)
        # Like any imbalance, it must average to zero over the groups of a stratum.
        peers = (self.strata[:, None] == self.strata) * self.sizes[:, None]
        excused -= excused @ (peers / peers.sum(axis=0))
        return replace(self, conviction=conviction, excused=excused)


def _sums_and_trust(chances: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum (constraints, rows) terms by cell, and estimate the share of each that is not noise."""
    sums, noise = chances @ terms.T, (chances**2 @ (terms**2).T).sum(axis=0)
    return sums, (1 - noise / np.maximum((sums**2).sum(axis=0), 1e-30)).clip(min=0)


def balance(market: Market, true_pulls: np.ndarray) -> tuple[Market, np.ndarray]:
    """Return the prices that balance the true groups, and the market corrected for them."""
    market, prices = market.sceptical(true_pulls), np.zeros_like(market.bias)
    for heat in (16, 4):
        prices = replace(market, temperature=heat * market.temperature).solve(prices, effort=25)
    prices = market.solve(prices)
    for _ in range(_CORRECTIONS):
        market = market.corrected(prices, true_pulls)
        prices = market.solve(prices)
    return market, prices


def loosen(market: Market, balanced: np.ndarray, budgets: list[float]) -> list[np.ndarray]:
    """Return the prices for each budget, from the path of solutions under ever tighter bounds."""
    solutions = [balanced]
    for share in _LOOSENING:
        solutions.append(market.solve(solutions[-1], share * np.abs(balanced).max(), effort=15))
    solutions.append(np.zeros_like(balanced))
    path = [a + (b - a) * t for a, b in pairwise(solutions) for t in (0, 1 / 3, 2 / 3)]
    path.append(solutions[-1])
    leakages = np.maximum.accumulate([market.leakage(prices) for prices in path])
    places = np.interp(budgets, leakages + 1e-12 * np.arange(len(path)), np.arange(len(path)))
    steps = np.minimum(places.astype(int), len(path) - 2)
    return [
        path[i] + (path[i + 1] - path[i]) * t for i, t in zip(steps, places - steps, strict=True)
    ]
