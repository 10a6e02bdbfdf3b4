"""One-hot columns are one attribute, and a blind model reads none of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import read_groups
from helpers import auc_of, quick, widest_gap
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    InputWarning,
    audit,
    audit_predictions,
    certify,
)


def applicants(n, seed):
    rng = np.random.default_rng(seed)
    race = rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    X = pd.DataFrame(
        {"income": rng.normal(size=n) - 0.6 * (race != "a"), "debt": rng.normal(size=n)}
    )
    y = 1 * (1.3 * X["income"] - X["debt"] + rng.logistic(size=n) > 0)
    return X.assign(sex=rng.choice(["f", "m"], n), race=race), y


RAW, Y = applicants(2000, 0)
X, RACES = pd.get_dummies(RAW, dtype=int), ["race_a", "race_b", "race_c"]
RAW_NEW, Y_NEW = applicants(6000, 1)
NEW = pd.get_dummies(RAW_NEW, dtype=int)


def linear(estimator=None, **params):
    defaults = {"group_estimator": LogisticRegression(), "random_state": 0}
    return FairScoreTransformer(estimator or LogisticRegression(), **defaults | params)


def labels_of(values, **options):
    factors = read_groups(values, **options).factors
    return {f.name: np.array([*f.labels, None])[f.codes].tolist() for f in factors}


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.astype(bool),
        lambda t: t.astype(float).add_prefix("onehot__"),
        lambda t: t.map(["No", "Yes"].__getitem__),
        lambda t: t.apply(scale),
        pl.from_pandas,
    ],
)
def test_dummies_give_the_labels_that_they_were_made_of(convert):
    mixed = X[["race_c", "sex_f", "race_a", "sex_m", "race_b"]]
    assert labels_of(convert(mixed)) == labels_of(RAW[["race", "sex"]])


def test_a_dropped_dummy_is_a_group_and_other_attributes_stay_apart():
    dummies = X[["race_b", "race_c", "sex_m"]].assign(debtor=X["debt"] > 0)
    found = labels_of(dummies, intersections=False)
    assert list(found) == ["race", "sex_m", "debtor"]
    assert found["race"] == RAW["race"].replace("a", "other than b, c").tolist()


def test_dummies_need_no_common_name():
    named = X[RACES].set_axis(["white", "black", "asian"], axis=1)
    assert read_groups(named).labels == ["white", "black", "asian"]
    assert read_groups(X[RACES[1:]].to_numpy()).labels[1:] == ["column 0", "column 1"]


def test_a_rare_dummy_does_not_join_another_attribute_by_chance():
    rare = (X["sex_f"] * X["race_a"]).cumsum().between(1, 3) & (X["sex_f"] * X["race_a"] == 1)
    assert list(labels_of(X[["sex_m"]].assign(blind=rare), intersections=False)) == [
        "sex_m",
        "blind",
    ]
    dummies = X[["race_b", "race_c", "sex_m"]].assign(race_d=rare)
    assert set(labels_of(dummies, intersections=False)["race"]) >= {"b", "c", "d"}


def test_a_row_without_its_dummies_has_no_group():
    dummies = X[RACES].astype(float)
    dummies[:5] = np.nan
    with pytest.warns(FairnessWarning, match="missing in 5 of"):
        assert labels_of(dummies)["race"] == [None] * 5 + RAW["race"][5:].tolist()


@pytest.mark.parametrize("intersections", [True, False])
def test_an_audit_of_dummies_is_that_of_their_labels(intersections):
    found, expected = (
        audit_predictions(Y, sensitive_features=groups, intersections=intersections).impact
        for groups in (X[["sex_f", "sex_m", *RACES]], RAW[["sex", "race"]])
    )
    assert_frame_equal(found, expected)


def test_a_fit_on_dummies_is_that_on_their_labels():
    columns = ["income", "debt"]
    model = linear(sensitive_columns=RACES, group_aware=True).fit(X[columns + RACES], Y)
    plain = linear(sensitive_columns="race", group_aware=True).fit(RAW[[*columns, "race"]], Y)
    scores = model.transform(NEW)
    assert model.groups_ == ["a", "b", "c"]
    assert_array_equal(scores, plain.transform(RAW_NEW))
    assert model.transform(NEW[:1]) == pytest.approx(scores[:1])
    assert widest_gap(scores, RAW_NEW["race"]) < 0.1  # 0.17 without balancing
    assert auc_of(scores, Y_NEW) > 0.8
    assert certify(model, NEW).bound == certify(plain, RAW_NEW).bound
    with pytest.raises(ValueError, match=r"fit did not see: 'a \+ b'"):
        model.transform(NEW[:1].assign(race_a=1, race_b=1, race_c=0))
    with pytest.raises(ValueError, match=r"'race_b' of X holds 2, but in fit it was a dummy"):
        model.transform(NEW[:1].assign(race_b=2))


@pytest.mark.usefixtures("two_probes")
def test_a_proof_and_its_audit_name_the_groups():
    transformer = linear(sensitive_columns=RACES, group_aware=True)
    model = FairDecisionClassifier(transformer, selection_rate=0.6, min_ratio=0.7, pos_label=1)
    model.set_params(random_state=0).fit(NEW, Y_NEW)
    assert list(model.proof_["group"]) == ["a", "b", "c"]
    impact = audit(model, X, verbose=False).impact
    assert impact[["attribute", "group"]].to_numpy().tolist() == [["race", g] for g in "abc"]


MODELS = {
    "network": lambda **params: quick(output="score", **params),
    "trees": lambda **params: FairScoreTransformer(random_state=0, **params),
    "own": linear,
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_blind_model_never_reads_a_sibling(make):
    with pytest.warns(InputWarning, match="exclude a protected dummy.*: 'race_b', 'race_c'[.]"):
        model = make(sensitive_columns="race_a").fit(X, Y)
    scores = model.transform(NEW)
    assert_array_equal(model.transform(NEW.assign(race_a=1, race_b=0, race_c=0)), scores)
    assert widest_gap(scores, NEW["race_a"]) < 0.08
    assert auc_of(scores, Y_NEW) > 0.66  # blind, little but debt is left, which has 0.69


def test_siblings_are_found_without_names_and_beside_a_passed_dummy():
    with pytest.warns(InputWarning, match="protected dummy.*: 4, 6[.]"):
        linear(sensitive_columns=5).fit(X.to_numpy(), Y)
    with pytest.warns(InputWarning, match="protected dummy.*: 'race_c'[.]"):
        linear().fit(X.drop(columns=RACES[:2]), Y, sensitive_features=X["race_b"] == 1)


def test_the_siblings_of_a_copy_are_left_out_too():
    majority = RAW["race"].where(RAW["race"] == "a", "minority")
    with pytest.warns(InputWarning) as caught:
        types = linear().fit(X, Y, sensitive_features=majority).column_types_
    assert len(caught) == 2
    assert [name for name in X if types[name] == "copy of the attribute"] == RACES


def test_a_dummy_of_another_set_is_no_sibling_though_it_has_no_men():
    jobs = pd.get_dummies(np.where((X["sex_f"] == 1) & (X.index % 9 == 0), 2, X.index % 2), "job")
    model = linear(sensitive_columns="sex_m").fit(X.drop(columns="sex_f").join(jobs), Y)
    assert model.column_types_["job_2"] == "number"


def test_a_frozen_model_that_reads_a_sibling_is_not_blind():
    frozen = FrozenEstimator(LogisticRegression().fit(NEW.drop(columns="race_a"), Y_NEW))
    with pytest.raises(ValueError, match="reads 'race_b', 'race_c', which it must be blind to"):
        linear(frozen, sensitive_columns="race_a").fit(X, Y)
    aware = linear(frozen, sensitive_columns="race_a", group_aware=True)
    assert aware.fit(X, Y).column_types_["race_b"] == "number"
