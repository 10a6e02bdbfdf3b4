"""Periods as exports spell them, in order of time."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fairorth import audit_predictions
from fairorth._audit.periods import read_periods
from fairorth._data.table import read_aligned, read_table

DAYS = pd.Series(pd.to_datetime(["2025-02-01 00:30", "2024-12-31 23:30", "2025-01-15 12:00"]))
ORDERED = pd.Categorical(["a", "c", "b"], ["c", "b", "a"], ordered=True)


def read(values):
    return read_periods(read_aligned(values, "periods", read_table(np.zeros((3, 1)))).column(0))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.tz_localize("Europe/Berlin"),
        DAYS.dt.tz_localize("Europe/Berlin").convert_dtypes(dtype_backend="pyarrow"),
        DAYS.dt.strftime("%Y%m%d").astype(int),
        DAYS.dt.strftime("%d.%m.%Y").astype("category"),
        DAYS.dt.strftime("%m/%d/%y %H:%M"),
        DAYS.dt.strftime("%d-%b-%y"),
        DAYS.dt.strftime("%Y-%m-%dT%H:%M+01:00"),
        pl.from_pandas(DAYS.dt.tz_localize("Europe/Berlin")),
        pa.chunked_array([pa.array(DAYS.dt.tz_localize("America/Denver"))]),
    ],
)
def test_dates_fall_in_the_months_of_their_own_calendar(dates):
    periods = read(dates)
    assert periods.labels == ["2024-12", "2025-01", "2025-02"]
    assert periods.codes.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        ["week 11", "week 9", "week 10"],
        ["2025-Q2", "2024-Q4", "2025-Q1"],
        ["Q2 2025", "Q4 2024", "Q1 2025"],
        ["02/2025", "12/2024", "01/2025"],
        ["Feb-25", "Dec-24", "Jan-25"],
        ["April 2025", "Sept 2024", "March 2025"],
        ["2025/26", "2023/24", "2024/25"],
        pl.Series([10, 8, 9]),
        pd.Categorical([10, 8, 9], [9, 10, 8]),
        pd.PeriodIndex(["2025Q2", "2024Q4", "2025Q1"], freq="Q"),
        ORDERED,
        pl.Series(list("acb"), dtype=pl.Enum(list("cba"))),
        pa.chunked_array([pa.array(ORDERED)]),
    ],
)
def test_labels_follow_time(labels):
    assert read(labels).codes.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "labels", [["before", "after", "after"], ["Jan", "Nov", "Dec"], ["1/25", "12/24", "2/25"]]
)
def test_an_order_is_not_guessed(labels):
    with pytest.raises(ValueError, match=r"order in time is unclear.*ordered=True"):
        read(labels)


def test_an_audit_reads_them_so():
    rows = np.arange(600)
    days = pl.from_pandas(DAYS.dt.tz_localize("Europe/Berlin"))[rows % 3]
    report = audit_predictions(rows % 5 < 2, sensitive_features=rows % 2, periods=days)
    assert report.by_period["period"].unique().tolist() == ["2024-12", "2025-01", "2025-02"]
