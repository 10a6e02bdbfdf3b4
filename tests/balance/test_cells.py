"""The default output hides the group on unseen rows, and stays useful."""

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, cells_of, fair, parity_gap, people, piped, quick, total_variation
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairorth import (
    CollapseWarning,
    FairnessWarning,
    InputWarning,
    certify,
    describe_cells,
    leakage_score,
    tradeoff_curve,
)
from fairorth._balance.problem import Problem
from fairorth.metrics import equalized_odds_score


@pytest.fixture(scope="module")
def adult_pipeline(adult):
    return piped(fair()).fit(*adult[0])


def test_multipliers_solve_the_same_problem_as_a_linear_programme():
    rng = np.random.default_rng(0)
    n, k = 200, 3
    group = np.arange(n) % 2
    costs = (rng.normal(size=n) + group - np.array([[-0.5], [0.5], [1.5]])) ** 2
    contrasts = np.stack([2 * group - 1, 1 - 2 * group]).astype(float)
    terms = np.full(n, 1 / n), np.full(2, 1e6), np.full(2, 1e-3), np.zeros((k, 2))
    problem = Problem(
        costs.astype(np.float32), contrasts.astype(np.float32), *terms, 0.01, lambda: 0
    )
    chances = problem.degrees(problem.solve(np.zeros((k, 2))))

    equalities = np.vstack([np.tile(np.eye(n), k), np.kron(np.eye(k), contrasts[0])])
    best = linprog(costs.ravel() / n, A_eq=equalities, b_eq=[1] * n + [0] * k)
    assert (chances * costs).sum() / n == pytest.approx(best.fun, rel=0.005)
    assert_allclose(chances[:, group == 0].mean(1), chances[:, group == 1].mean(1), atol=0.002)


def test_adult_is_accurate_fair_and_certified(adult_pipeline, adult):
    X, y = adult[1]
    assert adult_pipeline.score(X, y) > 0.835
    assert parity_gap(adult_pipeline.predict(X), X["sex"]) < 0.02
    assert certify(adult_pipeline, X).bound <= 0.06


def test_a_thousandth_in_one_column_moves_few_people(adult_pipeline, adult):
    transform, X = adult_pipeline["fair"].transform, adult[1][0]
    Z = transform(X)
    for name, column in X.select_dtypes("number").items():
        assert (transform(X.assign(**{name: column * 1.001})) != Z).any(axis=1).mean() <= 0.005


def test_budgets_on_adult_buy_accuracy_and_are_kept(adult_pipeline, adult):
    X, y = adult[1]
    curve = tradeoff_curve(adult_pipeline, X, y)
    score = curve.points.set_index("leakage_budget")["score"]
    assert score[0] < score[0.05] < score[0.1] < score[1]
    assert score[0.1] >= 0.85
    for budget in (0.05, 0.1):
        adopted = curve.adopt(budget)
        assert abs(total_variation(adopted["fair"].transform(X), X["sex"]) - budget) < 0.03
        assert adopted.score(X, y) == score[budget]


def test_equalized_odds_on_adult(adult):
    model = piped(fair(constraint="equalized_odds")).fit(*adult[0])
    assert model.score(*adult[1]) >= 0.845
    assert equalized_odds_score(model, *adult[1]) >= -0.05


@pytest.mark.parametrize("group_aware", [False, True])
def test_balance_holds_on_unseen_rows(group_aware):
    X, y = people(20_000, seed=9)
    unfair = quick(leakage_budget=1.0).fit(*people(1500))
    models = [piped(fair(group_aware=group_aware)).fit(*people(1500, seed)) for seed in range(3)]
    assert total_variation(unfair.transform(X), X["sex"]) > 0.2
    # Sampling alone leaves about 0.06 ± 0.02 after 1,500 training rows.
    assert np.mean([total_variation(m["fair"].transform(X), X["sex"]) for m in models]) < 0.09
    assert min(model.score(X, y) for model in models) > 0.74


@pytest.mark.parametrize("copies", [1, 3])
def test_balance_holds_on_a_small_wide_table_even_if_oversampled(copies):
    rng = np.random.default_rng(0)
    group = rng.random(8800) < 0.4
    noise = rng.normal(size=(8800, 100))
    X = noise + 0.5 * group[:, None]
    y = noise[:, :4].sum(axis=1) + 2 * group + rng.logistic(size=8800) > 0.8
    rows = np.tile(np.arange(800), copies)
    model = fair(sensitive_columns=None).fit(X[rows], y[rows], sensitive_features=group[rows])
    Z = model.transform(X[800:])
    assert total_variation(Z, group[800:]) < 0.12
    assert LogisticRegression().fit(Z, y[800:]).score(Z, y[800:]) > 0.65


