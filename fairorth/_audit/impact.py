"""Impact ratios, and whether they meet the line."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit import intervals
from fairorth._audit.decisions import Decisions
from fairorth._audit.intervals import Limits, Rates
from fairorth._audit.population import Breakdown, Population, are_tiny
from fairorth._input.levels import key_of
from fairorth._messages import listing

FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Standard:
    """What the groups are held to."""

    min_ratio: float
    min_share: float
    references: dict[str, int]  # by breakdown, the group to compare with, if one was named
    confidence: float


@dataclass(frozen=True)
class Impact:
    """One breakdown's groups, each against the reference."""

    groups: Breakdown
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


def judge(groups: Breakdown, selected: np.ndarray, standard: Standard, n_tables: int) -> Impact:
    """Compare the groups' selection rates, in one of `n_tables` that share the risk of error.

    A group fails if it is clearly under the line against any group that could be the reference,
    and meets it if it is clearly over it against all. A tiny group cannot be that reference unless
    it is named. Tiny groups are tested on the half of the risk that the others' upper limits leave
    unused, so they change no other group's limit, and any false "fails" stays within the risk.
    """
    rates, named = groups.rates(selected), standard.references.get(groups.name)
    excluded = (groups.totals / groups.weights.sum()).round(12) < standard.min_share
    tiny, is_named = are_tiny(groups.sizes), np.arange(len(groups.labels)) == named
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
        "attribute": groups.name,
        "group": pd.Series(groups.labels, dtype=object),
        "rows": groups.counts,
        **impact.rates.limits(confidence).columns("selection_rate"),
        **impact.ratios.columns("impact_ratio"),
        "verdict": impact.verdicts,
    }
    if decisions.scores is not None:
        differences = _standardized_differences(groups, decisions.scores, impact.reference)
        columns["standardized_mean_difference"] = np.where(impact.excluded, np.nan, differences)
    columns |= {
        "reference": np.arange(len(groups.labels)) == impact.reference,
        "excluded": impact.excluded,
        "effective_rows": groups.sizes,
        "unknown_rows": len(groups.codes) - groups.counts.sum(),
    }
    return pd.DataFrame(columns)


def _standardized_differences(groups: Breakdown, scores: np.ndarray, reference: int) -> np.ndarray:
    """Return Cohen's d: each mean minus the reference's, in their pooled standard deviation."""
    means = groups.average(scores)
    squares = groups.sizes * groups.average((scores - groups.spread(means)) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = (squares + squares[reference]) / (groups.sizes + groups.sizes[reference] - 2)
        return np.where(np.ptp(scores) > 0, (means - means[reference]) / np.sqrt(pooled), np.nan)


def find_references(reference_group: Any, population: Population) -> dict[str, int]:
    """Locate the named groups. Those of all attributes together name an intersection too."""
    codes = {
        groups.name: {key_of(label): code for code, label in enumerate(groups.labels)}
        for groups in population.breakdowns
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
            choices = (f"{g.name!r} has {listing(g.labels)}" for g in population.breakdowns)
            raise ValueError(
                f"reference_group names {label!r}{f' of {name!r}' if name else ''}, which these "
                f"rows lack. Pass a group, or a dict from attribute to group: {'; '.join(choices)}."
            )
        found[name] = codes[name][key_of(label)]
    *alone, finest = population.breakdowns
    if alone and all(groups.name in found for groups in alone):
        members = np.logical_and.reduce([groups.codes == found[groups.name] for groups in alone])
        if members.any():
            found.setdefault(finest.name, int(finest.codes[members.argmax()]))
    return found
