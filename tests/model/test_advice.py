"""Groups are balanced as far as their rows show an imbalance, and the price is told."""

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, fair, people, piped, quick, total_variation, widest_gap
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from fairorth import (
    CollapseWarning,
    FairnessWarning,
    FairScoreTransformer,
    audit_predictions,
    certify,
)
from fairorth._balance import cells, problem

SMALL = "ignore:Too small:fairorth.FairnessWarning"


def unrelated(n, seed, signal):
    """Return columns that know nothing about sex, and outcomes drawn from `signal`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    X["sex"] = rng.choice(["female", "male"], n)
    return X, (rng.random(n) < expit(signal(X))).astype(int)


def two_attributes(n, seed):
    X, y = people(n, seed)
    rng = np.random.default_rng([seed, 1])
    old = rng.random(n) < 0.4
    X = X.assign(age=np.where(old, "old", "young"), tenure=1.5 * old + rng.normal(size=n))
    return X, np.where(rng.random(n) < 0.3, old, y)


@pytest.mark.filterwarnings(SMALL)
@pytest.mark.parametrize("output", ["balanced", "score"])
@pytest.mark.parametrize("budget", [0.0, 1.0])
def test_a_few_lone_rows_cost_the_others_nothing(train, fresh, output, budget):
    X, y = train
    rare = X.assign(sex=X["sex"].mask(X.index < 5, pd.Series(list("ppqrs"))))
    models = (piped(quick(output=output, leakage_budget=budget)).fit(rows, y) for rows in (X, rare))
    without, beside = (roc_auc_score(fresh[1], m.decision_function(fresh[0])) for m in models)
    assert beside > max(without - 0.01, 0.8)


def test_a_rare_group_with_a_real_gap_is_balanced_and_a_tiny_one_is_named():
    def table(n, seed):
        X, _ = people(n, seed)
        rng = np.random.default_rng([seed, 2])
        rare = rng.random(n) < 0.04
        X = X.assign(sex=np.where(rare, "rare", "common"), town=2.0 * rare + rng.normal(size=n))
        X["income"] -= 10 * rare
        return X, X["income"] + rng.normal(0, 5, n) > 55

    (X, y), (new, truth) = table(10_000, 0), table(30_000, 1)
    with pytest.warns(FairnessWarning, match=r"Unprotected.*'tiny' \(3 rows\)"):
        model = quick().fit(X.assign(sex=X["sex"].mask(X.index < 3, "tiny")), y)
    # 0.35 unbalanced; sampling 400 rows of the group, and 1,200 new ones, leaves about 0.07.
    assert total_variation(model.transform(new), new["sex"]) < 0.15
    assert auc_of(model.transform(new), truth) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_an_unrelated_attribute_costs_nothing(seed):
    X, y = unrelated(3000, seed, lambda X: 2 * X.a - X.b)
    balanced, free = (quick(leakage_budget=budget).fit_transform(X, y) for budget in (0, 1))
    assert np.array_equal(balanced, free)
    assert auc_of(balanced, y) > 0.8


def test_separate_attributes_are_each_protected_and_share_rows_that_lack_one():
    (X, y), (new, truth) = two_attributes(6000, 0), two_attributes(20_000, 1)
    X = X.assign(sex=X["sex"].where(X.index % 2 == 0), age=X["age"].where(X.index % 2 == 1))
    with pytest.warns(FairnessWarning, match="'sex' in 3,000, 'age' in 3,000"):
        model = fair(sensitive_columns=["sex", "age"], intersections=False).fit(X, y)
    assert model.groups_ == ["sex = female", "sex = male", "age = old", "age = young"]
    for column in ("sex", "age"):  # 3,000 rows leave 0.05 ± 0.012
        assert total_variation(model.transform(new), new[column]) < 0.09
    assert auc_of(model.transform(new), truth) > 0.7


def test_only_intersections_remove_a_gap_that_no_attribute_shows_alone():
    def table(n, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.integers(2, size=(n, 2)), columns=["sex", "age"])
        odd = X["sex"] ^ X["age"]
        X = X.assign(a=odd + rng.normal(size=n), b=2 * odd + rng.normal(size=n))
        return X, X["a"] + 0.5 * rng.normal(size=n) > 0.5

    (new, truth), gaps = table(20_000, 1), []
    for intersections in (True, False):
        model = quick(sensitive_columns=["sex", "age"], intersections=intersections)
        Z = model.fit(*table(5000, 0)).transform(new)
        gaps.append(total_variation(Z, 2 * new["sex"] + new["age"]))
        assert auc_of(Z, truth) > 0.8
    assert gaps[0] < 0.12 < 0.3 < gaps[1]


def test_intersections_that_nothing_tells_apart_cost_nothing(fresh):
    """Nothing reveals the number of children, so its intersections with sex are no new task."""
    X, y = people(3000)
    models = [piped(quick(sensitive_columns=c)).fit(X, y) for c in ("sex", ["sex", "children"])]
    alone, crossed = (roc_auc_score(fresh[1], m.decision_function(fresh[0])) for m in models)
    assert crossed > max(alone - 0.015, 0.8)
    assert total_variation(models[1]["fair"].transform(fresh[0]), fresh[0]["sex"]) < 0.1


def test_a_new_combination_of_known_groups_is_served_but_a_new_group_is_not():
    X, y = two_attributes(3000, 0)
    seen = ~((X["sex"] == "female") & (X["age"] == "old"))
    model = quick(sensitive_columns=["sex", "age"], group_aware=True).fit(X[seen], y[seen])
    assert len(np.unique(model.transform(X[~seen]), axis=0)) > 2
    with pytest.raises(ValueError, match=r"'age' of X holds groups that fit did not see: 'child'"):
        model.transform(X.assign(age="child"))


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_a_skewed_quantity_keeps_its_order_and_its_mean(output):
    (X, _), (new, _) = (unrelated(n, seed, lambda X: X.a) for seed, n in enumerate((5000, 20_000)))
    y = np.exp(X.a + X.b + 0.7 * np.random.default_rng(2).normal(size=len(X)))
    predicted = make_pipeline(quick(output=output), LinearRegression()).fit(X, y).predict(new)
    expected, top = np.exp(new.a + new.b + 0.7**2 / 2), new.a + new.b > 1
    assert spearmanr(predicted, expected).statistic > 0.97
    for rows in (top, ~top):
        assert predicted[rows].mean() == pytest.approx(expected[rows].mean(), rel=0.2)


def test_training_goes_on_while_the_held_out_loss_falls(fitted):
    def signal(X):
        return 3 * np.sign(X.a * X.b * X.c)

    model, (new, truth) = piped(fair()).fit(*unrelated(4000, 0, signal)), unrelated(5000, 1, signal)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.88
    assert len(model["fair"].history_) > len(fitted.history_)


def test_the_quality_is_what_new_rows_show(pipeline, fresh):
    unbalanced = piped(fair(output="score", leakage_budget=1.0)).fit(*people(1500))
    found = [roc_auc_score(fresh[1], m.decision_function(fresh[0])) for m in (unbalanced, pipeline)]
    quality = pipeline["fair"].quality_
    assert quality["metric"] == "AUC"
    assert_allclose([quality["before"], quality["after"]], found, atol=0.03)  # 3 standard errors
    assert quick(output="mean", discriminator="learned").fit(*people(300)).quality_ is None


@pytest.mark.parametrize("seed", range(3))
def test_a_random_target_is_reported(seed):
    with pytest.warns(CollapseWarning, match="no signal for y"):
        quick(random_state=seed).fit(*unrelated(2000, seed, lambda X: 0 * X.a))


def test_noise_that_trees_learn_by_heart_is_not_taken_for_signal():
    finish = FairScoreTransformer(sensitive_columns="sex", random_state=0)
    with pytest.warns(CollapseWarning, match="no signal for y"):
        finish.fit(*unrelated(2000, 0, lambda X: 0 * X.a))
    assert finish.quality_["before"] == pytest.approx(0.5, abs=0.05)  # its standard error is 0.013


@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning", "ignore::fairorth.CollapseWarning")
def test_a_solver_that_stops_short_says_so(monkeypatch, train):
    monkeypatch.setattr(problem, "_MAX_ITERATIONS", 1)
    monkeypatch.setattr(problem, "_MAX_STARTS", 1)
    monkeypatch.setattr(cells, "_COOLING", (0.25,))
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        quick().fit(*train)


def test_lots_are_drawn_only_if_nothing_else_balances_and_the_user_is_told():
    """With the group known, no cut-offs equalise the odds of a sharp and a blurred score."""

    def table(n, seed):
        rng = np.random.default_rng(seed)
        sex, y = rng.integers(2, size=(2, n))
        return pd.DataFrame({"a": (y - 0.5) * (1 + 1.5 * sex) + rng.normal(size=n), "sex": sex}), y

    with pytest.warns(FairnessWarning, match="only by lot"):
        model = quick(constraint="equalized_odds", group_aware=True).fit(*table(8000, 0))
    X, y = table(30_000, 1)
    Z = model.transform(X)
    assert max(total_variation(Z[y == c], X["sex"][y == c]) for c in (0, 1)) < 0.09
    assert auc_of(Z, y) > 0.7  # the blurred score allows 0.76
    # A budget that needs no lots draws none, and so does not warn.
    quick(constraint="equalized_odds", group_aware=True, leakage_budget=1).fit(*table(8000, 0))


def test_a_score_whose_only_clue_gives_the_group_away_gives_up_and_says_so():
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=4000)
    X = pd.DataFrame({"a": rng.random(4000) < 0.2 + 0.6 * sex, "sex": sex})
    with pytest.warns(CollapseWarning, match="nothing to predict with.*from 0.80 to 0.50"):
        model = quick(output="score").fit(X, X["a"] ^ (rng.random(4000) < 0.2))
    assert np.ptp(model.transform(X)) == 0


def test_verbose_shows_the_balancing_too(train, capsys):
    quick(verbose=1).fit(*train)
    assert "Balancing" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_a_timid_estimate_of_the_group_serves_as_well_as_a_bold_one(output):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=20_600)
    X = rng.normal(size=(20_600, 4)) + np.outer(group, [1, 1, 0, 0])
    y = X[:, 0] + X[:, 2] + rng.normal(size=20_600) > 0.5
    found = []
    for guesser in LogisticRegression(), LogisticRegression(C=1e-4):  # they rank rows alike
        model = FairScoreTransformer(
            LogisticRegression(), group_estimator=guesser, output=output, random_state=0
        )
        Z = model.fit_transform(X[:600], y[:600], sensitive_features=group[:600])
        scores = LogisticRegression().fit(Z, y[:600]).decision_function(model.transform(X[600:]))
        found.append([roc_auc_score(y[600:], scores), widest_gap(scores, group[600:])])
    assert_allclose(*found, atol=0.04)  # the standard error of a gap on 600 rows
    assert found[0][0] > 0.7
    assert found[0][1] < 0.07 + 3 * 0.02


def test_a_small_group_is_the_same_in_fit_the_certificate_and_the_audit():
    X, y = people(2080)
    X["sex"] = X["sex"].mask(X.index >= 2000, "other")
    with pytest.warns(FairnessWarning, match=r"Unprotected.*'other' \(80 rows\)"):
        model = quick().fit(X, y)
    new = people(2080, seed=1)[0].assign(sex=X["sex"])
    with pytest.warns(FairnessWarning, match=r"'other' \(80 rows\)"):
        assert "other" not in certify(model, new).by_attribute[["group_a", "group_b"]].to_numpy()
    impact = audit_predictions(y, sensitive_features=X["sex"]).impact
    assert impact["group"][impact["small"]].tolist() == ["other"]


def test_a_budget_below_the_sampling_error_is_said_to_change_nothing(fitted, train):
    with pytest.warns(FairnessWarning, match="leakage_budget=0.01 changes nothing"):
        model = fair(leakage_budget=0.01).fit(*train)
    assert np.array_equal(model.transform(train[0]), fitted.transform(train[0]))


@pytest.mark.filterwarnings(SMALL)
def test_a_table_with_few_rows_of_each_class_keeps_them_all_for_learning():
    rng = np.random.default_rng(0)
    y, light = np.arange(1150) % 30, np.arange(1150) // 30 % 5
    X = rng.normal(size=(30, 60))[y] + rng.normal(size=(5, 60))[light] + rng.normal(size=(1150, 60))
    model = piped(fair(sensitive_columns=None, target_type="multiclass"))
    model.fit(X[:150], y[:150], fair__sensitive_features=light[:150])
    assert model["fair"]._model.scoring.n_members == 5
    assert model.score(X[150:], y[150:]) > 0.8
