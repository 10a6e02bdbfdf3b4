"""Notice, by how they behave, columns that stand in for the group or that identify people."""

from itertools import combinations

import numpy as np
import pandas as pd

from fairorth._data.fingerprints import chance_of_differing
from fairorth._data.numbers import read_numbers
from fairorth._data.sample import Sample
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning

_DETERMINED = 0.05  # neighbours in a telling column differ in group this much less often
_LEAST_EVIDENCE = 20  # neighbours that would differ if the column were unrelated
_ROWS_PER_PERSON = 20  # a value shared by more rows, on average, is a code rather than a person
_MAX_CELLS, _MIN_ROWS = 2_000_000, 2_000  # how much of a large table is looked at


def note_of_proxies(sample: Sample) -> None:
    """Name the columns whose value all but determines a group. Each person counts once."""
    if sample.groups is None or sample.table.row_shape:
        return
    layout = sample.features.encoding.layout
    positions, numeric = layout.positions("number", "category"), set(layout.positions("number"))
    rows = sample.first_rows[: max(_MAX_CELLS // max(len(positions), 1), _MIN_ROWS)]
    rows = np.random.default_rng(0).permutation(rows)  # or neighbours in a sorted table would agree
    table, attributes = sample.table.rows(rows).by_column(), sample.groups.by_column[rows].T
    unmixed = [*attributes]
    if not sample.groups.quantities:  # any related column tells the outer bins of one apart
        unmixed += [groups for codes in attributes for groups in _large_pairs(codes)]
    proxies, identifiers = [], []
    for at in positions:
        column = table.column(at)
        cells = read_numbers(column, table.describe(at)) if at in numeric else column
        values = pd.factorize(cells, sort=at in numeric)[0]
        order = np.argsort(values, kind="stable")
        if values.max() * _ROWS_PER_PERSON < len(rows):
            is_proxy = any(_agree(groups, order, values) for groups in unmixed)
        else:
            is_proxy = at in numeric and any(_agree(groups, order) for groups in attributes)
        if is_proxy:
            proxies.append(table.label(at))
        elif any(_agree(groups, order, values) for groups in attributes):
            identifiers.append(table.label(at))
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


def _large_pairs(codes: np.ndarray) -> list[np.ndarray]:
    """Keep two groups with most of the rows. A mixed third, as of couples, would hide a proxy."""
    largest = np.argsort(-np.bincount(codes[codes >= 0]))[:3]
    pairs = (np.isin(codes, pair) for pair in combinations(largest, 2) if len(largest) > 2)
    return [np.where(rows, codes, -1) for rows in pairs if rows.mean() > 0.5]


def _agree(groups: np.ndarray, order: np.ndarray, values: np.ndarray | None = None) -> bool:
    """Tell whether neighbours in `order`, or those with equal `values`, mostly share a group."""
    order = order[groups[order] >= 0]
    differ = np.diff(groups[order]) != 0
    differ = differ if values is None else differ[np.diff(values[order]) == 0]
    by_chance = len(differ) * chance_of_differing(groups[order])
    return by_chance >= _LEAST_EVIDENCE and differ.sum() < _DETERMINED * by_chance
