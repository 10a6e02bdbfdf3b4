from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairorth._input.persons import read_persons
from fairorth._input.table import read_table
from fairorth._input.weights import read_weights, relative_weights
from fairorth._stats.sizes import effective_size

THREE = read_table(pd.DataFrame({"a": [1, 2, 3]}))
CONTAINERS = [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda v: pa.chunked_array([v])]


@pytest.mark.parametrize("container", CONTAINERS)
def test_weights_are_read_as_given(container):
    assert read_weights(container([0, 2, 5]), THREE).tolist() == [0, 2, 5]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], r"negative \(-2\) at position 1"),
        ([1, 1, None], r"missing \(nan\) at position 2"),
        ([np.inf, 1, 1], r"infinite \(inf\) at position 0"),
        ([0, 0, 0], "weight is zero in every row"),
        ([1, 1], "has 2 rows but X has 3"),
        (np.ones((3, 2)), "has 2 columns"),
        (["1", "heavy", "1"], "sample_weight holds 'heavy'"),
        (pd.Series([1, 2, 3], index=[2, 1, 0]), "reordering"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, THREE)


@given(st.integers(0, 100), st.floats(1e-200, 1e200))
def test_a_common_factor_leaves_no_trace(seed, factor):
    weights = np.random.default_rng(seed).lognormal(size=50)
    assert_array_equal(relative_weights(factor * weights), relative_weights(weights))
    assert relative_weights(weights) == pytest.approx(weights / weights.mean())
    assert (relative_weights(np.full(7, factor)) == 1).all()


def test_the_effective_size_counts_persons():
    assert effective_size(np.array([1.0, 1.0, 2.0]), np.arange(3)) == pytest.approx(16 / 6)
    assert effective_size(np.array([1.0, 1.0, 2.0]), np.array([0, 0, 1])) == 2


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [int, float, str, Decimal, "{:04}".format, b"%d".__mod__])
def test_an_id_has_one_hash_however_it_is_stored(container, kind):
    hashes = read_persons(container([kind(n) for n in (17, 5, 17)]), THREE, None)
    seventeen, five = 0xDC0DB5D81704A1B8, 0x8208D8BC12786D62  # saved models hold such hashes
    assert hashes.tolist() == [seventeen, five, seventeen]


@pytest.mark.parametrize(
    "ids",
    [
        ["aB", "Ab", "aB"],
        [2**62, 2**62 + 1, 2**62],
        [1.00000001, 1.00000002, 1.00000001],
        [b"\xff", b"\xfe", b"\xff"],
        [[1, 2], [2, 1], [1, 2]],
    ],
)
def test_distinct_ids_stay_distinct(ids):
    assert pd.factorize(read_persons(ids, THREE, None))[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("blank", [None, np.nan, " ", "?"])
def test_a_missing_id_is_refused(blank):
    with pytest.raises(ValueError, match=r"missing in 1 row.* of person_ids, first at position 1"):
        read_persons(["a", blank, "b"], THREE, None)
