"""Measure and judge decisions, wherever they came from, and name what could flatter them."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import compress, repeat
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.audited import Audited
from fairorth._audit.changes import about_later_rows, gains_and_losses
from fairorth._audit.classes import about_the_classes, class_table
from fairorth._audit.estimated import SharedRows
from fairorth._audit.impact import impact_of
from fairorth._audit.metric_frame import metric_frame_arguments
from fairorth._audit.outcomes import (
    Outcomes,
    gap_table,
    measure,
    price_by_group,
    price_table,
    with_outcomes,
)
from fairorth._audit.predictions import Decisions, Predictions, decide
from fairorth._audit.report import AuditReport
from fairorth._audit.verdicts import Ruling, ruling_on
from fairorth._audit.wording import coverage, either, percent, selection, the_line
from fairorth._data.comparisons import GroupedRows, note_of_revealing_controls
from fairorth._data.verdict import Standard, standards_for
from fairorth._stats.means import are_probabilities, lean_of
from fairorth._stats.memberships import PLAINLY, chance_of_a_random_draw
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning

_MISSED_RATE = 0.05  # a selection rate this far from the one asked for is another policy
_NEARLY_ALL = 0.99  # with so many selected, no group that is large can be under the line
_LOPSIDED = 0.05  # a share on one side of a cut-off that is suspect in any case
_POINTS = 5  # positive scores that reach this are ratings or percentages


def with_decisions(
    report: AuditReport, audited: Audited, predictions: list[Predictions]
) -> AuditReport:
    """Add the verdicts on the first predictions, and their price if a baseline's follow."""
    sample, terms = audited.sample, audited.terms
    decisions = decide(predictions[0], audited)
    baseline = decide(predictions[1], audited, like=decisions) if len(predictions) > 1 else None
    note_of_revealing_controls(sample)
    _note_useless_answers(audited, decisions)
    for doubt in _doubts(audited, decisions):
        note(doubt, FairnessWarning)
        decisions = replace(decisions, is_doubted=True)
    _note_a_missed_rate(decisions, terms.selection_rate, "the scores")
    breakdowns = audited.breakdowns(decisions.selected)
    has_equal_persons = audited.everyone.sizes[0] > sample.counts[sample.first_rows].sum() - 0.5
    policy = replace(terms, reference_group=terms.named_reference)
    standards = standards_for(breakdowns, policy, is_exact=has_equal_persons and not sample.strata)
    pairs = list(zip(breakdowns, standards, strict=True))
    outcomes = [measure(rows, decisions, ~standard.excluded) for rows, standard in pairs]
    settings = report.settings | _settings(audited, decisions, baseline, breakdowns)
    tables = _outcome_tables(audited, decisions, baseline, outcomes)
    report = replace(report, **tables, settings=settings, summary=coverage(settings))
    if decisions.is_by_class and decisions.classes and not audited.estimated:
        classes = [class_table(one, decisions.classes, terms.confidence) for one in outcomes]
        said = map(about_the_classes, outcomes, classes, repeat(terms.confidence))
        report = replace(report, by_class=_joined(classes), summary=[*said, *report.summary])
    if decisions.favours_none:
        remark = "No class counts as favourable, so all are compared, and there is no verdict."
        remark += " The comparison is overall, not within strata." if sample.strata else ""
        return replace(report, summary=[*report.summary, remark])
    if audited.can_judge_opportunity and decisions.positive is not None:
        pairs = [(rows.where(decisions.positive[rows.rows]), standard) for rows, standard in pairs]
    report = _with_verdicts(report, audited, decisions, pairs)
    return replace(
        report,
        adjustment=gains_and_losses(audited, decisions, breakdowns),
        warnings=[*report.warnings, *_concerns(report, audited, decisions)],
        _for_metric_frame=metric_frame_arguments(audited, decisions, report.by_group),
    )


