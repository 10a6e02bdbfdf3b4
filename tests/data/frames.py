"""A small table with every kind of column, and short ways to read it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from helpers import people, quick

from fairorth._data.sample import Given, read_rows, read_sample
from fairorth._data.table import read_table

X, y = people(500)
X = X.assign(
    income=X["income"].mask(X.index % 17 == 0),
    job=X["job"].mask(X.index % 13 == 0),
    owner=X.index % 3 == 0,
    joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index % 90, unit="D"),
)
THREE = read_table(pd.DataFrame({"a": [1, 2, 3]}))
CONTAINERS = [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda v: pa.chunked_array([v])]


def tiny(**params):
    """Return a transformer whose output is not balanced, and so shows any change in its input."""
    return quick(**{"output": "mean", "discriminator": "learned", "max_epochs": 1} | params)


def read(**arguments):
    """Return the sample of some companions of X, under `bins` and the like."""
    given = {name: arguments.pop(name) for name in Given._fields if name in arguments}
    first = next(iter(given.values()))
    n_rows = len(pd.DataFrame(first) if isinstance(first, dict) else first)
    return read_sample(*read_rows(Given(np.zeros((n_rows, 1)), **given)), **arguments)


def read_groups(values, **options):
    return read(sensitive_features=values, **options).groups
