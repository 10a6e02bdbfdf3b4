"""Rates and errors by group, the gaps between groups, and the change from a baseline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairorth._audit.audited import Audited
from fairorth._audit.predictions import (
    Decisions,
)
from fairorth._grouped import GroupedRows
from fairorth._stats import intervals
from fairorth._stats.intervals import Estimate, Means
from fairorth._stats.means import (
    aucs,
    averages,
    calibration_errors,
    means_of,
    rates_of,
    variances_of,
)

_RATE_GAPS = {
    "selection_rate": "demographic_parity_difference",
    "true_positive_rate": "equal_opportunity_difference",
}
_MEANS = ("mean_prediction", "mean_error", "mean_absolute_error")


@dataclass(frozen=True)
class Outcomes:
    """Whatever can be measured of some decisions, for each group of one breakdown."""

    groups: GroupedRows
    decisions: Decisions
    metrics: dict[str, Means]

    def table(self, confidence: float) -> pd.DataFrame:
        groups, decisions = self.groups, self.decisions
        labels = pd.Series(groups.factor.labels, dtype=object)
        columns = {"attribute": groups.factor.name, "group": labels, "count": groups.counts}
        if decisions.positive is not None:
            columns["positives"] = np.bincount(
                groups.groups, decisions.positive, groups.n_groups
            ).astype(int)
        for name, means in self.metrics.items():
            columns |= means.limits(confidence).columns(name)
        if decisions.chances is not None:
            for limit in ("calibration_gap_low", "calibration_gap_high"):
                columns[limit] = np.clip(columns[limit], -1, 1)
            errors = decisions.chances - decisions.positive
            columns["calibration_error"] = calibration_errors(groups, decisions.scores, errors)
        return pd.DataFrame(columns)

    def gaps(self, confidence: float) -> pd.DataFrame:
        """Return the worst gaps between groups, with intervals that allow for picking the worst."""
        level = intervals.shared(confidence, intervals.n_pairs(len(self.groups.factor.labels)))
        found = {}
        for name, means in self.metrics.items():
            if name in _MEANS or name in _RATE_GAPS:
                gap = intervals.largest_difference(means.limits(level))
                found[_RATE_GAPS.get(name, f"{name}_difference")] = gap
            if name == "selection_rate":
                found["demographic_parity_ratio"] = intervals.smallest_ratio(means.limits(level))
        truth, predicted = self.decisions.truth, self.decisions.predicted
        if truth is not None and predicted is not None:
            found["equalized_odds_difference"] = _odds_gap(self.groups, truth, predicted, level)
        return pd.DataFrame(found.values(), index=pd.Index(found, name="metric"))


def measure(groups: GroupedRows, decisions: Decisions) -> Outcomes:
    decisions = decisions.rows(groups.rows)
    scores, truth, positive = decisions.scores, decisions.truth, decisions.positive
    metrics: dict[str, Means] = {}
    if decisions.of_quantity and scores is not None:
        metrics["mean_prediction"] = means_of(groups, scores)
        if truth is not None:
            metrics["mean_error"] = means_of(groups, scores - truth)
            metrics["mean_absolute_error"] = means_of(groups, np.abs(scores - truth))
        return Outcomes(groups, decisions, metrics)
    metrics["selection_rate"] = rates_of(groups, decisions.selected)
    if positive is not None:
        for name, rows in [("true_positive_rate", positive), ("false_positive_rate", ~positive)]:
            metrics[name] = rates_of(groups.where(rows), decisions.selected[rows])
        metrics["accuracy"] = rates_of(groups, decisions.correct)
        if decisions.chances is not None:
            metrics["auc"] = aucs(groups, decisions.scores, positive)[0]
            metrics["calibration_gap"] = means_of(groups, decisions.chances - positive)
    return Outcomes(groups, decisions, metrics)


def _odds_gap(
    groups: GroupedRows, truth: np.ndarray, predicted: np.ndarray, confidence: float
) -> Estimate:
    """Return the largest gap in how often any true class is given any prediction."""
    n_classes = truth.max() + 1
    level = intervals.shared(confidence, n_classes * (1 if n_classes == 2 else n_classes))
    found = []
    for true_class in range(n_classes):
        rows = np.flatnonzero(truth == true_class)
        members, given = groups.where(rows), predicted[rows]
        seen = np.flatnonzero(np.bincount(given))
        for code in seen[:1] if len(seen) == 2 else seen:  # of two, each mirrors the other
            found.append(
                intervals.largest_difference(rates_of(members, given == code).limits(level))
            )
    return Estimate(*np.fmax.reduce(found, axis=0))


_Comparison = tuple[np.ndarray, np.ndarray, Means]  # the baseline, the model, and the change


def price(
    audited: Audited, baseline: Decisions, model: Decisions, confidence: float
) -> pd.DataFrame:
    """Return quality and gaps before and after, with paired intervals for the quality."""
    before, after = (
        measure(audited.finest, decisions).gaps(confidence)["value"]
        for decisions in (baseline, model)
    )
    gaps = pd.DataFrame({"baseline": before, "model": after, "change": after - before})
    rows = {}
    for name, (before, after, change) in _quality(audited.everyone, baseline, model).items():
        columns = {"baseline": before, "model": after} | change.limits(confidence).columns("change")
        rows[name] = pd.DataFrame(columns, index=[name])
    auc = rows.pop("auc", None)
    table = pd.concat([*rows.values(), gaps, auc]).rename_axis("metric")
    return table.reindex(columns=["baseline", "model", "change", "change_low", "change_high"])


def price_by_group(groups: GroupedRows, baseline: Decisions, model: Decisions) -> pd.DataFrame:
    """Return each group before and after, and how many of its rows gain or lose a selection."""
    baseline, model = baseline.rows(groups.rows), model.rows(groups.rows)
    columns = {
        "attribute": groups.factor.name,
        "group": pd.Series(groups.factor.labels, dtype=object),
        "rows": groups.counts,
        "selection_rate_baseline": averages(groups, baseline.selected),
        "selection_rate_model": averages(groups, model.selected),
        "gained": np.bincount(
            groups.groups, model.selected & ~baseline.selected, groups.n_groups
        ).astype(int),
        "lost": np.bincount(
            groups.groups, baseline.selected & ~model.selected, groups.n_groups
        ).astype(int),
    }
    for name, (before, after, _) in _quality(groups, baseline, model).items():
        columns |= {f"{name}_baseline": before, f"{name}_model": after}
    return pd.DataFrame(columns)


def _quality(groups: GroupedRows, baseline: Decisions, model: Decisions) -> dict[str, _Comparison]:
    if model.truth is None:
        return {}
    name = "mean_absolute_error" if model.of_quantity else "accuracy"
    before, after = (
        np.abs(one.scores - model.truth) if model.of_quantity else one.correct.astype(float)
        for one in (baseline, model)
    )
    found = {
        name: (averages(groups, before), averages(groups, after), means_of(groups, after - before))
    }
    if model.positive is not None and baseline.scores is not None and model.scores is not None:
        (old, old_influence), (new, new_influence) = (
            aucs(groups, one.scores, model.positive) for one in (baseline, model)
        )
        variances = variances_of(groups, new_influence - old_influence)
        found["auc"] = old.values, new.values, Means(new.values - old.values, variances, new.sizes)
    return found