def _with_verdicts(
    report: AuditReport,
    audited: Audited,
    decisions: Decisions,
    judged: list[tuple[GroupedRows, Standard]],
) -> AuditReport:
    settings, estimated = report.settings, audited.estimated
    impacts = [impact_of(audited, decisions, rows, standard) for rows, standard in judged]
    of_impact = [table for one in impacts for table in (one.overall, one.by_stratum, one.by_period)]
    remarks = [f"Selected means {selection(settings['cutoff'], settings['pos_label'])}"]
    if estimated:
        traits = [rows.factor for rows in audited.known] + list(filter(None, [audited.periods]))
        why_not = estimated.why_not_verified(decisions.selected, traits)
        remarks += estimated.remarks(is_verified=not why_not)
        if why_not:
            note(why_not, FairnessWarning)
            tables = [report.by_group, report.gaps, report.price, report.price_by_group]
            _blank_limits([*tables, *of_impact], [rows for rows, _ in judged])
            estimates = estimated.rates(decisions.selected, audited.sample.weights)
            report = replace(report, estimates=estimates)
    rulings = [ruling_on(impact, settings) for impact in impacts]
    if audited.is_about_opportunity and not audited.can_judge_opportunity:
        grounds = (
            f"The model was proven among those whose outcome is {either(settings['pos_label'])}. "
            "Checking that takes the true group and the outcome of every row. The rates below are "
            "those of all people, of which nothing was promised."
        )
        rulings = [Ruling(ruling.attribute, "unclear", grounds) for ruling in rulings]
        for table in (table for table in of_impact if table is not None):
            table["verdict"] = "unclear"
    later = about_later_rows(audited, decisions.selected)
    rulings[0] = rulings[0]._replace(grounds=" ".join([rulings[0].grounds, *later]))
    return replace(
        report,
        impact=_joined(impact.overall for impact in impacts),
        by_stratum=_joined(impact.by_stratum for impact in impacts),
        by_period=_joined(impact.by_period for impact in impacts),
        summary=[*map(str, rulings), *remarks, *report.summary],
        warnings=["These people differ from earlier ones, as the verdict says."] if later else [],
        _rulings=rulings,
    )


def _outcome_tables(
    audited: Audited, decisions: Decisions, baseline: Decisions | None, outcomes: list[Outcomes]
) -> dict[str, Any]:
    """The most detailed groups come first in `by_group`, and alone set the gaps."""
    confidence = audited.terms.confidence
    # Those are the intersections, which come last, or where there are none, every attribute.
    first = len(outcomes) - 1 if len(outcomes[-1].groups.factor.columns) > 1 else 0
    detailed, gaps = outcomes[first:], gap_table(outcomes[first:], confidence)
    by_group = _joined(one.table(confidence) for one in detailed + outcomes[:first])
    for one in detailed:
        _note_undefined_rates(one)
    if baseline is None:
        return {"by_group": by_group, "gaps": gaps}
    if audited.estimated and not audited.estimated.can_correct(decisions.selected):
        raise ValueError(
            "With group_probabilities=, a baseline needs the true group of some rows. Pass that as "
            "sensitive_features=, or audit the baseline on its own."
        )
    rate = np.average(decisions.selected, weights=audited.sample.weights)
    _note_a_missed_rate(baseline, rate, "the baseline's scores")
    theirs = gap_table([measure(one.groups, baseline, one.among) for one in detailed], confidence)
    both = pd.DataFrame({"baseline": theirs["value"], "model": gaps["value"]})
    price = price_table(audited.everyone, baseline, decisions, both, confidence)
    prices = _joined(price_by_group(one.groups, baseline, decisions) for one in outcomes)
    return {"by_group": by_group, "gaps": gaps, "price": price, "price_by_group": prices}


def _note_undefined_rates(outcomes: Outcomes) -> None:
    if outcomes.decisions.positive is None or outcomes.decisions.is_censored:
        return
    for side, rate in [("positives", "true"), ("negatives", "false")]:
        is_undefined = np.isnan(outcomes.metrics[f"{rate}_positive_rate"].values)
        lacking = outcomes.among & is_undefined & (outcomes.groups.counts > 0)
        if lacking.any():
            names = listing(compress(outcomes.groups.factor.labels, lacking))
            note(
                f"Groups without {side}: {names}. Their {rate} positive rate is undefined, and "
                "equalized odds leaves it out.",
                FairnessWarning,
            )


def _settings(
    audited: Audited,
    decisions: Decisions,
    baseline: Decisions | None,
    breakdowns: list[GroupedRows],
) -> dict[str, Any]:
    last, favourable = breakdowns[-1].factor, decisions.favourable
    among = f"those whose outcome was {either(favourable)}"
    return {
        "only_among": among if audited.can_judge_opportunity else None,
        "intersection": last.name if len(last.columns) > 1 else None,
        "pos_label": favourable[0] if len(favourable) == 1 else favourable or None,
        "cutoff": decisions.cutoff and asdict(decisions.cutoff),
        "attributes": [rows.factor.name for rows in breakdowns],
        "baseline_cutoff": baseline and baseline.cutoff and asdict(baseline.cutoff),
    }


def _joined(tables: Iterable[pd.DataFrame | None]) -> pd.DataFrame | None:
    present = [table for table in tables if table is not None]
    return pd.concat(present, ignore_index=True) if present else None


