"""From decisions to "meets", "fails" or "unclear", for a proof, an audit, a stratum or a period.

Which reference truly has the highest rate is unknown, so a group's ratio and both its limits are
the lowest against any of them. The lower limit then keeps its risk however many there are, and so
does the claim that all groups meet the line, which is false only if the truly lowest ratio is under
it (an intersection-union test). Not so the upper limit: any pair may bring it down by chance, so
the pairs share its risk.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor, Groups
from fairorth._stats.means import Limits
from fairorth._stats.ratios import contenders, pair_ratios
from fairorth._stats.sizes import large_enough
from fairorth._utils.messages import listing

# The share of the risk of a false "fails" that small groups get. It is set aside whether or not
# there are any, so that they change no other group's limits.
_FOR_SMALL_GROUPS = 0.1
_NEAR_PARITY = 0.9  # under a higher line, either group of a pair may fail by chance


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The arguments that a proof and an audit share: who is selected, and what is asked of that."""

    selection_rate: float | None
    threshold: float | None
    min_ratio: float
    reference_group: Any
    min_share: float
    confidence: float


@dataclass(frozen=True)
class Standard:
    """What the groups of one attribute are held to."""

    min_ratio: float
    risk: float  # that a lower limit is too high, and so that a group falsely "meets" the line
    risk_of_failing: float  # of any false "fails" in one table of this attribute
    named: int | None  # the group to compare with; without one, each is compared with the others
    excluded: np.ndarray  # marks the groups under `min_share`
    spares_small_groups: bool = True  # a proof does not: only `min_share` takes a group out of it


def standards_for(
    breakdowns: list[GroupedRows], policy: Policy, *, is_exact: bool
) -> list[Standard]:
    """Return a standard for each attribute. Limits that are not exact keep some risk in reserve."""
    references = _find_references(policy.reference_group, [rows.factor for rows in breakdowns])
    risk, found = 1 - policy.confidence, []
    for rows in breakdowns:
        named = references.get(rows.factor.name)
        shares = (rows.totals.clip(0) / max(rows.totals.sum(), 1e-300)).round(12)
        excluded = (shares < policy.min_share) & (np.arange(rows.n_groups) != named)
        risk_of_failing = risk / len(breakdowns) / (1 if is_exact else 2)
        found.append(Standard(policy.min_ratio, risk, risk_of_failing, named, excluded))
    return found


def compared_factors(groups: Groups) -> list[Factor]:
    """Return each attribute, and last their intersections, named and sorted for a report."""
    columns = groups.partition.columns
    names = {c: c if isinstance(c, str) else f"attribute {c}" for c in columns}
    if len(columns) == 1 and not isinstance(columns[0], str):
        names = {columns[0]: "attribute"}
    return [
        replace(factor, columns=[names[column] for column in factor.columns]).for_display()
        for factor in groups.factors
    ]


def _find_references(reference_group: Any, factors: list[Factor]) -> dict[Any, int]:
    """Return the code of the named group, by the name of each factor that has one.

    The named groups of all attributes together name an intersection too.
    """
    if reference_group is None:
        return {}
    codes = {f.name: {key_of(label): code for code, label in enumerate(f.labels)} for f in factors}
    if not isinstance(reference_group, Mapping):
        holders = [name for name in codes if key_of(reference_group) in codes[name]]
        if len(holders) > 1:
            raise ValueError(
                f"reference_group={reference_group!r} is a group of {listing(holders)}. Pass a "
                "dict from attribute to group."
            )
        reference_group = dict.fromkeys(holders or [""], reference_group)
    found = {}
    for name, label in reference_group.items():
        if key_of(label) not in codes.get(name, {}):
            choices = (f"{factor.name!r} has {listing(factor.labels)}" for factor in factors)
            raise ValueError(
                f"reference_group names {label!r}{f' of {name!r}' if name else ''}, which these "
                f"rows lack. Pass a group, or a dict from attribute to group: {'; '.join(choices)}."
            )
        found[name] = codes[name][key_of(label)]
    *alone, last = factors
    if len(last.columns) > 1 and all(factor.name in found for factor in alone):
        joint = key_of(" & ".join(str(factor.labels[found[factor.name]]) for factor in alone))
        if joint in codes[last.name]:
            found.setdefault(last.name, codes[last.name][joint])
    return found


