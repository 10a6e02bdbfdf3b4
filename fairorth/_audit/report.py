"""The result of an audit."""

import math
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairorth._audit.page import as_html, as_text
from fairorth._audit.verdicts import Ruling
from fairorth._utils.messages import plain
from fairorth.metrics._certificate import Certificate

if TYPE_CHECKING:
    from fairlearn.metrics import MetricFrame


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditReport:
    """What an audit found. It shows as a page in a notebook and as text under `print`.

    Columns named "low" and "high", or ending in "_low" and "_high", are confidence limits. An
    undefined figure, such as the true positive rate of a group without positives, is NaN. A table
    for which the audit lacked the input is None. Rates are weighted, and counts are of rows.

    Attributes
    ----------
    summary : list of str
        The findings in plain sentences, starting with one verdict per attribute.
    warnings : list of str
        What needs attention, above all whatever could fake a good result.
    impact : DataFrame or None
        Per "attribute" and "group", with the intersections last: "rows", "selection_rate",
        "impact_ratio" and the "verdict", which is "meets", "fails" or "unclear"; for scores also
        the "mean_score" and the "standardized_mean_difference". "reference" marks the group that
        these are against, and "excluded" those under `min_share`. "effective_rows" allows for
        weights and persons, "unknown_rows" counts the rows that lack the attribute, and
        "labelled_rows" the true labels of an estimated group. A "small" group sets no bar, and
        "reverse_ratio" is the ratio if those who are not selected are counted instead.

        With controls, each ratio is pooled, and "against" names the group that it is lowest
        against. Beside it stand the "overall_ratio", the "explained_share" of the overall gap, the
        "shortfall" in selections, the "compared_rows", the "p_value" of there being no gap and the
        "agreement_p_value" of the strata; for scores also the "mean_difference" and the
        "adjusted_mean_difference".
    by_group : DataFrame or None
        Per "attribute" and "group", with the intersections first: the "count" and selection rate.
        With y, also true and false positive rates, accuracy and precision, and for scores "auc",
        "calibration_gap" and "calibration_error", for which scores outside 0 to 1 are turned into
        chances by an isotonic fit on all rows. For regression, the mean prediction and errors.
        "with_outcome" counts the rows that these rest on.
    gaps : DataFrame or None
        The worst differences between groups that are not excluded, and the parity ratio. With
        more than two classes, also "true_positive_rate_gap_rms", the root mean square of the gaps
        in `by_class`.
    by_class : DataFrame or None
        For more than two classes, per "attribute" and "class": the widest gap between two groups
        in how often it is predicted, "selection_rate_gap", and with y in how often its "positives"
        are recognised, "true_positive_rate_gap". "lowest_selection_rate" and
        "lowest_true_positive_rate" name the group that trails.
    by_period : DataFrame or None
        The columns of `impact` and `by_group` per "period". "pooled" marks a range of periods.
    by_stratum : DataFrame or None
        The rates, ratios and verdicts per "stratum" of the controls. "alone" marks a group that
        has its stratum to itself.
    estimates : DataFrame or None
        For estimated groups that no labels vouch for, the "selection_rate" by each "estimator",
        and what that "assumes".
    proof, alternatives : DataFrame or None
        Those of a `FairDecisionClassifier`.
    adjustment : DataFrame or None
        Per "attribute" and "group", the rows that "gained" and "lost" a selection by a fair
        transformer's adjustment, with "selection_rate_unadjusted" and "selection_rate_adjusted".
    price : DataFrame or None
        The "model" against the "baseline": gaps, and with y accuracy and AUC.
    price_by_group : DataFrame or None
        The same per group, in columns that end in "_baseline" and "_model", with the rows that
        "gained" and "lost" a selection.
    leakage : DataFrame or None
        Per "representation" and "probe": "leakage" with its limits, "auc", and "chance", the
        level that noise alone rarely exceeds.
    proxies : DataFrame or None
        The leakage of each input "column" alone, highest first.
    certificate : Certificate or None
        The upper bound, if one applies.
    why_no_certificate : str or None
        Otherwise, why not.
    settings : dict
        What is needed to repeat the audit. "cutoff" says where scores were cut, and counts "ties".
        "digest" is a SHA-256 of the fitted model, which saving and loading it does not change.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairorth import audit
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> loans = X[["duration", "age"]]
    >>> model = LogisticRegression().fit(loans[:500], y[:500])
    >>> sex = X["sex"][500:]
    >>> report = audit(model, loans[500:], y[500:], sensitive_features=sex, pos_label=1)
    >>> [row["group"] for row in report.to_dict()["by_group"]]
    ['female', 'male']
    >>> report.to_html().startswith("<!DOCTYPE html>")
    True
    """

    summary: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    impact: pd.DataFrame | None = None
    by_group: pd.DataFrame | None = None
    gaps: pd.DataFrame | None = None
    by_class: pd.DataFrame | None = None
    by_period: pd.DataFrame | None = None
    by_stratum: pd.DataFrame | None = None
    estimates: pd.DataFrame | None = None
    proof: pd.DataFrame | None = None
    alternatives: pd.DataFrame | None = None
    adjustment: pd.DataFrame | None = None
    price: pd.DataFrame | None = None
    price_by_group: pd.DataFrame | None = None
    leakage: pd.DataFrame | None = None
    proxies: pd.DataFrame | None = None
    certificate: Certificate | None = None
    why_no_certificate: str | None = None
    settings: dict[str, Any]
    _rulings: list[Ruling] = field(default_factory=list)  # the summary starts with these
    _for_metric_frame: dict[str, Any] | None = None  # its arguments

    @cached_property
    def metric_frame(self) -> "MetricFrame | None":
        """A fairlearn `MetricFrame` of the audit's `metrics`, or else of the rates in `by_group`.

        It has the rows whose groups are known and, if there is a y, that have an outcome. Several
        attributes are crossed, controls are its `control_features`, and `min_share` leaves no
        group out. It is None for estimated groups, for several attributes under
        ``intersections=False``, and where there are no predictions or no class is favourable.

        Examples
        --------
        >>> from sklearn.metrics import recall_score
        >>> from fairorth import audit_predictions
        >>> hired, good = [1, 0, 0, 0, 1, 1, 0, 0] * 50, [1, 1, 0, 0] * 100
        >>> sex, metrics = [*"ffffmmmm"] * 50, {"recall": recall_score}
        >>> report = audit_predictions(hired, sensitive_features=sex, y=good, metrics=metrics)
        >>> report.metric_frame.difference().to_dict()
        {'recall': 0.5}
        """
        if self._for_metric_frame is None:
            return None
        from fairlearn.metrics import MetricFrame  # nothing else in an audit needs fairlearn

        return MetricFrame(**self._for_metric_frame)

    def to_dict(self) -> dict[str, Any]:
        """Return every finding as plain data for `json.dump`.

        Returns
        -------
        dict
            One key per attribute. Tables are lists of rows, and undefined figures are None.
            "metric_frame" is None unless the audit was given `metrics`, and then holds each
            "group" with its "metrics".
        """
        by_metric = None
        if self.settings["metrics"] and self.metric_frame is not None:
            table = self.metric_frame.by_group
            groups, metrics = table.index.to_frame().to_dict("records"), table.to_dict("records")
            by_metric = [{"group": g, "metrics": m} for g, m in zip(groups, metrics, strict=True)]
        return _json_ready(self) | {"metric_frame": _json_ready(by_metric)}

    def to_html(
        self, path: str | PathLike[str] | None = None, *, conclusion: str | None = None
    ) -> str:
        """Return the report as one self-contained HTML page.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well.
        conclusion : str, default=None
            The author's conclusion, in place of any that the audit was given.

        Returns
        -------
        str
        """
        page = as_html(self, standalone=True, conclusion=conclusion)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return as_html(self, standalone=False)

    def __repr__(self) -> str:
        return as_text(self)


def _json_ready(value: Any) -> Any:
    if is_dataclass(value):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, pd.DataFrame):
        value = (value.reset_index() if any(value.index.names) else value).to_dict("records")
    if isinstance(value, dict):
        return {str(key): _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_json_ready(item) for item in value]
    value = plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else repr(value)
