"""Real tables: the same result as the clean table, or a sensible one."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import people, piped, quick
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fairorth import FairnessWarning, InputWarning, certify, leakage_score
from fairorth._data import features
from fairorth._data.encoding import fit_encoding
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given, read_rows, read_sample
from fairorth._data.table import read_table
from fairorth._utils.settings import Settings

X, y = people(500)
X = X.assign(
    income=X["income"].mask(X.index % 17 == 0),
    job=X["job"].mask(X.index % 13 == 0),
    owner=X.index % 3 == 0,
    joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index % 90, unit="D"),
)


def tiny(**params):
    return quick(**{"output": "mean", "max_epochs": 1} | params)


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


@pytest.mark.filterwarnings("ignore::fairorth.CollapseWarning")
@pytest.mark.usefixtures("fitted")  # the first fit of a process imports much of torch
def test_a_sparse_matrix_is_never_densified_whole():
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((5000, 20_000), density=0.001, random_state=rng, format="csr")
    model = tiny(sensitive_columns=None, max_epochs=1, batch_size=1000)
    rows = np.arange(5000)
    tracemalloc.start()
    model.fit_transform(matrix, rows % 3 == 0, sensitive_features=rows % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000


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


def read_groups(values):
    return read_sample(
        *read_rows(
            Given(
                np.zeros((len(pd.DataFrame(values) if isinstance(values, dict) else values), 1)),
                None,
                values,
            )
        )
    ).groups


def test_composed_and_decomposed_accents_are_one_group():
    labels = ["M\u00e9tis", "Me\u0301tis"]
    with pytest.warns(InputWarning, match="merged"):
        assert read_groups(labels).codes.tolist() == [0, 0]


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


def test_a_categorical_quantity_is_still_binned():
    ages = pd.Categorical(18 + X.index % 60)
    with pytest.warns(InputWarning, match="cut into 4 groups"):
        assert "< 31" in read_groups(ages).labels


def test_awkward_columns_are_read_and_reported():
    rng = np.random.default_rng(0)
    awkward = X.assign(
        same=1,
        nothing=None,
        huge=rng.normal(size=500) * 1e300,
        tails=rng.standard_cauchy(500) ** 5,
        waited=pd.to_timedelta(rng.integers(9, size=500), unit="h"),
        postcode=rng.choice(["01234", "98765"], 500),
        diagnosis=[*["V57", "V45", "E909"] * 3, *rng.integers(250, 280, size=491).astype(str)],
        serial=rng.permutation(2000)[:500],
        customer_id=rng.integers(10**12, size=500),
        email=[f"user{i}@example.org" for i in range(500)],
        cents=rng.integers(10**9, size=500),
    )
    with pytest.warns(InputWarning, match="identifiers.*'serial', 'customer_id', 'email'"):
        model = piped(quick(max_epochs=10)).fit(awkward, y)
    assert model["fair"].column_types_ == {
        **dict.fromkeys(["income", "height", "children", "owner"], "number"),
        **dict.fromkeys(["huge", "tails", "waited", "cents"], "number"),
        **dict.fromkeys(["serial", "customer_id", "email"], "identifier"),
        **{
            "job": "category",
            "postcode": "category",
            "diagnosis": "category",
            "sex": "sensitive",
            "joined": "date",
        },
        **{"same": "constant", "nothing": "empty"},
    }
    assert model.score(awkward, y) > 0.7
    with pytest.warns(FairnessWarning, match="'income'"):
        assert np.isfinite(model["fair"].transform(awkward.assign(income=-1.7e308))).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_a_column_does_not_matter(clean, unit):
    scaled = X.assign(income=X["income"] * unit)
    assert_allclose(tiny().fit_transform(scaled, y), clean.transform(X), atol=1e-3)


def test_a_column_of_100000_labels_stays_narrow():
    labels = np.char.add("shop ", (np.arange(300_000) % 100_000).astype(str))
    encoder = fit_encoding(read_table(pd.DataFrame({"shop": labels})), sensitive=[], declared={})
    assert encoder.width == 256


def test_the_user_can_overrule_the_reading():
    wishes = {"children": True, "serial": False}
    model = tiny(categorical_features=wishes).fit(X.assign(serial=range(500)), y)
    assert [model.column_types_[name] for name in wishes] == ["category", "number"]
    for wish in (["children"], [4], X.columns == "children"):
        assert tiny(categorical_features=wish).fit(X, y).column_types_["children"] == "category"
    assert tiny().fit(X, X["children"]).target_type_ == "multiclass"
    assert tiny(target_type="continuous").fit(X, X["children"]).target_type_ == "continuous"
    assert tiny().fit(X, X["height"].round()).target_type_ == "continuous"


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


def test_a_table_too_large_to_keep_encoded_gives_the_same_model(monkeypatch, train):
    X, y = train[0].assign(town=np.arange(1500) % 50).astype({"town": "category"}), train[1]
    expected = quick().fit_transform(X, y)
    for limit, packed in [(130_000, True), (1000, False)]:
        monkeypatch.setattr(features, "_MAX_CACHE_BYTES", limit)
        read = fit_reader(Given(X, y), Settings.of(quick().get_params()))[1].features
        assert (read.packed, read.cache is not None) == (packed, packed)
        assert np.isclose(quick().fit_transform(X, y), expected, atol=1e-3).mean() > 0.99


def test_people_with_several_rows_are_reported_but_branches_are_not(train):
    X, y = train
    person = X.groupby("sex").cumcount() // 5 * 2 + pd.factorize(X["sex"])[0]
    quick().fit(X.assign(branch_id=np.arange(len(X)) // 5), y)
    for ids in (person, person.map("c{}".format)):
        with pytest.warns(FairnessWarning, match="'customer_id' repeat.*person_column="):
            quick().fit(X.assign(customer_id=ids), y)


@pytest.mark.parametrize("factor", [12, 0.01])
def test_a_change_of_units_is_reported_but_a_subgroup_is_not(fitted, fresh, factor):
    X = fresh[0]
    fitted.transform(X.nlargest(300, "height"))
    with pytest.warns(FairnessWarning, match=r"'income' \(100%\).*units"):
        fitted.transform(X.assign(income=factor * X["income"]))


@pytest.mark.parametrize("form", ["{:.0f} kg", "{:.0f}"])
def test_numbers_that_are_read_as_labels_are_reported(train, form):
    X, y = train
    weight = X["height"].map(form.format).mask(X.index % 6 == 0, "unknown")
    with pytest.warns(InputWarning, match="'weight' of X looks like numbers.*such as 'unknown'"):
        tiny().fit(X.assign(weight=weight), y)
    model = tiny(categorical_features=["weight"]).fit(X.assign(weight=weight), y)
    assert model.column_types_["weight"] == "category"
