"""Who is compared with whom. Fitting, measuring and auditing all start from `group_rows`.

A *factor* splits the rows into groups: an attribute, or the intersections of several. A *stratum*
is a set of rows within which groups are compared: a class of y, a period, or a value of the user's
controls. Strata are either judged one by one, or pooled into one figure.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from fairorth._data.levels import display_order
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.target import Target, positive_class
from fairorth._stats.sizes import RELIABLE_GROUP, effective_sizes, large_enough
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth._utils.settings import Settings
from fairorth.exceptions import FairnessWarning

# Of a group's variance, within strata. Below it, over nine in ten people are among their own group.
_LEFT_TO_COMPARE = 0.35


@dataclass(frozen=True)
class Strata:
    """The stratum of each row."""

    of_row: np.ndarray  # -1 for a row that is compared with nobody
    labels: list[Any]  # [None] if all rows form one stratum
    variable: str = "y"  # what the labels are values of

    @classmethod
    def everyone(cls, n_rows: int) -> Self:
        return cls(np.zeros(n_rows, dtype=int), [None])

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, of_row=self.of_row[rows])

    def group_sizes(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Count the rows of each group, in a row for each stratum."""
        shape = len(self.labels), n_groups
        cells = (self.of_row * n_groups + groups)[(self.of_row >= 0) & (groups >= 0)]
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def name(self, stratum: int, group: Any) -> str:
        """Name a group within a stratum, for a message."""
        label = self.labels[stratum]
        return repr(group) if label is None else f"{group!r} with {self.variable} = {label!r}"


@dataclass(frozen=True)
class GroupedRows:
    """Rows whose groups are compared with each other: those of one factor within one stratum."""

    factor: Factor
    stratum: int
    names: list[str]  # of all the factor's groups, for messages
    rows: np.ndarray  # their places in the table; the arrays below have a value for each
    groups: np.ndarray
    weights: np.ndarray
    persons: np.ndarray
    controls: np.ndarray | None = None  # the strata that are pooled, if there are controls

    @property
    def n_groups(self) -> int:
        return len(self.factor.labels)

    def where(self, kept: np.ndarray) -> Self:
        """Keep some of these rows, given as a mask or as positions among them."""
        return replace(
            self,
            rows=self.rows[kept],
            groups=self.groups[kept],
            weights=self.weights[kept],
            persons=self.persons[kept],
            controls=None if self.controls is None else self.controls[kept],
        )

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows in each group."""
        return np.bincount(self.groups, minlength=self.n_groups)

    @cached_property
    def totals(self) -> np.ndarray:
        """The weight of each group."""
        return np.bincount(self.groups, self.weights, self.n_groups)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The effective number of persons in each group."""
        return effective_sizes(self.groups, self.weights, self.persons, self.n_groups)

    @property
    def large(self) -> np.ndarray:
        """Mark the groups that are large enough to set a headline."""
        return large_enough(self.sizes)

    @property
    def small(self) -> np.ndarray:
        """Mark the groups that have rows, but so few that the user must be told."""
        return (self.counts > 0) & ((self.sizes < RELIABLE_GROUP) | ~self.large)

    @cached_property
    def totals_by_control(self) -> np.ndarray:
        """The (pooled strata, groups) weights."""
        if self.controls is None:
            return self.totals[None]
        shape = self.controls.max(initial=0) + 1, self.n_groups
        return sparse.coo_array((self.weights, (self.controls, self.groups)), shape).toarray()

    def pair(self, first: int, second: int) -> Self:
        """Return the rows of two groups, weighted to spread alike over the controls.

        With Mantel and Haenszel's weights, each group weighs ab / (a + b) in a stratum where they
        had the weights a and b. The plain gap or ratio of the two groups is then the pooled one.
        Strata that hold only one of the two drop out.
        """
        both = self.where((self.groups == first) | (self.groups == second))
        if both.controls is None:
            return both
        a, b = self.totals_by_control[both.controls[:, None], [first, second]].T
        weights = both.weights * np.where(both.groups == first, b, a) / (a + b)
        return replace(both, weights=weights).where(weights > 0)

    def describe(self, marked: np.ndarray) -> list[str]:
        """Name some groups with their rows, and with what those are worth if that is much less."""
        texts = []
        for group in filter(marked.item, display_order(self.factor.labels)):
            n_rows, size = int(self.counts[group]), self.sizes[group]
            amount = "1 row" if n_rows == 1 else f"{n_rows:,} rows"
            if size < 0.9 * n_rows:
                amount += f", worth {size:,.0f}"
            texts.append(f"{self.names[group]} ({amount})")
        return texts


