"""What a decision must meet, and for whom."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, cast

import numpy as np

from fairorth._data.comparisons import GroupedRows, Strata, group_rows
from fairorth._data.decisions import find_cutoff
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor, Groups
from fairorth._data.references import compared_factors, find_references, left_out
from fairorth._data.sample import Sample
from fairorth._utils.messages import listing

_STEPS = 4001  # at which quantiles are interpolated


@dataclass(frozen=True)
class Coverage:
    """The groups of one factor that are held to the line, and those that they are held against."""

    factor: Factor
    shares: np.ndarray
    covered: np.ndarray
    named: int | None  # the reference group; without one, every covered group is a reference

    @property
    def references(self) -> np.ndarray:
        return self.covered if self.named is None else np.arange(len(self.covered)) == self.named

    @property
    def pairs(self) -> np.ndarray:
        """The (pairs, 2) codes of each group and reference."""
        distinct = ~np.eye(len(self.covered), dtype=bool)
        return np.argwhere(self.covered[:, None] & self.references & distinct)

    @property
    def may_be_left_out(self) -> np.ndarray:
        """Mark the covered groups that a `min_share` can remove, while two others remain."""
        kept = np.argsort(-self.shares, kind="stable").tolist()
        if self.named is not None:
            kept.insert(0, kept.pop(kept.index(self.named)))
        return self.covered & ~np.isin(range(len(kept)), kept[:2])

    @property
    def claim(self) -> str:
        """Say who is compared with whom. Unless all groups are covered, name those that are."""
        who, against = "every group", "every other"
        if not self.covered.all():
            labels = list(compress(self.factor.labels, self.covered))
            who, against = f"the groups {listing(labels, most=len(labels))}", "each other"
        if self.named is not None:
            against = self.name(self.named)
        return f"{who} by {self.factor.name} against {against}"

    def name(self, group: int) -> str:
        return f"{self.factor.name} = {self.factor.labels[group]!r}"

    def codes_in(self, factor: Factor) -> np.ndarray:
        """Return each group's code in the same factor as read from other rows, or -1."""
        codes = {key_of(label): code for code, label in enumerate(factor.labels)}
        return np.array([codes.get(key_of(label), -1) for label in self.factor.labels])


@dataclass(frozen=True)
class Requirement:
    """A line for the impact ratio, at a selection rate or else at a threshold on the chance."""

    selection_rate: float | None
    threshold: float | None
    min_ratio: float
    confidence: float
    coverage: list[Coverage]  # for each factor

    def grouped(self, sample: Sample, rows: np.ndarray) -> list[GroupedRows]:
        """Return some rows of the sample that the coverage was settled on, by each factor."""
        factors = [replace(c.factor, codes=c.factor.codes[rows]) for c in self.coverage]
        controls = None if sample.controls is None else sample.controls[rows]
        whose = sample.weights[rows], sample.persons[rows]
        return group_rows(factors, Strata.everyone(len(rows)), *whose, controls)

    def cut(self, quantiles: np.ndarray, others: Any = (), their_shares: Any = ()) -> float:
        """Return the chance from which rows are selected, given the quantiles of those chances.

        `others` are the chances of any people whom the quantiles do not stand for.
        """
        if self.threshold is not None:
            return self.threshold
        chances = np.append(np.quantile(quantiles, np.linspace(0, 1, _STEPS)), others)
        weights = np.append(np.full(_STEPS, (1 - np.sum(their_shares)) / _STEPS), their_shares)
        selected = find_cutoff(chances, weights, None, self.selection_rate).selects(chances)
        # Between two chances, so that rounding cannot move a block of ties across.
        return float(chances[selected].min(initial=1) + chances[~selected].max(initial=0)) / 2


def absent_groups(sample: Sample) -> list[str]:
    """Name the groups that are known from an earlier fit, and have no rows in the sample."""
    names = []
    for factor in sample.factors:
        for code in np.setdiff1d(range(len(factor.labels)), factor.codes):
            names.append(f"{factor.name} = {factor.labels[code]!r} (no rows)")
    return names


def cover(sample: Sample, reference_group: Any, min_share: float) -> list[Coverage]:
    """Settle who is compared with whom. It follows from the groups, never from the decisions."""
    groups = cast(Groups, sample.groups)
    crossed = groups.grouping.intersections
    factors = compared_factors(groups, intersections=crossed, reference_group=reference_group)
    references, found = find_references(reference_group, factors), []
    for factor in factors:
        totals = np.bincount(factor.codes + 1, sample.weights, len(factor.labels) + 1)[1:]
        shares, named = (totals / totals.sum()).round(12), references.get(factor.name)
        covered = ~left_out(totals, min_share, named)
        found.append(Coverage(factor, shares, covered & (covered.sum() > 1), named))
    if not any(coverage.covered.any() for coverage in found):
        raise ValueError(
            f"min_share={min_share} leaves no two groups to compare. The second largest group "
            f"holds {max(np.sort([0, *c.shares])[-2] for c in found):.1%} of the rows, so lower it."
        )
    return found
