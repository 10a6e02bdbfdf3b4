"""Dates as files spell them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from frames import X, tiny, y
from numpy.testing import assert_array_equal

from fairorth._data.numbers import read_numbers, sniff

DAYS = pd.Series(pd.to_datetime(["2024-03-04 14:30", "2024-12-31 00:05", None, "2025-01-02 09:00"]))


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
