"""Impact ratios, and whether they meet the line: overall, period by period, and within strata."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.estimated import SharedRows
from fairorth._audit.predictions import Decisions
from fairorth._data.comparisons import GroupedRows, Strata
from fairorth._data.decisions import ratios_among
from fairorth._data.levels import combine, display_order
from fairorth._stats import pooling
from fairorth._stats.means import (
    Limits,
    Means,
    averages,
    n_pairs,
    rates_of,
    standardized_differences,
)
from fairorth._stats.ratios import SelectionRates, impact_ratios, pair_ratios
from fairorth._stats.sizes import MIN_GROUP, RELIABLE_GROUP, large_enough

# The share of the risk of a false "fails" that small groups get. It is set aside whether or not
# there are any, so that they change no other group's limits.
_FOR_SMALL_GROUPS = 0.1
_WITHIN_CONTROLS = ("overall_ratio", "explained_share", "shortfall", "p_value", "agreement_p_value")


@dataclass(frozen=True)
class Standard:
    """What the groups of one attribute are held to."""

    min_ratio: float
    confidence: float
    risk_of_failing: float  # of any false "fails" in this attribute's table
    named: int | None  # the group to compare with
    excluded: np.ndarray  # the groups under `min_share`

    def shared_by(self, n_tables: int) -> "Standard":
        return replace(self, risk_of_failing=self.risk_of_failing / n_tables)


def too_small(sizes: np.ndarray) -> np.ndarray:
    """Mark the groups that may not set the bar: those neither reliable nor large enough."""
    return (sizes < RELIABLE_GROUP) & ~large_enough(sizes)


def small_among(groups: GroupedRows, counted: np.ndarray) -> np.ndarray:
    """Mark the small groups. Few labels widen a group's limits, but do not make it small."""
    has_labels = isinstance(groups, SharedRows) and groups.is_corrected
    return too_small((groups.counts if has_labels else groups.sizes) * counted)


def impact_table(groups: GroupedRows, decisions: Decisions, standard: Standard) -> pd.DataFrame:
    """Compare each group's selection rate with the highest, or with that of the named group.

    A small group can fail on its own evidence, but no other group is held to its rate.
    """
    selected, codes = decisions.selected[groups.rows], np.arange(groups.n_groups)
    counted = (groups.totals > 0) & ~standard.excluded
    small = small_among(groups, counted) & (codes != standard.named)
    if standard.named is None:
        references = counted & ~small if (counted & ~small).any() else counted
        n_comparisons = n_pairs(references.sum())
    else:
        references, n_comparisons = codes == standard.named, np.sum(counted & ~small) - 1
    of_small = _FOR_SMALL_GROUPS / max(np.sum(counted & small) * references.sum(), 1)
    of_others = (1 - _FOR_SMALL_GROUPS) / max(n_comparisons, 1)
    risks_of_high = standard.risk_of_failing * np.where(small, of_small, of_others)
    rates, risk = rates_of(groups, selected), 1 - standard.confidence
    if isinstance(groups, SharedRows):  # approximate, so half the risk is kept in reserve
        tosses = SelectionRates.of_counts(rates.values * rates.trials, rates.trials)
        found = impact_ratios(tosses, references, risk / 2, risks_of_high)
    else:
        found = ratios_among(groups, decisions.selected, references, risk, risks_of_high)
    ratios, against = Limits(*np.where(counted & selected.any(), found[:3], np.nan)), found.against

    reference = int(np.bincount(against, ~np.isnan(ratios.values)).argmax())
    if standard.named is not None:
        reference = standard.named
    if groups.controls is None:  # or groups that tie would each be their own reference
        against = np.full_like(against, reference)
    labels = pd.Series(groups.factor.labels, dtype=object)
    refusals = np.where(counted, 1 - rates.values, np.nan)
    most_refused = np.max(refusals[counted & ~small], initial=0)
    columns = {
        "attribute": groups.factor.name,
        "group": labels,
        "rows": groups.counts,
        **rates.limits(standard.confidence).columns("selection_rate"),
        **ratios.columns("impact_ratio"),
        "verdict": _verdicts(ratios, standard.min_ratio),
    }
    if decisions.merits is not None:
        differences = standardized_differences(groups, decisions.merits[groups.rows], against)
        columns["standardized_mean_difference"] = np.where(counted, differences, np.nan)
    columns |= {
        "reference": codes == reference,
        "excluded": standard.excluded,
        "effective_rows": groups.sizes,
        "unknown_rows": np.sum(groups.factor.codes < 0),
        "small": small,
        "against": labels[against].to_numpy(),
        "reverse_ratio": refusals / most_refused if most_refused else np.nan,
    }
    table = pd.DataFrame(columns)
    if groups.controls is None:
        return table
    highest = int(np.where(references, np.nan_to_num(rates.values), -1).argmax())
    pooled = _within_controls(groups, decisions, against, highest, standard.confidence)
    return table.join(pooled[counted])


def _verdicts(ratios: Limits, line: float) -> np.ndarray:
    return np.select([ratios.high < line, ratios.low >= line], ["fails", "meets"], "unclear")


