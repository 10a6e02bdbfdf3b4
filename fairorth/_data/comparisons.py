"""Who is compared with whom. Fitting, measuring, proving and auditing all start here.

A *factor* splits the rows into groups: an attribute, or the intersections of several. A *stratum*
is a set of rows within which groups are compared: a class of y, a period, or a value of the user's
controls. Strata are either judged one by one, or pooled into one figure.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairorth._data.levels import combine, display_order, refuse_missing
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.target import Target, favourable_classes
from fairorth._stats.pooling import pooled_rates, spread_alike
from fairorth._stats.ratios import SelectionRates
from fairorth._stats.sizes import Grouped, large_enough
from fairorth._utils.messages import listing, note
from fairorth._utils.parameters import Settings
from fairorth.exceptions import FairnessWarning

# Of a group's variance, within strata. Below it, over nine in ten people are among their own group.
_LEFT_TO_COMPARE = 0.35
_BLOCK = 1_000_000  # rows that are held at once, where each pair has its own copy of them


@dataclass(frozen=True, kw_only=True)
class GroupedRows(Grouped):
    """Rows whose groups are compared with each other: those of one factor within one stratum."""

    factor: Factor
    stratum: int
    names: list[str]  # of all the factor's groups, for messages

    @property
    def headcounts(self) -> np.ndarray:
        """The sizes by which a group counts as small."""
        return self.sizes

    def selection_rates(self, selected: np.ndarray) -> SelectionRates:
        """Return each group's rate, given which rows of the whole table are `selected`."""
        return SelectionRates.of(self, selected[self.rows])

    def apart(self, strata: np.ndarray) -> tuple[Self, np.ndarray, np.ndarray]:
        """Make each group within each of some `strata`, given for these rows, a group of its own.

        Also return the stratum and the group from which each of those stems.
        """
        cells, groups = np.unique(strata * self.n_groups + self.groups, return_inverse=True)
        persons = combine([self.persons, strata], len(strata))
        stratum, group = np.divmod(cells, self.n_groups)
        rows = replace(self, groups=groups, n_groups=len(cells), persons=persons)
        factor = replace(self.factor, labels=[self.factor.labels[code] for code in group])
        return replace(rows, factor=factor, names=[self.names[c] for c in group]), stratum, group

    def tallied(self, values: np.ndarray) -> Self:
        """Count once the independent rows that are alike, also in `values` of the whole table."""
        if (np.diff(self.persons) <= 0).any():
            return self
        traits = [self.groups, values[self.rows], self.weights / self.repeats, self.controls]
        kinds = combine([trait for trait in traits if trait is not None], len(self.rows))
        first = self.where(pd.Series(kinds).drop_duplicates().index.to_numpy())
        weights, repeats = np.bincount(kinds, self.weights), np.bincount(kinds, self.repeats)
        return replace(first, weights=weights, repeats=repeats)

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


