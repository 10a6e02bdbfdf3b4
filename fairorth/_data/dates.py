"""Read dates, and find out whether a column writes the day or the month first."""

import re

import numpy as np
import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ISO = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[t ]\d.*)?"
_SPELT = rf"(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d\d(?:\d\d)?(?: \d.*)?"
# With dots the year has four digits, or this would be a version or a code.
_LOCAL = r"(\d\d?)(?:[-/]|\.(?=\d+\.\d{4}))(\d\d?)[-/.]\d\d(?:\d\d)?(?:,? \d.*)?"
DATE = re.compile(f"{_ISO}|{_SPELT}|{_LOCAL}")  # for text in lower case
# Years of two digits that spread wider could be of another century, or be the days.
_SHORT_YEARS_SPAN = 20
_CONVERT = "Convert it with pandas.to_datetime(..., format=...)."
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_SECOND = pd.Timedelta(1, "s").as_unit("s")


def shows_day_first(texts: pd.Series, name: str) -> bool | None:
    """Tell whether dates such as 31/01/2025 begin with the day. None if there are no such dates."""
    fields = _leading_numbers(texts)
    if fields.empty:
        return None
    first_is_day, second_is_day = fields.max() > 12
    if not (first_is_day or second_is_day):
        raise ValueError(
            f"{name} holds {texts[fields.index[0]]!r}, an ambiguous date: day and month could be "
            f"swapped. {_CONVERT}"
        )
    return bool(first_is_day)


def parse_dates(texts: pd.Series, name: str, day_first: bool | None = None) -> pd.Series:
    """Return texts that match `DATE` as times in UTC. By default they must show their order."""
    day_first = shows_day_first(texts, name) if day_first is None else day_first
    is_iso = texts.str.fullmatch(_ISO, na=False)
    options = {"utc": True, "errors": "coerce"}
    dates = pd.to_datetime(texts.where(is_iso).str.upper(), format="ISO8601", **options)
    others = texts[~is_iso].dropna()
    if len(others):
        found = pd.to_datetime(others.str.upper(), format="mixed", dayfirst=day_first, **options)
        months = _leading_numbers(others)[1 if day_first else 0]
        found = found.drop(months.index[months > 12])  # which pandas would swap with the day
        dates = pd.concat([dates[is_iso], found]).reindex(texts.index)
    invalid = texts[dates.isna()].dropna()
    if len(invalid):
        order = {None: "", True: " with the day first", False: " with the month first"}[day_first]
        raise ValueError(
            f"{name} holds {invalid.iloc[0]!r}, which is not a date{order}. Correct such cells or "
            "leave them blank."
        )
    short = others[~others.str.match(r"[^:]*\d{4}")]
    if len(short) and np.ptp(dates[short.index].dt.year) > _SHORT_YEARS_SPAN:
        raise ValueError(
            f"{name} holds {short.iloc[0]!r}, an ambiguous date: its year is unclear. {_CONVERT}"
        )
    return dates


def seconds(dates: pd.Series) -> np.ndarray:
    """Return the seconds since 1970, NaN where missing. No time zone means UTC."""
    if isinstance(dates.dtype, pd.ArrowDtype):
        dates = dates.astype(object)
    elapsed = pd.to_datetime(dates, utc=True) - _EPOCH
    return (elapsed / _SECOND).to_numpy(dtype=np.float64, na_value=np.nan)


def _leading_numbers(texts: pd.Series) -> pd.DataFrame:
    return texts.str.extract(f"^{_LOCAL}$").dropna().astype(int)
