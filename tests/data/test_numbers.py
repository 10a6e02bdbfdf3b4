"""Columns as they come out of users' files."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import X, read, tiny, y
from helpers import quick
from numpy.testing import assert_array_equal

from fairorth._data.levels import read_levels
from fairorth._data.numbers import far_values, read_numbers, sniff, why_not_numbers
from fairorth._data.table import read_table
from fairorth.metrics._probes import verbatim

DAYS = pd.Series(pd.to_datetime(["2024-03-04 14:30", "2024-12-31 00:05", None, "2025-01-02 09:00"]))


def test_percentages_are_numbers():
    column = pd.Series(["26.62%", "-3 %", " .5\N{NO-BREAK SPACE}%", "0", "", None])
    assert sniff(column, "rate") == "number"
    np.testing.assert_array_equal(read_numbers(column, "rate"), [26.62, -3, 0.5, 0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["26%", "0.3"], "both '26%' and '0.3'"),
        (["26%", 0.3], "both '26%' and 0.3"),
        (["1,250%"], "ambiguous number"),
        (["1", "Exempt", "N", "Exempt"], r"na_values=\['Exempt', 'N'\]"),
        (["1", "about 58"], "holds 'about 58'.*Correct such cells"),
        (["1", *"abcdef"], "holds 'a'.*Correct such cells"),
    ],
)
def test_what_is_not_plainly_a_number_gets_the_fix(cells, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(pd.Series(cells), "rate")


def test_a_frequent_word_among_numbers_gets_the_fix():
    assert "na_values=['N']" in why_not_numbers(["N", *map(str, range(30))])
    assert "na_values" not in why_not_numbers([f"{n} kg" for n in range(30)])


def test_whole_numbers_stay_whole_beside_a_gap():
    assert repr(read_levels(pd.Series([0, 0, 1, None, 2.5]), "s").labels) == "[0, 1, 2.5]"


@pytest.mark.parametrize("cells", [[1, 2, None], [2**100, 2**100 + 1, None]])
def test_integers_too_wide_for_numpy_are_read(cells):
    column = read_table(pl.DataFrame({"a": pl.Series(cells, dtype=pl.Int128)})).column(0)
    assert read_levels(column, "a").labels == cells[:2]
    np.testing.assert_array_equal(read_numbers(column, "a"), np.array(cells, dtype=float))


@pytest.mark.parametrize("pair", [("1", "01"), ("a", "A "), ("?", None), ("2.5", "2.50"), (1, "1")])
def test_probes_can_tell_spellings_apart(pair):
    table = verbatim(read_table(pd.DataFrame({"a": [0.5, 0.7] * 2, "z": pair * 2})))
    assert table.column(0).tolist() == [0.5, 0.7] * 2
    assert read_levels(table.column(table.n_columns - 1), "z").codes.tolist() == [0, 1] * 2


def test_bytes_that_are_not_utf_8_stay_apart(train):
    X = train[0].assign(sex=train[0]["sex"].map({"female": b"\xe4", "male": b"\xf6"}))
    assert quick().fit(X, train[1]).groups_ == ["\\xe4", "\\xf6"]


def test_a_notebook_shows_like_columns_together_and_as_text(train):
    types = quick().fit(train[0].rename(columns={"height": "<b>"}), train[1]).column_types_
    assert "income, &lt;b&gt;, children" in types._repr_html_()
    assert "categorical_features" in types._repr_html_()


@pytest.mark.parametrize(
    ("rest", "added", "expected"),
    [
        (np.arange(17, 100), [-1] * 30, [-1]),
        (np.arange(100), [-9] * 20 + [-1] * 30, [-1, -9]),
        (np.arange(300, 851), [0] * 40 + [9999] * 90, [9999, 0]),
        (np.arange(18, 91), [999] * 30 + [9999], [999]),
        (np.arange(18, 91), [99] * 30, [99]),
        ([25, 35, 45, 55], [-1] * 30, [-1]),
        (np.arange(-2, 3), [], []),
        (np.arange(18, 91), [999] * 2, []),
        (np.arange(18, 66), [70] * 90, []),
        (np.arange(-20, 20), [-20] * 90, []),
        (2.0 ** np.arange(12), [], []),
        (np.arange(1, 5), [99] * 30, []),
    ],
)
def test_only_repeated_values_beyond_a_wide_gap_are_far(rest, added, expected):
    assert far_values(np.r_[np.repeat(rest, 10), added, np.nan]) == expected


def test_targets_in_a_categorical_dtype_are_read_by_their_values():
    pay = np.arange(30_000, 40_000, 100)
    assert_array_equal(read(y=pd.Categorical(pay)).target.values, pay)
    assert read(y=pd.Categorical([1, 2, 2, 3])).target.labels == [2, 1, 3]
    grades = [*map(str, range(30)), "expelled"]
    assert len(read(y=grades, target_type="multiclass").target.labels) == 31


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%b-%y", "%Y.%m.%d"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y, %H:%M", "%m-%d-%y %H:%M"),
    ],
)
def test_dates_that_show_their_order_are_read(form):
    texts = DAYS.dt.strftime(form)
    expected = DAYS if "%M" in form else DAYS.dt.normalize()
    assert sniff(texts, "day") == "date"
    assert_array_equal(read_numbers(texts, "day", "date"), read_numbers(expected, "day", "date"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"], "'01/02/2024', an ambiguous date: day and month"),
        (["13/02/2024", "02/13/2024"], "'02/13/2024', which is not a date with the day first"),
        (["31/02/2024"], "'31/02/2024', which is not a date"),
        (["24/03/01", "24/03/30"], "its year is unclear"),
        (["15/03/55", "15/03/99"], "its year is unclear"),
    ],
)
def test_other_dates_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(pd.Series(cells), "day", "date")


def test_version_numbers_are_no_dates():
    assert sniff(pd.Series(["1.2.10", "14.1.12"]), "version") == "category"


@pytest.mark.parametrize(
    ("form", "other"), [("%d/%m/%Y", "01/31/2020"), ("%m/%d/%Y", "31/01/2020")]
)
def test_the_order_found_in_fit_holds_for_a_single_row(form, other):
    spelt = X.assign(joined=X["joined"].dt.strftime(form))
    model = pickle.loads(pickle.dumps(tiny().fit(spelt, y)))
    assert_array_equal(model.transform(spelt), tiny().fit_transform(X, y))
    row = np.flatnonzero(X["joined"] == "2020-02-03")[:1]
    assert_array_equal(model.transform(spelt.iloc[row]), model.transform(X.iloc[row]))
    with pytest.raises(ValueError, match=f"'{other}', which is not a date with the"):
        model.transform(spelt[:1].assign(joined=other))
