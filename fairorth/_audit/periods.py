"""Follow the same figures over time, pooling periods that are too small to judge alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.audited import FEW_PERSONS, Audited, are_tiny
from fairorth._audit.impact import Standard, impact_table, judge
from fairorth._audit.outcomes import measure
from fairorth._audit.predictions import (
    Decisions,
)
from fairorth._grouped import GroupedRows
from fairorth._input.levels import read_levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._messages import listing, warn
from fairorth.exceptions import InputWarning

MAX_PERIODS = 1000
_DAY = re.compile(r"\d+([-/.])\d+\1\d+")


@dataclass(frozen=True)
class Periods:
    """The period of each row, numbered in order of time."""

    codes: np.ndarray
    labels: list[Any]


def read_periods(column: pd.Series | None) -> Periods | None:
    """Read dates as their months, and any other labels as they are."""
    if column is None:
        return None
    is_labelled = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    if not (is_labelled or isinstance(column.dtype, pd.PeriodDtype)):
        column = _months_if_dates(column)
    levels = read_levels(column, "periods")
    if (missing := levels.codes < 0).any():
        raise ValueError(
            f"periods is missing in {missing.sum():,} rows, first at position {missing.argmax()}. "
            "Fill in their dates, or drop those rows."
        )
    if len(levels.labels) > MAX_PERIODS:
        raise ValueError(
            f"periods has {len(levels.labels):,} labels ({listing(levels.labels, most=3)}), and "
            f"the limit is {MAX_PERIODS:,}. Convert dates with pandas.to_datetime."
        )
    order = _in_order_of_time(column, levels.codes, levels.labels)
    return Periods(np.argsort(order)[levels.codes], [levels.labels[code] for code in order])


def _months_if_dates(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)  # months as the local calendar has them
    if sniff(column, "periods") != "date" and not _DAY.match(str(column.iloc[0])):
        return column
    return pd.Series(
        pd.to_datetime(read_numbers(column, "periods", "date"), unit="s").to_period("M")
    )


def _in_order_of_time(column: pd.Series, codes: np.ndarray, labels: list[Any]) -> np.ndarray:
    first_rows = np.unique(codes, return_index=True)[1]
    if column.dtype.kind in "biuf" or isinstance(
        column.dtype, pd.CategoricalDtype | pd.PeriodDtype
    ):
        return column.iloc[first_rows].argsort().to_numpy()
    numbers = [re.findall(r"\d+", str(label)) for label in labels]
    alike = len({re.sub(r"\d+", "0", str(label)) for label in labels}) == 1
    if alike and all(len(found) == 1 or (found and len(found[0]) == 4) for found in numbers):
        return np.lexsort(np.array(numbers, dtype=float).T[::-1])  # as in "week 9" and "2025-Q1"
    order = np.argsort(first_rows)
    if np.count_nonzero(np.diff(codes)) >= len(labels):
        warn(
            f"The order of the periods is unclear, and was taken from the rows: "
            f"{listing(labels[code] for code in order)}. Pass dates, or an ordered categorical.",
            InputWarning,
        )
    return order


def by_period(
    audited: Audited, decisions: Decisions, periods: Periods, standard: Standard
) -> pd.DataFrame:
    """Judge each breakdown in each period; all of these verdicts share the risk of error."""
    ends = np.bincount(periods.codes).cumsum()
    rows_of = np.split(np.argsort(periods.codes, kind="stable"), ends[:-1])
    pools = [(groups, pool) for groups in audited.breakdowns for pool in _pool(groups, rows_of)]
    tables, weights = [], audited.everyone.weights
    for groups, pool in pools:
        rows = np.concatenate([rows_of[period] for period in pool])
        members = _within(groups, rows)
        impact = judge(
            members, decisions.selected, replace(standard, weight=weights[rows].sum()), len(pools)
        )
        # Most periods have some handful of people who were all selected.
        impact = impact.against_the_yardstick(standard.min_ratio)
        table = impact_table(impact, decisions, standard.confidence)
        outcomes = measure(members, decisions).table(standard.confidence).drop(columns="count")
        first, last = periods.labels[pool[0]], periods.labels[pool[-1]]
        table.insert(0, "period", str(first) if len(pool) == 1 else f"{first} to {last}")
        table["unknown_rows"] = len(rows) - len(members.rows)
        table = table.assign(pooled=len(pool) > 1).join(
            outcomes.drop(columns=table, errors="ignore")
        )
        tables.append(table[members.counts > 0])
    return pd.concat(tables, ignore_index=True)


def _pool(groups: GroupedRows, rows_of: list[np.ndarray]) -> Iterator[range]:
    """Join each period with the next until its groups can be compared; a rest joins the last."""
    starts, sizes = [0], np.zeros(len(groups.factor.labels))
    for period, rows in enumerate(rows_of):
        sizes += _within(groups, rows).sizes
        compared = sizes[~are_tiny(sizes)]
        if len(compared) > 1 and compared.min() >= FEW_PERSONS:
            starts.append(period + 1)
            sizes[:] = 0
    starts = starts[:-1] or [0]
    return map(range, starts, [*starts[1:], len(rows_of)])


def _within(groups: GroupedRows, rows: np.ndarray) -> GroupedRows:
    return groups.where(groups.rows.searchsorted(rows[groups.factor.codes[rows] >= 0]))
