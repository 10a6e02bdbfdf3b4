"""The result of an audit."""

import dataclasses
import math
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit import render
from fairorth._audit.evidence import Evidence
from fairorth._audit.sections import page_of
from fairorth._audit.verdicts import Ruling
from fairorth._utils.messages import plain


@dataclass(frozen=True, repr=False, eq=False)
class AuditReport(Evidence):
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
        the "standardized_mean_difference". "reference" marks the group that these are against,
        and "excluded" those under `min_share`. "effective_rows" allows for weights and persons,
        and "unknown_rows" counts the rows that lack the attribute. A "small" group sets no bar,
        and "reverse_ratio" is the ratio if those who are not selected are counted instead.

        With controls, each ratio is pooled, and "against" names the group that it is lowest
        against. Beside it stand the "overall_ratio", the "explained_share" of the overall gap, the
        "shortfall" in selections, the "compared_rows", the "p_value" of there being no gap and the
        "agreement_p_value" of the strata; for scores also the "mean_difference" and the
        "adjusted_mean_difference".
    by_group : DataFrame or None
        Per "attribute" and "group", with the intersections first: the "count" and selection rate.
        With y, also true and false positive rates, accuracy and precision, and for scores "auc",
        "calibration_gap" and "calibration_error". For regression, the mean prediction and errors.
        "with_outcome" counts the rows that these rest on.
    gaps : DataFrame or None
        The worst differences between groups that are not excluded, and the parity ratio.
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

    summary: list[str]
    warnings: list[str]
    _verdicts: list[Ruling] = field(default_factory=list, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Return every finding as plain data for `json.dump`.

        Returns
        -------
        dict
            One key per attribute. Tables are lists of rows, and undefined figures are None.
        """
        return _json_ready(self)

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
        parts = self._page()
        if conclusion is not None:
            parts = dataclasses.replace(parts, conclusion=conclusion)
        page = render.html(parts, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return render.html(self._page(), standalone=False)

    def __repr__(self) -> str:
        return render.text(self._page())

    def _page(self) -> render.Page:
        return page_of(self, self._verdicts, self.summary, self.warnings)


def _json_ready(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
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
