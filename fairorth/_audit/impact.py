"""Impact ratios, and whether they meet the line."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.audited import Audited, are_tiny
from fairorth._audit.predictions import (
    Decisions,
)
from fairorth._grouped import GroupedRows
from fairorth._input.levels import key_of
from fairorth._messages import listing
from fairorth._stats import intervals
from fairorth._stats.intervals import Limits, Rates
from fairorth._stats.means import (
    rates_of,
    standardized_differences,
)

FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Standard:
    """What the groups are held to."""

    min_ratio: float
    min_share: float
    references: dict[str, int]  # by breakdown, the group to compare with, if one was named
    confidence: float
    weight: float  # of all rows, with or without a group


@dataclass(frozen=True)
class Impact:
    """One breakdown's groups, each against the reference."""

    groups: GroupedRows
    rates: Rates
    excluded: np.ndarray
    tiny: np.ndarray
    reference: int  # the named group, or the one with the highest rate
    yardstick: int  # the same, passing over tiny groups
    ratios: Limits  # against the reference
    firm_ratios: Limits  # against the yardstick
    verdicts: np.ndarray

    def against_the_yardstick(self, line: float) -> "Impact":
        ratios = self.firm_ratios
        verdicts = verdicts_on(ratios, line)
        return replace(self, reference=self.yardstick, ratios=ratios, verdicts=verdicts)


def judge(groups: GroupedRows, selected: np.ndarray, standard: Standard, n_tables: int) -> Impact:
    """Compare the groups' selection rates, in one of `n_tables` that share the risk of error.

    A group fails if it is clearly under the line against any group that could be the reference,
    and meets it if it is clearly over it against all. A tiny group cannot be that reference unless
    it is named. Tiny groups are tested on the half of the risk that the others' upper limits leave
    unused, so they change no other group's limit, and any false "fails" stays within the risk.
    """
    rates, named = (
        rates_of(groups, selected[groups.rows]),
        standard.references.get(groups.factor.name),
    )
    excluded = (groups.totals / standard.weight).round(12) < standard.min_share
    tiny, is_named = are_tiny(groups.sizes), np.arange(len(groups.factor.labels)) == named
    excluded, tiny = excluded & ~is_named, tiny & ~is_named
    counted = (groups.counts > 0) & ~excluded
    large = counted & ~tiny
    if named is None:
        against, n_large = large, intervals.n_pairs(large.sum())
    else:
        against, n_large = is_named, large.sum() - 1
    reference, yardstick = (
        int(np.where(among, rates.values, -1).argmax()) if named is None else named
        for among in (counted, large)
    )
    n_tiny = (counted & tiny).sum() * against.sum()
    levels = (
        intervals.shared(standard.confidence, n_tables * max(n, 1)) for n in (n_tiny, n_large)
    )
    of_tiny, of_large = (intervals.ratios(rates.exact_limits(level)) for level in levels)
    pairs = np.where(tiny[:, None], of_tiny, of_large)
    pairs[:, ~counted] = np.nan
    firm = Limits(*np.fmin.reduce(pairs[:, :, against], axis=2, initial=np.nan))
    values = pairs[0, :, reference]
    # Where a tiny group has the highest rate, the interval stretches to the ratio against it.
    high = np.minimum(firm.high, 1 if named is None else np.inf)
    ratios = Limits(values, np.minimum(firm.low, values), np.maximum(high, values))
    verdicts = verdicts_on(ratios, standard.min_ratio)
    return Impact(groups, rates, excluded, tiny, reference, yardstick, ratios, firm, verdicts)


def verdicts_on(ratios: Limits, line: float) -> np.ndarray:
    return np.select([ratios.high < line, ratios.low >= line], ["fails", "meets"], "unclear")


def impact_table(impact: Impact, decisions: Decisions, confidence: float) -> pd.DataFrame:
    groups = impact.groups
    columns = {
        "attribute": groups.factor.name,
        "group": pd.Series(groups.factor.labels, dtype=object),
        "rows": groups.counts,
        **impact.rates.limits(confidence).columns("selection_rate"),
        **impact.ratios.columns("impact_ratio"),
        "verdict": impact.verdicts,
    }
    if decisions.scores is not None:
        differences = standardized_differences(
            groups, decisions.scores[groups.rows], impact.reference
        )
        columns["standardized_mean_difference"] = np.where(impact.excluded, np.nan, differences)
    columns |= {
        "reference": np.arange(len(groups.factor.labels)) == impact.reference,
        "excluded": impact.excluded,
        "effective_rows": groups.sizes,
        "unknown_rows": len(groups.factor.codes) - groups.counts.sum(),
    }
    return pd.DataFrame(columns)


def find_references(reference_group: Any, audited: Audited) -> dict[str, int]:
    """Locate the named groups. Those of all attributes together name an intersection too."""
    codes = {
        groups.factor.name: {key_of(label): code for code, label in enumerate(groups.factor.labels)}
        for groups in audited.breakdowns
    }
    if reference_group is None:
        return {}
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
            choices = (
                f"{g.factor.name!r} has {listing(g.factor.labels)}" for g in audited.breakdowns
            )
            raise ValueError(
                f"reference_group names {label!r}{f' of {name!r}' if name else ''}, which these "
                f"rows lack. Pass a group, or a dict from attribute to group: {'; '.join(choices)}."
            )
        found[name] = codes[name][key_of(label)]
    *alone, finest = audited.breakdowns
    if alone and all(groups.factor.name in found for groups in alone):
        members = np.logical_and.reduce(
            [groups.factor.codes == found[groups.factor.name] for groups in alone]
        )
        if members.any():
            found.setdefault(finest.factor.name, int(finest.factor.codes[members.argmax()]))
    return found
