"""Read y as classes or as a continuous quantity, and settle which class is the favourable one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import display_order, key_of, read_levels
from fairorth._data.numbers import holds_numbers, is_quantity, read_numbers, without_blanks
from fairorth._data.table import Columns, Table, read_aligned
from fairorth._stats.ranks import normal_scores
from fairorth._utils.messages import listing, note, plain
from fairorth.exceptions import InputWarning

MAX_CLASSES = 1000
_NO_AND_YES = ((0, 1), (-1, 1), ("no", "yes"), ("n", "y"))


@dataclass(frozen=True)
class Target:
    """Class codes with their labels, or numbers."""

    values: np.ndarray  # -1 or NaN where the outcome is not known
    labels: list[Any] | None = None  # None for a continuous target

    @property
    def kind(self) -> str:
        if self.labels is None:
            return "continuous"
        return "binary" if len(self.labels) <= 2 else "multiclass"

    @property
    def known(self) -> np.ndarray:
        return is_known(self.values)

    def take(self, rows: np.ndarray) -> "Target":
        return Target(self.values[rows], self.labels)

    def among(self, labels: list[Any]) -> np.ndarray:
        """Mark the rows whose class is one of `labels`, however either is spelt."""
        keys = set(map(key_of, labels))
        return np.array([*(key_of(own) in keys for own in self.labels or []), False])[self.values]

    def outcomes(self, weights: np.ndarray) -> np.ndarray:
        """Return class codes, or a quantity's normal scores, which no outlier can dominate."""
        if self.labels is not None:
            return self.values
        known, outcomes = self.known, self.values.copy()
        shares = weights[known] / weights[known].sum()
        scores = normal_scores(self.values[known], weights[known])
        scores -= shares @ scores
        outcomes[known] = scores / (np.sqrt(shares @ scores**2) or 1.0)
        return outcomes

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
        codes = np.array([code_of[key_of(label)] for label in self.labels or []] + [-1])
        return Target(codes[self.values], list(labels.values()))

    def require_variation(self) -> None:
        values = self.values[self.known]
        if (values == values[0]).all():
            only = float(values[0]) if self.labels is None else self.labels[0]
            raise ValueError(
                f"y has only 1 class or value, {only!r}. Pass rows with at least two outcomes."
            )

    def refuse_minus_one(self) -> None:
        """Ask about a -1 among several class numbers, which scikit-learn takes for no label."""
        numbers = pd.to_numeric(pd.Series(self.labels, dtype=object), errors="coerce")
        if len(numbers) > 2 and numbers.notna().all() and numbers[numbers < 0].tolist() == [-1]:
            raise ValueError(
                f"y holds -1 in {self.among([-1]).sum():,} row(s), among the classes "
                f"{listing(self.labels or [])}. If it means that the outcome is not known, write "
                'NaN there. If it is a class, rename it or fit with target_type="multiclass".'
            )


def is_known(outcomes: np.ndarray) -> np.ndarray:
    """Mark the class codes, or the numbers of a quantity, that are no gaps."""
    return ~np.isnan(outcomes) if outcomes.dtype.kind == "f" else outcomes >= 0


def read_targets(y: Any, table: Table, target_type: str | list[str]) -> list[Target]:
    """Read each column of y, under one `target_type` or each under its own."""
    aligned = read_aligned(y, "y", table)
    kinds = [target_type] * aligned.n_columns if isinstance(target_type, str) else target_type
    if len(kinds) != aligned.n_columns:
        raise ValueError(
            f"y has {aligned.n_columns} column(s), but fit saw {len(kinds)}. Pass the same ones."
        )
    columns = Columns.of(aligned)
    return list(map(_read_column, columns.values, columns.names, kinds))


def target_names(y: Any, table: Table) -> str:
    """Describe the columns of y, if it has several and they have names."""
    labels = None if y is None else read_aligned(y, "y", table).labels
    return listing(labels, most=len(labels)) if labels and len(labels) > 1 else ""