def group_rows(
    factors: list[Factor],
    strata: Strata,
    weights: np.ndarray,
    persons: np.ndarray,
    controls: np.ndarray | None = None,
) -> list[GroupedRows]:
    """Return the rows of each factor within each of the `strata`, pooling those of `controls`.

    A row whose group is unknown is left out of that factor.
    """
    order = np.argsort(strata.of_row, kind="stable")
    starts = strata.of_row[order].searchsorted(np.arange(len(strata.labels)))
    found = []
    for factor in factors:
        prefix = f"{factor.name} = " if len(factors) > 1 and len(factor.columns) == 1 else ""
        for stratum, members in enumerate(np.split(order, starts)[1:]):
            rows = members[factor.codes[members] >= 0]
            names = [prefix + strata.name(stratum, label) for label in factor.labels]
            whose = factor.codes[rows], weights[rows], persons[rows]
            pooled = None if controls is None else controls[rows]
            found.append(GroupedRows(factor, stratum, names, rows, *whose, pooled))
    return found


def note_of_revealing_controls(compared: list[GroupedRows], controls: str) -> None:
    """Warn if the `controls` all but determine a group, so that a bias can hide behind them."""
    for grouped in compared:
        totals = grouped.totals_by_control
        filled = totals.sum(axis=1) > 0
        if grouped.controls is None or grouped.large.sum() < 2:
            continue
        # The variance of belonging to each group, within the strata and over all rows.
        n_rows = np.bincount(grouped.controls)[filled]
        shares = totals[filled] / totals[filled].sum(axis=1, keepdims=True)
        within = n_rows @ (shares * (1 - shares)) / max(np.sum(n_rows - 1), 1)
        overall = n_rows @ shares / n_rows.sum()
        revealed = grouped.large & (within < _LEFT_TO_COMPARE * overall * (1 - overall))
        if revealed.any():
            note(
                f"The controls ({controls}) all but determine the group "
                f"{listing(compress(grouped.names, revealed), quote=False)}. Few people are then "
                "compared, and a bias that acts through the controls stays hidden, as it does "
                "behind a neighbourhood. Control only for what may rightly decide the outcome.",
                FairnessWarning,
            )
            return


def stratify(constraint: str, n_rows: int, target: Target | None, pos_label: Any) -> Strata:
    """Return a constraint's strata: all rows as one, each class, or only the positive class."""
    if constraint == "demographic_parity":
        return Strata.everyone(n_rows)
    if target is None:
        raise ValueError(f"constraint={constraint!r} compares groups within classes. Pass y.")
    if target.labels is None:
        raise ValueError(
            f"constraint={constraint!r} needs classes, but y was read as continuous. Use "
            'constraint="demographic_parity", or target_type="multiclass" if y holds classes.'
        )
    target.require_variation()
    if constraint == "equalized_odds":
        return Strata(target.values, target.labels)
    positive = positive_class(target.labels, pos_label)
    return Strata(np.where(target.values == positive, 0, -1), [target.labels[positive]])


def strata_of(sample: Sample, settings: Settings) -> Strata:
    if len(sample.targets) > 1 and settings.constraint != "demographic_parity":
        raise ValueError(
            f"constraint={settings.constraint!r} compares groups within the classes of one target, "
            f'but y has {len(sample.targets)} columns. Pass one, or use "demographic_parity".'
        )
    target = sample.targets[0] if sample.targets else None
    return stratify(settings.constraint, len(sample), target, settings.pos_label)
