"""The bound covers the truth, for cells, scores and samples, and says what it is worth."""

import numpy as np
import pandas as pd
import pytest
from helpers import parity_gap, people, quick, total_variation
from measured import (
    by_job,
    lender,
    numeric,
    own_score,
    population,
    survey,
    true_leakage,
    unfair,
    visits,
)
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    certify,
    leakage_score,
    tradeoff_curve,
)
from fairorth._stats import distances
from fairorth.metrics import demographic_parity_score


def test_certificates_of_a_fitted_model_cover_its_true_leakage(train):
    # With many cells, or no real gap, the observed distance alone lies above the truth. With two
    # cells and a wide gap it falls short half of the time, and only the margin can cover that.
    model = quick(n_cells=2, leakage_budget=1.0).fit(*train)
    truth = total_variation(model.transform(population()), population()["sex"])
    found = [certify(model, people(400, seed)[0]) for seed in range(10, 110)]
    assert np.mean([certificate.observed < truth for certificate in found]) > 0.35
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.95


def test_the_bound_is_the_documented_formula(fitted, fresh):
    X = fresh[0]
    margin = np.sqrt((1 / X["sex"].value_counts()).sum() * np.log(1 / (0.98 * 0.01)) / 2)
    expected = total_variation(fitted.transform(X), X["sex"]) + margin
    assert certify(fitted, X, confidence=0.99).bound == np.ceil(1000 * expected) / 1000


def test_a_group_absent_from_the_rows_is_not_certified(fresh):
    with pytest.warns(FairnessWarning, match="lack groups that fit saw: 'nurse'"):
        certificate = certify(by_job(), fresh[0].query("job != 'nurse'"))
    assert certificate.bound == 1
    assert certificate.by_pair["bound"].iloc[-1] < 0.2
    assert certificate.rows_needed(0.5) == np.inf
    assert "'nurse' (0 rows). With them, the bound is 1.000" in str(certificate)


def test_another_attribute_can_be_certified(fitted, fresh):
    X = fresh[0]
    certificate = certify(fitted, X, sensitive_features=X["job"])
    assert len(certificate.by_pair) == 3
    distance = total_variation(fitted.transform(X), X["job"])
    assert certificate.by_pair["observed"].max() == pytest.approx(distance)


