"""Read periods as strata in order of time, and pool those that are too small to judge alone."""

import calendar
import re
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from fairorth._data.levels import distinct, key_of, read_levels, refuse_missing
from fairorth._data.numbers import read_numbers, sniff
from fairorth._data.partition import Factor
from fairorth._stats.sizes import fill_a_period
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning

MAX_PERIODS = 1000
_NO_COUNTER = 10_000  # a number this large counts no weeks or years; it may be a day or a second
_COMPACT_DAY = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(t?\d{4,6}z?)?")
_COMPACT_MONTH_OR_WEEK = re.compile(r"(19|20)\d\d[0-5]?\d")
_LOCAL_DAY = re.compile(r"(\d\d?|\d{4}(?=\.))[-/.]([a-z]{3}|\d\d?)[-/.](\d+)([ t,].*)?")
_LOCAL_FORMS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y", "%Y %m %d")
_MONTH_ALONE = (0, 1)  # the form of a label with no number and one month
_MONTHS = {
    name[:length].casefold(): month
    for month, name in enumerate(calendar.month_name)
    for length in (3, 4, None)
    if month
}


def with_its_calendar(values: Any) -> Any:
    """Keep the local time and an enum's order of a polars or Arrow column, which NumPy loses."""
    if isinstance(values, pd.Series | pd.DataFrame | pd.Index):
        return values
    column = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame) and len(column.columns) == 1:
        column = column[column.columns[0]]
    if not isinstance(column, nw.Series):
        return values
    if isinstance(column.dtype, nw.Datetime):
        return column.dt.replace_time_zone(None).to_native()
    native = column.to_native()
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), list(column.dtype.categories), ordered=True)
    is_ordered_arrow = getattr(getattr(native, "type", None), "ordered", False)
    return native.to_pandas() if is_ordered_arrow else values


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
    order = _in_order_of_time(column, levels.codes, levels.labels)
    return Factor(["period"], levels.codes, levels.labels).only(order.tolist())


def _months_if_dates(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return column.dt.tz_localize(None).dt.to_period("M")  # as the local calendar has them
    codes, values = distinct(column, "periods")
    # Without its offset from UTC, a time falls in the month of the local calendar.
    texts = pd.Series(map(key_of, values), dtype=object)
    texts = texts.str.replace(r"(:\d\d(\.\d+)?) ?(z|utc|[+-]\d\d(:?\d\d)?)$", r"\1", regex=True)
    present = texts.dropna()
    if present.empty:
        return column
    if present.str.fullmatch(_COMPACT_DAY).all():
        months = pd.to_datetime(texts.str[:6], format="%Y%m")
    elif present.str.fullmatch(_LOCAL_DAY).mean() > 0.5:
        months = _months_of_local_days(texts)
    elif sniff(texts, "periods") == "date":
        months = pd.to_datetime(read_numbers(texts, "periods", "date"), unit="s")
    else:
        numbers = pd.to_numeric(present, errors="coerce")
        if numbers.min() >= _NO_COUNTER and not present.str.fullmatch(_COMPACT_MONTH_OR_WEEK).all():
            note(
                f"periods holds numbers such as {values[0]!r}, and each is taken as a period. If "
                "they count days or seconds, convert them with pandas.to_datetime(..., unit=...).",
                InputWarning,
            )
        return column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.Series(pd.DatetimeIndex(months).to_period("M").array.take(codes, allow_fill=True))


def _months_of_local_days(texts: pd.Series) -> pd.Series:
    """Read dates such as 31/01/2025, if only one order of day, month and year fits them all."""
    parts = texts.str.extract(f"^{_LOCAL_DAY.pattern}$")
    days = parts[0] + " " + parts[1] + " " + parts[2]
    readings = []
    for form in _LOCAL_FORMS:
        dates = pd.to_datetime(days, format=form, errors="coerce")
        if dates.notna().equals(texts.notna()):
            readings.append(dates)
    if not readings or not all(dates.dt.month.equals(readings[0].dt.month) for dates in readings):
        problem = "an ambiguous date: day and month could be swapped"
        raise ValueError(
            f"periods holds {texts.dropna().iloc[0]!r}, "
            f"{problem if readings else 'but no one format of dates fits all its cells'}. Convert "
            'it first, as with pandas.to_datetime(periods, format="%d/%m/%Y").'
        )
    return readings[0]


def _in_order_of_time(column: pd.Series, codes: np.ndarray, labels: list[Any]) -> np.ndarray:
    first_rows = np.unique(codes, return_index=True)[1]
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype)
    if is_ordered or column.dtype.kind in "biuf":
        return column.iloc[first_rows].argsort().to_numpy()
    forms, times = zip(*map(_form_and_time, labels), strict=True)
    if len(set(forms)) == 1 and all(times):
        order = np.lexsort(np.array(times).T[::-1])
        if forms[0] != _MONTH_ALONE:
            return order
        # November to February run across a new year, so start after the longest pause.
        months = np.ravel(times)[order]
        return np.roll(order, -np.diff(months, prepend=months[-1] - 12).argmax())
    order = np.argsort(first_rows)
    if np.count_nonzero(np.diff(codes)) >= len(labels):
        note(
            f"The order of the periods is unclear, and was taken from the rows: "
            f"{listing(labels[code] for code in order)}. Pass dates, or an ordered categorical.",
            InputWarning,
        )
    return order


def _form_and_time(label: Any) -> tuple[tuple[Any, ...], list[int]]:
    """Return what labels of one kind share, and the numbers by which they sort, the year first.

    This reads "week 9", "March", "Jan-25", "01/2025", "Q1 2025" and "FY25 Q1". The numbers are
    left empty if it is not clear which is the year.
    """
    tokens = re.findall(r"\d+|[^\W\d_]+", str(label).casefold())
    words = [token for token in tokens if not token.isdigit() and token not in _MONTHS]
    numbers = [token for token in tokens if token.isdigit()]
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    form, values = (*words, len(numbers), len(months)), [*map(int, numbers)]
    if months:
        is_year = not numbers or (len(numbers) == 1 and values[0] > 12)
        return form, [*values, *months] if is_year else []
    if len(numbers) == 1 or (numbers and len(numbers[0]) == 4):
        return form, values
    has_year = len(numbers) == 2 and (max(values) > 1000 or min(values) <= 12 < max(values))
    return form, sorted(values, reverse=True) if has_year else []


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