@dataclass(frozen=True)
class Lineup:
    """The *entries* that get a ratio: the groups, or else each group within each stratum."""

    rows: GroupedRows  # with a group for each entry; each array below has a value for each too
    stratum: np.ndarray
    group: np.ndarray
    counted: np.ndarray  # whether it has rows, and is not under `min_share`
    small: np.ndarray
    is_reference: np.ndarray

    @classmethod
    def of(cls, rows: GroupedRows, standard: Standard, strata: np.ndarray | None = None) -> Self:
        stratum, group = np.zeros(rows.n_groups, dtype=int), np.arange(rows.n_groups)
        if strata is not None:
            rows, stratum, group = rows.apart(strata)
        counted = (rows.totals > 0) & ~standard.excluded[group]
        small, sizes = np.zeros_like(counted), rows.headcounts * counted
        if standard.spares_small_groups:
            is_second = pd.Series(-sizes).groupby(stratum).rank(method="first").to_numpy() == 2
            runner_up = np.bincount(stratum, sizes * is_second)[stratum]
            small = ~large_enough(sizes, runner_up) & (group != standard.named)
        is_reference = counted & (group == standard.named)
        if standard.named is None:  # a small group sets the bar only among others as small
            has_large = np.bincount(stratum, counted & ~small)[stratum] > 0
            is_reference = counted & ~(small & has_large)
        return cls(rows, stratum, group, counted, small, is_reference)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The (pairs, 2) numbers of each entry and each other reference of its stratum."""
        entries = np.arange(len(self.group))
        own, theirs = (
            sparse.csr_array((marks, (entries, self.stratum)))
            for marks in (self.counted, self.is_reference)
        )
        pairs = np.column_stack((own @ theirs.T).sorted_indices().nonzero()).astype(int)
        return pairs[pairs[:, 0] != pairs[:, 1]]


@dataclass(frozen=True)
class Verdict:
    """The ratio of each entry of a lineup, and what follows from it."""

    lineup: Lineup
    ratios: Limits  # NaN for an entry that was compared with nobody
    against: np.ndarray  # the entry that its ratio is taken against
    limiting: np.ndarray  # the entry against which its lower limit is lowest
    never_compared: np.ndarray  # (pairs, 2): entries that share no stratum of the controls
    words: np.ndarray
    by_stratum: "Verdict | None" = None  # with controls, in each of their strata on its own

    def withheld(self, is_doubted: np.ndarray) -> Self:
        """Do not clear the marked entries, whatever their ratios are."""
        words = np.where(is_doubted & (self.words == "meets"), "unclear", self.words)
        return replace(self, words=words)


def judge(
    rows: GroupedRows, selected: np.ndarray, standard: Standard, strata: np.ndarray | None = None
) -> Verdict:
    """Judge the groups over all `rows`, or else within each of their `strata` on its own.

    `selected` marks rows of the whole table. With controls the ratios are pooled, and a group that
    fails in one of their strata is not cleared.
    """
    lineup = Lineup.of(rows, standard, strata)
    pairs = lineup.pairs
    # A pair is measured once, whichever of its entries is the reference.
    either_way, which = np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
    comparisons = Comparisons(lineup.rows, either_way)
    ends, possible = comparisons.ends[which.ravel()], comparisons.possible[which.ravel()]
    ends = np.where(pairs[:, :1] < pairs[:, 1:], ends, ends[:, ::-1])
    risks_of_high = _risks_of_high(lineup, pairs, standard)

    rates, kept = comparisons.selection_rates(selected), np.flatnonzero(possible)
    least_risk = risks_of_high.min(initial=standard.risk)
    kept = kept[contenders(rates, ends[kept], pairs[kept, 0], standard.risk, least_risk)]
    found = pair_ratios(rates, ends[kept], standard.risk, risks_of_high[kept])
    values, against = _lowest_of_each(lineup, pairs[kept], found.values)
    low, limiting = _lowest_of_each(lineup, pairs[kept], found.low)
    ratios = Limits(values, low, _lowest_of_each(lineup, pairs[kept], found.high)[0])

    never_compared = pairs[~possible]
    ratios.low[never_compared[:, 0]] *= 0  # nothing is known of such a pair
    if not selected[rows.rows].any():
        ratios = Limits(*np.full((3, len(against)), np.nan))
    fails, meets = ratios.high < standard.min_ratio, np.nan_to_num(ratios.low) >= standard.min_ratio
    words = np.select([fails, meets], ["fails", "meets"], "unclear")
    verdict = Verdict(lineup, ratios, against, limiting, never_compared, words)
    if rows.controls is None:
        return verdict
    n_controls = rows.controls.max(initial=0) + 1
    cells = rows.controls if strata is None else strata * n_controls + rows.controls
    by_stratum = judge(replace(rows, controls=None), selected, standard, cells)
    # Each entry there is a part of one entry here, of the same group.
    wholes = by_stratum.lineup.stratum // n_controls * rows.n_groups + by_stratum.lineup.group
    failing = np.isin(
        lineup.stratum * rows.n_groups + lineup.group, wholes[by_stratum.words == "fails"]
    )
    return replace(verdict.withheld(failing), by_stratum=by_stratum)


def _risks_of_high(lineup: Lineup, pairs: np.ndarray, standard: Standard) -> np.ndarray:
    """Share the risk of a false "fails" among the pairs."""
    is_small = lineup.small[pairs[:, 0]]
    # Of two references, only the lower one can be near a line that is well under 1.
    is_mutual = lineup.is_reference[pairs].all(axis=1) & (standard.min_ratio <= _NEAR_PARITY)
    n_large, n_small = np.bincount(is_small, np.where(is_mutual, 0.5, 1), 2).clip(1)
    shares = np.where(is_small, _FOR_SMALL_GROUPS / n_small, (1 - _FOR_SMALL_GROUPS) / n_large)
    return standard.risk_of_failing * shares


def _lowest_of_each(
    lineup: Lineup, pairs: np.ndarray, figures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest figure of each entry's pairs, and the rival behind it."""
    lowest, against = np.full(len(lineup.group), np.nan), np.arange(len(lineup.group))
    # A reference that takes part has a ratio of 1 against itself.
    itself = np.flatnonzero(lineup.is_reference & np.isin(against, pairs))
    owners, rivals = np.append(pairs[:, 0], itself), np.append(pairs[:, 1], itself)
    figures = np.append(figures, np.ones(len(itself)))
    order = np.lexsort((rivals, figures, owners))
    best = order[np.unique(owners[order], return_index=True)[1]]
    lowest[owners[best]], against[owners[best]] = figures[best], rivals[best]
    return lowest, against
