"""Containers of any library, at any size, with any index."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import tiny
from helpers import people, quick
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

from fairorth import FairDecisionClassifier, FairScoreTransformer, audit, audit_predictions, certify
from fairorth._data import table

LIBRARIES = {"arrow": pa.Table.from_pandas, "polars": pl.from_pandas}
X, Y = people(7000)  # more than the 5,000 rows on which estimators are tried
X = X.drop(columns=["job", "height"]).assign(y=Y, weight=np.arange(7000) % 50 > 0)
NEW = people(2500, seed=1)[0].drop(columns=["job", "height"])


def results(convert):
    """Go through every entry point, with chunks of a few hundred rows."""
    rows, new = convert(X[list(NEW)]), convert(NEW)
    y, weights = (convert(X)[name] for name in ("y", "weight"))
    own = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    scorer = FairScoreTransformer(**own, sensitive_columns="sex", random_state=0)
    decision = FairDecisionClassifier(scorer, selection_rate=0.5, pos_label=1, random_state=0)
    decision.fit(rows, y, sample_weight=weights)
    impact = audit(decision, new, verbose=False).impact
    cells = quick(max_epochs=1, group_aware=True).fit(rows, y)
    scorer.set_params(group_aware=True).fit(rows, y)
    bounds = [certify(model, new).bound for model in (cells, scorer)]
    outputs = [decision.predict(new), cells.transform(new), scorer.transform(new)]
    return [*outputs, bounds, impact["impact_ratio"]]


@pytest.fixture(scope="module")
def expected(two_probes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CHUNK_CELLS", 20_000)
        yield results(lambda frame: frame)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_large_tables_give_what_pandas_gives(expected, convert):
    for found, wanted in zip(results(convert), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(
    "which", [slice(None, None, 7), slice(5, 9000), np.array([9, 3, 3]), np.arange(2500) % 3 == 0]
)
def test_the_users_own_frame_follows_any_choice_of_rows(convert, which):
    rows = table.read_table(convert(NEW)).rows(which)
    assert_array_equal(rows.native["income"].to_numpy(), NEW["income"].to_numpy()[which])


def test_the_levels_of_a_multiindex_are_attributes():
    groups = X[["sex"]].assign(parent=X["children"] > 0)
    index, weights = pd.MultiIndex.from_frame(groups), X["weight"].to_numpy()
    found = audit_predictions(
        X["y"].set_axis(index), sensitive_features=index, sample_weight=weights
    )
    plain = audit_predictions(X["y"], sensitive_features=groups, sample_weight=weights)
    assert_frame_equal(found.impact, plain.impact)


def test_a_multiindex_on_the_rows_or_the_columns_changes_nothing():
    rows, y = X[list(NEW)][:500], X["y"][:500]
    expected = tiny().fit_transform(rows, y)
    indexed = rows.set_index([rows.index // 10, rows.index % 10])
    assert_array_equal(tiny().fit_transform(indexed, y), expected)
    nested = pd.concat({"person": rows}, axis=1)
    assert_array_equal(tiny(sensitive_columns=1).fit_transform(nested, y), expected)
    with pytest.raises(ValueError, match=r"in the index, so pass X.reset_index\(\)"):
        quick().fit(rows.set_index("sex", append=True), y)
