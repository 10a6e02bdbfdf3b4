"""Cut a column that is a quantity into bins, for an attribute or a control."""

from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import Levels
from fairorth._data.numbers import (
    MAX_CODES,
    distinct_numbers,
    far_values,
    holds_numbers,
    is_quantity,
    read_numbers,
    sniff,
    without_blanks,
)
from fairorth._data.table import Columns
from fairorth._stats.ranks import quantiles
from fairorth._utils.messages import listing, note
from fairorth.exceptions import InputWarning

Edges = list[float] | None  # the inner edges of a column's bins; None if it is not binned
_AUTO_BINS = 4
_STRAY_SHARE = 0.002  # of the rows; so few beside a far value are slips, or rarer codes
_ROUNDED_SUM = 0.02  # how far from 1 probabilities may add up once they are rounded


def binned(numbers: np.ndarray, edges: list[float]) -> Levels:
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right"))
    texts = [f"{edge:.10g}" for edge in edges]
    inner = [f"[{low}, {high})" for low, high in pairwise(texts)]
    labels = [f"< {texts[0]}", *inner, f"≥ {texts[-1]}"]
    return Levels(codes, [str(code) for code in range(len(labels))], labels, [])


def refuse_far_values(
    numbers: np.ndarray, edges: list[float], name: str, counts: np.ndarray | None = None
) -> None:
    """Refuse to put what looks like a code for "unknown" into one bin with real values."""
    far = far_values(numbers, counts)
    rest = numbers[~np.isnan(numbers) & ~np.isin(numbers, far)]
    for value in far:
        beside = rest[np.digitize(rest, edges) == np.digitize(value, edges)]
        if len(beside) > _STRAY_SHARE * len(rest):
            raise ValueError(
                f"{name} often holds {value:g}, far from its other values, and binning would mix "
                "it with them. If it means that the value is unknown, replace it with a missing "
                "value. If it is real, clip it to the range of the others, or give it a bin of "
                "its own with edges in sensitive_bins=."
            )


def edges_of_groups(
    columns: Columns, bins: Any, weights: np.ndarray, controls: list[Any]
) -> list[Edges]:
    """Cut the attribute. A dict of `bins` may also have entries for the `controls`."""
    _refuse_probabilities(columns)
    values, names = columns.values, columns.names
    if isinstance(bins, Mapping):
        unknown = [label for label in bins if label not in [*columns.labels, *controls]]
        if unknown:
            raise ValueError(
                f"sensitive_bins names {listing(unknown)}, but the sensitive columns are "
                f"{listing(columns.labels)}. Use those as keys."
            )
        wishes = [bins.get(label, "auto") for label in columns.labels]
    elif bins is None or isinstance(bins, str) or len(names) == 1:
        wishes = [bins] * len(names)
    else:
        meant = list(map(_has_many_values, values, names))
        if not any(meant) and not isinstance(bins, Integral):
            meant = [spans(column, name, bins) for column, name in zip(values, names, strict=True)]
        if not any(meant):
            raise ValueError(
                f"sensitive_bins={bins!r} does not say which of {listing(columns.labels)} to "
                "bin. Pass a dict from column to bins."
            )
        wishes = [bins if is_meant else None for is_meant in meant]
    return [_edges(values[at], names[at], wish, weights) for at, wish in enumerate(wishes)]


def edges_of_controls(columns: Columns, bins: Any, weights: np.ndarray) -> list[Edges]:
    """Cut the controls. Only a dict of `bins` speaks of them."""
    found = []
    for column, label, name in zip(columns.values, columns.labels, columns.names, strict=True):
        wish = bins.get(label, "auto") if isinstance(bins, Mapping) else "auto"
        is_code = isinstance(wish, str) and _holds_codes(column, name)
        found.append(None if is_code else _edges(column, name, wish, weights))
    return found


def spans(column: pd.Series, name: str, edges: Edges) -> bool:
    """Tell whether a column holds numbers, and some on either side if there are `edges`."""
    if not holds_numbers(without_blanks(column), name):
        return False
    numbers = read_numbers(column, name)
    return edges is None or bool((numbers < edges[-1]).any() and (numbers >= edges[0]).any())


def _edges(column: pd.Series, name: str, bins: Any, weights: np.ndarray) -> Edges:
    automatic = isinstance(bins, str)
    if bins is None or (automatic and not _has_many_values(column, name)):
        return None
    if sniff(without_blanks(column), name) == "category" and column.dtype != "category":
        raise ValueError(
            f"sensitive_bins={bins!r} needs numbers, but {name} holds labels such as "
            f'{column.dropna().iloc[0]!r}. Leave sensitive_bins="auto".'
        )
    if not automatic and not isinstance(bins, Integral):
        return [float(edge) for edge in bins]
    numbers, values = read_numbers(column, name), distinct_numbers(column, name)
    if len(values) < 2:
        return None
    refuse_far_values(numbers, [], name)  # it would move every quantile
    known = ~np.isnan(numbers)
    shares = np.linspace(0, 1, (_AUTO_BINS if automatic else bins) + 1)[1:-1]
    edges = np.unique(quantiles(numbers[known], weights[known], shares).clip(values[1]))
    if automatic:
        chances = ""
        if values[0] >= 0 and values[-1] <= 1:
            chances = (
                " If they are probabilities of a group, pass its labels instead, or audit with "
                "group_probabilities=."
            )
        note(
            f"{name} has {len(values):,} distinct numbers and was cut into {len(edges) + 1} "
            f"groups at {listing((f'{edge:.6g}' for edge in edges), quote=False)}. Choose the bins "
            f"with sensitive_bins=, or set it to None if the numbers are group codes.{chances}",
            InputWarning,
        )
    return edges.tolist()


def _has_many_values(column: pd.Series, name: str) -> bool:
    """Tell a quantity that needs bins from one whose few values can each be a group."""
    if sniff(column, name) == "date":
        raise ValueError(f"{name} holds dates. Convert them to ages or to group labels.")
    return is_quantity(column, name) and len(distinct_numbers(column, name)) > MAX_CODES


def _holds_codes(column: pd.Series, name: str) -> bool:
    """Take whole numbers that repeat as they are: binning would mix requisitions or sites."""
    if not is_quantity(column, name):
        return True
    values = distinct_numbers(column, name)
    return not (values % 1).any() and len(values) <= column.count() / 2


def _refuse_probabilities(columns: Columns) -> None:
    chances = {
        label: column.to_numpy(dtype=float, na_value=np.nan)
        for label, column in zip(columns.labels, columns.values, strict=True)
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
