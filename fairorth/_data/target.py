"""Read y as classes or as a continuous quantity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import display_order, key_of, read_levels, refuse_missing
from fairorth._data.numbers import read_numbers, sniff
from fairorth._data.table import Table, read_aligned
from fairorth._stats.ranks import normal_scores
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning

MAX_CLASSES = 1000
MAX_CODES = 20  # whole numbers with more distinct values than this are usually a quantity
_MISSING = "y is missing (NaN or blank) in", "Drop those rows or fill in their targets."


@dataclass(frozen=True)
class Target:
    """Class codes with their labels, or numbers."""

    values: np.ndarray
    labels: list[Any] | None = None  # None for a continuous target

    @property
    def kind(self) -> str:
        if self.labels is None:
            return "continuous"
        return "binary" if len(self.labels) <= 2 else "multiclass"

    def outcomes(self, weights: np.ndarray) -> np.ndarray:
        """Return class codes, or a quantity's normal scores, which no outlier can dominate."""
        if self.labels is not None:
            return self.values
        shares = weights / weights.sum()
        scores = normal_scores(self.values, weights)
        scores -= shares @ scores
        return scores / (np.sqrt(shares @ scores**2) or 1.0)

    def after(self, known: list[Any]) -> "Target":
        """Renumber the classes so that the known ones come first."""
        labels = {key_of(label): label for label in known}
        for label in self.labels or []:
            labels.setdefault(key_of(label), label)
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"y has reached {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. If it "
                'is a quantity, start anew with target_type="continuous".'
            )
        code_of = {key: code for code, key in enumerate(labels)}
        codes = np.array([code_of[key_of(label)] for label in self.labels or []])
        return Target(codes[self.values], list(labels.values()))

    def require_variation(self) -> None:
        if (self.values == self.values[0]).all():
            only = float(self.values[0]) if self.labels is None else self.labels[0]
            raise ValueError(
                f"y has only 1 class or value, {only!r}. Pass rows with at least two outcomes."
            )


def read_targets(y: Any, table: Table, target_type: str | list[str] = "auto") -> list[Target]:
    """Read each column of y, under one `target_type` or each under its own."""
    aligned = read_aligned(y, "y", table)
    kinds = [target_type] * aligned.n_columns if isinstance(target_type, str) else target_type
    if len(kinds) != aligned.n_columns:
        raise ValueError(
            f"y has {aligned.n_columns} column(s), but fit saw {len(kinds)}. Pass the same ones."
        )
    if len(kinds) == 1:
        return [_read_column(aligned.column(0), kinds[0])]
    targets = []
    for position, kind in enumerate(kinds):
        try:
            targets.append(_read_column(aligned.column(position), kind))
        except ValueError as error:
            raise ValueError(f"In {aligned.describe(position)}: {error}") from None
    return targets


def target_names(y: Any, table: Table) -> str:
    """Describe the columns of y, if it has several and they have names."""
    labels = None if y is None else read_aligned(y, "y", table).labels
    return listing(labels, most=len(labels)) if labels and len(labels) > 1 else ""


def _read_column(column: pd.Series, target_type: str) -> Target:
    if target_type == "continuous" or (target_type == "auto" and _is_quantity(column)):
        numbers = read_numbers(column, "y")
        refuse_missing(np.isnan(numbers), *_MISSING)
        return Target(numbers)
    levels = read_levels(column, "y")
    refuse_missing(levels.codes < 0, *_MISSING)
    limit = 2 if target_type == "binary" else MAX_CLASSES
    if len(levels.labels) > limit:
        raise ValueError(
            f"y has {len(levels.labels):,} classes ({listing(levels.labels, most=5)}), and the "
            f"limit with target_type={target_type!r} is {limit:,}. Merge classes, or set "
            'target_type to "continuous" for a quantity or "multiclass" for several classes.'
        )
    levels.report_merges("y")
    return Target(levels.codes, levels.labels)


def positive_class(labels: list[Any], pos_label: Any, *, guess: bool = False) -> int:
    """Return the code of the favourable class; `guess` takes the last in sorted order."""
    keys = [key_of(label) for label in labels]
    if pos_label is not None:
        if key_of(pos_label) not in keys:
            raise ValueError(
                f"pos_label={pos_label!r} is not a class of y. Choose one of {listing(labels)}."
            )
        return keys.index(key_of(pos_label))
    if "1" in keys and set(keys) <= {"0", "1"}:
        return keys.index("1")
    if guess:
        return display_order(labels)[-1]
    raise ValueError(
        f"The labels of y are {listing(labels)}, so the positive class is not obvious. "
        "Name it with pos_label=."
    )


def _is_quantity(column: pd.Series) -> bool:
    if sniff(column, "y") != "number":
        return False
    numbers = read_numbers(column, "y")
    refuse_missing(np.isnan(numbers), *_MISSING)
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= 2:
        return False
    if (values % 1).any():
        return True
    if len(values) <= MAX_CODES:
        return False
    if values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return True
    # 0, 1, 2, ... could be class numbers or counts; classes tend to be of similar sizes.
    quantity = counts.min() < max(2, counts.mean() / 5)
    reading, other = ("a quantity", "multiclass") if quantity else ("classes", "continuous")
    note(
        f"y holds the whole numbers {values[0]:.0f} to {values[-1]:.0f} and was read as {reading}. "
        f'Set target_type="{other}" if that is wrong.',
        InputWarning,
    )
    return quantity