@dataclass(frozen=True)
class Comparisons:
    """Pairs of groups. Each has two *sides*, whose plain rates are the ones to compare.

    Without controls a side is just a group. With controls, the two groups of a pair are weighted
    to spread alike over the strata that hold both, so each pair has two sides of its own.
    """

    rows: GroupedRows
    pairs: np.ndarray  # (pairs, 2)

    @classmethod
    def among(cls, rows: GroupedRows, groups: np.ndarray | None = None) -> Self:
        """Pair each two of some groups, by default of those that have rows."""
        groups = np.flatnonzero(rows.counts) if groups is None else groups
        return cls(rows, groups[np.column_stack(np.triu_indices(len(groups), 1))])

    @property
    def ends(self) -> np.ndarray:
        """The (pairs, 2) numbers of the sides."""
        is_pooled = self.rows.controls is not None
        return np.arange(self.pairs.size).reshape(-1, 2) if is_pooled else self.pairs

    @cached_property
    def stacked(self) -> GroupedRows:
        """The rows of one pair after another, as `pooling` takes them."""
        rows, n_rows = self.rows, len(self.rows.rows)
        marks = np.ones(n_rows, dtype=bool), (rows.groups, np.arange(n_rows))
        members = sparse.csr_array(marks, (rows.n_groups, n_rows))[self.pairs.ravel()]
        at, sides = members.indices, np.arange(self.pairs.size).repeat(np.diff(members.indptr))
        strata = np.zeros(len(at), dtype=int) if rows.controls is None else rows.controls[at]
        meets_the_other = rows.totals_by_control[strata, self.pairs.ravel()[sides ^ 1]] > 0
        own, sides = rows.where(at[meets_the_other]), sides[meets_the_other]
        persons, strata = (
            pd.factorize(codes * len(self.pairs) + sides // 2)[0]
            for codes in (own.persons, strata[meets_the_other])
        )
        return replace(
            own, groups=sides, n_groups=self.pairs.size, persons=persons, controls=strata
        )

    @cached_property
    def sides(self) -> GroupedRows:
        return self.rows if self.rows.controls is None else spread_alike(self.stacked)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """W, with each table row's share of each side: `W @ selected` are the sides' rates."""
        sides = self.sides
        entries = sides.weights / sides.totals[sides.groups], (sides.groups, sides.rows)
        return sparse.csr_array(entries, (sides.n_groups, len(sides.factor.codes)))

    @property
    def possible(self) -> np.ndarray:
        """Mark the pairs whose groups both have rows in some stratum."""
        present = sparse.csr_array(self.rows.totals_by_control.T > 0)
        return (present[self.pairs[:, 0]] * present[self.pairs[:, 1]]).sum(axis=1) > 0

    @property
    def large(self) -> np.ndarray:
        """Mark the pairs that are large enough; with controls, by the strata that they share."""
        if self.rows.controls is None:
            return self.rows.large[self.pairs].all(axis=1)
        sizes = self.sides.sizes[self.ends].min(axis=1)
        return large_enough(sizes, sizes.max(initial=0))

    def rates(self, values: np.ndarray) -> np.ndarray:
        """Return the (pairs, 2) means of a value for each table row; NaN if there are none."""
        return np.where(self.sides.totals > 0, self.matrix @ values, np.nan)[self.ends]

    def selection_rates(self, selected: np.ndarray) -> SelectionRates:
        """Return each side's rate, with how far it can be trusted."""
        if self.rows.controls is None:
            return self.rows.selection_rates(selected)

        def of_block(block: Comparisons) -> dict[str, np.ndarray]:
            return vars(pooled_rates(block.stacked, selected[block.stacked.rows]))

        return SelectionRates(**replace(self, rows=self.rows.tallied(selected)).in_blocks(of_block))

    def in_blocks(self, compute: Callable[[Self], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Compute some arrays for a few pairs at a time, so that memory stays bounded."""
        n_rows = np.bincount(self.rows.groups, minlength=self.rows.n_groups)[self.pairs].sum(axis=1)
        starts = np.flatnonzero(np.diff(n_rows.cumsum() // _BLOCK)) + 1
        blocks = [compute(replace(self, pairs=own)) for own in np.split(self.pairs, starts)]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def parts(self) -> Iterator[tuple[GroupedRows, np.ndarray, np.ndarray]]:
        """Yield rows in which plain gaps are the right ones, their pairs, and which are large.

        Without controls, that is all rows at once. With controls, it is one pair after another.
        """
        if self.rows.controls is None:
            yield self.rows, self.pairs, self.large
            return
        sides, large = self.sides, self.large
        bounds = sides.groups.searchsorted(2 * np.arange(len(self.pairs) + 1))
        for at, pair in enumerate(self.pairs):
            own = sides.where(np.arange(bounds[at], bounds[at + 1]))
            own = own.where(own.rows.argsort())
            weights = own.weights * len(own.rows) / own.weights.sum().clip(1e-300)
            groups, n_groups = pair[own.groups % 2], self.rows.n_groups
            part = replace(own, groups=groups, n_groups=n_groups, weights=weights)
            yield part, pair[None], large[[at]]


def group_rows(
    sample: Sample, strata: Factor | None = None, factors: list[Factor] | None = None
) -> list[GroupedRows]:
    """Return the rows of each factor within each of the `strata`, pooling those of the controls.

    By default the factors are the sample's, and all rows form one stratum. A row whose group is
    unknown is left out of that factor.
    """
    strata = strata or Factor.everyone(len(sample))
    factors = sample.factors if factors is None else factors
    order = np.argsort(strata.codes, kind="stable")
    starts = strata.codes[order].searchsorted(np.arange(len(strata.labels)))
    found = []
    for factor in factors:
        prefix = f"{factor.name} = " if len(factors) > 1 and len(factor.columns) == 1 else ""
        for stratum, members in enumerate(np.split(order, starts)[1:]):
            rows, within = members[factor.codes[members] >= 0], strata.labels[stratum]
            suffix = "" if within is None else f" with {strata.name} = {within!r}"
            grouped = GroupedRows(
                factor=factor,
                stratum=stratum,
                names=[f"{prefix}{label!r}{suffix}" for label in factor.labels],
                n_groups=len(factor.labels),
                rows=rows,
                groups=factor.codes[rows],
                weights=sample.weights[rows],
                persons=sample.persons[rows],
                repeats=sample.counts[rows],
                controls=sample.controls.codes[rows] if sample.controls else None,
            )
            found.append(grouped)
    return found


def everyone(sample: Sample) -> GroupedRows:
    """Return all rows as one group."""
    return group_rows(sample, factors=[Factor.everyone(len(sample))])[0]


def note_of_revealing_controls(sample: Sample) -> None:
    """Warn if the controls all but determine a group, so that a bias can hide behind them."""
    if sample.strata is None:
        return
    for grouped in group_rows(sample):
        if grouped.controls is None or grouped.large.sum() < 2:
            continue
        totals = grouped.totals_by_control
        filled = totals.sum(axis=1) > 0
        # The variance of belonging to each group, within the strata and over all rows.
        n_rows = np.bincount(grouped.controls, grouped.repeats)[filled]
        shares = totals[filled] / totals[filled].sum(axis=1, keepdims=True)
        within = n_rows @ (shares * (1 - shares)) / max(np.sum(n_rows - 1), 1)
        overall = n_rows @ shares / n_rows.sum()
        revealed = grouped.large & (within < _LEFT_TO_COMPARE * overall * (1 - overall))
        if revealed.any():
            note(
                f"The controls ({sample.strata.name}) all but determine the group "
                f"{listing(compress(grouped.names, revealed), quote=False)}. Few people are then "
                "compared, and a bias that acts through the controls stays hidden, as it does "
                "behind a neighbourhood. Control only for what may rightly decide the outcome.",
                FairnessWarning,
            )
            return


def stratify(constraint: str, n_rows: int, target: Target | None, pos_label: Any) -> Factor:
    """Return a constraint's strata: all rows as one, each class, or only the positive class."""
    if constraint == "demographic_parity":
        return Factor.everyone(n_rows)
    if target is None:
        raise ValueError(f"constraint={constraint!r} compares groups within classes. Pass y.")
    if target.labels is None:
        raise ValueError(
            f"constraint={constraint!r} needs classes, but y was read as continuous. Use "
            'constraint="demographic_parity", or target_type="multiclass" if y holds classes.'
        )
    refuse_missing(
        ~target.known,
        f"constraint={constraint!r} compares people with the same outcome, but y is missing in",
        "Nobody knows whom those rows are to be compared with, and the rest may not stand for "
        'them. Use constraint="demographic_parity", which needs no outcome.',
    )
    target.require_variation()
    # Where no class is the favourable one, the opportunity is to be recognised as one's own.
    if constraint == "equalized_odds" or (pos_label is None and len(target.labels) > 2):
        return Factor(["y"], target.values, target.labels)
    favourable = favourable_classes(target.labels, pos_label)
    return Factor(["y"], np.where(target.among(favourable), 0, -1), favourable)


def strata_of(sample: Sample, settings: Settings) -> Factor:
    if len(sample.targets) > 1 and settings.constraint != "demographic_parity":
        raise ValueError(
            f"constraint={settings.constraint!r} compares groups within the classes of one target, "
            f'but y has {len(sample.targets)} columns. Pass one, or use "demographic_parity".'
        )
    target = sample.targets[0] if sample.targets else None
    return stratify(settings.constraint, len(sample), target, settings.pos_label)


def supported_axes(sample: Sample, *, sampled: bool) -> int:
    """Count the axes of a code that the smallest of the large groups has the rows to balance.

    Under a sample's noise each axis parts the rows into 2.2 times as many kinds, and a certificate
    needs about 7 persons of each kind. A mean is only probed, which finds as little in 3 more axes.
    """
    sizes = [own.sizes[own.large].min(initial=np.inf) for own in group_rows(sample)]
    n_kinds = min(*sizes, sample.effective_size, np.inf) / 7
    return max(int(np.log(n_kinds) / np.log(2.2)), 2) + (0 if sampled else 3)