def test_many_copies_of_each_row_cost_little_accuracy(adult):
    (X, y), test = adult
    once, often = (
        piped(fair()).fit(X.iloc[rows], y.iloc[rows]).score(*test)
        for rows in (np.arange(2000), np.arange(40_000) % 2000)
    )
    assert often > once - 0.03  # scales and knots still take the copies for evidence


@pytest.mark.parametrize("group_aware", [False, True])
def test_balance_holds_when_few_rows_are_distinct(group_aware):
    rng = np.random.default_rng(0)
    group = rng.random(30_000) < 0.5
    X = rng.random((30_000, 4)) < 0.35 + np.outer(group, [0.3, 0.2, 0.1, 0])
    y = X @ [1, 1, 1, 2] + rng.logistic(size=30_000) > 2
    model = fair(sensitive_columns=None, group_aware=group_aware, max_epochs=3)
    model.fit(X[:10_000], y[:10_000], sensitive_features=group[:10_000])
    Z = model.transform(X[10_000:], sensitive_features=group[10_000:])
    assert total_variation(Z, group[10_000:]) < 0.06
    assert auc_of(Z, y[10_000:]) > 0.65  # the last column, which is fair, gives about 0.7


@pytest.mark.filterwarnings("ignore::fairorth.CollapseWarning")
def test_a_small_table_is_balanced_even_when_that_is_costly():
    """The only clue to the group is the best clue to y, as in recidivism data."""
    gaps, accuracies = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        group = rng.random(8500) < 0.5
        X = rng.normal(size=(8500, 3)) + np.outer(group, [0.8, 0, 0])
        y = X @ [1, 0.7, 0] + rng.logistic(size=8500) > 0.4
        model = piped(fair(sensitive_columns=None))
        predicted = model.fit(X[:500], y[:500], fair__sensitive_features=group[:500]).predict(
            X[500:]
        )
        gaps.append(predicted[group[500:]].mean() - predicted[~group[500:]].mean())
        accuracies.append(np.mean(predicted == y[500:]))
    assert abs(np.mean(gaps)) < 0.08  # 0.26 without balancing; the standard error is 0.02
    assert np.mean(accuracies) > 0.57  # a constant gives 0.5, and the fair column 0.62


@pytest.mark.filterwarnings("ignore::fairorth.CollapseWarning")
@pytest.mark.parametrize(
    ("params", "n_seeds"), [({"max_epochs": 2}, 3), ({"learning_rate_init": 1e-4}, 1)]
)
def test_an_undertrained_network_is_still_balanced(params, n_seeds):
    rng = np.random.default_rng(0)
    group = rng.random(11_000) < 0.5
    X = rng.normal(size=(11_000, 3)) + np.outer(group, [1, 0, 1.5])
    y = X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=11_000) > 0.5
    found = []
    for seed in range(n_seeds):
        model = fair(sensitive_columns=None, random_state=seed, **params)
        Z = model.fit(X[:1000], y[:1000], sensitive_features=group[:1000]).transform(X[1000:])
        found.append([total_variation(Z, group[1000:]), auc_of(Z, y[1000:])])
    gaps, aucs = np.transpose(found)
    assert gaps.max() < 0.06 + 3 * 0.02  # what sampling leaves after 1,000 rows, and its error
    assert aucs.mean() > 0.65


def test_features_unrelated_to_the_group_lose_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.logistic(size=6000) > 0
    model = piped(fair(sensitive_columns=None))
    model.fit(X[:1000], y[:1000], fair__sensitive_features=rng.integers(2, size=1000))
    best = LogisticRegression().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    assert model.score(X[1000:], y[1000:]) > best - 0.04  # the loss is 0.025 ± 0.01


def test_an_adopted_budget_equals_a_fit_with_it(pipeline, train, fresh):
    adopted = tradeoff_curve(pipeline, *fresh).adopt(0.1)["fair"]
    refitted = fair(leakage_budget=0.1).fit(*train)
    assert_array_equal(adopted.transform(fresh[0]), refitted.transform(fresh[0]))
    assert (adopted.leakage_budget, pipeline["fair"].leakage_budget) == (0.1, 0)


def test_a_curve_scores_a_bare_transformer_and_guards_its_input(fitted, pipeline, train, fresh):
    curve = tradeoff_curve(fitted, *fresh)
    assert curve.points["score"][0] == pytest.approx(pipeline.score(*fresh), abs=0.01)
    with pytest.raises(ValueError, match="not on the curve"):
        curve.adopt(0.123)
    with pytest.warns(FairnessWarning, match="fitted on"):
        by_auc = tradeoff_curve(pipeline, *train, scoring="roc_auc")
    assert by_auc.score_name == "roc_auc"
    assert by_auc.points["score"].min() > 0.8


