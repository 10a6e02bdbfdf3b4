"""Read periods as strata in order of time, and pool those that are too small to judge alone."""

import numpy as np
import pandas as pd

from fairorth._data.levels import distinct, read_levels, refuse_missing
from fairorth._data.numbers import read_numbers, sniff, texts_of
from fairorth._data.partition import Factor
from fairorth._stats.sizes import fill_a_period
from fairorth._utils.messages import listing

MAX_PERIODS = 1000
_COMPACT_DAY = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:\.0)?$"
_OFFSET = r"(:\d\d(\.\d+)?) ?(z|utc|[+-]\d\d(:?\d\d)?)$"
_SPELT_MONTH = r"^([a-z]{3})[a-z]*\W*(?:\d\d)?(\d\d)$"


def read_periods(column: pd.Series) -> Factor:
    """Read dates as their months, and any other labels as they are."""
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    if not (is_ordered or isinstance(column.dtype, pd.PeriodDtype)):
        column = _months_if_dates(column)
    levels = read_levels(column, "periods")
    advice = "Fill in their dates, or drop those rows."
    refuse_missing(levels.codes < 0, "periods is missing in", advice)
    if len(levels.labels) > MAX_PERIODS:
        raise ValueError(
            f"periods has {len(levels.labels):,} labels ({listing(levels.labels, most=3)}), and "
            f"the limit is {MAX_PERIODS:,}. Convert dates with pandas.to_datetime."
        )
    times = column.iloc[np.unique(levels.codes, return_index=True)[1]].reset_index(drop=True)
    if not (is_ordered or isinstance(column.dtype, pd.PeriodDtype) or column.dtype.kind in "biuf"):
        times = _times_of_labels(texts_of(levels.labels))
    return Factor(["period"], levels.codes, levels.labels).only(times.sort_values().index.tolist())


def _months_if_dates(column: pd.Series) -> pd.Series:
    """Return the months of the local calendar, which a time has without its offset from UTC."""
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return column.dt.tz_localize(None).dt.to_period("M")
    codes, values = distinct(column, "periods")
    texts = texts_of(values).replace({_OFFSET: r"\1", _COMPACT_DAY: r"\1-\2-\3"}, regex=True)
    if sniff(texts, "periods") != "date":
        return column
    dates = pd.to_datetime(read_numbers(texts, "periods", "date"), unit="s")
    return pd.Series(dates.to_period("M").array.take(codes, allow_fill=True))


def _times_of_labels(texts: pd.Series) -> pd.Series:
    """Return what sorts labels that differ only in a year and one number, or that name a month."""
    years = texts.str.extract(r"(\d{4})", expand=False).astype(float)
    rest = texts.str.replace(r"\d{4}", "", n=1, regex=True)
    if rest.str.replace(r"\d+", "", n=1, regex=True).nunique() == 1:
        numbers = rest.str.extract(r"(\d+)", expand=False).astype(float)
        return pd.Series(zip(years.fillna(0), numbers.fillna(0), strict=True))
    spelt = texts.str.replace(_SPELT_MONTH, r"\1 \2", regex=True)
    months = pd.to_datetime(spelt, format="%b %y", errors="coerce")
    if months.isna().any():
        raise ValueError(
            f"periods holds {listing(texts, most=3)}, whose order in time is unclear. Pass dates, "
            'labels such as "2025-Q1", or pandas.Categorical(periods, in_order, ordered=True).'
        )
    return months


def pooled(periods: Factor, sizes: np.ndarray) -> tuple[Factor, list[bool]]:
    """Join each period with the next until its groups can be compared; a rest joins the last.

    `sizes` are those of the groups, by period. Also mark the pools that hold several periods.
    """
    starts = [0]
    for stop in range(1, len(sizes) + 1):
        if fill_a_period(sizes[starts[-1] : stop].sum(axis=0)):
            starts.append(stop)
    starts = starts[:-1] or [0]
    spans = np.split(np.array(periods.labels, dtype=object), starts[1:])
    labels = [str(span[0]) if len(span) == 1 else f"{span[0]} to {span[-1]}" for span in spans]
    of_row = np.searchsorted(starts, periods.codes, side="right") - 1
    return Factor(["period"], of_row, labels), [len(span) > 1 for span in spans]
