"""Hand an audit's decisions to fairlearn, which is imported only once a frame is asked for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, mean_absolute_error, precision_score, recall_score

from fairorth._audit.audited import Audited
from fairorth._audit.predictions import Decisions
from fairorth._data.partition import Factor

if TYPE_CHECKING:
    from fairlearn.metrics import MetricFrame

Metrics = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class MetricRows:
    """All that a `MetricFrame` needs, for the rows that have a group and an outcome."""

    metrics: Metrics
    truth: np.ndarray  # NaN if the audit has no y
    predicted: np.ndarray
    weights: np.ndarray | None
    attributes: list[Factor]
    strata: Factor | None

    @cached_property
    def frame(self) -> "MetricFrame":
        from fairlearn.metrics import MetricFrame

        weighted = {} if self.weights is None else self.metrics
        return MetricFrame(
            metrics=dict(self.metrics),
            y_true=self.truth,
            y_pred=self.predicted,
            sensitive_features=_labels_of(self.attributes),
            control_features=self.strata and _labels_of([self.strata]),
            sample_params={name: {"sample_weight": self.weights} for name in weighted},
        )


def metric_rows(
    audited: Audited, decisions: Decisions, by_group: pd.DataFrame
) -> MetricRows | None:
    """Gather the rows for the user's metrics, or else for those of `by_group`."""
    sample, metrics = audited.sample, audited.terms.metrics
    attributes = [rows.factor for rows in audited.known if len(rows.factor.columns) == 1]
    is_kept = np.all([factor.codes >= 0 for factor in attributes], axis=0)
    rows = np.flatnonzero(is_kept & decisions.has_outcome if audited.target else is_kept)
    is_apart = len(attributes) > 1 and not audited.terms.intersections
    if audited.estimated or is_apart or not len(rows):
        if metrics:
            raise ValueError(
                "metrics= need rows with known groups, and cross several attributes. That rules "
                "out group_probabilities= and intersections=False. Audit one known attribute at a "
                "time, or leave out metrics=."
            )
        return None
    truth = decisions.truth if decisions.positive is None else 1 * decisions.positive
    predicted = np.asarray(decisions.scores if decisions.is_quantity else 1 * decisions.selected)
    weights = sample.given_weights
    if (sample.counts > 1).any():
        weights = sample.counts if weights is None else sample.counts * weights
    found = MetricRows(
        metrics=metrics or _standard_metrics(decisions, by_group),
        truth=np.full(len(rows), np.nan) if truth is None else truth[rows],
        predicted=predicted[rows],
        weights=None if weights is None else weights[rows],
        attributes=[factor.take(rows) for factor in attributes],
        strata=sample.strata and sample.strata.take(rows),
    )
    if metrics:
        _require_fitting_metrics(found, decisions)
        _ = found.frame  # a metric that fails does so now, and not once the report is shown
    return found


def _require_fitting_metrics(rows: MetricRows, decisions: Decisions) -> None:
    """Refuse the user's metrics where their figures would be wrong."""
    if decisions.is_censored:
        raise ValueError(
            "metrics= are computed on the rows that have an outcome. Those all got the same "
            "decision, so the groups would seem to be treated alike. Leave out metrics= and "
            "compare the precision in by_group, or leave out y."
        )
    for name, metric in rows.metrics.items():
        if rows.weights is not None and "sample_weight" not in inspect.signature(metric).parameters:
            raise ValueError(
                f"metrics[{name!r}] takes no sample_weight, through which it would get the weights "
                "or counts of the rows. Give it that argument, or leave it out."
            )
        if decisions.truth is None:
            right, wrong = (metric(y, rows.predicted) for y in (rows.predicted, 1 - rows.predicted))
            if not np.array_equal(right, wrong):
                raise ValueError(f"metrics[{name!r}] depends on the outcomes. Pass them as y.")


def _standard_metrics(decisions: Decisions, by_group: pd.DataFrame) -> Metrics:
    """Return the metrics of `by_group` that come out the same on the rows of a frame."""
    metrics: dict[str, Callable[..., Any]] = {}
    if decisions.truth is None or decisions.has_outcome.all():
        metrics = {"selection_rate": _mean_prediction, "mean_prediction": _mean_prediction}
    metrics |= {
        "true_positive_rate": partial(recall_score, zero_division=np.nan),
        "false_positive_rate": _false_positive_rate,
        "precision": partial(precision_score, zero_division=np.nan),
        "mean_absolute_error": mean_absolute_error,
    }
    if np.all(decisions.predicted == decisions.selected):  # rather than one of many classes
        metrics["accuracy"] = accuracy_score
    defined = by_group.dropna(axis=1, how="all")
    return {name: metrics[name] for name in defined if name in metrics}


def _mean_prediction(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    return float(np.average(y_pred, weights=sample_weight))


def _false_positive_rate(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """Unlike fairlearn's, it is NaN and not 0 for a group without negatives."""
    return recall_score(1 - y_true, y_pred, sample_weight=sample_weight, zero_division=np.nan)


def _labels_of(factors: list[Factor]) -> pd.DataFrame:
    return pd.DataFrame({f.name: pd.Series(f.labels).to_numpy()[f.codes] for f in factors})
