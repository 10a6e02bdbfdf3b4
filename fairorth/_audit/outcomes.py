"""Rates and errors by group, the gaps between groups, and the change from a baseline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from fairorth._audit.estimated import SharedRows
from fairorth._audit.predictions import Decisions
from fairorth._data.comparisons import GroupedRows
from fairorth._stats.classes import root_mean_square_gap
from fairorth._stats.means import (
    UNDEFINED,
    Estimate,
    Means,
    Rates,
    aucs,
    averages,
    calibration_errors,
    largest_difference,
    means_of,
    n_pairs,
    rates_of,
    shared_level,
    variances_of,
)
from fairorth._stats.ratios import smallest_ratio

_RATIO = "demographic_parity_ratio"
_RMS = "true_positive_rate_gap_rms"
_GAPS = {
    "selection_rate": "demographic_parity_difference",
    "true_positive_rate": "equal_opportunity_difference",
    "mean_prediction": "mean_prediction_difference",
    "mean_error": "mean_error_difference",
    "mean_absolute_error": "mean_absolute_error_difference",
}


@dataclass(frozen=True)
class Outcomes:
    """Whatever can be measured of some decisions, for each group of one attribute."""

    groups: GroupedRows
    judged: GroupedRows  # the rows that have an outcome
    decisions: Decisions  # of those rows
    metrics: dict[str, Means]
    among: np.ndarray  # marks the groups between which gaps are taken

    def table(self, confidence: float) -> pd.DataFrame:
        groups, judged, decisions = self.groups, self.judged, self.decisions
        labels = pd.Series(groups.factor.labels, dtype=object)
        columns = {"attribute": groups.factor.name, "group": labels, "count": groups.counts}
        if decisions.positive is not None:
            columns["positives"] = judged.where(np.flatnonzero(decisions.positive)).counts
        for name, means in self.metrics.items():
            columns |= means.limits(confidence).columns(name)
        if decisions.chances is not None and decisions.merits is not None:
            for limit in ("calibration_gap_low", "calibration_gap_high"):
                columns[limit] = np.clip(columns[limit], -1, 1)
            errors = decisions.chances - decisions.positive
            columns["calibration_error"] = calibration_errors(judged, decisions.merits, errors)
        if decisions.truth is not None:
            columns["with_outcome"] = judged.counts
        return pd.DataFrame(columns)

    def gaps(self, confidence: float) -> dict[str, Estimate]:
        """Return the worst gaps, with intervals that allow for that choice."""
        among = self.among
        level, found = shared_level(confidence, n_pairs(among.sum())), {}
        for name, means in self.metrics.items():
            if name in _GAPS:
                found[_GAPS[name]] = largest_difference(means.limits(level).of(among))
            if name == "selection_rate":
                found[_RATIO] = smallest_ratio(cast(Rates, means), among, confidence)
        truth, predicted = self.decisions.truth, self.decisions.predicted
        if truth is not None and predicted is not None:
            odds = _odds_gap(self.judged, truth, predicted, among, level)
            is_blind = self.decisions.is_censored
            found["equalized_odds_difference"] = UNDEFINED if is_blind else odds
            if self.decisions.is_by_class:
                found[_RMS] = self.rms_gap(confidence)
        return found

    def rms_gap(self, confidence: float) -> Estimate:
        """Return the root mean square of the classes' gaps in true positive rate."""
        return root_mean_square_gap([*self.recalls.values()], self.among, confidence)

    @cached_property
    def recalls(self) -> dict[int, Rates]:
        """The groups' true positive rates, by the code of each class that has any."""
        truth, found = self.decisions.truth, {}
        for code in [] if truth is None or self.decisions.is_censored else np.unique(truth):
            rows = np.flatnonzero(truth == code)
            found[code] = rates_of(self.judged.where(rows), self.decisions.correct[rows])
        return found


def measure(groups: GroupedRows, decisions: Decisions, among: np.ndarray) -> Outcomes:
    """Rates of selection use all rows, and whatever needs y uses those that have it."""
    if isinstance(groups, SharedRows) and not groups.is_corrected:  # other gaps would shrink
        decisions = Decisions(selected=decisions.selected, has_outcome=decisions.has_outcome)
    metrics: dict[str, Means] = {}
    judged, known = with_outcomes(groups, decisions)

    def rates_among(marked: np.ndarray, events: np.ndarray) -> Means:
        rows = np.flatnonzero(marked)  # many times quicker to take than a mask
        return rates_of(judged if marked.all() else judged.where(rows), events[rows])

    if decisions.is_quantity and decisions.scores is not None:
        metrics["mean_prediction"] = means_of(groups, decisions.scores[groups.rows])
        if known.truth is not None:
            metrics["mean_error"] = means_of(judged, known.scores - known.truth)
            metrics["mean_absolute_error"] = means_of(judged, np.abs(known.scores - known.truth))
    elif not decisions.favours_none:
        metrics["selection_rate"] = rates_of(groups, decisions.selected[groups.rows])
    elif known.truth is not None:
        metrics["accuracy"] = rates_of(judged, known.correct)
    if known.positive is not None:
        # If only the selected have an outcome, all who deserved it seem to have been selected.
        is_telling = np.full(len(known.selected), not known.is_censored)
        metrics["true_positive_rate"] = rates_among(known.positive & is_telling, known.selected)
        metrics["false_positive_rate"] = rates_among(~known.positive & is_telling, known.selected)
        metrics["accuracy"] = rates_among(is_telling, known.correct)
        if known.chances is not None and known.merits is not None:
            metrics["auc"] = aucs(judged, known.merits, known.positive)[0]
            metrics["calibration_gap"] = means_of(judged, known.chances - known.positive)
        metrics["precision"] = rates_among(known.selected, known.positive)
    return Outcomes(groups, judged, known, metrics, among)


