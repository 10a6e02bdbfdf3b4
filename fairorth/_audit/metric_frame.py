"""Put an audit's decisions into the form in which fairlearn's `MetricFrame` takes them."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, mean_absolute_error, precision_score, recall_score

from fairorth._audit.audited import Audited
from fairorth._audit.predictions import Decisions
from fairorth._data.partition import Factor

Metrics = Mapping[str, Callable[..., Any]]


def metric_frame_arguments(
    audited: Audited, decisions: Decisions, by_group: pd.DataFrame
) -> dict[str, Any] | None:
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
    if metrics:
        _require_fitting_metrics(metrics, decisions, predicted, is_weighted=weights is not None)
    metrics = metrics or _standard_metrics(decisions, by_group)
    per_row = {} if weights is None else {"sample_weight": weights[rows]}
    return {
        "metrics": dict(metrics),
        "y_true": np.full(len(rows), np.nan) if truth is None else truth[rows],
        "y_pred": predicted[rows],
        "sensitive_features": _labels_of(attributes, rows),
        "control_features": sample.strata and _labels_of([sample.strata], rows),
        "sample_params": dict.fromkeys(metrics, per_row),
    }


def _require_fitting_metrics(
    metrics: Metrics, decisions: Decisions, predicted: np.ndarray, *, is_weighted: bool
) -> None:
    """Refuse the user's metrics where their figures would be wrong."""
    if decisions.is_censored:
        raise ValueError(
            "metrics= are computed on the rows that have an outcome. Those all got the same "
            "decision, so the groups would seem to be treated alike. Leave out metrics= and "
            "compare the precision in by_group, or leave out y."
        )
    for name, metric in metrics.items():
        if is_weighted and "sample_weight" not in inspect.signature(metric).parameters:
            raise ValueError(
                f"metrics[{name!r}] takes no sample_weight, through which it would get the weights "
                "or counts of the rows. Give it that argument, or leave it out."
            )
        if decisions.truth is None:
            right, wrong = metric(predicted, predicted), metric(1 - predicted, predicted)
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


def _labels_of(factors: list[Factor], rows: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f.name: pd.Series(f.labels).to_numpy()[f.codes[rows]] for f in factors})
