"""Read a column as numbers or dates, and tell whether it is either."""

import datetime
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import MISSING_LABELS, distinct, means_unknown

MAX_CODES = 20  # up to this many distinct whole numbers are classes or groups
_MISSING_NUMBERS = MISSING_LABELS | {"na", "n.a.", "none", "-", "--", "–", "—", "."}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
_PERCENTAGE = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)\s?%")
_FORMATTED_NUMBER = re.compile(
    r"[(+-]?[$€£¥]?\s?[+-]?(\d{1,3}([,.'’\s]\d{3})+|\d+)([.,]\d+)?(e[+-]?\d+)?\s?[%$€£¥]?[)-]?"
)
_WITH_UNIT = re.compile(r"[+-]?\d+([.,]\d+)?\s?[a-z°/²³]{1,8}")
_FEW_VALUES, _REPEATED_SHARE = 5, 0.005  # under these, no value stands out as a code
_MOST_FAR_VALUES = 3  # at one end, as in 997, 998 and 999
_MANY_VALUES = 10  # with more numbers or dates than this, a word is the odd one out
_FEW_WORDS = 5  # more different words than this are hardly all marks for a missing value
_PADDED_CODE = re.compile(r"0\d{3,}")
_LETTERED_CODE = re.compile(r"[a-z]+[ ./-]*\d.*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ISO = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[t ]\d.*)?"
_SPELT = rf"(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d\d(?:\d\d)?(?: \d.*)?"
# With dots the year has four digits, or this would be a version or a code.
_LOCAL = r"(\d\d?)(?:[-/]|\.(?=\d+\.\d{4}))(\d\d?)[-/.]\d\d(?:\d\d)?(?:,? \d.*)?"
_DATE = re.compile(f"{_ISO}|{_SPELT}|{_LOCAL}")  # for text in lower case
# Years of two digits that spread wider could be of another century, or be the days.
_SHORT_YEARS_SPAN = 20
_CONVERT = "Convert it with pandas.to_datetime(..., format=...)."
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_SECOND = pd.Timedelta(1, "s").as_unit("s")


def sniff(column: pd.Series, name: str) -> str:
    """Tell whether a column holds a "number", a "date" or a "category"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind in "biufcmM":
        return "date" if column.dtype.kind == "M" else "number"
    codes, values = distinct(column, name)
    forms = np.array([_form(value) for value in values], dtype=str)
    rows = np.bincount(codes[codes >= 0], minlength=len(values))
    present = forms != "missing"
    if not present.any():
        return "category" if len(values) > 1 else "number"
    if any(isinstance(value, str) and _PADDED_CODE.fullmatch(value) for value in values):
        return "category"  # postcodes and the like
    words = (_text(values[code]) for code in np.flatnonzero(forms == "text"))
    if sum(bool(_LETTERED_CODE.fullmatch(word)) for word in words) >= 3:
        return "category"  # such as diagnoses, where V57 stands among numbers
    n_known = rows[present & (forms != "unknown")].sum()
    for kind in ("number", "date"):
        alike = np.char.endswith(forms, kind)
        # A few stray cells among many numbers are a fault to report, not a sign of categories.
        nearly_all = alike.sum() > _MANY_VALUES and rows[alike].sum() >= 0.9 * n_known
        if nearly_all or alike[present].all():
            return kind
    return "category"


def why_not_numbers(labels: list[Any]) -> str | None:
    """If many labels are numbers but for a unit, or for a word or two, say so, with the fix."""
    words = [label for label in labels if _form(label) == "text"]
    stray = [word for word in words if not _WITH_UNIT.fullmatch(_text(word))]
    codes = any(_PADDED_CODE.fullmatch(_text(label)) for label in labels)
    if not words or len(stray) > 2 or len(labels) <= MAX_CODES or codes:
        return None
    fix = _advice_on_words(words) if words == stray else "Convert it to plain numbers and blanks"
    return f"because of cells such as {words[0]!r}. {fix}"


def read_numbers(
    column: pd.Series, name: str, kind: str = "number", day_first: bool | None = None
) -> np.ndarray:
    """Return a column as finite float64, NaN where missing; dates and durations become seconds."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is {column.dtype}. Take its parts.")
    if kind == "number" and column.dtype.kind in "biuf":
        return finite(column.to_numpy(dtype=np.float64, na_value=np.nan), name)
    if kind == "date" and column.dtype.kind == "M":
        return _seconds(column)
    codes, values = distinct(column, name)
    forms = [_form(value) for value in values]
    stray = [code for code, form in enumerate(forms) if form not in (kind, "missing", "unknown")]
    if stray:
        words = [values[code] for code in stray if forms[code] == "text"]
        raise ValueError(_unreadable(name, values[stray[0]], forms[stray[0]], kind, words))
    values = [value if form == kind else None for value, form in zip(values, forms, strict=True)]
    if kind == "date":
        parsed = _seconds(_parse_dates(texts_of(values), name, day_first))
    else:
        parsed = finite(_numbers(values, name), name)
    return np.append(parsed, np.nan)[codes]