def test_a_fresh_sample_is_certified_for_one_draw_per_person(train, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    model = quick(output="sample", noise="fresh").fit(*train)
    Z, sex = model.transform(population()), population()["sex"]
    adversary = HistGradientBoostingClassifier(max_iter=30, class_weight="balanced")
    reached = parity_gap(
        adversary.fit(Z[:20_000], sex[:20_000]).predict(Z[20_000:]) == "male", sex[20_000:]
    )
    found = [certify(model, people(1000, seed)[0], confidence=0.8) for seed in range(10, 20)]
    assert np.mean([certificate.bound >= reached for certificate in found]) >= 0.8
    assert np.mean([certificate.observed for certificate in found]) == pytest.approx(
        reached, abs=0.06
    )
    assert "no model on one draw of this code per person" in str(found[0])


def test_the_certificate_of_a_score_covers_every_cut_off():
    scorer = lender("score")["fair"]

    def widest_gap(X):
        scores, male = scorer.transform(X)[:, 0], X["sex"] == "male"
        return ks_2samp(scores[male], scores[~male], method="asymp").statistic

    draws = [people(1000, seed)[0] for seed in range(10, 40)]
    found, truth = [certify(scorer, X, confidence=0.8) for X in draws], widest_gap(population())
    assert truth > 0  # or any bound would cover it
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    assert found[0].observed == pytest.approx(widest_gap(draws[0]))
    assert "no cut-off on this score and no monotone function of it" in str(found[0])


def test_a_code_without_a_target_is_measured(train, fresh, two_probes, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    model, X = quick(output="sample", noise="fresh").fit(train[0]), fresh[0][:1000]
    certificate = certify(model, X)
    assert certificate == certify(model, X, fresh[1][:1000])
    assert -leakage_score(model, X) < certificate.bound < 1


def test_a_proven_decision_is_measured_by_its_score():
    (X, y), (new, truth) = numeric(2000, 0), numeric(1000, 1)
    told = own_score(group_aware=True).set_params(sensitive_columns=None)
    model = FairDecisionClassifier(
        told, selection_rate=0.5, pos_label=1, min_ratio=0.6, random_state=0
    )
    model.fit(X.drop(columns="sex"), y, sensitive_features=X["sex"])
    new, given = new.drop(columns="sex"), {"sensitive_features": new["sex"]}
    certificate, decided = certify(model, new, **given), model.predict(new, **given)
    gap = parity_gap(decided, given["sensitive_features"])
    assert certificate == certify(model.transformer_, new, **given)
    assert -demographic_parity_score(model, new, **given) == pytest.approx(gap)
    assert gap <= certificate.observed
    assert np.mean(decided == truth) > 0.7
    with pytest.raises(ValueError, match="Read its alternatives_"):
        tradeoff_curve(model, new, truth, **given)


def test_weighted_certificates_cover_the_population():
    truth = true_leakage()
    found = [
        certify(unfair(), X, sample_weight=weights, confidence=0.8)
        for X, _, weights in (survey(2000, seed) for seed in range(10, 40))
    ]
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    assert np.mean([c.observed for c in found]) == pytest.approx(truth, abs=0.04)
    assert abs(certify(unfair(), survey(6000, 1)[0]).observed - truth) > 0.04  # so weights matter


@pytest.mark.filterwarnings("ignore:Too small to")
def test_certificates_count_persons():
    truth = true_leakage()
    assert truth > 0.1  # or any bound would cover it
    draws = [visits(500, seed) for seed in range(10, 40)]
    found = [certify(unfair(), X, person_ids=ids, confidence=0.8) for X, _, ids in draws]
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    by_row = certify(unfair(), draws[0][0], confidence=0.8)
    assert found[0].by_pair["margin"][0] > 2.5 * by_row.by_pair["margin"][0]


def test_copies_do_not_tighten_a_certificate(fitted):
    X = people(300, 1)[0]
    assert certify(fitted, pd.concat([X] * 10)).bound == certify(fitted, X).bound


def test_whole_numbers_name_groups_as_such(fitted, fresh):
    X = fresh[0]
    certificate = certify(fitted, X, sensitive_features=pd.Series(X.index % 2, dtype=float))
    assert "The worst pair is 0 and 1." in str(certificate)


def test_the_rows_needed_do_tighten_the_bound(fitted):
    small = certify(fitted, people(400, seed=2)[0])
    rows = small.rows_needed(0.15)
    assert small.bound > 0.15
    assert small.noise_share > 0.7
    assert certify(fitted, people(rows, seed=3)[0]).bound == pytest.approx(0.15, abs=0.05)


def test_a_real_leak_is_not_called_noise(train, fresh):
    certificate = certify(quick(leakage_budget=1.0).fit(*train), fresh[0])
    assert certificate.noise_share < 0.3
    assert certificate.rows_needed(0.05) == np.inf


def rates_at(scores, groups, rate):
    """Select from the top, drawing lots among ties."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))
    selected = np.argsort(order) < rate * len(scores)
    return pd.Series(selected).groupby(np.asarray(groups)).mean()


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_the_limits_at_selection_rates_cover_the_truth(output):
    scores, covered = lender(output).decision_function(population()), []
    truths = {rate: rates_at(scores, population()["sex"], rate) for rate in (0.1, 0.4, 0.7)}
    for seed in range(10, 30):
        certificate = certify(lender(output)["fair"], people(3000, seed)[0], confidence=0.8)
        found = {rate: certificate.at_selection_rate(rate) for rate in truths}
        covered.append(
            all(
                np.ptp(rates) <= found[rate].gap <= certificate.bound
                and found[rate].ratio <= rates.min() / rates.max()
                for rate, rates in truths.items()
            )
        )
    assert np.mean(covered) >= 0.8
    assert found[0.7].ratio >= 1 - certificate.bound / 0.7 - 0.02


def test_a_selection_rate_must_be_a_share_of_all_rows(fitted, train, fresh):
    with pytest.raises(ValueError, match="rate must be a number between 0 and 1; got 70"):
        certify(fitted, fresh[0]).at_selection_rate(70)
    with pytest.raises(ValueError, match="selection_rate must be"):
        tradeoff_curve(fitted, *fresh, selection_rate=70)
    within_classes = quick(max_epochs=1, constraint="equalized_odds").fit(*train)
    with pytest.raises(ValueError, match="compares them within classes"):
        certify(within_classes, *fresh).at_selection_rate(0.7)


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


def test_a_code_that_is_too_fine_gets_advised_fewer_components(train, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    options = {"output": "sample", "noise": "fresh", "discriminator": "learned", "lambda_od": 0.0}
    X = people(600, 1)[0]
    fine, coarse = (certify(quick(n_components=n, **options).fit(train[0]), X) for n in (8, 1))
    assert "too fine to certify on 600 rows" in str(fine)
    assert "fewer n_components" in str(fine)
    assert fine.rows_needed(0.9 * fine.bound) == np.inf
    assert coarse.bound < fine.bound
    assert "too fine" not in str(coarse)
