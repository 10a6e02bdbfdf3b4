"""Continuous codes that are balanced by a move."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, fair, people, quick, widest_gap
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from fairorth import FairnessWarning, certify
from fairorth._balance import code

# Between groups of 1,600 and 2,400 rows in fit, and 2,400 and 3,600 new ones, a perfect balance
# shows a widest gap of 0.035 ± 0.012. Without a balance it is above 0.25 in all of these tests.
NOISE = 0.07


@pytest.fixture(scope="module")
def many():
    return people(4000)


@pytest.fixture(scope="module")
def mean(many):
    return fair(output="mean").fit(*many)


@pytest.fixture(scope="module")
def wide(adult):
    X, y = adult[0]
    return fair(output="sample", n_components=8).fit(X[:12_000], y[:12_000])


def scores_of(Z, y):
    return LogisticRegression().fit(Z, y).decision_function(Z)


def probed(Z, groups):
    """Return the AUC of nearest neighbours for the group."""
    return cross_val_score(KNeighborsClassifier(25), Z, groups, cv=2, scoring="roc_auc").mean()


def explained(Z, values):
    return LinearRegression().fit(Z, values).score(Z, values)


def test_a_mean_is_continuous_useful_and_fair_without_reading_the_group(mean, fresh):
    X, y = fresh
    Z = mean.transform(X.drop(columns="sex"))
    assert len(np.unique(Z, axis=0)) > 0.99 * len(Z)
    assert widest_gap(scores_of(Z, y), X["sex"]) < NOISE
    assert probed(Z, X["sex"]) < 0.54
    assert auc_of(Z, y) > 0.84
    assert mean.quality_["after"] == pytest.approx(auc_of(Z, y), abs=0.02)
    assert 0.01 < mean.leakage_ < NOISE * 2**0.5  # its probe has half of the rows


@pytest.mark.parametrize(("n_components", "with_y"), [(2, True), (8, True), (8, False)])
def test_trees_with_many_more_rows_than_fit_had_find_no_detail_in_a_mean(
    many, n_components, with_y
):
    model = fair(output="mean", n_components=n_components).fit(many[0], many[1] if with_y else None)
    X, y = people(30_000, seed=1)
    Z, trees = model.transform(X), HistGradientBoostingClassifier(random_state=0)
    assert cross_val_score(trees, Z, X["sex"], cv=2, scoring="roc_auc").mean() < 0.54
    assert auc_of(Z, y) > 0.82


def test_spare_components_hold_the_rest_of_the_row(wide, adult):
    X, y = adult[1]
    Z = wide.transform(X)
    scores = scores_of(Z, y)
    for other in X["age"] > 40, X["education_num"] >= 13:
        assert auc_of(Z, other) > auc_of(scores, other) + 0.05  # ten standard errors
    assert probed(Z, X["sex"]) < 0.54
    assert auc_of(Z, y) > 0.86


def test_a_row_has_the_same_code_in_any_batch_and_after_saving(wide, adult):
    X = adult[1][0][:1500]
    Z = wide.transform(X)
    assert_allclose(wide.transform(X[::-1])[::-1], Z, atol=1e-6)
    assert_allclose(
        np.vstack([wide.transform(X[at : at + 1]) for at in range(20)]), Z[:20], 0, 1e-6
    )
    assert_array_equal(pickle.loads(pickle.dumps(wide)).transform(X), Z)


def test_fresh_noise_never_repeats_and_can_be_certified(many, fresh):
    model, (X, y) = fair(output="sample", noise="fresh").fit(*many), fresh
    first, second = (pickle.loads(pickle.dumps(model)).transform(X) for _ in range(2))
    assert (first != second).all()
    assert auc_of(first, y) > 0.8
    assert widest_gap(scores_of(first, y), X["sex"]) < certify(model, X).bound < 0.12


def test_without_a_target_the_code_keeps_the_row_and_hides_the_group(many, fresh):
    model, (X, y) = fair(output="sample", noise="fresh").fit(many[0]), fresh
    Z = model.transform(X)
    assert (model.target_type_, model.quality_) == (None, None)
    assert auc_of(Z, y) > 0.7
    assert explained(Z, X["children"]) > 0.35
    assert certify(model, X).bound < 0.2  # the raw columns leak 0.9


@pytest.mark.parametrize("constraint", ["equalized_odds", "equal_opportunity"])
def test_a_conditional_constraint_balances_within_classes_only(many, fresh, constraint):
    X, y = fresh
    scores = scores_of(fair(output="mean", constraint=constraint).fit(*many).transform(X), y)
    for label in (0, 1) if constraint == "equalized_odds" else (1,):
        # A class has half of the rows.
        assert widest_gap(scores[y == label], X["sex"][y == label]) < NOISE * 2**0.5
    assert widest_gap(scores, X["sex"]) > 0.12
    assert auc_of(scores, y) > 0.86


def test_a_code_that_reads_the_group_needs_no_proxy_for_it(many, fresh):
    X, new = (rows[0].drop(columns=["height", "job"]) for rows in (many, fresh))
    Z = fair(output="mean", group_aware=True).fit(X, many[1]).transform(new)
    assert widest_gap(scores_of(Z, fresh[1]), new["sex"]) < NOISE
    assert auc_of(Z, fresh[1]) > 0.85


def two_attributes(n, seed):
    rng = np.random.default_rng(seed)
    region, old, skill = rng.integers(3, size=n), rng.integers(2, size=n), rng.normal(size=n)
    proxies = np.column_stack([region == 1, region == 2, old]) + 0.3 * rng.normal(size=(n, 3))
    X = pd.DataFrame(proxies, columns=list("abc")).assign(pay=skill + 0.5 * region + 0.8 * old)
    y = rng.random(n) < expit(2 * X["pay"].to_numpy() - 2)
    return X.assign(region=region, old=old), y


def test_every_intersection_of_several_attributes_is_balanced():
    model = fair(output="mean", sensitive_columns=["region", "old"]).fit(*two_attributes(9000, 0))
    X, y = two_attributes(18_000, 1)
    Z, crossed = model.transform(X), 2 * X["region"] + X["old"]
    assert widest_gap(scores_of(Z, y), crossed) < 0.1 < 0.5 < widest_gap(X["pay"], crossed)
    assert auc_of(Z, y) > 0.78


def test_weights_and_persons_balance_the_population_behind_the_rows(fresh):
    X, y = people(8000)
    chances = np.where((X["sex"] == "female") & (X["income"] < 50), 0.25, 1)
    kept = np.flatnonzero(np.random.default_rng(2).random(len(X)) < chances).repeat(2)
    model = fair(output="mean")
    model.fit(X.iloc[kept], y[kept], sample_weight=1 / chances[kept], person_ids=kept)
    Z = model.transform(fresh[0])
    assert widest_gap(scores_of(Z, fresh[1]), fresh[0]["sex"]) < NOISE
    assert auc_of(Z, fresh[1]) > 0.84


def test_controls_balance_a_code_within_their_strata(many, fresh):
    X, y = fresh
    scores = scores_of(fair(output="mean", control_columns="job").fit(*many).transform(X), y)
    clerks = (X["job"] == "clerk").to_numpy()  # the one job that both sexes have, and half of all
    assert widest_gap(scores[clerks], X["sex"][clerks]) < NOISE * 2**0.5
    assert widest_gap(scores, X["sex"]) > 0.12
    assert auc_of(scores, y) > 0.85


def test_a_move_that_would_leak_more_is_not_served(many, fresh, monkeypatch):
    move = code._move

    def the_wrong_way(*arguments):
        steps, moved = move(*arguments)
        start = arguments[3]
        return [replace(s, coefficients=-s.coefficients) for s in steps], 2 * start - moved

    unmoved = quick(output="mean", lambda_e=0).fit(*many).transform(fresh[0])
    monkeypatch.setattr(code, "_move", the_wrong_way)
    with pytest.warns(FairnessWarning, match="fell short.*'male'"):
        model = quick(output="mean").fit(*many)
    before, after = (
        widest_gap(scores_of(Z, fresh[1]), fresh[0]["sex"])
        for Z in (unmoved, model.transform(fresh[0]))
    )
    assert after == pytest.approx(before, abs=0.01)
    assert model.leakage_ > after - 0.05


def coarse(X):
    """Return a table with about 120 distinct rows."""
    return (X[["income", "height"]] / 10).round().join(X[["sex", "job"]])


@pytest.mark.parametrize("output", ["mean", "sample"])
def test_fit_says_that_noise_from_the_row_does_not_hide_rows_that_recur(many, fresh, output):
    with pytest.warns(FairnessWarning, match='fell short.*noise="fresh"'):
        model = fair(output=output).fit(coarse(many[0]), many[1])
    X = coarse(fresh[0])
    assert probed(model.transform(X), X["sex"]) > 0.9
    assert model.leakage_ > 0.7


def test_fresh_noise_hides_rows_that_recur(many, fresh):
    model, X = fair(output="sample", noise="fresh").fit(coarse(many[0]), many[1]), coarse(fresh[0])
    Z = model.transform(X)
    assert probed(Z, X["sex"]) < 0.54
    assert auc_of(Z, fresh[1]) > 0.78