def without_blanks(column: pd.Series) -> pd.Series:
    """Return a column with NaN for the cells that, among numbers, say that there is none."""
    if column.dtype.kind in "biufmM":
        return column
    blanks = [value for value in column.unique() if _form(value) in ("missing", "unknown")]
    return column.mask(column.isin(blanks))


def texts_of(values: list[Any]) -> pd.Series:
    """Return values as trimmed text in lower case. None stays None."""
    return pd.Series([None if value is None else _text(value) for value in values], dtype=object)


def finite(numbers: np.ndarray, name: str) -> np.ndarray:
    """Return `numbers`, but refuse infinity among them."""
    infinite = np.isinf(numbers)
    if infinite.any():
        raise ValueError(
            f"{name} contains infinity ({numbers[infinite][0]}). Replace it with a finite "
            "number, or with NaN where a value may be missing."
        )
    return numbers


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.strip().casefold().replace("−", "-")


def _form(value: Any) -> str:
    text = _text(value)
    if text in _MISSING_NUMBERS:
        return "missing"
    if isinstance(value, Real | Decimal | datetime.timedelta | datetime.time):
        return "number"
    if isinstance(value, datetime.date) or _DATE.fullmatch(text):
        return "date"
    if _NUMBER.fullmatch(text) or _PERCENTAGE.fullmatch(text) or text in ("true", "false"):
        return "number"
    if _FORMATTED_NUMBER.fullmatch(text):
        return "formatted number"
    return "unknown" if means_unknown(text) else "text"


def _number(value: Any) -> float:
    if value is None:
        return np.nan
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second
    text = _text(value)
    return float({"true": "1", "false": "0"}.get(text, text).removesuffix("%"))


def _numbers(values: list[Any], name: str) -> np.ndarray:
    numbers = [_number(value) for value in values]
    sized = (value for value, number in zip(values, numbers, strict=True) if abs(number) > 0)
    examples = {isinstance(v, str | bytes) and _text(v).endswith("%"): v for v in sized}
    if len(examples) == 2:
        raise ValueError(
            f"{name} holds both {examples[True]!r} and {examples[False]!r}, which could be a "
            "percentage or a fraction. Write the % sign in all cells or in none."
        )
    return np.array(numbers)


def _advice_on_words(words: list[Any]) -> str:
    return f"If that means 'no value', blank it, as with read_csv(..., na_values={words!r})"


def _unreadable(name: str, value: Any, form: str, kind: str, words: list[Any]) -> str:
    if form == "formatted number" and kind == "number":
        problem = "an ambiguous number: separators and signs differ between countries"
        fix = "Convert it to plain numbers, for instance with read_csv's thousands= and decimal="
    else:
        problem = f"which is not a {kind}, though the column is read as {kind}s"
        few = 0 < len(words) <= _FEW_WORDS and not re.search(r"\d\d", _text(value))
        fix = _advice_on_words(words) if few else "Correct such cells or leave them blank"
    return (
        f"{name} holds {value!r}, {problem}. {fix}; or, if these are labels, say so with "
        "categorical_features, sensitive_bins=None or target_type."
    )


