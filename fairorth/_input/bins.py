"""Cut a sensitive column that is a quantity into bins."""

from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.levels import Levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._input.target import MAX_CODES
from fairorth._messages import listing, warn
from fairorth._stats.ranks import quantiles
from fairorth.exceptions import InputWarning

AUTO_BINS = 4
_ROUNDED_SUM = 0.02  # how far from 1 probabilities may add up once they are rounded


def binned(numbers: np.ndarray, edges: list[float]) -> Levels:
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right"))
    texts = [f"{edge:.10g}" for edge in edges]
    inner = [f"[{low}, {high})" for low, high in pairwise(texts)]
    labels = [f"< {texts[0]}", *inner, f"≥ {texts[-1]}"]
    return Levels(codes, [str(code) for code in range(len(labels))], labels, [])


def choose_edges(
    columns: list[pd.Series],
    labels: list[Any],
    names: list[str],
    bins: Any,
    weights: np.ndarray | None,
) -> list[list[float] | None]:
    """Return each column's inner edges, or None if its values are groups as they are."""
    _refuse_probabilities(columns, labels)
    if isinstance(bins, Mapping):
        unknown = [label for label in bins if label not in labels]
        if unknown:
            raise ValueError(
                f"sensitive_bins names {listing(unknown)}, but the sensitive columns are "
                f"{listing(labels)}. Use those as keys."
            )
        wishes = [bins.get(label, "auto") for label in labels]
    elif bins is None or isinstance(bins, str) or len(columns) == 1:
        wishes = [bins] * len(columns)
    else:
        pairs = zip(columns, names, strict=True)
        wishes = [bins if _is_quantity(column, name) else None for column, name in pairs]
        if all(wish is None for wish in wishes):
            raise ValueError(
                f"sensitive_bins={bins!r} does not say which of {listing(labels)} to "
                "bin. Pass a dict from column to bins."
            )
    weights = np.ones(len(columns[0])) if weights is None else weights
    return [edges_of(*each, weights) for each in zip(columns, names, wishes, strict=True)]


def _refuse_probabilities(columns: list[pd.Series], labels: list[Any]) -> None:
    chances = {
        label: column.to_numpy(dtype=float, na_value=np.nan)
        for label, column in zip(labels, columns, strict=True)
        if column.dtype.kind == "f" and (column % 1).any()
    }
    if len(chances) < 2:
        return
    totals = pd.DataFrame(chances).dropna().sum(axis=1)
    if any(((totals / whole - 1).abs() < _ROUNDED_SUM).mean() > 0.95 for whole in (1, 100)):
        raise ValueError(
            f"The sensitive columns {listing(chances)} add up to a whole in each row, so they look "
            "like probabilities of groups. To fit or certify, pass one column of labels: the "
            "likeliest group does as well as the probabilities would. It can understate a gap, so "
            "check the result with an audit, passing these columns as group_probabilities=."
        )


def edges_of(column: pd.Series, name: str, bins: Any, weights: np.ndarray) -> list[float] | None:
    """Return one column's inner edges, or None if it is not binned."""
    automatic = isinstance(bins, str)
    if bins is None or (automatic and not _is_quantity(column, name)):
        return None
    if sniff(column, name) == "category" and not isinstance(column.dtype, pd.CategoricalDtype):
        raise ValueError(
            f"sensitive_bins={bins!r} needs numbers, but {name} holds labels such as "
            f'{column.dropna().iloc[0]!r}. Leave sensitive_bins="auto".'
        )
    if not automatic and not isinstance(bins, Integral):
        return [float(edge) for edge in bins]
    numbers = read_numbers(column, name)
    known = ~np.isnan(numbers)
    values = np.unique(numbers[known])
    if len(values) < 2:
        return None
    shares = np.linspace(0, 1, (AUTO_BINS if automatic else bins) + 1)[1:-1]
    edges = np.unique(quantiles(numbers[known], weights[known], shares).clip(values[1]))
    if automatic:
        chances = ""
        if values[0] >= 0 and values[-1] <= 1:
            chances = (
                " If they are probabilities of a group, pass its labels instead, or audit with "
                "group_probabilities=."
            )
        warn(
            f"{name} has {len(values):,} distinct numbers and was cut into {len(edges) + 1} "
            f"groups at {listing((f'{edge:.6g}' for edge in edges), quote=False)}. Choose the bins "
            f"with sensitive_bins=, or set it to None if the numbers are group codes.{chances}",
            InputWarning,
        )
    return edges.tolist()


def _is_quantity(column: pd.Series, name: str) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = sniff(column, name)
    if kind == "date":
        raise ValueError(f"{name} holds dates. Convert them to ages or to group labels.")
    if kind != "number":
        return False
    values = np.unique(read_numbers(column, name))
    values = values[~np.isnan(values)]
    if (values % 1).any():
        return len(values) > 2 * AUTO_BINS
    counted_from_start = len(values) > 0 and values[0] in (0, 1)
    return len(values) > (MAX_CODES if counted_from_start else 3 * AUTO_BINS)


def spans(column: pd.Series, name: str, edges: list[float] | None) -> bool:
    """Tell whether a column holds numbers, and some on either side if there are `edges`."""
    if sniff(column.astype(object) if column.dtype == "category" else column, name) != "number":
        return False
    numbers = read_numbers(column, name)
    return edges is None or bool((numbers < edges[-1]).any() and (numbers >= edges[0]).any())
