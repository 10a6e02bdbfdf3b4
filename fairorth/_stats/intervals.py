"""Closed-form confidence intervals, which cost nothing next to a bootstrap."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Estimate(NamedTuple):
    """A value with its interval."""

    value: float
    low: float
    high: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


class Limits(NamedTuple):
    """One value per group with its interval; NaN where a group has none."""

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def of(self, marked: np.ndarray) -> "Limits":
        return Limits(*(part[marked] for part in self))

    def columns(self, name: str) -> dict[str, np.ndarray]:
        return {name: self.values, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Means:
    """The mean of something in each group, and how far it can be trusted."""

    values: np.ndarray
    variances: np.ndarray  # of the means
    sizes: np.ndarray  # Kish's effective number of persons

    def limits(self, confidence: float) -> Limits:
        """Return Student's intervals."""
        freedom = np.where(self.sizes > 1, self.sizes - 1, np.nan)
        errors = np.sqrt(self.variances * self.sizes / freedom)
        reach = special.stdtrit(freedom, (1 + confidence) / 2) * errors
        return Limits(self.values, self.values - reach, self.values + reach)


class Rates(Means):
    """Means that lie between 0 and 1."""

    @property
    def trials(self) -> np.ndarray:
        """The number of coin tosses that would be as precise (Korn and Graubard).

        It is capped at `sizes`, since a variance from few events is often too small.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            tosses = self.values * (1 - self.values) / self.variances
        return np.where(tosses > 0, np.minimum(tosses, self.sizes), self.sizes)

    def limits(self, confidence: float) -> Limits:
        """Return Wilson's intervals."""
        z, rates, n = special.ndtri((1 + confidence) / 2), self.values, self.trials
        n = np.where(n > 0, n, np.nan)
        center = (rates + z**2 / (2 * n)) / (1 + z**2 / n)
        reach = z * np.sqrt(rates * (1 - rates) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
        return Limits(rates, np.clip(center - reach, 0, rates), np.clip(center + reach, rates, 1))


def shared(confidence: float, n_statements: float) -> float:
    """Return the level for each of several statements at which all hold at once (Bonferroni)."""
    return 1 - (1 - confidence) / max(n_statements, 1)


def n_pairs(n_groups: Any) -> Any:
    return n_groups * (n_groups - 1) // 2


def largest_difference(limits: Limits) -> Estimate:
    """Return the largest difference between two groups, combining limits as Newcombe does."""
    known = ~np.isnan(limits.values)
    if known.sum() < 2:
        return UNDEFINED
    values, low, high = (part[known] for part in limits)
    below, above = (
        np.nan_to_num(reach, nan=np.inf, posinf=np.inf) for reach in (values - low, high - values)
    )
    gaps = values[:, None] - values
    distinct = ~np.eye(len(gaps), dtype=bool)
    lows = gaps - np.hypot(below[:, None], above)
    highs = gaps + np.hypot(above[:, None], below)
    return Estimate(float(gaps.max()), float(max(lows.max(), 0)), float(highs[distinct].max()))
