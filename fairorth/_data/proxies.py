"""Notice, by how they behave, columns that stand in for the group or that identify people."""

from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.numbers import read_numbers
from fairorth._data.persons import chance_of_differing
from fairorth._data.sample import Sample
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning

_DETERMINED = 0.05  # rows that share a value differ in group this much less often than others
_UNRELATED = 0.9  # if they differ about as often, no group is worth setting aside
_MIXED_GROUPS, _TRIED_GROUPS = 3, 12  # "joint", "not given" and "other", among the largest
_LEAST_EVIDENCE = 20  # such rows that would differ if the column were unrelated
_ROWS_PER_PERSON = 20  # a value shared by more rows, on average, is a code rather than a person
_N_BINS = 50  # in which a quantity's neighbouring values count as the same
_MAX_CELLS, _MIN_ROWS = 2_000_000, 2_000  # how much of a large table is looked at


def note_of_proxies(sample: Sample) -> None:
    """Name the columns whose value all but determines a group. Each person counts once."""
    if sample.groups is None or sample.table.row_shape:
        return
    layout = sample.features.encoding.layout
    positions, numeric = layout.positions("number", "category"), set(layout.positions("number"))
    rows = sample.first_rows[: max(_MAX_CELLS // max(len(positions), 1), _MIN_ROWS)]
    rows = np.random.default_rng(0).permutation(rows)  # or neighbours in a sorted table would agree
    table = sample.table.rows(rows).by_column()
    attributes = list(
        zip(sample.groups.by_column[rows].T, sample.groups.partition.edges, strict=True)
    )

    def reveals(values: np.ndarray, *, is_code: bool) -> bool:
        # A quantity tells outer groups apart without giving the group away, so none is set aside.
        return any(_determines(values, codes, is_code and not cut) for codes, cut in attributes)

    proxies: list[Any] = []
    identifiers: list[Any] = []
    for position in positions:
        column = table.column(position)
        if column.iloc[:_MIN_ROWS].nunique() < _N_BINS:  # so few values show their ways in few rows
            column = column.iloc[:_MIN_ROWS]
        values = bins = pd.factorize(column)[0]
        many = values.max() >= _N_BINS
        if many and position in numeric:
            ranks = pd.Series(read_numbers(column, table.describe(position))).rank(pct=True)
            bins = (ranks * _N_BINS).fillna(-1).to_numpy(dtype=int)
        personal = many and len(rows) < _ROWS_PER_PERSON * values.max()
        if bins is not values and reveals(bins, is_code=False):
            proxies.append(table.label(position))
        elif (personal or bins is values) and reveals(values, is_code=True):
            (identifiers if personal else proxies).append(table.label(position))
    if proxies:
        note(
            f"The group all but follows from {listing(proxies)}. With such a column the model is "
            "not blind: it treats people by their group, as group_aware=True does. Drop the "
            "column, or add it to sensitive_columns.",
            FairnessWarning,
        )
    if identifiers:
        note(
            f"The values of {listing(identifiers)} repeat, each time within one group, so people "
            "seem to have several rows each. The balance may then fail on new people. Name the "
            "column with person_column=, and keep each person on one side of a split.",
            FairnessWarning,
        )


def _determines(values: np.ndarray, groups: np.ndarray, may_be_mixed: bool) -> bool:
    """Tell whether the values give most people's group away.

    A group such as joint applications is a mix of the others, and would hide that. So the group
    that blurs the picture most is set aside, for as long as most rows remain.
    """
    groups = groups[: len(values)]
    order = np.flatnonzero(groups >= 0)
    order = order[np.argsort(values[order], kind="stable")]
    values, groups = values[order], groups[order]
    blur = _blur(values, groups)
    for _ in range(_MIXED_GROUPS if may_be_mixed else 0):
        if not _DETERMINED <= blur < _UNRELATED:
            break
        rests = [groups != group for group in np.argsort(-np.bincount(groups))[:_TRIED_GROUPS]]
        blurs = [_blur(values[r], groups[r]) if 2 * r.sum() > len(order) else 1.0 for r in rests]
        blur, rest = min(blurs), rests[np.argmin(blurs)]
        values, groups = values[rest], groups[rest]
    return blur < _DETERMINED


def _blur(values: np.ndarray, groups: np.ndarray) -> float:
    """Return how often neighbours with the same sorted value differ in group; chance gives 1."""
    repeats = np.diff(values) == 0
    by_chance = repeats.sum() * chance_of_differing(groups) if len(groups) else 0
    if by_chance < _LEAST_EVIDENCE:
        return 1.0
    return float(np.count_nonzero(np.diff(groups)[repeats]) / by_chance)