@pytest.mark.parametrize("group_aware", [False, True])
@pytest.mark.parametrize(
    ("constraint", "classes"), [("equalized_odds", ["no", "yes"]), ("equal_opportunity", ["yes"])]
)
@pytest.mark.filterwarnings("ignore:The groups could be balanced only by lot")
def test_conditional_constraints_balance_within_classes(constraint, classes, group_aware):
    (X, y), (X_new, y_new) = people(6000), people(20_000, seed=1)
    y, y_new = np.array(["no", "yes"])[y], np.array(["no", "yes"])[y_new]
    model = fair(constraint=constraint, pos_label="yes", group_aware=group_aware).fit(X, y)
    Z, sex = model.transform(X_new), X_new["sex"]
    within = max(total_variation(Z[y_new == label], sex[y_new == label]) for label in classes)
    assert within < 0.08 < total_variation(Z, sex)
    assert auc_of(Z, y_new) > 0.8
    assert -leakage_score(model, X_new, y_new) < 0.08
    certificate = certify(model, X_new, y_new)
    assert sorted(certificate.by_pair["class"]) == classes
    assert certificate.by_pair["observed"].max() == pytest.approx(within)


@pytest.mark.parametrize("labels", [["bad", "good"], [1, 2]])
def test_equal_opportunity_asks_for_the_positive_class(train, labels):
    with pytest.raises(ValueError, match="pos_label"):
        quick(constraint="equal_opportunity").fit(train[0], np.array(labels)[train[1]])


def test_intersections_and_many_classes():
    def table(n, seed):
        X, _ = people(n, seed)
        rng = np.random.default_rng(seed + 10)
        region = rng.integers(3, size=n)
        X = X.assign(region=region, rent=region + 0.3 * rng.normal(size=n))
        return X, np.digitize(X["income"] + 4 * region + 2 * rng.normal(size=n), [50, 60, 70])

    model = piped(fair(sensitive_columns=["sex", "region"])).fit(*table(9000, 0))
    X, y = table(30_000, 1)
    assert model["fair"].groups_[:2] == ["female & 0", "female & 1"]
    assert total_variation(model["fair"].transform(X), X["sex"] + X["region"].astype(str)) < 0.1
    assert model.score(X, y) > 0.55


def test_a_continuous_target(train, fresh):
    model = fair().fit(train[0], 1e6 * train[0]["income"] + 0.5)
    Z, income = model.transform(fresh[0]), fresh[0]["income"]
    assert model.target_type_ == "continuous"
    assert total_variation(Z, fresh[0]["sex"]) < 0.08
    assert LinearRegression().fit(Z, income).score(Z, income) > 0.6
    with pytest.raises(ValueError, match="needs classes"):
        quick(constraint="equalized_odds").fit(train[0], train[0]["income"])


def test_a_continuous_attribute_is_binned(train, fresh):
    with pytest.warns(InputWarning, match="cut into 4 groups"):
        model = quick(sensitive_columns="height").fit(*train)
    quartiles = train[0]["height"].quantile([0.25, 0.5, 0.75])
    assert_allclose(model.sensitive_bins_["height"], quartiles, atol=0.1)
    model = fair(sensitive_columns="height", sensitive_bins=[172]).fit(*train)
    assert model.groups_ == ["< 172", "≥ 172"]
    distance = total_variation(model.transform(fresh[0]), fresh[0]["height"] >= 172)
    assert certify(model, fresh[0]).observed == pytest.approx(distance)
    assert distance < 0.1
    assert auc_of(model.transform(fresh[0]), fresh[1]) > 0.8


def test_bins_leave_the_other_sensitive_columns_whole(train):
    model = quick(sensitive_columns=["children", "height"], sensitive_bins=[172]).fit(*train)
    assert (len(model.groups_), model.sensitive_bins_) == (8, {"height": [172]})


def test_a_small_group_is_named(train):
    X = train[0].copy()
    X.loc[:6, "sex"] = "other"
    with pytest.warns(FairnessWarning, match=r"'other' \(7 rows\)"):
        quick().fit(X, train[1])


@pytest.mark.parametrize("group_aware", [False, True])
def test_rows_without_a_group_are_counted_and_kept_out_of_the_balance(fresh, group_aware):
    X, y = people(3000)
    X.loc[::3, "sex"] = None
    with pytest.warns(FairnessWarning, match="missing in 1,000 of 3,000 rows"):
        model = piped(fair(group_aware=group_aware)).fit(X, y)
    assert model["fair"].groups_ == ["female", "male"]
    assert total_variation(model["fair"].transform(fresh[0]), fresh[0]["sex"]) < 0.11
    assert model.score(*fresh) > 0.74


