"""Explain the cells of a balanced output."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairorth._evaluation.observations import Observations
from fairorth._input.levels import display_order, read_levels
from fairorth._input.numbers import read_numbers

_MAX_COLUMNS = 100


def describe_cells(
    estimator: Any, X: Any, y: Any, *, sensitive_features: Any = None
) -> pd.DataFrame:
    """Describe the rows that fall into each cell of a balanced output.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with a balanced output, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them; held-out ones give the honest picture.
    y : array-like
        Their targets.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.

    Returns
    -------
    DataFrame
        One row per cell that is in use, with two levels of columns. "size" counts its rows.
        "target" holds the rate of each class, or the mean. "group" holds each group's share of
        the cell. "typical" holds the median or commonest value of the first 100 input columns.
        "code" is the cell's output.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, describe_cells
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> cells = describe_cells(fair.fit(X[:700], y[:700]), X[700:], y[700:])
    >>> int(cells["size"].sum()), list(cells["group"])
    (300, ['female', 'male'])
    """
    observed = Observations(estimator, X, y, sensitive_features)
    observed.require_cells("describe_cells")
    observed.validate()
    groups, target = observed.groups, observed.target
    cells = observed.cells
    columns: dict[tuple[str, Any], Any] = {("size", ""): pd.Series(cells).value_counts()}
    if target.labels is None:
        columns["target", "mean"] = pd.Series(target.values).groupby(cells).mean()
    else:
        columns |= _shares("target", target.values, target.labels, cells)
    columns |= _shares("group", groups.codes, groups.labels, cells)
    columns |= {("typical", label): values for label, values in _typical(observed, cells)}
    codes = pd.DataFrame(observed.code).groupby(cells).first()
    columns |= {("code", axis): codes[axis] for axis in codes}
    return pd.DataFrame(columns).sort_index().rename_axis("cell")


def _shares(part: str, codes: np.ndarray, labels: list[Any], cells: np.ndarray) -> dict[Any, Any]:
    known = codes >= 0
    return {
        (part, labels[code]): pd.Series(codes[known] == code).groupby(cells[known]).mean()
        for code in display_order(labels)
    }


def _typical(observed: Observations, cells: np.ndarray) -> Iterator[tuple[Any, pd.Series]]:
    features = observed.features
    layout, table = features.encoding.layout, features.table.by_column()
    readings = list(layout.to_dict().items())
    for position in layout.positions("number", "date", "category")[:_MAX_COLUMNS]:
        label, reading = readings[position]
        column, name = table.column(features.located[position]), str(label)
        if reading == "category":
            levels = read_levels(column, name)
            values = pd.Series(np.array([*levels.labels, None], dtype=object)[levels.codes])
            yield label, values.groupby(cells).agg(lambda v: v.value_counts(dropna=False).index[0])
        else:
            medians = pd.Series(read_numbers(column, name, reading)).groupby(cells).median()
            yield label, pd.to_datetime(medians, unit="s") if reading == "date" else medians
