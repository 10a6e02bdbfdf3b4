"""Judge the groups of one attribute: overall, stratum by stratum, and period by period."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.audited import Audited
from fairorth._audit.estimated import SharedRows
from fairorth._audit.outcomes import measure
from fairorth._audit.periods import pooled
from fairorth._audit.predictions import Decisions
from fairorth._audit.wording import group_name
from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.levels import display_order
from fairorth._data.partition import Factor
from fairorth._data.verdict import Lineup, Standard, Verdict, judge
from fairorth._stats import pooling
from fairorth._stats.means import Means, averages, per, rates_of, standardized_differences
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing


@dataclass(frozen=True)
class Impact:
    """An attribute's rows of the report's tables of impact ratios."""

    standard: Standard
    is_sizeable: np.ndarray  # marks the groups with enough persons to leave a doubt
    overall: pd.DataFrame
    by_stratum: pd.DataFrame | None
    by_period: pd.DataFrame | None
    caveats: list[str]  # on what its verdict covers
    can_meet: bool  # not if "meets" would promise more than was shown, even of a small group


def impact_of(
    audited: Audited, decisions: Decisions, rows: GroupedRows, standard: Standard
) -> Impact:
    """Judge one of the `audited.breakdowns`."""
    sample, labels = audited.sample, rows.factor.labels
    verdict = judge(rows, decisions.selected, standard)
    overall = impact_table(verdict, decisions, standard)
    overall["unknown_rows"] = sample.counts @ (rows.factor.codes < 0)
    by_stratum = by_period = None
    scopes = [np.ones(len(sample), dtype=bool)]  # the rows on which a failure is the attribute's
    if verdict.by_stratum and sample.strata:
        by_stratum = _by_stratum(verdict.by_stratum, sample.strata, decisions, standard)
    if audited.periods:
        by_period, pools = _by_period(audited, audited.periods, decisions, rows, standard)
        scopes.append(pools.codes == len(pools.labels) - 1)

    doubts = {}  # each with the groups that it concerns
    if decisions.is_doubted:
        doubts["The scores or their cut-off may have been misread, as the warnings say."] = labels
    failing = _failing_deciles(audited, decisions, rows, standard, scopes)
    if failing and not (verdict.words == "fails").any():
        group, share = next(iter(failing.items()))
        text = (
            f"No cut-off was stated, and {group_name(group)} would fail if {share:.0%} were "
            "selected. Give threshold= or selection_rate=."
        )
        doubts[text] = list(failing)
    if isinstance(rows, SharedRows) and rows.is_corrected:
        few = [labels[g] for g in np.flatnonzero(rows.lacks_labels & ~standard.excluded)]
        if few:
            doubts[f"Too few labels to clear: {listing(few)}."] = few
    doubted = [*failing, *(group for groups in doubts.values() for group in groups)]
    for table in (overall, by_stratum, by_period):
        if table is not None:
            is_withheld = table["group"].isin(doubted) & (table["verdict"] == "meets")
            table.loc[is_withheld, "verdict"] = "unclear"

    is_sizeable = rows.n_persons >= MIN_GROUP
    is_unseen = is_sizeable[verdict.never_compared].all(axis=1).any()
    return Impact(
        standard=standard,
        is_sizeable=is_sizeable,
        overall=overall,
        by_stratum=by_stratum,
        by_period=by_period,
        caveats=[*_about_the_coverage(verdict, audited), *doubts],
        can_meet=not (doubted or is_unseen or _failing(verdict)),
    )


def _failing(verdict: Verdict) -> list[Any]:
    """Return the groups that fail, overall or in a stratum."""
    labels = verdict.lineup.rows.factor.labels
    overall = [labels[entry] for entry in np.flatnonzero(verdict.words == "fails")]
    return overall + (_failing(verdict.by_stratum) if verdict.by_stratum else [])


def _failing_deciles(
    audited: Audited,
    decisions: Decisions,
    rows: GroupedRows,
    standard: Standard,
    scopes: list[np.ndarray],
) -> dict[Any, float]:
    """Find the groups that fail at a decile, each with a share of the rows at which it does."""
    deciles, found = decisions.deciles, {}
    if deciles is None:
        return {}
    cuts = range(deciles.min(), deciles.max())
    standard = replace(standard, risk_of_failing=standard.risk_of_failing / max(len(cuts), 1))
    for scope in scopes:
        own = rows.where(scope[rows.rows]).tallied(deciles)
        for cut in cuts:
            selected = deciles > cut
            if isinstance(rows, SharedRows):  # their shares follow who is selected
                own = audited.again(rows, selected).where(scope[rows.rows])
            for group in _failing(judge(own, selected, standard)):
                found[group] = float(np.average(selected, weights=audited.sample.weights))
    return found


def _about_the_coverage(verdict: Verdict, audited: Audited) -> Iterator[str]:
    """Name the pairs that a verdict could not compare, and the bins that were only guessed."""
    factor = verdict.lineup.rows.factor
    apart = np.unique(np.sort(verdict.never_compared), axis=0)
    if len(apart):
        names = (" and ".join(group_name(factor.labels[g]) for g in pair) for pair in apart)
        yield f"Never compared, as they share no stratum: {listing(names, quote=False, most=6)}."
    for column, edges in audited.guessed_bins(factor).items():
        cuts = listing((f"{edge:.6g}" for edge in edges), quote=False)
        yield (
            f"The bins of {column}, cut at {cuts}, were not stated, and a gap within one goes "
            "unseen. Choose them with sensitive_bins=."
        )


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
        "reverse_ratio": per(refusals, most_refused),
    }
    if isinstance(rows, SharedRows):
        columns["labelled_rows"] = rows.n_labelled
        columns["verdict"] = verdict.withheld(rows.lacks_labels).words
    table = pd.DataFrame(columns)
    if rows.controls is None:
        return table
    return table.join(_within_controls(lineup, against, decisions, confidence)[counted])


def _by_stratum(
    verdict: Verdict, strata: Factor, decisions: Decisions, standard: Standard
) -> pd.DataFrame:
    stratum = verdict.lineup.stratum
    table = impact_table(verdict, decisions, standard)
    table.insert(0, "stratum", pd.Series(strata.labels, dtype=object)[stratum].to_numpy())
    table["alone"] = np.bincount(stratum)[stratum] == 1
    places = np.argsort(display_order(strata.labels))[stratum]
    return table.iloc[np.argsort(places, kind="stable")]


def _by_period(
    audited: Audited, periods: Factor, decisions: Decisions, rows: GroupedRows, standard: Standard
) -> tuple[pd.DataFrame, Factor]:
    """Judge each period, all at one risk of a false "fails". Also return them as pooled."""
    if isinstance(rows, SharedRows):
        rows = audited.again(rows, decisions.selected, periods)
    cells, period, group = rows.apart(periods.codes[rows.rows])
    sizes = np.zeros((len(periods.labels), rows.n_groups))
    sizes[period, group] = cells.sizes
    pools, are_pooled = pooled(periods, sizes * ~standard.excluded)
    verdict = judge(rows, decisions.selected, standard, pools.codes[rows.rows])
    entries, pool = verdict.lineup.rows, verdict.lineup.stratum
    table = impact_table(verdict, decisions, standard)
    table.insert(0, "period", np.take(pools.labels, pool))
    unknown = np.bincount(pools.codes, audited.sample.counts * (rows.factor.codes < 0)).astype(int)
    table = table.assign(unknown_rows=unknown[pool], pooled=np.take(are_pooled, pool))
    if not audited.is_about_opportunity:  # or else these rows all have one outcome
        outcomes = measure(entries, decisions, verdict.lineup.counted).table(1 - standard.risk)
        table = table.join(outcomes.drop(columns=["count", *table], errors="ignore"))
    return table[entries.counts > 0].copy(), pools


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

    def tests(block: Comparisons) -> dict[str, np.ndarray]:
        pairs, gap = block.stacked, np.diff(block.rates(selected))[:, 0]
        is_other = np.where(block.pairs[:, 0] == block.pairs[:, 1], np.nan, 1)
        return {
            "gap": gap,
            "shortfall": is_other * block.sides.totals[::2] * gap,
            "p_value": is_other * pooling.chances_of_no_gap(pairs, selected[pairs.rows]),
            "agreement_p_value": is_other
            * pooling.chances_of_agreement(pairs, selected[pairs.rows]),
            "compared_rows": pairs.counts[::2],
        }

    tallied, overall_gap = rows.tallied(selected), overall[highest] - overall
    pooled_gap = Comparisons(tallied, with_highest).in_blocks(tests)["gap"]
    columns = {
        "overall_ratio": per(overall, overall[highest]),
        "explained_share": 1 - per(pooled_gap, overall_gap),
        **Comparisons(tallied, with_rival).in_blocks(tests),
    }
    table = pd.DataFrame(columns).drop(columns="gap")
    if decisions.scores is None:
        return table
    scores, sizes = decisions.scores, np.minimum(rows.sizes, rows.sizes[highest])

    def differences(block: Comparisons) -> dict[str, np.ndarray]:
        values, variances = pooling.mean_differences(block.stacked, scores[block.stacked.rows])
        is_other = block.pairs[:, 0] != block.pairs[:, 1]
        return {"values": values * is_other, "variances": variances * is_other}

    unpooled = replace(rows, controls=None)
    for name, own in [("mean_difference", unpooled), ("adjusted_mean_difference", rows)]:
        means = Means(**Comparisons(own, with_highest).in_blocks(differences), sizes=sizes)
        table = table.assign(**means.limits(confidence).columns(name))
    return table
