"""Verdicts as tables of impact ratios: overall, period by period, and stratum by stratum."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.estimated import SharedRows
from fairorth._audit.predictions import Decisions
from fairorth._data.comparisons import Comparisons
from fairorth._data.levels import display_order
from fairorth._data.partition import Factor
from fairorth._data.standard import Standard
from fairorth._data.verdict import Lineup, Verdict
from fairorth._stats import pooling
from fairorth._stats.means import Means, averages, rates_of, standardized_differences


def impact_table(verdict: Verdict, decisions: Decisions, standard: Standard) -> pd.DataFrame:
    """Return a row for each entry of a verdict."""
    lineup, rows, confidence = verdict.lineup, verdict.lineup.rows, 1 - standard.risk
    rates, counted = rates_of(rows, decisions.selected[rows.rows]), lineup.counted
    votes = np.bincount(verdict.against, ~np.isnan(verdict.ratios.values), rows.n_groups)
    leaders = _best_in_stratum(lineup, votes + lineup.is_reference / 2)
    # Without controls, groups that tie would each be their own reference.
    against = leaders if rows.controls is None else verdict.against
    is_reference = leaders == np.arange(rows.n_groups)
    if standard.named is not None:
        is_reference = lineup.group == standard.named
    labels = pd.Series(rows.factor.labels, dtype=object)
    refusals = np.where(counted, 1 - rates.values, np.nan)
    most_refused = refusals[_best_in_stratum(lineup, np.where(lineup.small, np.nan, refusals))]
    columns = {
        "attribute": rows.factor.name,
        "group": labels,
        "rows": rows.counts,
        **rates.limits(confidence).columns("selection_rate"),
        **verdict.ratios.columns("impact_ratio"),
        "verdict": verdict.words,
    }
    if decisions.scores is not None and decisions.merits is not None:
        differences = standardized_differences(rows, decisions.merits[rows.rows], against)
        columns["standardized_mean_difference"] = np.where(counted, differences, np.nan)
        columns["mean_score"] = averages(rows, decisions.scores[rows.rows])
    columns |= {
        "reference": is_reference,
        "excluded": standard.excluded[lineup.group],
        "effective_rows": rows.sizes,
        "small": lineup.small,
        "against": labels[against].to_numpy(),
        "reverse_ratio": refusals / np.where(most_refused > 0, most_refused, np.nan),
    }
    if isinstance(rows, SharedRows):
        columns["labelled_rows"] = rows.n_labelled
    table = pd.DataFrame(columns)
    if rows.controls is None:
        return table
    return table.join(_within_controls(lineup, against, decisions, confidence)[counted])


def stratum_table(
    verdict: Verdict, strata: Factor, decisions: Decisions, standard: Standard
) -> pd.DataFrame:
    stratum = verdict.lineup.stratum
    table = impact_table(verdict, decisions, standard)
    table.insert(0, "stratum", pd.Series(strata.labels, dtype=object)[stratum].to_numpy())
    table["alone"] = np.bincount(stratum)[stratum] == 1
    places = np.argsort(display_order(strata.labels))[stratum]
    return table.iloc[np.argsort(places, kind="stable")]


def _best_in_stratum(lineup: Lineup, values: np.ndarray) -> np.ndarray:
    """Return, for each entry, the entry of its stratum that has the highest value."""
    order = np.lexsort((-values, lineup.stratum))
    return order[lineup.stratum.searchsorted(lineup.stratum)]


def _within_controls(
    lineup: Lineup, against: np.ndarray, decisions: Decisions, confidence: float
) -> pd.DataFrame:
    """Say what the controls change, beside the group that is the reference without them."""
    rows, selected, entries = lineup.rows, decisions.selected, np.arange(len(against))
    overall = averages(rows, selected[rows.rows])
    highest = _best_in_stratum(lineup, np.where(lineup.is_reference, overall, np.nan))
    with_highest, with_rival = (np.column_stack([entries, own]) for own in (highest, against))

    def tests(block: Comparisons) -> list[np.ndarray]:
        pairs, own = block.stacked, selected[block.stacked.rows]
        return [
            np.diff(block.rates(selected))[:, 0],
            block.sides.totals[::2],
            pairs.counts[::2],
            pooling.chances_of_no_gap(pairs, own),
            pooling.chances_of_agreement(pairs, own),
        ]

    def gaps(block: Comparisons) -> list[np.ndarray]:
        return [np.diff(block.rates(selected))[:, 0]]

    tallied = rows.tallied(selected)
    gap, weight, n_compared, *chances = Comparisons(tallied, with_rival).in_blocks(tests)
    [pooled_gap] = Comparisons(tallied, with_highest).in_blocks(gaps)
    overall_gap, is_other = overall[highest] - overall, np.where(against == entries, np.nan, 1)
    columns: dict[str, Any] = {
        "overall_ratio": overall / np.where(overall[highest] > 0, overall[highest], np.nan),
        "explained_share": 1 - pooled_gap / np.where(overall_gap > 0, overall_gap, np.nan),
        "shortfall": is_other * weight * gap,
        "p_value": is_other * chances[0],
        "agreement_p_value": is_other * chances[1],
        "compared_rows": n_compared.astype(int),
    }
    if decisions.scores is None:
        return pd.DataFrame(columns)
    scores, sizes = decisions.scores, np.minimum(rows.sizes, rows.sizes[highest])

    def differences(block: Comparisons) -> list[np.ndarray]:
        return [*pooling.mean_differences(block.stacked, scores[block.stacked.rows])]

    unpooled = replace(rows, controls=None)
    for name, own in [("mean_difference", unpooled), ("adjusted_mean_difference", rows)]:
        values, variances = Comparisons(own, with_highest).in_blocks(differences) * (
            highest != entries
        )
        columns |= Means(values, variances, sizes).limits(confidence).columns(name)
    return pd.DataFrame(columns)
