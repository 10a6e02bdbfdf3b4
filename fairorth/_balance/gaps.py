"""The gaps between groups that an output shows on its held-out rows, and the budgets they meet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import norm

from fairorth._balance.held_out import Cohort, HeldOut

BUDGETS = (0.0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 1.0)
TOLERANCE = 0.01  # a gap this far beyond the budget and the noise is not worth any accuracy
_LARGE = 200  # persons; a gap's standard error is then under 0.05, the least budget in common use
_LEAST = 20  # persons, below which no gap can be told from chance
_MOST = 100  # cohorts that are compared with each other, since the pairs grow as their square
_FALSE_ALARM = 0.01
_MEAN_KOLMOGOROV, _STD_KOLMOGOROV = 0.87, 0.26
_STD_TOTAL_VARIATION = 0.3  # √(1 − 2/π) / 2, whatever the cells


@dataclass(frozen=True)
class Gaps:
    """A record for each two cohorts that are compared."""

    pairs: list[tuple[Cohort, Cohort]]
    by_bin: np.ndarray  # (pairs, bins): the difference between their shares
    observed: np.ndarray
    floor: np.ndarray  # what sampling alone shows under perfect balance, on average
    spread: np.ndarray  # and its standard deviation

    @property
    def expected(self) -> float:
        """The widest gap to expect on new rows, where the sampling error of these is added."""
        return float(np.hypot(self.observed, self.floor).max(initial=0))

    @property
    def beyond_noise(self) -> np.ndarray:
        reach = norm.isf(_FALSE_ALARM / max(len(self.pairs), 1))
        return self.observed - self.floor - reach * self.spread

    @property
    def excess(self) -> float:
        return float(self.beyond_noise.max(initial=0))


@dataclass(frozen=True)
class Comparison:
    """The cohorts that are large enough for a gap between them to be more than noise."""

    rows: HeldOut
    cohorts: list[Cohort]
    first: np.ndarray
    second: np.ndarray
    members: list[np.ndarray]  # each cohort's rows

    @classmethod
    def of(cls, rows: HeldOut) -> Self:
        blocks = defaultdict(list)
        for cohort in rows.cohorts:
            blocks[cohort.factor, cohort.stratum].append(cohort)
        # A small table is judged by the best that it has.
        runner_up = max(
            (sorted(c.size for c in b)[-2] for b in blocks.values() if b[1:]), default=0
        )
        least = np.clip(runner_up / 2, _LEAST, _LARGE)
        by_size = (sorted(block, key=lambda c: -c.size)[:_MOST] for block in blocks.values())
        cohorts = [cohort for block in by_size for cohort in block if cohort.size >= least]
        keys = np.array([(c.factor, c.stratum) for c in cohorts]).reshape(-1, 2)
        first, second = np.nonzero(np.triu((keys[:, None] == keys).all(axis=2), 1))
        members = [
            np.flatnonzero(rows.peers(c) & (rows.groups[c.factor] == c.group)) for c in cohorts
        ]
        return cls(rows, cohorts, first, second, members)

    def shares(self, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """Return each cohort's share in each bin."""
        sums = [np.bincount(bins[own], self.rows.weights[own], n_bins) for own in self.members]
        return np.reshape([own / own.sum() for own in sums], (-1, n_bins))

    def gaps(self, shares: np.ndarray, *, ordered: bool) -> Gaps:
        """Measure the gap of the worst cut-off on `ordered` bins, or else of the worst set."""
        sizes = np.array([cohort.size for cohort in self.cohorts])
        a, b = shares[self.first], shares[self.second]
        noise = np.sqrt(1 / sizes[self.first] + 1 / sizes[self.second])
        pairs = [
            (self.cohorts[i], self.cohorts[j]) for i, j in zip(self.first, self.second, strict=True)
        ]
        if ordered:
            observed = np.abs((a - b).cumsum(axis=1)).max(axis=1)
            return Gaps(pairs, a - b, observed, _MEAN_KOLMOGOROV * noise, _STD_KOLMOGOROV * noise)
        pooled = ((a + b) / 2).clip(0, 1)
        floor = noise * np.sqrt(pooled * (1 - pooled) / (2 * np.pi)).sum(axis=1)
        return Gaps(
            pairs, a - b, np.abs(a - b).sum(axis=1) / 2, floor, _STD_TOTAL_VARIATION * noise
        )


def meet_budgets(path: list[Gaps], budget: float) -> Iterator[tuple[float, int, float]]:
    """Place each budget on a path from full balance to none, where the expected gap meets it.

    Yield the budget, the step before that place, and how far it lies towards the next.
    """
    steps = np.arange(len(path))
    expected = np.maximum.accumulate([min(gaps.expected, 0.999) for gaps in path]) + 1e-9 * steps
    for allowed in sorted({*BUDGETS, budget}):
        place = float(np.interp(allowed, expected, steps))
        yield allowed, (step := min(int(place), len(path) - 2)), place - step