def with_outcomes(groups: GroupedRows, decisions: Decisions) -> tuple[GroupedRows, Decisions]:
    """Return the rows that have an outcome, and their decisions."""
    if isinstance(groups, SharedRows):  # shares of a row, which can be negative, have no ranks
        decisions = replace(decisions, chances=None)
    elif len(groups.rows) == len(decisions.selected) and decisions.has_outcome.all():
        return groups, decisions
    has_outcome = decisions.has_outcome[groups.rows]
    judged = groups if has_outcome.all() else groups.where(has_outcome)
    return judged, decisions.rows(judged.rows)


def gap_table(outcomes: list[Outcomes], confidence: float) -> pd.DataFrame:
    """Return the worst of each gap in any of the attributes."""
    level = shared_level(confidence, len(outcomes))
    found = [one.gaps(level) for one in outcomes]
    worst = {
        name: (np.fmin if name == _RATIO else np.fmax).reduce([gaps[name] for gaps in found])
        for name in found[0]
    }
    return pd.DataFrame(worst.values(), pd.Index(worst, name="metric"), Estimate._fields)


def _odds_gap(
    groups: GroupedRows,
    truth: np.ndarray,
    predicted: np.ndarray,
    among: np.ndarray,
    confidence: float,
) -> Estimate:
    """Return the largest gap in how often any true class is given any prediction."""
    n_classes = truth.max(initial=0) + 1
    level = shared_level(confidence, n_classes * (1 if n_classes == 2 else n_classes))
    found = [UNDEFINED]
    for true_class in range(n_classes):
        rows = np.flatnonzero(truth == true_class)
        members, given = groups.where(rows), predicted[rows]
        seen = np.flatnonzero(np.bincount(given))
        for code in seen[:1] if len(seen) == 2 else seen:  # of two, each mirrors the other
            limits = rates_of(members, given == code).limits(level)
            found.append(largest_difference(limits.of(among)))
    return Estimate(*np.fmax.reduce(found, axis=0))


def price_table(
    everyone: GroupedRows,
    baseline: Decisions,
    model: Decisions,
    gaps: pd.DataFrame,
    confidence: float,
) -> pd.DataFrame:
    """Put the quality of both, with paired intervals for its change, above their `gaps`."""
    rows = []
    for name, (before, after, change) in _quality(everyone, baseline, model).items():
        columns = {"baseline": before, "model": after} | change.limits(confidence).columns("change")
        rows.append(pd.DataFrame(columns, index=[name]))
    table = pd.concat([*rows, gaps.eval("change = model - baseline")]).rename_axis("metric")
    return table.reindex(columns=["baseline", "model", "change", "change_low", "change_high"])


def changes_by_group(
    groups: GroupedRows, before: np.ndarray, after: np.ndarray, names: tuple[str, str]
) -> pd.DataFrame:
    """Return each group under two selections, and how many of its rows gain or lose one."""
    before, after = before[groups.rows], after[groups.rows]
    columns = {
        "attribute": groups.factor.name,
        "group": pd.Series(groups.factor.labels, dtype=object),
        "rows": groups.counts,
        f"selection_rate_{names[0]}": averages(groups, before),
        f"selection_rate_{names[1]}": averages(groups, after),
        "gained": groups.where(after & ~before).counts,
        "lost": groups.where(before & ~after).counts,
    }
    return pd.DataFrame(columns)


def price_by_group(groups: GroupedRows, baseline: Decisions, model: Decisions) -> pd.DataFrame:
    table = changes_by_group(groups, baseline.selected, model.selected, ("baseline", "model"))
    if model.favours_none:
        table = table[["attribute", "group", "rows"]]
    for name, (before, after, _) in _quality(groups, baseline, model).items():
        table = table.assign(**{f"{name}_baseline": before, f"{name}_model": after})
    return table


def _quality(
    groups: GroupedRows, baseline: Decisions, model: Decisions
) -> dict[str, tuple[np.ndarray, np.ndarray, Means]]:
    """Return, for each measure of quality, the baseline's, the model's, and the change."""
    (judged, baseline), (_, model) = (with_outcomes(groups, one) for one in (baseline, model))
    if model.truth is None:
        return {}
    if model.predicted is None:
        name = "mean_absolute_error"
        before, after = (np.abs(one.scores - model.truth) for one in (baseline, model))
    else:
        name, before, after = "accuracy", 1.0 * baseline.correct, 1.0 * model.correct
    change = means_of(judged, after - before)
    found = {name: (averages(judged, before), averages(judged, after), change)}
    if model.positive is None or model.chances is None:
        return found
    if baseline.merits is not None and model.merits is not None:
        old, old_influence = aucs(judged, baseline.merits, model.positive)
        new, new_influence = aucs(judged, model.merits, model.positive)
        variances = variances_of(judged, new_influence - old_influence)
        found["auc"] = old.values, new.values, Means(new.values - old.values, variances, new.sizes)
    return found
