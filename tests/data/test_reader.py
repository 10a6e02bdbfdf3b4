"""Real tables: the same result as the clean table, or a sensible one."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import X, tiny, y
from helpers import people, quick
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fairorth import FairnessWarning, InputWarning, certify, leakage_score


@pytest.fixture(scope="module")
def clean():
    return tiny().fit(X, y)


def blanks_as(token):
    return lambda X: X.assign(income=X["income"].to_numpy(object, na_value=token))


FRAMES = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow dtypes": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "text": lambda X: X.astype(str),
    "categorical": lambda X: X.astype({"job": "category", "sex": "category"}),
    "repeated index": lambda X: X.set_axis(["row"] * len(X)),
    "time zone": lambda X: X.assign(joined=X["joined"].dt.tz_localize("UTC").dt.tz_convert("CET")),
    "date objects": lambda X: X.assign(joined=X["joined"].dt.date),
    "spelt dates": lambda X: X.assign(joined=X["joined"].dt.strftime("%b %d, %Y")),
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast(
        {"job": pl.Categorical, "joined": pl.Date}
    ),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda X: pa.Table.from_pandas(X.astype({"job": "category"})),
    "question marks": blanks_as("?"),
    "NA": blanks_as("NA"),
    "blank": blanks_as(" "),
}


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_any_frame_gives_the_clean_result(clean, convert):
    assert_allclose(tiny().fit(convert(X), y).transform(X), clean.transform(X))
    assert_allclose(clean.transform(convert(X)), clean.transform(X))


@pytest.mark.parametrize("rows", [X.to_numpy(), X.to_numpy().tolist()], ids=["array", "list"])
def test_mixed_arrays_and_lists_give_the_clean_result(clean, rows):
    assert_allclose(tiny(sensitive_columns=1).fit_transform(rows, y), clean.transform(X))


def read_only(array):
    return np.broadcast_to(array, array.shape)


@pytest.mark.parametrize("n_columns", [6, 1200])
def test_numeric_containers_agree(n_columns):
    rng = np.random.default_rng(0)
    counts = rng.integers(5, size=(500, n_columns)) * (rng.random((500, n_columns)) < 0.01)
    counts[:, :3] = np.column_stack(
        [X["sex"] == "male", y + rng.integers(3, size=500), X["children"]]
    )
    model = tiny(sensitive_columns=0)
    expected = model.fit_transform(counts.astype(float), y)
    dtypes = [np.uint8, np.float16, np.longdouble]
    others = [read_only, np.asfortranarray, sparse.csc_matrix, sparse.coo_array, pd.DataFrame]
    for convert in [*dtypes, *others]:
        assert_allclose(model.fit_transform(convert(counts), y), expected, atol=1e-9)


LABELS = {
    "text": lambda codes: np.array(["zebra", "ant"])[codes],
    "boolean": lambda codes: codes == 1,
    "1 and 2": lambda codes: 2 - codes,
    "floats": lambda codes: (codes + 0.5).tolist(),
    "categorical": lambda codes: pd.Categorical.from_codes(codes, ["b", "a", "unused"]),
    "frame": lambda codes: pd.DataFrame({"only": codes}),
    "polars": lambda codes: pl.Series(codes).cast(pl.String),
    "arrow": pa.array,
    "chunked arrow": lambda codes: pa.chunked_array([codes[:9], codes[9:]]),
}


@pytest.fixture(scope="module")
def clean_cells():
    cells = quick(max_epochs=2).fit_transform(X, y)
    assert len(np.unique(cells, axis=0)) > 1
    return cells


@pytest.mark.parametrize("convert", LABELS.values(), ids=LABELS)
def test_any_coding_of_targets_and_groups_gives_the_same_result(clean_cells, convert):
    rest, male = X.drop(columns="sex"), (X["sex"] == "male").to_numpy().astype(int)
    model = quick(sensitive_columns=None, max_epochs=2)
    model.fit(rest, convert(y), sensitive_features=convert(male))
    assert_array_equal(model.transform(rest), clean_cells)


def test_spellings_are_merged_and_reported(clean):
    def untidy(labels):
        return labels.mask(labels.index % 5 == 0, " " + labels.str.upper())

    labels = untidy(pd.Series(np.array(["no", "yes"])[y]))
    with pytest.warns(InputWarning, match="merged") as caught:
        model = tiny().fit(X.assign(sex=untidy(X["sex"]), job=untidy(X["job"])), labels)
    assert len(caught) == 3
    assert model.groups_ == ["female", "male"]
    assert_allclose(model.transform(X), clean.transform(X))


def test_extra_columns_and_unseen_categories_at_transform(clean):
    extra = X.assign(note="x")[["note", *X]]
    assert_array_equal(clean.transform(extra), clean.transform(X))
    pilots, poets = (
        clean.transform(X[:9].assign(job=job, children=None)) for job in ("pilot", "poet")
    )
    assert_array_equal(pilots, poets)
    assert np.isfinite(pilots).all()


def test_a_column_that_turns_unknown_is_named(clean):
    with pytest.warns(FairnessWarning, match=r"than in fit: 'height' \(100%\), 'job' \(100%\)"):
        clean.transform(X.assign(height=np.nan, job="pilot"))


def test_categories_survive_a_change_of_type():
    coded = X.assign(postcode=np.array(["01234", "00501"])[y], rate=0.1 * X["children"])
    model = tiny(categorical_features=["rate"]).fit(coded, y)
    retyped = coded.astype({"postcode": int, "rate": "float32"})
    assert_array_equal(model.transform(retyped), model.transform(coded))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_a_column_does_not_matter(clean, unit):
    scaled = X.assign(income=X["income"] * unit)
    assert_allclose(tiny().fit_transform(scaled, y), clean.transform(X), atol=1e-3)


def test_no_call_modifies_its_input():
    frame, numbers = people(500, seed=1)[0], np.c_[X["income"], X["sex"] == "male"]
    inputs = frame, numbers, sparse.csr_array(np.nan_to_num(numbers)), y
    before = copy.deepcopy(inputs)
    model = quick().fit(people(500)[0], y)
    certify(model, frame), leakage_score(model, frame), tiny().fit_transform(frame, y)
    for matrix in inputs[1:3]:
        tiny(sensitive_columns=1).fit_transform(matrix, y)
    pd.testing.assert_frame_equal(frame, before[0])
    assert_array_equal(numbers, before[1])
    assert_array_equal(inputs[2].toarray(), before[2].toarray())
    assert_array_equal(y, before[3])


@given(rows=st.lists(st.integers(0, 499), min_size=1), name=st.sampled_from(list(FRAMES)))
def test_a_row_gets_the_same_output_in_any_subset_order_and_container(fitted, rows, name):
    assert_array_equal(fitted.transform(FRAMES[name](X.iloc[rows])), fitted.transform(X)[rows])
