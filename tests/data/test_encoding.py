"""The encoded rows, and what is noticed about later ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairorth import FairnessWarning
from fairorth._data.encoding import fit_encoding
from fairorth._data.table import read_table


def test_a_column_of_100000_labels_stays_narrow():
    labels = np.char.add("shop ", (np.arange(300_000) % 100_000).astype(str))
    encoder = fit_encoding(read_table(pd.DataFrame({"shop": labels})), sensitive=[], declared={})
    assert encoder.width == 256


CELLS = st.tuples(st.none() | st.floats(-1e300, 1e300), st.sampled_from(["a", "b", "c", None]))


def encode(frame):
    table = read_table(frame)
    return fit_encoding(table, sensitive=[], declared={}).encode(table, np.arange(2))


@given(rows=st.lists(CELLS, min_size=1, max_size=25), names=st.permutations("xyz"), data=st.data())
def test_the_encoding_is_finite_and_ignores_labels_containers_and_order(rows, names, data):
    frame = pd.DataFrame(rows, columns=["number", "label"])
    encoded = encode(frame)
    assert np.isfinite(encoded).all()
    renamed = frame.assign(label=frame["label"].map(dict(zip("abc", names, strict=True))))
    assert_array_equal(encode(pl.from_pandas(renamed)), encoded)
    order = data.draw(st.permutations(range(len(rows))))
    shuffled = encode(frame.iloc[order])
    # Equally frequent categories may swap columns, which leaves inner products alone.
    assert_allclose(shuffled @ shuffled.T, (encoded @ encoded.T)[np.ix_(order, order)], atol=1e-9)


@pytest.mark.parametrize("factor", [12, 0.01])
def test_a_change_of_units_is_reported_but_a_subgroup_is_not(fitted, fresh, factor):
    X = fresh[0]
    fitted.transform(X.nlargest(300, "height"))
    with pytest.warns(FairnessWarning, match=r"'income' \(100%\).*units"):
        fitted.transform(X.assign(income=factor * X["income"]))


SHAPES = {
    "skewed": lambda rng: rng.lognormal(11, 1, 2000).round(),
    "half zeros": lambda rng: rng.lognormal(8, 1, 2000) * rng.integers(2, size=2000),
    "centred": lambda rng: rng.normal(size=2000),
    "percentages": lambda rng: rng.uniform(0, 100, 2000),
}


@pytest.mark.parametrize("draw", SHAPES.values(), ids=SHAPES)
def test_values_that_shrink_are_noticed_like_those_that_grow(draw):
    rng, place = np.random.default_rng(0), np.arange(1)
    encoding = fit_encoding(read_table(draw(rng)[:, None]), sensitive=[], declared={})
    new = draw(rng)[:, None]
    for usual in (new, new[:30], np.sort(new, axis=0)[:500]):
        encoding.inspect(read_table(usual), place)
    for factor in (0.001, 0.01, 1000):
        with pytest.warns(FairnessWarning, match="units"):
            encoding.inspect(read_table(factor * new), place)