def test_group_aware_reads_the_group_and_says_when_it_cannot(train):
    X, y = train
    model = quick(group_aware=True).fit(X, y)
    assert (model.transform(X) != model.transform(X.assign(sex="male"))).any()
    with pytest.raises(ValueError, match=r"group_aware=True.*'sex'"):
        model.transform(X.drop(columns="sex"))
    with pytest.raises(ValueError, match="did not see: 'other'"):
        model.transform(X.assign(sex="other"))


def test_group_aware_reads_the_routed_keyword(train, fresh, routing):
    X, y = train[0].drop(columns="sex"), train[1]
    model = piped(quick(sensitive_columns=None, group_aware=True))
    model.fit(X, y, sensitive_features=train[0]["sex"])
    named = piped(quick(group_aware=True)).fit(*train)
    X_new, sex = fresh[0].drop(columns="sex"), fresh[0]["sex"]
    assert_array_equal(model.predict(X_new, sensitive_features=sex), named.predict(fresh[0]))
    assert certify(model, X_new, sensitive_features=sex) == certify(named, fresh[0])
    with pytest.raises(ValueError, match=r"group_aware=True.*sensitive_features="):
        model.predict(X_new)
    with pytest.raises(ValueError, match=r"\('sex'\).*looks like another \('partner'\)"):
        certify(model, X_new, sensitive_features=sex[::-1].reset_index(drop=True).rename("partner"))


def test_copies_of_the_attribute_are_left_out(train):
    X, y = train
    copied = X.assign(is_male=(X["sex"] == "male") * 7.5)
    with pytest.warns(InputWarning, match="repeat the sensitive attribute: 'sex', 'is_male'"):
        model = quick(sensitive_columns=None).fit(copied, y, sensitive_features=X["sex"])
    assert_array_equal(model.transform(X.drop(columns="sex")), quick().fit_transform(X, y))


def test_a_rescaled_copy_of_a_continuous_attribute_is_left_out(train):
    X = train[0].assign(inches=train[0]["height"] / 2.54)
    with pytest.warns(InputWarning, match="'inches'"):
        quick(sensitive_columns="height", sensitive_bins=2).fit(X, train[1])


def test_the_user_is_told_when_fairness_leaves_nothing(train):
    X = train[0]
    with pytest.warns(CollapseWarning, match="nothing to predict with.*equalized_odds"):
        fair().fit(X, X["sex"] == "male")


@pytest.mark.parametrize("n_cells", [2, 20])
def test_cells_are_the_only_outputs(train, fresh, n_cells):
    Z = quick(n_cells=n_cells).fit(*train).transform(fresh[0])
    assert n_cells / 2 < cells_of(Z).max() + 1 <= n_cells


def test_the_cell_table_matches_a_group_by(fitted, fresh):
    X, y = fresh
    table = describe_cells(fitted, X, y).sort_values(("code", 0))
    by_cell = X.assign(y=y, male=X["sex"] == "male").groupby(cells_of(fitted.transform(X)))
    assert_array_equal(table["size"], by_cell.size())
    assert_allclose(table["target", 1], by_cell["y"].mean())
    assert_allclose(table["group", "male"], by_cell["male"].mean())
    assert_allclose(table["typical", "income"], by_cell["income"].median())
    assert_array_equal(table["typical", "job"], by_cell["job"].agg(lambda jobs: jobs.mode()[0]))


def test_with_three_rows_per_cell_balancing_adds_no_leak_and_the_user_is_warned():
    added = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        group, y = rng.integers(4, size=8240), rng.integers(20, size=8240)
        X = rng.normal(size=(20, 20))[y] + rng.normal(size=(4, 20))[group]
        X += rng.normal(size=X.shape)
        model = fair(sensitive_columns=None)
        with pytest.warns(FairnessWarning, match="fewer than 240 rows.*fewer classes"):
            model.fit(X[:240], y[:240], sensitive_features=group[:240])
        Z = model.transform(X[240:])
        balanced = total_variation(Z, group[240:])
        assert pd.crosstab(cells_of(Z), y[240:]).max(axis=1).sum() > 0.5 * 8000  # chance is 0.05
        model._model = model._model.with_budget(1.0)
        added.append(balanced - total_variation(model.transform(X[240:]), group[240:]))
    assert np.mean(added) < 0.1  # 0.24 if chance imbalance is removed too
