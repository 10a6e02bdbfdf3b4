"""The measures among comparable people, against Mantel and Haenszel's formula."""

import numpy as np
import pandas as pd
import pytest
from measured import own_score
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    KFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from statsmodels.stats.contingency_tables import StratifiedTable

from fairorth import (
    FairnessWarning,
    certify,
    leakage_score,
    make_leakage_scorer,
    measure_leakage,
    tradeoff_curve,
)
from fairorth.metrics import demographic_parity_score, equalized_odds_score

MANY_AND_FEW = pytest.mark.parametrize("n_jobs", [5, 2000])


def applicants(n, n_jobs=5, bias=0.0, seed=0):
    """Men apply for the better jobs. Within a job, they are `bias` ahead on the test."""
    rng = np.random.default_rng(seed)
    job = rng.integers(n_jobs, size=n)
    level = job / (n_jobs - 1)
    male = rng.random(n) < 0.1 + 0.8 * level
    test = 4 * level - 2 + rng.normal(size=n) + bias * male
    X = pd.DataFrame({"test": test, "job": job, "sex": np.where(male, "m", "f")})
    return X, (test + rng.normal(size=n) > 0).astype(int)


def pooled_gap(selected, X, weights=1.0):
    """The slope on the group, once each job's mean is taken out of it."""
    male = (X["sex"] == "m") * 1.0
    weights = pd.Series(weights, X.index)
    by_job = (
        pd.DataFrame({"men": male * weights, "all": weights}).groupby(X["job"]).transform("sum")
    )
    centred = male - by_job["men"] / by_job["all"]
    return abs((weights * centred) @ selected / ((weights * centred) @ centred))


def worst_pooled_gap(scores, X):
    cuts = np.quantile(scores, np.linspace(0.01, 0.99, 99))
    return pooled_gap(scores[:, None] > cuts, X).max()


@pytest.fixture(scope="module")
def unadjusted():
    """Its score rises with the test alone."""
    X, y = applicants(1500, seed=99)
    fair = own_score(leakage_budget=1.0)
    return make_pipeline(fair, LogisticRegression()).fit(X.drop(columns="job"), y)


def on(measure, model, X, *y, **options):
    return measure(model, X.drop(columns="job"), *y, control_features=X["job"], **options)


@MANY_AND_FEW
def test_a_gap_between_jobs_is_no_gap_within_them(unadjusted, n_jobs):
    X, y = applicants(8000, n_jobs)
    overall, within = certify(unadjusted, X.drop(columns="job")), on(certify, unadjusted, X)
    assert overall.observed > 0.3 > 0.1 > within.bound
    assert (overall.within, overall.by_stratum, within.within) == (None, None, "job")
    assert "within the strata of 'job'" in str(within)
    assert "within strata and not overall" in str(within)
    assert len(within.by_stratum) == (5 if n_jobs == 5 else 0)
    assert on(make_leakage_scorer(probes="linear"), unadjusted, X) > -0.04
    assert on(demographic_parity_score, unadjusted, X, y) > -0.04


@MANY_AND_FEW
def test_every_measure_finds_the_pooled_gap(unadjusted, n_jobs):
    X, y = applicants(6000, n_jobs, bias=1.0)
    truth = worst_pooled_gap(X["test"].to_numpy(), X)
    assert on(certify, unadjusted, X).observed == pytest.approx(truth, abs=0.01)
    found = measure_leakage(X["test"], X["sex"], control_features=X["job"], probes="linear")
    assert found.leakage == pytest.approx(truth, abs=0.06)  # three standard errors
    weights, predicted = 1.0 + y, unadjusted.predict(X.drop(columns="job"))
    parity = on(demographic_parity_score, unadjusted, X, y, sample_weight=weights)
    assert -parity == pytest.approx(pooled_gap(predicted, X, weights))
    odds = max(pooled_gap(predicted[y == label], X[y == label]) for label in (0, 1))
    assert -on(equalized_odds_score, unadjusted, X, y) == pytest.approx(odds)


