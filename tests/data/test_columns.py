"""How each column of X is read."""

import numpy as np
import pandas as pd
import pytest
from frames import X, tiny, y
from helpers import piped, quick
from numpy.testing import assert_array_equal

from fairorth import FairnessWarning, InputWarning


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


def test_the_user_can_overrule_the_reading():
    wishes = {"children": True, "serial": False}
    model = tiny(categorical_features=wishes).fit(X.assign(serial=range(500)), y)
    assert [model.column_types_[name] for name in wishes] == ["category", "number"]
    for wish in (["children"], [4], X.columns == "children"):
        assert tiny(categorical_features=wish).fit(X, y).column_types_["children"] == "category"
    assert tiny().fit(X, X["children"]).target_type_ == "multiclass"
    assert tiny(target_type="continuous").fit(X, X["children"]).target_type_ == "continuous"
    assert tiny().fit(X, X["height"].round()).target_type_ == "continuous"


@pytest.mark.parametrize("form", ["{:.0f} kg", "{:.0f}"])
def test_numbers_that_are_read_as_labels_are_reported(train, form):
    X, y = train
    weight = X["height"].map(form.format).mask(X.index % 6 == 0, "heavy")
    with pytest.warns(InputWarning, match="'weight' of X looks like numbers.*such as 'heavy'"):
        tiny().fit(X.assign(weight=weight), y)
    model = tiny(categorical_features=["weight"]).fit(X.assign(weight=weight), y)
    assert model.column_types_["weight"] == "category"


@pytest.mark.parametrize("convert", [pd.Categorical, lambda v: pd.Categorical(v.astype(str))])
@pytest.mark.parametrize("factor", [1, 100])
def test_a_quantity_in_a_categorical_dtype_is_read_as_numbers(convert, factor):
    plain = X.assign(height=(factor * X["height"]).round(2 if factor == 1 else 0))
    typed = plain.assign(height=convert(plain["height"]))
    with pytest.warns(InputWarning, match="'height' of X has a categorical dtype.*as a quantity"):
        model = tiny().fit(typed, y)
    assert_array_equal(model.transform(typed), tiny().fit_transform(plain, y))
    labelled = tiny(categorical_features=["height"]).fit(typed, y)
    assert labelled.column_types_["height"] == "category"


def test_codes_in_a_categorical_dtype_stay_labels():
    model = tiny().fit(X.assign(office=pd.Categorical(100 + X.index % 40)), y)
    assert model.column_types_["office"] == "category"


def test_a_word_for_unknown_among_numbers_is_a_gap():
    unknown = X.index % 4 == 0
    worded = X.assign(height=X["height"].astype(object).mask(unknown, "Unknown"))
    blank = X.assign(height=X["height"].mask(unknown))
    assert_array_equal(tiny().fit_transform(worded, y), tiny().fit_transform(blank, y))
