"""The measures on weighted rows, several rows per person, rare groups and several attributes."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from helpers import parity_gap, people, piped, quick, total_variation
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

from fairorth import (
    FairnessWarning,
    certify,
    describe_cells,
    leakage_score,
    make_leakage_scorer,
    measure_leakage,
    tradeoff_curve,
)
from fairorth.metrics import demographic_parity_score


@pytest.fixture(scope="module")
def unfair(train):
    return piped(quick(leakage_budget=1.0)).fit(*train)


@pytest.fixture(scope="module")
def truth(unfair):
    X = people(100_000, seed=5)[0]
    return total_variation(unfair["fair"].transform(X), X["sex"])


def survey(n, seed):
    """Sample rich men five times less often, which hides the gap in income."""
    X, y = people(n, seed)
    rare = ((X["income"] > 56) & (X["sex"] == "male")).to_numpy()
    kept = ~rare | (np.random.default_rng([seed, 1]).random(n) < 0.2)
    return X[kept], y[kept], np.where(rare, 5.0, 1.0)[kept]


def visits(n, seed):
    X, y = people(n, seed)
    rng = np.random.default_rng([seed, 1])
    ids = np.repeat(np.arange(n), rng.geometric(0.15, n))
    X = X.iloc[ids].reset_index(drop=True)
    return X.assign(height=X["height"] + rng.normal(0, 0.01, len(X))), y[ids], ids + n * seed


def test_weighted_certificates_cover_the_population(unfair, truth):
    found = [
        certify(unfair, X, sample_weight=weights, confidence=0.8)
        for X, _, weights in (survey(2000, seed) for seed in range(10, 40))
    ]
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    assert np.mean([c.observed for c in found]) == pytest.approx(truth, abs=0.04)
    assert abs(certify(unfair, survey(6000, 1)[0]).observed - truth) > 0.04  # so weights matter


def test_heavy_persons_that_only_fit_saw_widen_the_bound(unfair):
    (X, y), new = people(1500), people(1000, 1)[0]
    weighted = quick(max_epochs=1).fit(X, y, sample_weight=np.where(X.index < 2, 30.0, 1))
    plain, wary = (certify(model, new, sample_weight=np.ones(1000)) for model in (unfair, weighted))
    assert wary.by_pair["margin"][0] > 2 * plain.by_pair["margin"][0]
    assert "nobody in the population weighs more than 1.0 times" in str(plain)
    assert certify(weighted, new).by_pair["margin"][0] == pytest.approx(plain.by_pair["margin"][0])


@pytest.mark.filterwarnings("ignore:Too small to")
def test_certificates_count_persons(unfair, truth):
    assert truth > 0.1  # or any bound would cover it
    draws = [visits(500, seed) for seed in range(10, 40)]
    found = [certify(unfair, X, person_ids=ids, confidence=0.8) for X, _, ids in draws]
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    by_row = certify(unfair, draws[0][0], confidence=0.8)
    assert found[0].by_pair["margin"][0] > 2.5 * by_row.by_pair["margin"][0]


def test_copies_do_not_tighten_a_certificate(fitted):
    X = people(300, 1)[0]
    assert certify(fitted, pd.concat([X] * 10)).bound == certify(fitted, X).bound


MEASURES = {
    "certify": lambda *rows, **extra: certify(*rows, **extra).by_pair,
    "describe_cells": lambda *rows, **extra: describe_cells(*rows, **extra).drop(
        columns="share", level=0, errors="ignore"
    ),
    "tradeoff_curve": lambda *rows, **extra: tradeoff_curve(*rows, **extra).points,
    "leakage_score": lambda *rows, **extra: pd.DataFrame([leakage_score(*rows, **extra)]),
    "parity": lambda *rows, **extra: pd.DataFrame([demographic_parity_score(*rows, **extra)]),
    "measure_leakage": lambda _, X, y, **extra: (
        measure_leakage(X["job"], X["sex"], **extra).details
    ),
}


@pytest.mark.parametrize("name", MEASURES)
def test_a_weight_of_zero_leaves_a_row_out_and_a_common_factor_changes_nothing(unfair, name):
    (X, y), measure = people(1500, 1), MEASURES[name]
    kept = np.arange(1500) % 3 > 0
    expected = measure(unfair, X[kept], y[kept])
    X.loc[~kept, "sex"] = "unheard of"
    pd.testing.assert_frame_equal(measure(unfair, X, y, sample_weight=7.0 * kept), expected)
    with pytest.raises(ValueError, match="sample_weight is negative"):
        measure(unfair, X, y, sample_weight=kept - 0.5)


def test_weights_give_the_figures_of_repeated_rows(unfair):
    X, y = people(800, 1)
    weights = 1 + 3 * ((X["income"] > 56) == (X["sex"] == "male")).to_numpy()
    copies = X.loc[X.index.repeat(weights)], y.repeat(weights)
    cells, expected = (
        describe_cells(unfair, X, y, sample_weight=weights),
        describe_cells(unfair, *copies),
    )
    assert cells["share"].tolist() == pytest.approx(expected["size"] / weights.sum())
    for part in ("target", "group", "typical"):
        pd.testing.assert_frame_equal(cells[part], expected[part])
    medians = copies[0]["income"].groupby(unfair["fair"].transform(copies[0])[:, 0]).median()
    assert sorted(cells["typical", "income"]) == pytest.approx(sorted(medians))
    gap = parity_gap(unfair.predict(copies[0]), copies[0]["sex"])
    assert demographic_parity_score(unfair, X, y, sample_weight=weights) == pytest.approx(-gap)
    for scoring in (None, "accuracy"):
        curve = tradeoff_curve(unfair, X, y, sample_weight=weights, scoring=scoring)
        assert curve.points["score"].iloc[-1] == pytest.approx(unfair.score(*copies))


@pytest.mark.parametrize("probe", ["linear", "boosted_trees"])
def test_probes_find_a_leak_that_only_the_weights_show(probe):
    X, _, weights = survey(8000, 1)
    found = measure_leakage(X["income"], X["sex"], sample_weight=weights, probes=probe)
    assert found.leakage == pytest.approx(0.383, abs=0.06)  # of two normals, one deviation apart
    assert found.interval[0] < 0.383 < found.interval[1]


def test_probes_are_not_judged_on_persons_whom_they_know():
    rng, ids = np.random.default_rng(0), np.arange(400).repeat(8)
    Z, group = rng.normal(size=(400, 5))[ids] + rng.normal(0, 0.01, (3200, 5)), ids % 2
    assert measure_leakage(Z, group, probes="boosted_trees").leakage > 0.5
    assert measure_leakage(Z, group, person_ids=ids, probes="boosted_trees").interval[0] == 0


@pytest.mark.filterwarnings("ignore:Too small to")
def test_scorers_get_routed_weights_and_persons(routing):
    X, y, ids = visits(1000, 1)
    X, sex, weights = X[["income"]], X["sex"], 1.0 + y
    scoring = {"leak": make_leakage_scorer(probes="linear"), "parity": demographic_parity_score}
    model = LogisticRegression().set_fit_request(sample_weight=False)
    params = {"sensitive_features": sex.to_numpy(), "sample_weight": weights, "person_ids": ids}
    train, test = next(KFold(2).split(X))
    found = cross_validate(model, X, y, cv=[(train, test)], scoring=scoring, params=params)
    model.fit(X.iloc[train], y[train])
    for name, scorer in scoring.items():
        own = {key: values[test] for key, values in params.items()}
        assert found[f"test_{name}"][0] == scorer(model, X.iloc[test], y[test], **own)


def test_a_search_without_routing_weighs_the_scorer():
    pytest.importorskip("sklearn", minversion="1.7")  # earlier searches hand scorers no weights
    X, y, weights = survey(3000, 1)
    train, test = next(KFold(2).split(X))
    model, options = quick(leakage_budget=1.0), {"cv": [(train, test)], "refit": False}
    search = GridSearchCV(model, {}, scoring={"leak": leakage_score}, **options)
    search.fit(X, y, sample_weight=weights)
    model.fit(X.iloc[train], y[train], sample_weight=weights[train])
    expected = leakage_score(model, X.iloc[test], y[test], sample_weight=weights[test])
    assert search.cv_results_["mean_test_leak"][0] == expected


def test_people_whom_fit_saw_are_refused():
    X, y, ids = visits(600, 1)
    X, later = X.assign(patient=ids), np.arange(len(X)) % 4 == 0
    model = quick(person_column="patient").fit(X[~later], y[~later])
    with pytest.raises(ValueError, match="people whom the transformer was fitted on"):
        certify(model, X[later])
    new, _, new_ids = visits(600, 2)
    assert certify(model, new.assign(patient=new_ids)) == certify(model, new, person_ids=new_ids)
    with pytest.warns(FairnessWarning, match="come without ids"):
        certify(model, new)


def test_a_rare_group_is_named_after_the_others_bound(fitted, fresh):
    X = fresh[0].assign(sex=fresh[0]["sex"].mask(fresh[0].index < 3, "other"))
    with pytest.warns(FairnessWarning, match=r"'other' \(3 rows\)"):
        certificate = certify(fitted, X)
    usual = certificate.by_pair["bound"].iloc[-1]
    assert certificate.bound > 0.7 > 0.15 > usual == certificate.by_attribute["bound"].item()
    assert f"above {usual:.3f} among the groups that are large enough" in str(certificate)
    assert f"'other' (3 rows). With them, the bound is {certificate.bound:.3f}" in str(certificate)
    at_rate = certificate.at_selection_rate(0.7)
    assert at_rate.ratio < 0.3 < 0.75 < at_rate.by_attribute["ratio"].item()


@pytest.mark.filterwarnings("ignore:Too small to")
def test_a_small_group_counts_only_beyond_its_noise():
    rng, group = np.random.default_rng(0), np.repeat(range(8), [3000] * 2 + [25] * 6)
    runs = [measure_leakage(rng.integers(12, size=len(group)), group) for _ in range(10)]
    assert np.mean([run.leakage for run in runs]) < 0.03
    assert min(run.interval[1] for run in runs) > 0.3
    exposed = measure_leakage(np.where(group == 7, 12, rng.integers(12, size=len(group))), group)
    assert exposed.leakage > 0.7
    assert 7 in exposed.worst_pair


def test_attributes_can_be_measured_each_on_its_own():
    both = pd.DataFrame(np.random.default_rng(0).integers(2, size=(4000, 2)), columns=["a", "b"])
    Z = (both["a"] ^ both["b"]).to_frame("z")
    assert measure_leakage(Z, both).leakage == 1
    assert measure_leakage(Z, both, intersections=False).leakage < 0.06
    model = LogisticRegression().fit(Z, Z["z"])
    assert make_leakage_scorer(intersections=False)(model, Z, sensitive_features=both) > -0.06
    assert leakage_score(model, Z, sensitive_features=both) == -1


@pytest.mark.parametrize("intersections", [True, False])
def test_a_row_that_lacks_one_attribute_counts_for_the_other(train, intersections):
    def with_region(X):
        return X.assign(region=np.where(X.index % 2, "north", "south"))

    options = {"sensitive_columns": ["sex", "region"], "intersections": intersections}
    model = piped(quick(leakage_budget=1.0, **options)).fit(with_region(train[0]), train[1])
    X, y = people(4000, 1)
    whole = certify(model, X := with_region(X))
    assert len(whole.by_pair) == (6 if intersections else 2)
    assert (
        whole.by_attribute["attribute"].tolist()
        == ["sex", "region", "sex & region"][: 2 + intersections]
    )
    assert f"{whole.by_attribute['bound'][1]:.3f} by region" in str(whole)
    X["region"] = X["region"].mask((X["income"] > 56) == (X["sex"] == "male"))
    with pytest.warns(FairnessWarning, match="missing"):
        certificate, parity = certify(model, X), demographic_parity_score(model, X, y)
    by_sex = certificate.by_pair.query("attribute == 'sex'")
    assert by_sex["observed"].item() == pytest.approx(
        total_variation(model["fair"].transform(X), X["sex"])
    )
    assert certificate.n_rows == 4000
    gap = demographic_parity_difference(y, model.predict(X), sensitive_features=X["sex"])
    assert -parity == pytest.approx(gap) or (intersections and -parity > gap)


def test_probes_tell_spellings_apart():
    group = np.arange(400) % 2
    assert measure_leakage(pd.DataFrame({"z": np.where(group, "7", "07")}), group).leakage == 1