def holds_numbers(column: pd.Series, name: str) -> bool:
    """Tell whether a column's values are numbers, even under a categorical dtype."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return sniff(column.astype(object) if is_categorical else column, name) == "number"


def is_quantity(column: pd.Series, name: str) -> bool:
    """Tell whether a column measures something, rather than naming classes or groups.

    That takes numbers: more than `MAX_CODES` whole ones, or more than two if some are fractions.
    """
    if not holds_numbers(column, name):
        return False
    values = distinct_numbers(column, name)
    return len(values) > (2 if (values % 1).any() else MAX_CODES)


def distinct_numbers(column: pd.Series, name: str) -> np.ndarray:
    """Return the numbers in a column in rising order, passing over any words."""
    if column.dtype.kind not in "biuf":
        cells = [value for value in distinct(column, name)[1] if _form(value) != "text"]
        column = pd.Series(cells, dtype=object)
    values = np.unique(read_numbers(column, name))
    return values[~np.isnan(values)]


def far_values(numbers: np.ndarray, repeats: np.ndarray | None = None) -> list[float]:
    """Return the much repeated values far outside the rest, as codes for "none" often are.

    They lie beyond a gap that is a tenth of the range of the rest, and five times the next gaps.
    Or they are whole and the only negative ones. The commonest comes first.
    """
    known = ~np.isnan(numbers)
    values, ranks = np.unique(numbers[known], return_inverse=True)
    counts = np.bincount(ranks, None if repeats is None else repeats[known])
    is_far = np.zeros(len(values), dtype=bool)
    most = min(_MOST_FAR_VALUES, len(values) - _FEW_VALUES)
    for n_far in range(1, most + 1):
        for inwards, marks in [(values, is_far), (values[::-1], is_far[::-1])]:
            gap, *next_gaps = np.abs(np.diff(inwards[n_far - 1 :][:_FEW_VALUES]))
            marks[:n_far] |= gap > max(np.ptp(inwards[n_far:-most]) / 10, 5 * np.median(next_gaps))
    n_negative = np.count_nonzero(values < 0)
    if 0 < n_negative <= min(_MOST_FAR_VALUES, len(values) - 2):
        gap, *other_gaps = np.diff(values[n_negative - 1 :])
        if len(values) > MAX_CODES or gap > max(other_gaps):  # or it is a scale such as -2 to 2
            is_far[:n_negative] |= values[:n_negative] % 1 == 0
    is_far &= counts >= max(_FEW_VALUES, _REPEATED_SHARE * counts.sum())
    return values[is_far][np.argsort(-counts[is_far])].tolist()


def shows_day_first(column: pd.Series, name: str) -> bool | None:
    """Tell whether dates such as 31/01/2025 begin with the day. None if there are no such dates."""
    if column.dtype.kind == "M":
        return None
    texts = texts_of(distinct(column, name)[1])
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


def _parse_dates(texts: pd.Series, name: str, day_first: bool | None = None) -> pd.Series:
    """Return texts that match `_DATE` as times in UTC. By default they must show their order."""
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


def _seconds(dates: pd.Series) -> np.ndarray:
    """Return the seconds since 1970, NaN where missing. No time zone means UTC."""
    if isinstance(dates.dtype, pd.ArrowDtype):
        dates = dates.astype(object)
    elapsed = pd.to_datetime(dates, utc=True) - _EPOCH
    return (elapsed / _SECOND).to_numpy(dtype=np.float64, na_value=np.nan)


def _leading_numbers(texts: pd.Series) -> pd.DataFrame:
    return texts.str.extract(f"^{_LOCAL}$").dropna().astype(int)
