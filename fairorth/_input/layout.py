"""Remember the columns of the fitted table, and find them again in later ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from fairorth._input.table import Table
from fairorth._messages import warn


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
            warn(f"X {problem} feature names", UserWarning)
        elif _feature_names(table.labels) is not None:
            warn(f"X has feature names, but {owner} was fitted without feature names", UserWarning)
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
