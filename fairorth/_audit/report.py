"""The result of an audit."""

import dataclasses
import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit import render
from fairorth._audit.evidence import Evidence
from fairorth._messages import plain


@dataclass(frozen=True, repr=False, eq=False)
class AuditReport(Evidence):
    """What :func:`audit` found. It shows as a page in a notebook and as text under `print`.

    Columns named "low" and "high", or ending in "_low" and "_high", are confidence limits. An
    undefined figure, such as the true positive rate of a group without positives, is NaN.

    Attributes
    ----------
    summary : list of str
        The findings in plain sentences.
    warnings : list of str
        What needs attention, above all whatever could fake a good result.
    leakage : DataFrame
        Per "representation" and "probe": "leakage" with its limits, "auc", and "chance", the
        level that noise alone rarely exceeds.
    certificate : Certificate or None
        The upper bound, if one applies.
    why_no_certificate : str or None
        Otherwise, why not.
    by_group : DataFrame or None
        Per "attribute" and "group": the "count", and the selection rate, true and false positive
        rates and accuracy; for regression, the mean prediction and errors. None, like `gaps`,
        for an estimator that makes no predictions.
    gaps : DataFrame or None
        The worst differences between groups, and the parity ratio.
    proxies : DataFrame
        The leakage of each input "column" alone, highest first.
    price : DataFrame or None
        The "model" against the "baseline", if one was given.
    settings : dict
        What is needed to repeat the audit.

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

    def to_dict(self) -> dict[str, Any]:
        """Return every finding as plain data for `json.dump`.

        Returns
        -------
        dict
            One key per attribute. Tables are lists of rows, and undefined figures are None.
        """
        return _json_ready(self)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report as one self-contained HTML page.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well.

        Returns
        -------
        str
        """
        page = render.html(self, self.summary, self.warnings, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return render.html(self, self.summary, self.warnings, standalone=False)

    def __repr__(self) -> str:
        return render.text(self, self.summary, self.warnings)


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
