"""Read the rows of an audit, and group them."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._grouped import GroupedRows, Strata, group_rows
from fairorth._input.groups import Factor, Groups
from fairorth._input.levels import display_order
from fairorth._input.sample import Given, Sample
from fairorth._input.table import Table, read_aligned, read_loosely
from fairorth._input.weights import read_weights

FEW_PERSONS = 30  # below this, a rate's 95% interval can span over a third of the whole scale


def are_tiny(sizes: np.ndarray) -> np.ndarray:
    """Mark the groups with few persons, unless no group is of another order of size."""
    return sizes < min(FEW_PERSONS, sizes.max() / 10)


@dataclass(frozen=True)
class Audited:
    """The rows by the groups of each attribute, then by their intersections, and all as one."""

    breakdowns: list[GroupedRows]
    everyone: GroupedRows

    @property
    def finest(self) -> GroupedRows:
        return self.breakdowns[-1]


def audited_rows(sample: Sample, groups: Groups) -> Audited:
    columns = groups.grouping.columns
    names = [c if isinstance(c, str) else f"attribute {c}" for c in columns]
    if len(columns) == 1 and not isinstance(columns[0], str):
        names = ["attribute"]
    factors = [
        _for_display([n], p.codes, p.labels) for n, p in zip(names, groups.parts, strict=True)
    ]
    if len(names) > 1:
        factors.append(_for_display(names, groups.codes, groups.labels))
    whole = Factor(["everyone"], np.zeros(len(sample), dtype=int), [None])
    grouped = group_rows(
        [*factors, whole], Strata.everyone(len(sample)), sample.weights, sample.persons
    )
    return Audited(grouped[:-1], grouped[-1])


def _for_display(names: list[str], codes: np.ndarray, labels: list[Any]) -> Factor:
    present = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] > 0
    order = [code for code in display_order(labels) if present[code]]
    recode = np.full(len(labels) + 1, -1)
    recode[order] = np.arange(len(order))
    return Factor(names, recode[codes], [labels[code] for code in order])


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
