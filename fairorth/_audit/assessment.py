"""Measure and judge decisions, wherever they came from."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from fairorth._audit import pitfalls, wording
from fairorth._audit.audited import Audited, finest
from fairorth._audit.estimated import SharedRows
from fairorth._audit.impact import impact_table, stratum_table
from fairorth._audit.outcomes import gap_table, measure, price_by_group, price_table
from fairorth._audit.periods import pooled
from fairorth._audit.predictions import Decisions, Predictions, decide
from fairorth._audit.terms import Terms
from fairorth._data.comparisons import GroupedRows, note_of_revealing_controls
from fairorth._data.partition import Factor
from fairorth._data.standard import Standard, standards_for
from fairorth._data.verdict import Verdict, judge
from fairorth._stats.means import are_probabilities
from fairorth._stats.ranks import quantiles
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning

_DECILES = np.array([0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9])  # besides the median


@dataclass(frozen=True)
class Assessment:
    """The part of a report that concerns decisions; empty if there are none."""

    remarks: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    caveats: dict[str, list[str]] = field(default_factory=dict)  # on the verdict of each attribute


def assess(audited: Audited, predictions: list[Predictions], terms: Terms) -> Assessment:
    """Judge the first predictions, against the second if there are two."""
    sample, confidence, favourable = audited.sample, terms.confidence, predictions[0].favourable
    decisions = decide(predictions[0], audited, terms)
    baselines = [decide(one, audited, terms, like=decisions) for one in predictions[1:]]
    if baselines and audited.estimated and not audited.estimated.can_correct(decisions.selected):
        raise ValueError(
            "With group_probabilities=, a baseline needs the true group of some rows. Pass that as "
            "sensitive_features=, or audit the baseline on its own."
        )
    note_of_revealing_controls(sample)
    breakdowns = audited.breakdowns(decisions.selected)
    has_equal_persons = audited.everyone.sizes[0] > sample.counts[sample.first_rows].sum() - 0.5
    standards = standards_for(
        breakdowns,
        min_ratio=terms.min_ratio,
        min_share=terms.min_share,
        reference_group=terms.named_reference,
        confidence=confidence,
        is_exact=has_equal_persons and sample.controls is None,
    )
    verdicts, caveats = _verdicts(audited, predictions[0], decisions, breakdowns, standards, terms)
    tables = _impact_tables(audited, decisions, verdicts, standards)

    # The most detailed groups come first in `by_group`, and alone set the gaps.
    n_detailed = len(finest(breakdowns))
    outcomes = [measure(rows, _measurable(rows, decisions)) for rows in breakdowns]
    in_detail = outcomes[-n_detailed:]
    counted = [~standard.excluded for standard in standards[-n_detailed:]]
    tables["by_group"] = _joined(o.table(confidence) for o in in_detail + outcomes[:-n_detailed])
    tables["gaps"] = gaps_told = gap_table(in_detail, counted, confidence)
    sizeable = [c & ~v.lineup.small for c, v in zip(counted, verdicts[-n_detailed:], strict=True)]
    is_narrower = not all(map(np.array_equal, counted, sizeable))
    if is_narrower:
        gaps_told = gap_table(in_detail, sizeable, confidence)
    remarks = list(wording.about_the_errors(gaps_told, is_narrower))

    names = [rows.factor.name for rows in breakdowns]
    settings = {
        "attributes": names,
        "intersection": names[-1] if n_detailed < len(names) else None,
        "pos_label": favourable[0] if len(favourable) == 1 else favourable or None,
        "cutoff": decisions.cutoff and asdict(decisions.cutoff),
    }
    if decisions.scores is not None:
        settings["scores_are_probabilities"] = are_probabilities(decisions.scores)
    if audited.target and not audited.has_outcome.all():
        settings["outcomes_follow_the_decision"] = pitfalls.outcomes_follow(
            decisions, sample.counts
        )
    doubts = list(pitfalls.about_the_decisions(audited, decisions, terms))
    doubts += pitfalls.about_the_outcomes(in_detail, counted)
    for before in baselines:
        settings["baseline_cutoff"] = before.cutoff and asdict(before.cutoff)
        rate = np.average(decisions.selected, weights=sample.weights)
        doubts += pitfalls.about_a_missed_rate(before.cutoff, rate, "the baseline's scores")
        theirs = [measure(rows, before) for rows in finest(breakdowns)]
        gaps = [gap_table(theirs, counted, confidence), tables["gaps"]]
        tables["price"] = price_table(audited.everyone, before, decisions, gaps, confidence)
        tables["price_by_group"] = _joined(price_by_group(g, before, decisions) for g in breakdowns)
    if audited.estimated:
        why_not = pitfalls.why_not_verified(audited, audited.estimated, decisions.selected)
        settings["estimated_groups"] = audited.estimated.describe() | {"verified": not why_not}
        if why_not:
            doubts.append(why_not)
            tables, remarks = _without_limits(tables, breakdowns), []
            tables["estimates"] = audited.estimated.rates(decisions.selected, sample.weights)
    for doubt in doubts:
        note(doubt, FairnessWarning)
    return Assessment(remarks, tables, settings, dict(zip(names, caveats, strict=True)))


def _verdicts(
    audited: Audited,
    predictions: Predictions,
    decisions: Decisions,
    breakdowns: list[GroupedRows],
    standards: list[Standard],
    terms: Terms,
) -> tuple[list[Verdict], list[list[str]]]:
    """Judge each attribute, and say where "meets" would promise more than was shown."""
    verdicts, caveats = [], []
    failing = _failing_deciles(audited, decisions, standards)
    for rows, standard, by_decile in zip(breakdowns, standards, failing, strict=True):
        verdict, labels = judge(rows, decisions.selected, standard), rows.factor.labels
        texts = list(pitfalls.about_the_coverage(verdict, audited.sample, terms))
        if by_decile and (verdict.words[list(by_decile)] == "meets").any():
            verdict, (group, share) = verdict.withheld([*by_decile]), next(iter(by_decile.items()))
            texts.append(
                f"No cut-off was stated, and {wording.group_name(labels[group])} is clearly under "
                f"the line if {share:.0%} are selected. Give threshold= or selection_rate=."
            )
        if isinstance(rows, SharedRows) and rows.is_corrected:
            few = np.flatnonzero((rows.n_labelled < MIN_GROUP) & ~standard.excluded)
            verdict = verdict.withheld(few)
            if len(few):
                texts.append(f"Too few labels to clear: {listing(labels[g] for g in few)}.")
        if predictions.far_value is not None:
            verdict = verdict.withheld(np.arange(len(labels)))
            texts.append(
                f"The score {predictions.far_value:g} may be a code, and is cut as a score."
            )
        verdicts.append(verdict)
        caveats.append(texts)
    return verdicts, caveats


def _failing_deciles(
    audited: Audited, decisions: Decisions, standards: list[Standard]
) -> list[dict[int, float]]:
    """Without a stated cut-off, find each attribute's groups that fail at another decile."""
    found: list[dict[int, float]] = [{} for _ in standards]
    if decisions.cutoff is None or decisions.cutoff.rule != "median" or decisions.merits is None:
        return found
    weights = audited.sample.weights
    cuts = np.unique(quantiles(decisions.merits, weights, _DECILES))
    places = cuts.searchsorted(decisions.merits, side="right")
    tallied = [] if audited.estimated else [rows.tallied(places) for rows in audited.known]
    for place in range(len(cuts)):
        selected = places > place
        breakdowns = tallied or audited.breakdowns(selected)
        for failing, rows, standard in zip(found, breakdowns, standards, strict=True):
            shared = replace(standard, risk_of_failing=standard.risk_of_failing / len(cuts))
            for group in np.flatnonzero(judge(rows, selected, shared).words == "fails").tolist():
                failing[group] = float(np.average(selected, weights=weights))
    return found


