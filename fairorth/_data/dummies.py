"""Dummy columns that exclude each other, as one-hot encoding makes them of a single attribute."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import Levels, combine, distinct, read_levels
from fairorth._data.table import Columns, Table
from fairorth._data.target import no_and_yes
from fairorth._utils.messages import listing, note
from fairorth.exceptions import InputWarning

_LEAST_OVERLAP = 10  # rows that unrelated dummies would share; none then happens once in 20,000
_REACH = 500  # in a wide table, siblings are sought this many columns to either side
_FIRST_ROWS, _MOST_SPELLINGS = 200, 6  # a quick look shows of most columns that they are no dummies


def flags(column: pd.Series, name: str) -> np.ndarray | None:
    """Return a dummy as 1, 0 and NaN, or None for another column. It may have been scaled."""
    if len(distinct(column.iloc[:_FIRST_ROWS], name)[1]) > _MOST_SPELLINGS:
        return None
    levels = read_levels(column, name)
    pair = no_and_yes(levels.labels)
    if pair:
        is_set = [label == pair[1] for label in levels.labels]
    elif all(isinstance(label, float) for label in levels.labels):
        is_set = [label > 0 for label in levels.labels]
    else:
        return None
    return np.array([*is_set, np.nan])[levels.codes] if len({*is_set}) == len(is_set) else None


def families(columns: Columns, may_join: list[bool]) -> list[list[int]]:
    """Sort the columns of an attribute into sets of dummies that exclude each other, or of one.

    A rare dummy can exclude those of another attribute by chance. So the commonest are placed
    first, each with the set whose names begin like its own, or else with the nearest.
    """
    rows = {at: own for at, own in _set_rows(columns).items() if may_join[at]}
    sets: list[list[int]] = []
    for at in sorted(rows, key=lambda at: -rows[at].sum()):
        options = []
        for own in sets:
            stem = _stem([columns.labels[member] for member in (at, *own)])
            if (stem or rows[at].any()) and not any((rows[at] & rows[m]).any() for m in own):
                options.append((-len(stem), min(abs(at - member) for member in own), own))
        if options:
            min(options)[-1].append(at)
        else:
            sets.append([at])
    sets = [s for s in sets if _belong_together([(columns.labels[at], rows[at]) for at in s])]
    alone = set(range(len(may_join))).difference(*sets)
    return sorted([*map(sorted, sets), *([at] for at in alone)])


def name_of(labels: list[Any], taken: list[Any]) -> Any:
    """Name the attribute that some columns make: "race" for race_Black and race_White."""
    if len(labels) == 1:
        return labels[0]
    stem = _stem(labels)[:-1]
    n_alike = sum(unprefixed(label).startswith(stem) for label in taken)
    return stem if stem and n_alike == len(labels) else " / ".join(map(str, labels))


def read_dummies(columns: Columns, labels: list[Any]) -> Levels:
    """Label each row by the dummy that is set in it. `labels` name the columns."""
    start = len(_stem(labels))
    names = [unprefixed(c)[start:] if isinstance(c, str) else f"column {c}" for c in labels]
    found = []
    for column, name in zip(columns.values, columns.names, strict=True):
        own = flags(column, name)
        if own is None:
            values = listing(column.unique(), most=5)
            raise ValueError(f"{name} holds {values}, but in fit it was a dummy. Pass 0 and 1.")
        found.append(own)
    codes, spelt = combine(found, len(found[0])), []
    for row in np.column_stack(found)[np.unique(codes, return_index=True)[1]]:
        none = None if np.isnan(row).any() else f"other than {', '.join(names)}"
        spelt.append(" + ".join(np.compress(row == 1, names)) or none)
    return read_levels(pd.Series(spelt, dtype=object).take(codes), columns.names[0])


def find_siblings(
    table: Table, attribute: Columns, codes: np.ndarray, sensitive: list[int], spared: list[int]
) -> list[int]:
    """Return, with a warning, the dummies in X that are of one set with a protected dummy.

    Those of the attribute are protected, and so is any that marks one of its groups, the `codes`.
    """
    near = np.setdiff1d(np.arange(table.n_columns), sensitive + spared)
    if table.n_columns > 2 * _REACH:
        near = near[(np.abs(near[:, None] - np.array(sensitive, int)) <= _REACH).any(axis=1)]
    table = table.by_column()
    read = ((at, flags(table.column(at), table.describe(at))) for at in near.tolist())
    rows = {at: own == 1 for at, own in read if own is not None}
    seeds = [(attribute.labels[at], own) for at, own in _set_rows(attribute).items()]
    for at in [at for at, own in rows.items() if _marks_a_group(own, codes)]:
        seeds.append((table.label(at), rows.pop(at)))
    found = sorted({at for seed in seeds for at in _siblings_of(*seed, rows, table)})
    if found:
        note(
            "Left out because they exclude a protected dummy, and so repeat the sensitive "
            f"attribute: {listing(map(table.label, found))}. To protect their groups "
            "too, add them to the attribute. To read them, set group_aware=True.",
            InputWarning,
        )
    return found


def unprefixed(label: Any) -> str:
    return str(label).split("__")[-1]  # without what a ColumnTransformer adds


def _siblings_of(
    label: Any, protected: np.ndarray, rows: dict[int, np.ndarray], table: Table
) -> Iterator[int]:
    """Yield the dummies that exclude one and each other. Like names go first, then common ones."""
    apart = [at for at, own in rows.items() if own.any() and not (own & protected).any()]
    stems = {at: len(_stem([label, table.label(at)])) for at in apart}
    others = [table.label(at) for at, own in rows.items() if own.any() and at not in stems]
    covered = protected
    for at in sorted(apart, key=lambda at: (-stems[at], -rows[at].sum())):
        # An occupation without men is named like other occupations, and so is not of the sexes.
        is_foreign = any(len(_stem([table.label(at), other])) > stems[at] for other in others)
        if is_foreign or (rows[at] & covered).any():
            continue
        if _belong_together([(label, covered), (table.label(at), rows[at])]):
            covered = covered | rows[at]
            yield at


def _set_rows(columns: Columns) -> dict[int, np.ndarray]:
    """Return, for each column that is a dummy, the rows in which it is set."""
    found = enumerate(map(flags, columns.values, columns.names))
    return {at: own == 1 for at, own in found if own is not None}


def _marks_a_group(rows: np.ndarray, codes: np.ndarray) -> bool:
    return any(np.array_equal(rows, own == own[rows.argmax()]) for own in codes.T)


def _belong_together(dummies: list[tuple[Any, np.ndarray]]) -> bool:
    """Tell whether it is more than chance that some dummies exclude each other.

    Their names then begin alike, or they cover every row, or by chance they would often meet.
    """
    sizes, n_rows = np.array([rows.sum() for _, rows in dummies]), len(dummies[0][1])
    overlap = (sizes.sum() ** 2 - sizes @ sizes) / 2 / n_rows
    is_named = bool(_stem([label for label, _ in dummies]))
    return is_named or sizes.sum() == n_rows or overlap >= _LEAST_OVERLAP


def _stem(labels: list[Any]) -> str:
    """Return the words with which all labels begin, with the separator that follows them."""
    beginnings = [re.findall(r"[^\W_]*[\W_]", unprefixed(label)) for label in labels]
    shared = takewhile(lambda words: len(set(words)) == 1, zip(*beginnings, strict=False))
    return "".join(words[0] for words in shared)
