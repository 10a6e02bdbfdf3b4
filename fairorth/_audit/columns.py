"""Pair up the columns that an audit takes beside those of a fit."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.sample import Given
from fairorth._input.table import Table, read_aligned, read_loosely
from fairorth._input.weights import read_weights


def rows_of(y_pred: Any, X: Any) -> Table:
    """Return the table that all else must pair up with: X, or the rows of `y_pred`."""
    if isinstance(y_pred, str) or not isinstance(y_pred, Sized) or hasattr(y_pred, "fit"):
        raise TypeError(
            f"y_pred must hold a decision or score per row; got {type(y_pred).__name__}. Pass a "
            "column, or for a fitted model call audit(model, X)."
        )
    if X is not None:
        return read_loosely(X, "X")
    index = y_pred.index if isinstance(y_pred, pd.Series | pd.DataFrame) else None
    return Table(np.empty((len(y_pred), 0)), index=index, argument="y_pred")


def read_columns(
    given: Given, table: Table, **columns: Any
) -> tuple[Given, Table, dict[str, pd.Series]]:
    """Return all three without the rows of weight 0, and without the columns that are None."""
    found = {}
    for name, values in columns.items():
        if values is None:
            continue
        aligned = read_aligned(values, name, table)
        if aligned.n_columns != 1:
            example = ", such as predict_proba(X)[:, 1]" * (name != "periods")
            raise ValueError(
                f"{name} has {aligned.n_columns} columns. Pass one value per row{example}."
            )
        found[name] = aligned.column(0)
    kept = read_weights(given.sample_weight, table) > 0
    if kept.all():
        return given, table, found
    found = {name: column[kept] for name, column in found.items()}
    return given.without_weightless_rows(table), table.rows(np.flatnonzero(kept)), found
