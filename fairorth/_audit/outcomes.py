"""Decisions and their errors by group, and the gaps between groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairorth._audit import intervals, ranking
from fairorth._audit.decisions import Decisions
from fairorth._audit.intervals import Estimate, Means
from fairorth._audit.population import Breakdown

_RATE_GAPS = {
    "selection_rate": "demographic_parity_difference",
    "true_positive_rate": "equal_opportunity_difference",
}
_MEANS = ("mean_prediction", "mean_error", "mean_absolute_error")


@dataclass(frozen=True)
class Outcomes:
    """Whatever can be measured of some decisions, for each group of one breakdown."""

    groups: Breakdown
    decisions: Decisions
    metrics: dict[str, Means]

    def table(self, confidence: float) -> pd.DataFrame:
        groups, decisions = self.groups, self.decisions
        labels = pd.Series(groups.labels, dtype=object)
        columns = {"attribute": groups.name, "group": labels, "count": groups.counts}
        if decisions.positive is not None:
            columns["positives"] = groups.sum(decisions.positive).astype(int)
        for name, means in self.metrics.items():
            columns |= means.limits(confidence).columns(name)
        if decisions.chances is not None:
            for limit in ("calibration_gap_low", "calibration_gap_high"):
                columns[limit] = np.clip(columns[limit], -1, 1)
            errors = decisions.chances - decisions.positive
            columns["calibration_error"] = ranking.calibration_error(
                groups, decisions.ranks, errors
            )
        return pd.DataFrame(columns)

    def gaps(self, confidence: float) -> pd.DataFrame:
        """Return the worst gaps between groups, with intervals that allow for picking the worst."""
        level = intervals.shared(confidence, intervals.n_pairs(len(self.groups.labels)))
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


def measure(groups: Breakdown, decisions: Decisions) -> Outcomes:
    scores, truth, positive = decisions.scores, decisions.truth, decisions.positive
    metrics: dict[str, Means] = {}
    if decisions.of_quantity and scores is not None:
        metrics["mean_prediction"] = groups.means(scores)
        if truth is not None:
            metrics["mean_error"] = groups.means(scores - truth)
            metrics["mean_absolute_error"] = groups.means(np.abs(scores - truth))
        return Outcomes(groups, decisions, metrics)
    metrics["selection_rate"] = groups.rates(decisions.selected)
    if positive is not None:
        for name, rows in [("true_positive_rate", positive), ("false_positive_rate", ~positive)]:
            metrics[name] = groups.rows(rows).rates(decisions.selected[rows])
        metrics["accuracy"] = groups.rates(decisions.correct)
        if decisions.chances is not None:
            metrics["auc"] = ranking.auc(groups, decisions.ranks, positive)[0]
            metrics["calibration_gap"] = groups.means(decisions.chances - positive)
    return Outcomes(groups, decisions, metrics)


def _odds_gap(
    groups: Breakdown, truth: np.ndarray, predicted: np.ndarray, confidence: float
) -> Estimate:
    """Return the largest gap in how often any true class is given any prediction."""
    n_classes = truth.max() + 1
    level = intervals.shared(confidence, n_classes * (1 if n_classes == 2 else n_classes))
    found = []
    for true_class in range(n_classes):
        rows = np.flatnonzero(truth == true_class)
        members, given = groups.rows(rows), predicted[rows]
        seen = np.flatnonzero(np.bincount(given))
        for code in seen[:1] if len(seen) == 2 else seen:  # of two, each mirrors the other
            found.append(intervals.largest_difference(members.rates(given == code).limits(level)))
    return Estimate(*np.fmax.reduce(found, axis=0))
