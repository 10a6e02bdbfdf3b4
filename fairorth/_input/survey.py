"""Decide how to read each column of a table, and which to leave out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.groups import Groups
from fairorth._input.levels import Levels, read_levels
from fairorth._input.numbers import read_numbers, sniff, why_not_numbers
from fairorth._input.table import Table
from fairorth._messages import listing, warn
from fairorth.exceptions import InputWarning

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$")
_MIN_ROWS = 30  # with fewer, distinct or group-aligned values are too likely to be chance


@dataclass(frozen=True)
class Column:
    """A column with its reading: numbers for "number" and "date", levels for "category"."""

    position: int
    reading: str
    values: Any


def declared_categorical(table: Table, categorical_features: Any) -> dict[int, bool]:
    """Return, by position, the columns that the user declared categorical or not."""
    if isinstance(categorical_features, str) and categorical_features == "auto":
        return {}
    if isinstance(categorical_features, Mapping):
        wishes = categorical_features.items()
        return {table.find(name, "categorical_features")[0]: bool(wish) for name, wish in wishes}
    if np.asarray(categorical_features).dtype == bool:
        if len(categorical_features) != table.n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(categorical_features)} entries, but X has "
                f"{table.n_columns} columns. Give one entry per column, or a list of names."
            )
        categorical_features = np.flatnonzero(categorical_features)
    return dict.fromkeys(table.find(categorical_features, "categorical_features"), True)


def survey(
    table: Table,
    positions: Iterable[int],
    declared: dict[int, bool],
    groups: Groups | None,
    for_probes: bool,
) -> Iterator[Column]:
    """Read the columns one at a time, then say which were left out."""
    left_out: dict[str, list[Any]] = defaultdict(list)
    table = table.by_column()
    for position in positions:
        column = _read(table, position, declared.get(position), for_probes)
        if groups and column.reading in ("number", "category") and _is_copy(column.values, groups):
            column = Column(position, "copy of the attribute", None)
        left_out[column.reading].append(table.label(position))
        yield column
    if not for_probes:
        _warn_left_out(left_out["identifier"], left_out["copy of the attribute"])


def copies_of_attribute(table: Table, positions: Iterable[int], groups: Groups) -> list[int]:
    """Return, with a warning, the numeric columns that only repeat the attribute."""
    table = table.by_column()
    numbers = ((at, read_numbers(table.column(at), table.describe(at))) for at in positions)
    copies = [at for at, values in numbers if _is_copy(values, groups)]
    _warn_left_out([], [table.label(at) for at in copies])
    return copies


def _warn_left_out(identifiers: list[Any], copies: list[Any]) -> None:
    if identifiers:
        warn(
            f"Left out as identifiers, since their values hardly repeat: {listing(identifiers)}. "
            "To keep such a column as a number, pass categorical_features={column: False}.",
            InputWarning,
        )
    if copies:
        warn(
            f"Left out because they only repeat the sensitive attribute: {listing(copies)}. To use "
            "the attribute at transform time, set group_aware=True.",
            InputWarning,
        )


def _read(table: Table, position: int, categorical: bool | None, for_probes: bool) -> Column:
    column, name = table.column(position), table.describe(position)
    kind = "category" if categorical else sniff(column, name)
    if kind == "category" and categorical is False:
        kind = "number"
    values: Any
    if kind == "category":
        values = read_levels(column, name)
        values.report_merges(name)
        n_present, n_distinct = (values.codes >= 0).sum(), len(values.keys)
        identifier = n_present >= _MIN_ROWS and n_distinct > 0.95 * n_present
    else:
        values = read_numbers(column, name, kind)
        present = values[~np.isnan(values)]
        n_present, n_distinct = len(present), len(pd.unique(present))
        unique = kind == "number" and n_distinct == n_present >= _MIN_ROWS
        identifier = unique and _is_serial(present, str(table.label(position)))
    if n_present == 0:
        return Column(position, "empty", None)
    if n_distinct == 1 and n_present == len(table):
        return Column(position, "constant", None)
    if identifier and categorical is None and not for_probes and table.n_columns > 1:
        return Column(position, "identifier", None)
    guessed = kind == "category" and not categorical and column.dtype != "category"
    reason = why_not_numbers(values.labels) if guessed and not for_probes else None
    if reason:
        warn(
            f"{name} looks like numbers, but was read as {n_distinct:,} labels {reason}; or "
            "confirm the reading with categorical_features.",
            InputWarning,
        )
    return Column(position, kind, values)


def _is_serial(numbers: np.ndarray, label: str) -> bool:
    """Tell whether all-distinct numbers were handed out rather than measured."""
    if (numbers % 1).any():
        return False
    # Measurements this densely packed would collide many times over (the birthday problem).
    expected_collisions = len(numbers) ** 2 / 4 / (numbers.max() / 2 - numbers.min() / 2 + 1)
    return expected_collisions > 10 or bool(_ID_NAME.search(label))


def _is_copy(values: np.ndarray | Levels, groups: Groups) -> bool:
    """Tell whether a column holds the attribute and nothing else, under any coding."""
    if isinstance(values, Levels):
        values = np.where(values.codes < 0, np.nan, values.codes)
    known = ~np.isnan(values)
    for codes in (groups.codes, *(part.codes for part in groups.parts)):
        rows = known & (codes >= 0)
        if _follows_labels(values[rows], codes[rows]):
            return True
    for numbers in groups.quantities:
        rows = known & ~np.isnan(numbers)
        if _follows_quantity(values[rows], numbers[rows]):
            return True
    return False


def _follows_labels(values: np.ndarray, codes: np.ndarray) -> bool:
    if len(values) < _MIN_ROWS or len(values) < 3 * codes.max() or (values == values[0]).all():
        return False
    value_of = np.empty(codes.max() + 1)
    value_of[codes] = values
    return bool((value_of[codes] == values).all())


def _follows_quantity(values: np.ndarray, numbers: np.ndarray) -> bool:
    if len(values) < _MIN_ROWS or (values == values[0]).all():
        return False
    order = np.argsort(numbers)
    steps, ties = np.diff(values[order]), np.diff(numbers[order]) == 0
    return not steps[ties].any() and bool((steps >= 0).all() or (steps <= 0).all())
