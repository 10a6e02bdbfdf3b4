"""A model's predictions by group, and the gaps between groups."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import accuracy_score

from fairorth._audit import intervals
from fairorth._audit.intervals import Estimate
from fairorth._counting import count_rows
from fairorth._input.groups import Groups
from fairorth._input.levels import display_order

_RATES: dict[str, Callable[..., float]] = {
    "selection_rate": selection_rate,
    "true_positive_rate": partial(true_positive_rate, pos_label=1),
    "false_positive_rate": partial(false_positive_rate, pos_label=1),
}


def by_group(
    truth: np.ndarray,
    predicted: np.ndarray,
    positive: int | None,
    groups: Groups,
    confidence: float,
) -> pd.DataFrame:
    """Tabulate each group, then each sensitive column alone; `positive` is None for regression."""
    columns = groups.grouping.columns
    names = [label if isinstance(label, str) else f"attribute {label}" for label in columns]
    views = [
        (" & ".join(names) if len(names) > 1 else _lone(columns[0]), groups.codes, groups.labels)
    ]
    if len(names) > 1:
        views += [
            (name, part.codes, part.labels) for name, part in zip(names, groups.parts, strict=True)
        ]
    tables = []
    for name, codes, labels in views:
        table = _metrics(truth, predicted, positive, codes, confidence)
        table = table.loc[[code for code in display_order(labels) if code in table.index]]
        table.insert(
            0, "group", pd.Series([labels[code] for code in table.index], table.index, object)
        )
        table.insert(0, "attribute", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def gaps(
    truth: np.ndarray,
    predicted: np.ndarray,
    positive: int | None,
    groups: Groups,
    confidence: float,
) -> pd.DataFrame:
    """Return the worst gaps between groups, with intervals that allow for picking the worst."""
    level = intervals.shared_confidence(confidence, int(np.count_nonzero(groups.counts)))
    table = _metrics(truth, predicted, positive, groups.codes, level)

    def limits(name: str) -> list[np.ndarray]:
        return [table[name + end].to_numpy() for end in ("", "_low", "_high")]

    if positive is None:
        found = {
            f"{name}_difference": intervals.largest_difference(*limits(name))
            for name in ("mean_prediction", "mean_error", "mean_absolute_error")
        }
    else:
        selection = limits("selection_rate")
        found = {
            "demographic_parity_difference": intervals.largest_difference(*selection),
            "demographic_parity_ratio": intervals.smallest_ratio(*selection),
            "equal_opportunity_difference": intervals.largest_difference(
                *limits("true_positive_rate")
            ),
            "equalized_odds_difference": _equalized_odds(truth, predicted, groups, confidence),
        }
    return pd.DataFrame(found.values(), index=pd.Index(found, name="metric"))


def price(
    truth: np.ndarray,
    predictions: dict[str, np.ndarray],
    positive: int | None,
    groups: Groups,
    confidence: float,
) -> pd.DataFrame:
    """Compare the "model" and "baseline" predictions, row by row for the change in quality."""
    quality = "mean_absolute_error" if positive is None else "accuracy"
    per_row, columns = {}, {}
    for name, predicted in predictions.items():
        per_row[name] = (
            np.abs(predicted - truth) if positive is None else 1.0 * (predicted == truth)
        )
        worst = gaps(truth, predicted, positive, groups, confidence)["value"]
        columns[name] = pd.concat([pd.Series({quality: per_row[name].mean()}), worst])
    table = pd.DataFrame(columns).rename_axis("metric")
    table["change"] = table["model"] - table["baseline"]
    change = intervals.mean_interval(per_row["model"] - per_row["baseline"], confidence)
    table.loc[quality, ["change_low", "change_high"]] = change.low, change.high
    return table


def most_unequal_class(predicted: np.ndarray, groups: Groups) -> int:
    rows = (groups.codes >= 0) & (predicted >= 0)
    rates = pd.crosstab(groups.codes[rows], predicted[rows], normalize="index")
    return int((rates.max() - rates.min()).idxmax()) if rows.any() else 0


def _equalized_odds(
    truth: np.ndarray, predicted: np.ndarray, groups: Groups, confidence: float
) -> Estimate:
    """Return the largest gap in how often any true class is given any prediction."""
    found = []
    n_classes = truth.max() + 1
    n_rates = n_classes * (1 if n_classes == 2 else n_classes)
    level = intervals.shared_confidence(confidence, int(np.count_nonzero(groups.counts)), n_rates)
    for true_class in range(n_classes):
        rows = truth == true_class
        shape = (n_classes + 1, len(groups.labels))
        counts = count_rows((predicted[rows] + 1, groups.codes[rows]), shape)
        sizes = counts.sum(axis=0)
        for rates in counts[counts.any(axis=1)] / np.where(sizes > 0, sizes, np.nan):
            found.append(
                intervals.largest_difference(rates, *intervals.wilson(rates, sizes, level))
            )
    return Estimate(*np.fmax.reduce(found, axis=0))


def _lone(label: Any) -> str:
    return label if isinstance(label, str) else "attribute"


def _metrics(
    truth: np.ndarray, predicted: np.ndarray, positive: int | None, codes: np.ndarray, level: float
) -> pd.DataFrame:
    truth, predicted, codes = (values[codes >= 0] for values in (truth, predicted, codes))
    counts = pd.Series(codes).value_counts().sort_index().to_frame("count")
    if positive is None:
        return _errors(counts, predicted, predicted - truth, codes, level)
    actual, selected = (1 * (values == positive) for values in (truth, predicted))
    frame = partial(MetricFrame, sensitive_features=codes)
    rates = frame(metrics=_RATES, y_true=actual, y_pred=selected).by_group
    rates["accuracy"] = frame(metrics=accuracy_score, y_true=truth, y_pred=predicted).by_group
    return _rates(counts.assign(positives=pd.Series(actual).groupby(codes).sum()), rates, level)


def _errors(
    counts: pd.DataFrame, predicted: np.ndarray, errors: np.ndarray, codes: np.ndarray, level: float
) -> pd.DataFrame:
    table = counts.copy()
    terms = {"mean_prediction": predicted, "mean_error": errors, "mean_absolute_error": abs(errors)}
    for name, values in terms.items():
        means = [intervals.mean_interval(values[codes == code], level) for code in table.index]
        table[[name, f"{name}_low", f"{name}_high"]] = means
    return table


def _rates(counts: pd.DataFrame, rates: pd.DataFrame, level: float) -> pd.DataFrame:
    table = counts.copy()
    denominators = {
        "true_positive_rate": table["positives"],
        "false_positive_rate": table["count"] - table["positives"],
    }
    for name in rates:
        sizes = denominators.get(name, table["count"]).to_numpy()
        table[name] = values = np.where(sizes > 0, rates[name], np.nan)  # fairlearn would say 0
        table[f"{name}_low"], table[f"{name}_high"] = intervals.wilson(values, sizes, level)
    return table