def _read_column(column: pd.Series, name: str, target_type: str) -> Target:
    if target_type == "continuous" or (target_type == "auto" and _is_continuous(column, name)):
        target = Target(read_numbers(column, name))
    else:
        target = _read_classes(column, name, target_type)
    if not target.known.any():
        raise ValueError(
            f"{name} is missing in every row (NaN, blank or unknown). Pass rows with some known "
            "outcomes, or leave y out; selection rates do not need it."
        )
    return target


def _read_classes(column: pd.Series, name: str, target_type: str) -> Target:
    if holds_numbers(column, name):
        column = without_blanks(column)  # "NA" is no class here
    levels = read_levels(column, name)
    limit = 2 if target_type == "binary" else MAX_CLASSES
    if len(levels.labels) > limit:
        raise ValueError(
            f"{name} has {len(levels.labels):,} classes ({listing(levels.labels, most=5)}), and "
            f"the limit with target_type={target_type!r} is {limit:,}. Merge classes, or set "
            'target_type to "continuous" for a quantity or "multiclass" for several classes.'
        )
    levels.report_merges(name)
    return Target(levels.codes, levels.labels)


def _is_continuous(column: pd.Series, name: str) -> bool:
    """Take a quantity as one, unless it counts 0, 1, 2, ... as the numbers of classes do."""
    if not is_quantity(column, name):
        return False
    counts = pd.Series(read_numbers(column, name)).value_counts().sort_index()
    values = counts.index.to_numpy()
    if values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return True
    # They could be counts as well, but classes tend to be of similar sizes.
    quantity = counts.min() < max(2, counts.mean() / 5)
    reading, other = ("a quantity", "multiclass") if quantity else ("classes", "continuous")
    note(
        f"{name} holds the whole numbers {values[0]:.0f} to {values[-1]:.0f} and was read as "
        f'{reading}. Set target_type="{other}" if that is wrong.',
        InputWarning,
    )
    return quantity


def no_and_yes(labels: list[Any]) -> tuple[Any, Any] | None:
    """Return the labels for no and for yes, if the labels are those in some spelling."""
    spelt = {key_of(label): label for label in labels}
    for no, yes in _NO_AND_YES:
        if set(spelt) <= {key_of(no), key_of(yes)}:
            return spelt.get(key_of(no), no), spelt.get(key_of(yes), yes)
    return None


def favourable_classes(
    labels: list[Any], pos_label: Any, *, lower_is_better: bool = False
) -> list[Any]:
    """Return the classes that count as selected, as `labels` spell them.

    `pos_label` names one or several. Without it they are "yes", or "no" if `lower_is_better`.
    """
    spelt = {key_of(label): label for label in labels}
    if pos_label is None:
        obvious = no_and_yes(labels)
        if obvious is None:
            raise ValueError(
                f"Of {listing(spelt.values())}, the favourable outcome is not obvious. Name it "
                "with pos_label=."
            )
        pos_label = obvious[0] if lower_is_better else obvious[1]
    named = list(pos_label) if pd.api.types.is_list_like(pos_label) else [pos_label]
    unknown = [label for label in named if key_of(label) not in spelt]
    if (unknown and len(spelt) > 1) or not named:  # with one label, perhaps nobody was selected
        raise ValueError(
            f"pos_label={listing(unknown) or named} is not a class of y or of the predictions. "
            f"Choose one of {listing(spelt.values())}."
        )
    return list({key_of(c): spelt.get(key_of(c), plain(c)) for c in named}.values())


def scored_class(labels: list[Any], pos_label: Any) -> int:
    """Return the code of the class that a score rises with.

    It is the favourable one where that is known. A score is as fair either way up, so otherwise it
    follows scikit-learn, and takes the last in sorted order.
    """
    if len(labels) < 2 or (pos_label is None and no_and_yes(labels) is None):
        return display_order(labels)[-1]
    return labels.index(favourable_classes(labels, pos_label)[0])
