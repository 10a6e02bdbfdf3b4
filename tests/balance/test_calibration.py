"""With `control_columns`, groups are balanced among comparable people, and not overall."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, cells_of, quick, widest_gap
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from fairorth import FairnessWarning, FairScoreTransformer, InputWarning

LINEAR = make_pipeline(make_column_transformer(("passthrough", list("abc"))), LogisticRegression())


def applicants(n, n_sites, seed=0, first_site=0):
    """Sites differ in their mix and their level. Within each, a and b tell of the group."""
    rng, level = np.random.default_rng(seed), np.linspace(-1.5, 1.5, n_sites)
    site = rng.integers(n_sites, size=n)
    sex = rng.random(n) < expit(level[site])
    x = rng.normal(size=(n, 3)) + np.outer(sex, [0.8, 1, 0]) + np.outer(level[site], [1, 0, 0])
    X = pd.DataFrame(x, columns=list("abc")).assign(sex=sex, site=site + first_site)
    return X, (x[:, 0] + x[:, 2] + rng.logistic(size=n) > 0.5).astype(int)


def within_sites(**params):
    defaults = {"sensitive_columns": "sex", "control_columns": "site", "random_state": 0}
    return FairScoreTransformer(LINEAR, group_estimator=LINEAR, **defaults | params)


def pooled_gap(Z, X, cells=False):
    """Return Mantel and Haenszel's gap, for the worst cut-off or the worst set of cells."""
    share = X["sex"].groupby(X["site"]).transform("mean")
    terms = ((X["sex"] - share) / (share * (1 - share)).sum()).groupby(cells_of(Z)).sum()
    return terms.abs().sum() / 2 if cells else terms.cumsum().abs().max()


@pytest.fixture(scope="module")
def five_sites():
    return within_sites().fit(*applicants(8000, 5))


def test_large_strata_are_each_balanced_but_not_the_whole(five_sites):
    X, y = applicants(30_000, 5, seed=1)
    scores = five_sites.transform(X)
    assert pooled_gap(scores, X) < 0.05  # 0.25 unbalanced; sampling leaves 0.025 ± 0.008
    for _, own in X.groupby("site"):
        assert widest_gap(scores[own.index], own["sex"]) < 0.12  # and here 0.06 ± 0.02
    assert widest_gap(scores, X["sex"]) > 0.15
    assert auc_of(scores, y) > 0.78
    assert_array_equal(pickle.loads(pickle.dumps(five_sites)).transform(X), scores)


def test_opposite_gaps_do_not_cancel():
    def table(n, seed):
        X, _ = applicants(n, 2, seed)
        X["a"] = X["c"] + np.random.default_rng(seed).normal(size=n) + (X["sex"] == X["site"])
        return X, (X["a"] + np.random.default_rng(seed + 9).logistic(size=n) > 0.5).astype(int)

    X, y = table(20_000, 1)
    scores = within_sites(group_aware=True).fit(*table(6000, 0)).transform(X)
    for _, own in X.groupby("site"):
        assert widest_gap(scores[own.index], own["sex"]) < 0.1  # 0.27 unbalanced
    assert auc_of(scores, y) > 0.72


@pytest.mark.parametrize("first_site", [0, 10_000], ids=["known", "new"])
@pytest.mark.parametrize(
    "params", [{}, {"group_aware": True}, {"output": "balanced", "n_cells": 5}], ids=str
)
def test_thousands_of_small_strata_are_pooled(params, first_site):
    model = within_sites(**params).fit(*applicants(8000, 2000))
    X, y = applicants(30_000, 2000, seed=1, first_site=first_site)
    with pytest.warns(FairnessWarning, match="unseen") if first_site else np.errstate():
        Z = model.transform(X)
    assert pooled_gap(Z, X, cells="output" in params) < 0.075  # sampling leaves 0.035 ± 0.012
    assert auc_of(Z, y) > 0.75


def test_the_network_follows_controls_with_weights_and_a_budget():
    (X, y), (new, truth) = applicants(6000, 4), applicants(20_000, 4, seed=1)
    model = quick(control_columns="site", leakage_budget=0.12)
    Z = model.fit(X, y, sample_weight=1 + np.arange(6000) % 2).transform(new)
    assert pooled_gap(Z, new, cells=True) == pytest.approx(0.12, abs=0.04)
    assert auc_of(Z, truth) > 0.8


def test_equalized_odds_hold_within_strata():
    model = within_sites(constraint="equalized_odds").fit(*applicants(8000, 3))
    X, y = applicants(30_000, 3, seed=1)
    scores = model.transform(X)
    for label in (0, 1):
        assert pooled_gap(scores[y == label], X[y == label]) < 0.075  # sampling: 0.04 ± 0.012
    assert auc_of(scores, y) > 0.8


def test_a_missing_control_is_a_stratum_that_fit_did_not_see(five_sites):
    X = applicants(20, 5, seed=1)[0]
    unknown = five_sites.transform(X.assign(site=np.nan))
    assert_allclose(unknown, five_sites.transform(X.assign(site=77)))
    assert np.ptp(unknown) > 1


def test_a_quantity_is_binned_and_whole_numbers_are_strata():
    X, y = applicants(1500, 30)
    assert len(within_sites().fit(X, y)._model.reader.stratification.labels) == 30
    with pytest.warns(InputWarning, match="'c' of X has 1,500 distinct numbers.*cut into 4"):
        within_sites(control_columns="c").fit(X, y)
    model = within_sites(sensitive_bins={"site": [10]}).fit(X, y)
    assert set(model._model.reader.stratification.labels) == {"< 10", "≥ 10"}


def test_controls_that_all_but_give_the_group_are_reported():
    X, y = applicants(3000, 6)
    X["site"] = 6 * (X["sex"] ^ (X.index % 40 == 0)) + X["site"]
    with pytest.warns(FairnessWarning) as caught:
        within_sites().fit(X, y)
    assert any("controls (site) all but determine the group" in str(w.message) for w in caught)


@pytest.mark.parametrize(
    ("params", "method", "message"),
    [
        ({"control_columns": "sex"}, "fit", "in sensitive_columns and control_columns"),
        ({"control_columns": "sites"}, "fit", "control_columns names 'sites'.*'site'"),
        (
            {"control_columns": "site", "output": "mean", "discriminator": "learned"},
            "fit",
            "needs a balanced output",
        ),
        ({"control_columns": "site"}, "partial_fit", "cannot be used with partial_fit"),
    ],
)
def test_what_controls_cannot_do_is_refused(params, method, message):
    with pytest.raises(ValueError, match=message):
        getattr(quick(**params), method)(*applicants(300, 3))