def _blank_limits(tables: list[pd.DataFrame | None], breakdowns: list[GroupedRows]) -> None:
    """Blank the limits and verdicts of estimated groups, whose error is not known."""
    names = [groups.factor.name for groups in breakdowns if isinstance(groups, SharedRows)]
    for table in (table for table in tables if table is not None):
        rows = table["attribute"].isin(names) if "attribute" in table else slice(None)
        table.loc[rows, table.columns.str.contains("(?:^|_)(?:low|high)$")] = np.nan
        if "verdict" in table:
            table.loc[rows, "verdict"] = "unclear"


def _concerns(report: AuditReport, audited: Audited, decisions: Decisions) -> Iterator[str]:
    """Yield the results that a reviewer should not miss."""
    if report.price is not None and "auc" in report.price.index:
        before, after, high = report.price.loc["auc", ["baseline", "model", "change_high"]]
        if high < 0 and after - 0.5 < (before - 0.5) / 2:
            yield f"AUC falls from {before:.3f} to {after:.3f}: most of the power to rank is lost."
    counts = audited.sample.counts
    chance = chance_of_a_random_draw(audited.has_outcome, 1 * decisions.selected, counts)
    if decisions.is_censored or chance < PLAINLY:
        yield (
            "Whether a row has an outcome depends on its decision, so the error rates say "
            "little or nothing, and only the groups' precision can be compared."
        )
    for table, when in [
        (report.by_stratum, " in some strata"),
        (report.by_period, " in some periods"),
        (report.impact, ""),
    ]:
        if table is not None and (table["verdict"] == "fails").any():
            names = table["attribute"][table["verdict"] == "fails"].unique()
            line = the_line(report.settings["min_ratio"])
            yield f"An impact ratio is clearly below {line}{when} for {listing(names)}."


def _note_useless_answers(audited: Audited, decisions: Decisions) -> None:
    """Say so if the decisions know nothing, since those look fair."""
    answers = decisions.scores if decisions.cutoff else decisions.predicted
    if decisions.classes and decisions.favours_none:
        answers = decisions.classes.values
    if not np.ptp(1 * decisions.selected if answers is None else answers):
        note("The model is a constant predictor: it has no gaps, and no use.", FairnessWarning)
        return
    judged, known = with_outcomes(audited.everyone, decisions)
    if known.predicted is None or known.truth is None or known.cutoff or known.is_censored:
        return
    is_poor = judged.weights[known.correct].sum() <= np.bincount(known.truth, judged.weights).max()
    # Where an outcome is rare, a useful rule that fills a quota is less accurate than "no".
    positive = known.positive
    if is_poor and (positive is None or lean_of(judged, 1.0 * known.selected, positive) <= 0):
        message = "The model is no more accurate than always predicting the commonest class."
        note(message, FairnessWarning)


def _doubts(audited: Audited, decisions: Decisions) -> Iterator[str]:
    """Yield the signs that scores were cut on the wrong side, or at the wrong place."""
    cutoff, scores = decisions.cutoff, decisions.scores
    if cutoff is None or scores is None:
        return
    judged, known = with_outcomes(audited.everyone, decisions)
    merits, positive = known.merits, known.positive
    if merits is not None and positive is not None and lean_of(judged, merits, positive) < 0:
        yield (
            f"{'Lower' if cutoff.lower_is_better else 'Higher'} scores go with the other outcome, "
            "so the wrong people may count as selected. Check lower_is_better and pos_label."
        )
    share = cutoff.selected_share
    hides_gaps = share in (0, 1) or (cutoff.rule == "threshold" and share > _NEARLY_ALL)
    seems_a_chance = cutoff.rule == "threshold" and 0 < cutoff.score < 1
    are_points = scores.min() >= 0 and scores.max() >= _POINTS
    is_lopsided = min(share, 1 - share) < _LOPSIDED and not are_probabilities(scores)
    are_no_chances = decisions.scale in ("log-odds", "margin") or are_points or is_lopsided
    if hides_gaps or (seems_a_chance and are_no_chances):
        yield (
            f"The cut-off of {cutoff.score:.6g} selects {percent(share)} of the scores, which "
            f"run from {scores.min():.4g} to {scores.max():.4g}, and may hide a gap. If it was "
            "meant for another scale, give threshold= on theirs, or use selection_rate=."
        )


def _note_a_missed_rate(decisions: Decisions, rate: float | None, what: str) -> None:
    cutoff = decisions.cutoff
    if cutoff and rate is not None and abs(cutoff.selected_share - rate) > _MISSED_RATE:
        note(
            f"{cutoff.ties:,} of {what} tie at the cut-off, so {percent(cutoff.selected_share)} "
            f"are selected instead of {percent(rate)}.",
            FairnessWarning,
        )