def test_the_curve_shows_the_pooled_ratio(unadjusted):
    X, y = applicants(3000, bias=1.0)
    last = on(tradeoff_curve, unadjusted, X, y, selection_rate=0.3).points.iloc[-1]
    refused = X["test"].rank(ascending=False) > 900
    tables = [pd.crosstab(X["sex"], refused[X["job"] == job]) for job in range(5)]
    tables = [table.reindex(columns=[False, True], fill_value=0).to_numpy() for table in tables]
    assert last["impact_ratio"] == pytest.approx(StratifiedTable(tables).riskratio_pooled, abs=0.01)
    assert last["cutoff_gap"] == pytest.approx(on(certify, unadjusted, X).observed)
    assert last["leakage_low"] < last["cutoff_gap"] < last["leakage_high"]


def test_probes_that_learn_small_strata_by_heart_still_find_the_leak():
    X, _ = applicants(4000, 2000, bias=1.0)
    found = measure_leakage(
        X[["test", "job"]], X["sex"], control_features=X["job"], probes="boosted_trees"
    )
    assert found.leakage == pytest.approx(2 * norm.cdf(0.5) - 1, abs=0.1)  # three standard errors


def test_opposite_gaps_cancel_and_are_pointed_out(unadjusted):
    rng = np.random.default_rng(0)
    male, job = rng.random((2, 4000)) < 0.5
    X = pd.DataFrame(
        {"test": rng.normal(size=4000) + (male == job), "sex": np.where(male, "m", "f")}
    )
    certificate = certify(unadjusted, X, control_features=np.where(job, "sales", "care"))
    assert certificate.bound < 0.1
    assert (certificate.by_stratum["bound"] > 2 * norm.cdf(0.5) - 1).all()
    assert set(certificate.by_stratum["stratum"]) == {"sales", "care"}
    assert "Some strata do have wider gaps" in str(certificate)
    assert "Some strata" not in str(on(certify, unadjusted, applicants(4000)[0]))


def test_a_transformers_controls_are_followed():
    (X, y), (new, truth) = applicants(4000, bias=1.0, seed=1), applicants(6000, bias=1.0)
    fair = own_score(control_columns="job", group_aware=True).fit(X, y)
    scores, certificate = fair.transform(new)[:, 0], certify(fair, new)
    assert certificate == certify(fair, new, control_features=new["job"])
    assert worst_pooled_gap(scores, new) < certificate.bound < 0.12
    assert np.corrcoef(scores, truth)[0, 1] > 0.6
    assert certify(fair, new, control_features=np.zeros(6000)).observed > 0.3  # the overall gap
    assert make_leakage_scorer(probes="linear")(fair, new) > -0.07
    assert tradeoff_curve(fair, new, truth).points["cutoff_gap"][0] == certificate.observed
    with pytest.raises(ValueError, match="holds within the strata of 'job'"):
        certificate.at_selection_rate(0.5)


def test_groups_that_share_no_stratum_are_not_certified(unadjusted):
    X, y = applicants(3000)
    X.loc[:299, ["sex", "job"]] = "x", 9
    with pytest.warns(FairnessWarning, match="against 'x' .0 rows in the strata|all but determine"):
        certificate = on(certify, unadjusted, X)
    assert "'f' against 'x' (0 rows in the strata that hold both)" in str(certificate)
    assert certificate.bound == 1 > 0.12 > certificate.by_attribute["bound"].item()
    for scorer in (leakage_score, demographic_parity_score):
        with pytest.raises(ValueError, match="strat"):
            on(scorer, unadjusted, X.assign(job=X["sex"]), y)


def test_controls_are_routed_and_lose_their_weightless_rows(routing):
    X, y = applicants(1000, bias=1.0)
    weights = 1.0 * (X.index % 3 > 0)
    params = {
        "sensitive_features": X["sex"],
        "control_features": X["job"],
        "sample_weight": weights,
    }
    model, (train, test) = LogisticRegression(), next(KFold(2).split(X))
    found = cross_validate(
        model.set_fit_request(sample_weight=False),
        X[["test"]],
        y,
        cv=[(train, test)],
        scoring=demographic_parity_score,
        params=params,
    )
    kept = X.iloc[test[weights[test] > 0]]
    predicted = model.fit(X[["test"]].iloc[train], y[train]).predict(kept[["test"]])
    assert -found["test_score"][0] == pytest.approx(pooled_gap(predicted, kept))
    with pytest.raises(ValueError, match="control_features has 10 rows"):
        measure_leakage(X["test"], X["sex"], control_features=X["job"][:10])
