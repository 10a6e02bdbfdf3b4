"""Quantities as groups or strata."""

import numpy as np
import pandas as pd
import pytest
from frames import X, read, read_groups, y
from helpers import people, quick
from numpy.testing import assert_array_equal

from fairorth import FairnessWarning, InputWarning, certify


def test_a_categorical_quantity_is_still_binned():
    ages = pd.Categorical(18 + X.index % 60)
    with pytest.warns(InputWarning, match="cut into 4 groups"):
        assert "< 31" in read_groups(ages).labels


RNG = np.random.default_rng(0)
AGES, UNKNOWN = RNG.integers(18, 91, 2000), RNG.random(2000) < 0.1


@pytest.mark.parametrize("code", [-1, 0, 999, np.resize([997, 998, 999], 2000)])
@pytest.mark.parametrize("bins", [[40], 4, "auto"])
def test_a_code_for_no_age_is_not_binned_with_real_ages(code, bins):
    with pytest.raises(
        ValueError, match=r"often holds (-1|0|99\d), .*missing value.*bin of its own"
    ):
        read_groups(np.where(UNKNOWN, code, AGES), bins=bins)


def test_a_code_is_refused_in_a_control_in_counts_and_by_a_fitted_model():
    coded = pd.DataFrame({"age": np.where(UNKNOWN, -1, AGES)})
    with pytest.raises(ValueError, match="'age' often holds -1"):
        read(control_features=coded, bins={"age": [40]})
    table = coded.value_counts().reset_index()
    with pytest.raises(ValueError, match="'age' often holds -1"):
        read(sensitive_features=table["age"], counts=table["count"], bins=[40])
    model = quick(sensitive_columns="age", sensitive_bins=[40]).fit(X.assign(age=AGES[:500]), y)
    with pytest.raises(ValueError, match="'age' often holds -1"):
        certify(model, people(2000, seed=1)[0].join(X[["owner", "joined"]]).join(coded))


def test_each_way_out_of_that_refusal_works():
    coded = np.where(UNKNOWN, -1, AGES)
    expected = [UNKNOWN.sum(), (~UNKNOWN & (AGES < 40)).sum(), (~UNKNOWN & (AGES >= 40)).sum()]
    own = read_groups(coded, bins=[0, 40]).crossed
    assert dict(zip(own.labels, own.counts, strict=True)) == dict(
        zip(["< 0", "[0, 40)", "≥ 40"], expected, strict=True)
    )
    with pytest.warns(FairnessWarning, match=f"missing in {UNKNOWN.sum()} of"):
        assert_array_equal(read_groups(np.where(UNKNOWN, None, AGES), bins=[40]).codes < 0, UNKNOWN)
    assert len(read_groups(coded.clip(18), bins=[40]).labels) == 2


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("word", ["Unknown", "Prefer not to say"])
@pytest.mark.parametrize("share", [0.02, 0.4])
def test_a_word_for_no_age_is_a_missing_age(dtype, word, share):
    unknown = np.arange(2000) < 2000 * share
    ages = pd.Series(AGES, dtype=object).mask(unknown, word).astype(dtype)
    with pytest.warns(FairnessWarning, match=f"missing in {unknown.sum()} of"):
        groups = read_groups(ages, bins=[40])
    expected = np.where(unknown, None, np.where(AGES < 40, "< 40", "≥ 40"))
    assert_array_equal(np.array([*groups.labels, None])[groups.codes], expected)


@pytest.mark.filterwarnings("ignore:The group is missing")
@pytest.mark.parametrize("others", [{}, {"sex": ["f", "m"] * 4}])
def test_that_holds_among_few_ages_if_edges_are_given(others):
    groups = read_groups({"age": ["25", "Unknown", "35", "45"] * 2, **others}, bins=[40])
    assert groups.factors[0].codes.tolist() == [0, -1, 0, 1] * 2


def test_another_word_among_ages_is_refused_unless_they_are_labels():
    ages = pd.Categorical(np.where(UNKNOWN, "Senior", AGES.astype(str)))
    with pytest.raises(ValueError, match=r"holds 'Senior'.*sensitive_bins=None"):
        read_groups(ages, bins=[40])
    assert "Senior" in read_groups(ages, bins=None).labels


def test_a_categorical_control_is_binned_like_plain_numbers():
    found = [
        read(control_features=pd.Series(AGES, name="age", dtype=dtype), bins={"age": [40]}).strata
        for dtype in (int, "category")
    ]
    assert found[0].labels == found[1].labels == ["≥ 40", "< 40"]
    assert_array_equal(found[0].codes, found[1].codes)
