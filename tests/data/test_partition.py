"""Columns as groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import X, read_groups, tiny, y

from fairorth import FairnessWarning, InputWarning


def test_composed_and_decomposed_accents_are_one_group():
    labels = ["M\u00e9tis", "Me\u0301tis"]
    with pytest.warns(InputWarning, match="merged"):
        assert read_groups(labels).codes.tolist() == [0, 0]


@pytest.mark.parametrize(
    "groups",
    [
        ["a", "b", None],
        ["a", "b", float("nan")],
        np.array(["a", "b", np.nan]),
        np.array([1, 2, np.nan]),
        np.ma.masked_equal([1, 2, 3], 3),
        pd.Series(["a", "b", pd.NA], dtype="string"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Categorical(["a", "b", None]),
        pl.Series(["a", "b", None], dtype=pl.Categorical),
        pl.Series([1.0, 2.0, float("nan")]),
        pa.array(["a", "b", None]),
        pa.array([1, 2, None]),
        ["a", "b", " "],
        {"sex": ["a", "b", "a"], "race": ["c", "c", None]},
    ],
)
def test_a_missing_group_means_the_same_everywhere(groups):
    with pytest.warns(FairnessWarning, match="missing in 1 of 3"):
        assert read_groups(groups).codes.tolist() == [0, 1, -1]


def test_a_group_called_none_is_kept_and_queried():
    with pytest.warns(InputWarning, match="'None' was read as a group"):
        assert "None" in tiny().fit(X.replace({"sex": {"male": "None"}}), y).groups_