def _within_controls(
    groups: GroupedRows, decisions: Decisions, against: np.ndarray, highest: int, confidence: float
) -> pd.DataFrame:
    """Say what the controls change. `highest` is the group that is the reference without them."""
    selected, records = decisions.selected, []
    overall = averages(groups, selected[groups.rows])
    for group, rival in enumerate(against):
        record = dict.fromkeys(_WITHIN_CONTROLS, np.nan)
        if overall[highest]:
            record["overall_ratio"] = overall[group] / overall[highest]
        gap = overall[highest] - overall[group]
        if gap > 0:
            pair = groups.pair(group, highest)
            rates = averages(pair, selected[pair.rows])
            record["explained_share"] = 1 - (rates[highest] - rates[group]) / gap
        pair = groups.pair(group, rival)
        record["compared_rows"] = pair.counts[group]
        if group != rival and len(pair.rows):
            rates = averages(pair, selected[pair.rows])
            record["shortfall"] = pair.totals[group] * (rates[rival] - rates[group])
            tables = pooling.stratified_tables(*_two(groups, selected, group, rival))
            record["p_value"] = pooling.chance_of_no_gap(tables)
            record["agreement_p_value"] = pooling.chance_of_agreement(tables)
        records.append(record)
    table = pd.DataFrame(records)
    if decisions.scores is None:
        return table
    unpooled = replace(groups, controls=np.zeros_like(groups.groups))
    for name, rows in [("mean_difference", unpooled), ("adjusted_mean_difference", groups)]:
        found = np.full((groups.n_groups, 2), np.nan)
        for group in np.flatnonzero(groups.counts).tolist():
            found[group] = pooling.mean_difference(*_two(rows, decisions.scores, group, highest))
        found[highest] = 0
        sizes = np.minimum(groups.sizes, groups.sizes[highest])
        differences = Means(found[:, 0], found[:, 1], sizes).limits(confidence)
        table = table.assign(**differences.columns(name))
    return table


def _two(groups: GroupedRows, values: np.ndarray, first: int, second: int) -> tuple[Any, ...]:
    """Return the arrays that `pooling` takes."""
    both = groups.where(np.isin(groups.groups, (first, second)))
    return values[both.rows], both.groups == first, both.weights, both.persons, both.controls


def stratum_table(
    groups: GroupedRows, strata: Strata, decisions: Decisions, standard: Standard
) -> pd.DataFrame:
    """Compare each group with the best other one of its stratum, in all strata at once."""
    of_row = strata.of_row[groups.rows]
    cells, cell_of_row = np.unique(of_row * groups.n_groups + groups.groups, return_inverse=True)
    stratum, group = np.divmod(cells, groups.n_groups)
    factor = replace(groups.factor, labels=cells.tolist())
    persons = combine([groups.persons, of_row], len(of_row))
    rows = replace(groups, factor=factor, groups=cell_of_row, persons=persons)
    selected = decisions.selected[rows.rows]
    rates = SelectionRates.of_rows(selected, rows.groups, len(cells), rows.weights, persons)

    excluded, small = standard.excluded[group], rows.sizes < MIN_GROUP
    may_lead = ~excluded if standard.named is None else group == standard.named
    ranked = np.lexsort((-rates.values, small, ~may_lead, stratum))
    starts = stratum.searchsorted(stratum)
    leaders, seconds = ranked[starts], ranked[(starts + 1).clip(max=len(cells) - 1)]
    is_leader = (leaders == np.arange(len(cells))) & may_lead
    rivals = np.where(is_leader, seconds, leaders)
    has_rival = (stratum[rivals] == stratum) & (rivals != np.arange(len(cells))) & may_lead[rivals]
    compared = np.flatnonzero(has_rival & ~excluded)
    n_groups = np.bincount(stratum, ~excluded)
    n_comparisons = np.sum(n_pairs(n_groups) if standard.named is None else (n_groups - 1).clip(0))
    risks = 1 - standard.confidence, standard.risk_of_failing / max(n_comparisons, 1)
    limits = np.full((3, len(cells)), np.nan)
    limits[:, compared] = pair_ratios(rates, compared, rivals[compared], *risks)[:3]
    leads_others = is_leader & (n_groups[stratum] > 1)
    limits[0, leads_others] = limits[2, leads_others] = 1
    limits[1, leads_others] = np.fmin(limits[1, leads_others], 1)
    if standard.named is None:  # no rate is above the highest
        limits[2] = np.minimum(limits[2], np.fmax(limits[0], 1))

    ratios = Limits(*limits)
    columns = {
        "stratum": pd.Series(strata.labels, dtype=object)[stratum].to_numpy(),
        "attribute": groups.factor.name,
        "group": pd.Series(groups.factor.labels, dtype=object)[group].to_numpy(),
        "rows": rows.counts,
        **rates_of(rows, selected).limits(standard.confidence).columns("selection_rate"),
        **ratios.columns("impact_ratio"),
        "verdict": _verdicts(ratios, standard.min_ratio),
        "reference": is_leader,
        "excluded": excluded,
        "effective_rows": rows.sizes,
        "small": small,
        "alone": np.bincount(stratum)[stratum] == 1,
    }
    if decisions.scores is not None:
        columns["mean_score"] = averages(rows, decisions.scores[rows.rows])
    places = np.argsort(display_order(strata.labels))[stratum]
    return pd.DataFrame(columns).iloc[np.argsort(places, kind="stable")]
