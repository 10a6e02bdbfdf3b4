"""Each group's mean, rate or AUC, with closed-form intervals that allow for weights and persons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from fairorth._stats.ranks import mid_ranks
from fairorth._stats.sizes import Grouped

_CALIBRATION_BINS = 10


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


def shared_level(confidence: float, n_statements: float) -> float:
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


def averages(rows: Grouped, values: np.ndarray) -> np.ndarray:
    """Return each group's weighted mean; NaN for a group without rows."""
    return per(np.bincount(rows.groups, rows.weights * values, rows.n_groups), rows.totals)


def means_of(rows: Grouped, values: np.ndarray) -> Means:
    found = averages(rows, values)
    influence = rows.weights * (values - np.nan_to_num(found)[rows.groups])
    scales = np.where(rows.totals > 0, rows.totals**2, 0)
    return Means(found, per(variances_of(rows, influence), scales), rows.sizes)


def rates_of(rows: Grouped, events: np.ndarray) -> Rates:
    found = means_of(rows, events)  # estimated groups can give a row a negative weight
    return Rates(found.values.clip(0, 1), found.variances, found.sizes)


def variances_of(rows: Grouped, influence: np.ndarray) -> np.ndarray:
    """Return the sampling variance of each group's sum of centred terms."""
    influence, persons = influence / rows.repeats**0.5, rows.persons
    if (np.diff(persons) > 0).all():  # each row is another person
        return np.bincount(rows.groups, influence**2, rows.n_groups)
    shape = persons.max() + 1, rows.n_groups
    terms = sparse.csc_array((influence, (persons, rows.groups)), shape)
    covariances = terms.T @ terms
    # Groups are compared as if independent. Where one member of a household gains what another
    # loses, two groups err in opposite directions, and the variances must make up for that.
    return covariances.diagonal() - covariances.min(axis=1).toarray().ravel().clip(max=0)


def standardized_differences(rows: Grouped, scores: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Return Cohen's d: each mean minus that of its group in `against`, in their pooled spread."""
    centres, sizes = averages(rows, scores), rows.sizes
    squares = sizes * averages(rows, (scores - centres[rows.groups]) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt((squares + squares[against]) / (sizes + sizes[against] - 2))
        return np.where(np.ptp(scores) > 0, (centres - centres[against]) / spread, np.nan)


def aucs(rows: Grouped, scores: np.ndarray, positive: np.ndarray) -> tuple[Rates, np.ndarray]:
    """Return each group's ROC AUC, and each row's influence on it, as DeLong defines it."""
    values, influence = np.full(rows.n_groups, np.nan), np.zeros(len(scores))
    for group, members in _members(rows, scores):
        weights, is_positive = rows.weights[members], positive[members]
        if is_positive.all() or not is_positive.any():
            continue
        shares = weights / np.bincount(is_positive, weights)[1 * is_positive]
        beaten = mid_ranks(scores[members], shares * ~is_positive)
        beaten_by = 1 - mid_ranks(scores[members], shares * is_positive)
        values[group] = np.clip((shares * is_positive) @ beaten, 0, 1)
        influence[members] = shares * (np.where(is_positive, beaten, beaten_by) - values[group])
    # Scores that are noise give an AUC as precise as this many coin tosses (Mann and Whitney).
    sides = replace(rows, groups=2 * rows.groups + positive, n_groups=2 * rows.n_groups)
    sizes = sides.sizes.reshape(-1, 2)
    tosses = 3 * sizes.prod(axis=1) / (sizes.sum(axis=1) + 1)
    return Rates(values, variances_of(rows, influence), tosses), influence


def lean_of(everyone: Grouped, scores: np.ndarray, positive: np.ndarray) -> int:
    """Return 1 if higher scores clearly go with `positive` rows, -1 if lower ones do, or else 0."""
    area = aucs(everyone, scores, positive)[0].limits(0.95)
    return int(area.low[0] > 0.5) - int(area.high[0] < 0.5)


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def calibration_errors(rows: Grouped, scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return each group's mean distance between chance and outcome rate, over its deciles."""
    found = np.full(rows.n_groups, np.nan)
    for group, members in _members(rows, scores):
        shares = rows.weights[members] / rows.totals[group]
        bins = (mid_ranks(scores[members], shares) * _CALIBRATION_BINS).round(9).astype(int)
        found[group] = np.abs(np.bincount(bins, shares * errors[members])).sum()
    return found


def _members(rows: Grouped, scores: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each group that has rows, with their positions by rising score."""
    order = np.argsort(rows.groups.astype(np.min_scalar_type(rows.n_groups)), kind="stable")
    for group, members in enumerate(np.split(order, np.bincount(rows.groups).cumsum())):
        if len(members):
            yield group, members[np.argsort(scores[members])]


def per(amounts: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Divide, with NaN where there is nothing to divide by."""
    return amounts / np.where(bases > 0, bases, np.nan)
