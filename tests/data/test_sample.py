"""Bad input gets a clear error, and the same one from every entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import CONTAINERS, THREE
from helpers import people, piped, quick
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairorth import audit, certify, describe_cells, leakage_score, tradeoff_curve
from fairorth._data.sample import Given, read_rows, read_weights, relative_weights
from fairorth._stats.sizes import effective_size
from fairorth.metrics import equalized_odds_score

X, y = people(800, seed=1)
SEX = X["sex"]
MEASURES = [leakage_score, equalized_odds_score, certify, audit, tradeoff_curve, describe_cells]


def with_cell(column, value):
    return X.assign(**{column: [value, *X[column][1:]]})


FAULTS = {
    "misspelt": ({"X": X.rename(columns={"sex": "Sexe"})}, "names 'sex'.*Did you mean 'Sexe'"),
    "dropped": ({"X": X.drop(columns="sex")}, "names 'sex', which is not a column.*'income'"),
    "short y": ({"y": y[1:]}, "y has 799 rows but X has 800"),
    "short groups": ({"sensitive_features": SEX[1:]}, "sensitive_features has 799 rows"),
    "shuffled y": ({"y": pd.Series(y)[::-1]}, r"index of y is a reordering.*y.loc\[X.index\]"),
    "shuffled groups": ({"sensitive_features": SEX[::-1]}, "sensitive_features is a reordering"),
    "groups shuffled against y": (
        {"X": pl.from_pandas(X), "y": pd.Series(y), "sensitive_features": SEX[::-1]},
        r"reordering of the index of y.*sensitive_features.loc\[y.index\]",
    ),
    "name as groups": ({"sensitive_features": "sex"}, "got 'sex'.*sensitive_columns="),
    "missing y": ({"y": [None] * 800}, "y is missing in every row"),
    "one class": ({"y": np.ones(800, dtype=int)}, "y has only 1 class"),
    "one group": ({"X": X.assign(sex="male")}, "only one group, 'male'"),
    "no group": ({"X": X.assign(sex=None)}, "only missing values"),
    "infinity": ({"X": with_cell("height", -np.inf)}, r"'height' of X contains infinity \(-inf\)"),
    "ambiguous": ({"X": with_cell("income", "1,234")}, "'income' .* '1,234', an ambiguous number"),
    "stray text": ({"X": with_cell("income", "ask")}, "'income' of X holds 'ask', which is not a"),
    "nested": ({"X": with_cell("job", ["a"])}, r"'job' of X holds \['a'\]"),
    "duplicates": ({"X": X[[*X, "job"]]}, "duplicate column names: 'job'"),
    "no rows": ({"X": X[:0], "y": y[:0]}, r"shape \(0, 5\)"),
}


@pytest.fixture(scope="module")
def conditional(train):
    return piped(quick(constraint="equalized_odds")).fit(*train)


@pytest.mark.parametrize(("fault", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_gives_one_message_everywhere(conditional, fault, message):
    arguments = {"X": X, "y": y} | fault
    with pytest.raises((ValueError, TypeError), match=message) as expected:
        quick().fit(**arguments)
    for measure in MEASURES:
        with pytest.raises(expected.type) as found:
            measure(conditional, **arguments)
        assert str(found.value) == str(expected.value)


def test_a_prefixed_column_is_suggested():
    earlier = ColumnTransformer([("scale", StandardScaler(), ["income"])], remainder="passthrough")
    with pytest.raises(ValueError, match=r"no column names.*set_output"):
        make_pipeline(earlier, quick()).fit(X, y)
    with pytest.raises(ValueError, match="Did you mean 'remainder__sex'"):
        make_pipeline(earlier.set_output(transform="pandas"), quick()).fit(X, y)


def test_changed_columns_get_scikit_learns_own_error(fitted):
    with pytest.raises(ValueError, match="must be in the same order as they were in fit"):
        fitted.transform(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="yet now missing:\n- height"):
        fitted.transform(X.drop(columns="height"))


def test_integer_labels_are_not_confused_with_positions():
    with pytest.raises(ValueError, match="sensitive_columns=1 is ambiguous"):
        quick(sensitive_columns=1).fit(X.set_axis([4, 3, 2, 1, 0], axis=1), y)
    numbered = X.set_axis(range(5), axis=1)
    with pytest.raises(ValueError, match="same order"):
        quick(sensitive_columns=1).fit(numbered, y).transform(numbered[[2, 1, 0, 3, 4]])


@pytest.mark.parametrize(
    ("table", "params", "message"),
    [
        (X.assign(day="01/02/2024"), {}, "'day' of X holds '01/02/2024', an ambiguous date"),
        (X.assign(day="2024-02-31"), {}, "'2024-02-31', which is not a date"),
        (X.assign(price="$5"), {}, r"'\$5', an ambiguous number"),
        (X[["sex"]].assign(same=1), {}, "none to learn from"),
        (X, {"sensitive_columns": 9}, "position 9, but X has 5 columns"),
        (X, {"categorical_features": ["jobs"]}, "categorical_features names 'jobs'.*'job'"),
        (X, {"sensitive_bins": [40]}, "needs numbers, but column 'sex'"),
        (
            X,
            {"sensitive_columns": ["income", "height"], "sensitive_bins": [50]},
            r"cuts 'height' at \[50.0\], which leaves only one group",
        ),
        (X, {"sensitive_bins": {"age": 2}}, "sensitive_bins names 'age'"),
        (X, {"constraint": "equal_opportunity", "pos_label": 2}, "pos_label=2 is not a class"),
        (pa.table([y, y], names=["a", "a"]), {}, "duplicate column names: 'a'"),
        ([[1, 2], [3]], {}, "rows of X differ in length"),
    ],
)
def test_other_faults(table, params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(table, y)


def test_limits_are_stated():
    big, labels = people(3000)
    many = [f"label {i // 2}" for i in range(3000)]
    with pytest.raises(ValueError, match="1,500 groups, and the limit is 1,000"):
        quick().fit(big.assign(sex=many), labels)
    with pytest.raises(ValueError, match=r"1,500 classes.*is 1,000"):
        quick().fit(big, many)
    cells = np.ones(300_000), (np.arange(300_000) % 3000, np.arange(300_000))
    with pytest.raises(ValueError, match="300,000 features, and the limit is 250,000"):
        quick(sensitive_columns=None).fit(
            sparse.csr_array(cells), labels, sensitive_features=big["sex"]
        )


@pytest.mark.parametrize("container", CONTAINERS)
def test_weights_are_read_as_given(container):
    assert read_weights(container([0, 2, 5]), THREE).tolist() == [0, 2, 5]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], r"negative \(-2\) at position 1"),
        ([1, 1, None], r"missing \(nan\) at position 2"),
        ([np.inf, 1, 1], r"sample_weight contains infinity \(inf\)"),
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


def test_a_weight_of_zero_leaves_a_row_out_of_a_dict_of_tensors():
    torch = pytest.importorskip("torch")
    columns = {"a": torch.arange(3.0, requires_grad=True), "b": torch.ones(3)}
    table, _ = read_rows(Given(columns, sample_weight=[1, 0, 1]))
    assert table.data.to_dict("list") == {"a": [0, 2], "b": [1, 1]}
