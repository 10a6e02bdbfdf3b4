"""Decide how each column of a table is read, and find the columns again in later tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fairorth._data.levels import Levels, read_levels
from fairorth._data.numbers import (
    MAX_CODES,
    distinct_numbers,
    is_quantity,
    read_numbers,
    sniff,
    why_not_numbers,
)
from fairorth._data.partition import Groups
from fairorth._data.table import Table
from fairorth._utils.messages import listing, note
from fairorth.exceptions import InputWarning

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$")
MAX_CATEGORIES = 256  # per column; rarer ones are encoded like unseen ones
_ROWS_PER_CODE = 5  # numbers that repeat less often teach little as labels
_MIN_ROWS = 30  # with fewer, distinct or group-aligned values are too likely to be chance


@dataclass(frozen=True)
class Layout:
    """The columns seen in fit, and how each was read."""

    n_columns: int
    labels: list[Any] | None
    readings: dict[str, np.ndarray]  # the positions of the columns under each reading

    @property
    def feature_names(self) -> np.ndarray | None:
        return _feature_names(self.labels)

    def positions(self, *readings: str) -> np.ndarray:
        found = [self.readings[reading] for reading in readings if reading in self.readings]
        return np.sort(np.concatenate([np.empty(0, dtype=int), *found]))

    def to_dict(self) -> dict[Any, str]:
        by_position = np.empty(self.n_columns, dtype=object)
        for reading, positions in self.readings.items():
            by_position[positions] = reading
        return dict(zip(self.labels or range(self.n_columns), by_position, strict=True))

    def locate(self, table: Table, owner: str) -> np.ndarray:
        """Return where each fitted column is in `table`, or -1 for one that may be absent."""
        if self.labels is not None and table.labels is not None:
            return self._locate_by_label(table.labels)
        if self.feature_names is not None:
            problem = f"does not have valid feature names, but {owner} was fitted with"
            note(f"X {problem} feature names", UserWarning)
        elif _feature_names(table.labels) is not None:
            note(f"X has feature names, but {owner} was fitted without feature names", UserWarning)
        if table.n_columns == self.n_columns:
            return np.arange(self.n_columns)
        sensitive, persons = self.positions("sensitive"), self.positions("person")
        choices = [sensitive, persons, np.union1d(sensitive, persons)]
        fitting = {tuple(c) for c in choices if table.n_columns == self.n_columns - len(c)}
        if len(fitting) != 1:  # with two, it is unclear which columns are absent
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting {self.n_columns} "
                "features as input. Pass the columns seen in fit, in the same order."
            )
        absent = np.array(fitting.pop())
        return np.insert(np.arange(table.n_columns), absent - np.arange(len(absent)), -1)

    def _locate_by_label(self, labels: list[Any]) -> np.ndarray:
        fitted = self.labels or []
        position_of = {label: position for position, label in enumerate(labels)}
        found = np.array([position_of.get(label, -1) for label in fitted])
        optional = self.positions("sensitive", "person", "copy of the attribute", "identifier")
        required = np.setdiff1d(np.arange(self.n_columns), optional, assume_unique=True)
        absent = (found[required] < 0).any()
        if absent or (np.diff(found[required]) < 0).any():
            expected = [fitted[position] for position in required]
            ignored = set(fitted if absent else labels) - set(expected)
            _raise_name_mismatch(expected, [label for label in labels if label not in ignored])
        return found


def _feature_names(labels: list[Any] | None) -> np.ndarray | None:
    named = labels is not None and all(isinstance(label, str) for label in labels)
    return np.array(labels, dtype=object) if named else None


def _raise_name_mismatch(expected: list[Any], given: list[Any]) -> None:
    """Have scikit-learn explain, in its usual words, how two lists of columns differ."""
    stand_in = BaseEstimator()
    for labels, reset in ((expected, True), (given or [""], False)):
        header = pd.DataFrame(columns=[str(label) for label in labels])
        validate_data(stand_in, header, reset=reset, skip_check_array=True)
    raise ValueError(f"X has the columns {given!r}, but fit saw {expected!r}. Use those labels.")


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
    if for_probes:
        return
    identifiers, copies = left_out["identifier"], left_out["copy of the attribute"]
    if identifiers:
        note(
            f"Left out as identifiers, since their values hardly repeat: {listing(identifiers)}. "
            "To keep such a column as a number, pass categorical_features={column: False}.",
            InputWarning,
        )
    if copies:
        note(
            f"Left out because they only repeat the sensitive attribute: {listing(copies)}. To use "
            "the attribute at transform time, set group_aware=True.",
            InputWarning,
        )


def _read(table: Table, position: int, categorical: bool | None, for_probes: bool) -> Column:
    column, name = table.column(position), table.describe(position)
    kind = "category" if categorical else sniff(column, name)
    if categorical is None and not for_probes and _is_quantity_in_disguise(column, name):
        kind = "number"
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
        note(
            f"{name} looks like numbers, but was read as {n_distinct:,} labels {reason}; or "
            "confirm the reading with categorical_features.",
            InputWarning,
        )
    return Column(position, kind, values)


def _is_quantity_in_disguise(column: pd.Series, name: str) -> bool:
    """Tell, with a warning, whether a categorical dtype holds numbers that are no use as labels."""
    if column.dtype != "category" or not is_quantity(column, name):
        return False
    values = distinct_numbers(column, name)
    most_codes = min(MAX_CATEGORIES, len(column) / _ROWS_PER_CODE)
    if len(values) <= MAX_CODES or (len(values) <= most_codes and not (values % 1).any()):
        return False
    note(
        f"{name} has a categorical dtype, but its {len(values):,} distinct numbers were read as a "
        "quantity. If they are codes, name the column in categorical_features.",
        InputWarning,
    )
    return True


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
    for codes in (groups.codes, *groups.by_column.T):
        rows = known & (codes >= 0)
        if _follows_labels(values[rows], codes[rows]):
            return True
    for numbers in groups.quantities.values():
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