def _impact_tables(
    audited: Audited, decisions: Decisions, verdicts: list[Verdict], standards: list[Standard]
) -> dict[str, pd.DataFrame]:
    sample, overall, by_stratum = audited.sample, [], []
    for verdict, standard in zip(verdicts, standards, strict=True):
        n_unknown = sample.counts @ (verdict.lineup.rows.factor.codes < 0)
        overall.append(impact_table(verdict, decisions, standard).assign(unknown_rows=n_unknown))
        if verdict.by_stratum and sample.strata:
            by_stratum.append(stratum_table(verdict.by_stratum, sample.strata, decisions, standard))
    tables = {"impact": _joined(overall)} | (
        {"by_stratum": _joined(by_stratum)} if by_stratum else {}
    )
    if audited.periods:
        pairs = zip(audited.breakdowns(decisions.selected, audited.periods), standards, strict=True)
        tables["by_period"] = _joined(_by_period(audited, decisions, *pair) for pair in pairs)
    return tables


def _by_period(
    audited: Audited, decisions: Decisions, rows: GroupedRows, standard: Standard
) -> pd.DataFrame:
    """Judge an attribute in each period. All its periods share one risk of a false "fails"."""
    periods = cast(Factor, audited.periods)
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
    outcomes = measure(entries, _measurable(rows, decisions)).table(1 - standard.risk)
    return table.join(outcomes.drop(columns=["count", *table], errors="ignore"))[entries.counts > 0]


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(tables), ignore_index=True)


def _measurable(groups: GroupedRows, decisions: Decisions) -> Decisions:
    """Without true labels only selection rates are estimated, since other gaps would shrink."""
    is_guessed = isinstance(groups, SharedRows) and not groups.is_corrected
    return Decisions(decisions.selected, decisions.has_outcome) if is_guessed else decisions


def _without_limits(
    tables: dict[str, pd.DataFrame], breakdowns: list[GroupedRows]
) -> dict[str, pd.DataFrame]:
    """Blank the limits and verdicts of estimated groups, whose error is not known."""
    names = [groups.factor.name for groups in breakdowns if isinstance(groups, SharedRows)]
    for table in tables.values():
        rows = table["attribute"].isin(names) if "attribute" in table else slice(None)
        table.loc[rows, table.columns.str.contains("(?:^|_)(?:low|high)$")] = np.nan
        if "verdict" in table:
            table.loc[rows, "verdict"] = "unclear"
    return tables
