"""The continuous score, from our network and from any estimator."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, fair, people, piped, quick, total_variation, widest_gap
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fairorth import FairnessWarning, FairScoreTransformer, certify, explain_scores, tradeoff_curve

NUMBERS = ["income", "height", "children"]


def on(columns, model=None):
    scaled = make_column_transformer((StandardScaler(), columns))
    return make_pipeline(scaled, LogisticRegression() if model is None else model)


def finish(estimator=None, **params):
    defaults = {"sensitive_columns": "sex", "random_state": 0, "group_estimator": on(NUMBERS)}
    return FairScoreTransformer(
        on(NUMBERS) if estimator is None else estimator, **defaults | params
    )


@pytest.fixture(scope="module")
def many():
    return people(8000, seed=2)


@pytest.fixture(scope="module")
def blind(many):
    return finish().fit(*many)


def test_adult_ranks_well_at_every_cut_off_and_is_calibrated(adult):
    model, (X, y) = piped(fair(output="score")).fit(*adult[0]), adult[1]
    scores = model["fair"].transform(X)[:, 0]
    assert roc_auc_score(y, scores) >= 0.883
    assert widest_gap(scores, X["sex"]) <= 0.025
    assert pd.Series(scores).value_counts(normalize=True).max() < 0.01
    for chances in (expit(scores), model.predict_proba(X)[:, 1]):
        errors = pd.Series(chances - np.asarray(y)).groupby(pd.qcut(chances, 10), observed=True)
        assert errors.mean().abs().mean() <= 0.015


@pytest.mark.parametrize("group_aware", [False, True])
@pytest.mark.parametrize("make", [finish, lambda **params: quick(output="score", **params)])
def test_no_cut_off_makes_a_gap(many, fresh, make, group_aware):
    scores = make(group_aware=group_aware).fit(*many).transform(fresh[0])
    assert scores.shape == (6000, 1)
    assert widest_gap(scores, fresh[0]["sex"]) < 0.06  # noise alone: 0.03 ± 0.009
    assert roc_auc_score(fresh[1], scores) > 0.84


@pytest.mark.parametrize("constraint", ["equal_opportunity", "equalized_odds"])
def test_conditional_constraints_hold_at_every_cut_off(many, constraint):
    X, y = people(20_000, seed=1)
    scores = quick(output="score", constraint=constraint).fit(*many).transform(X)
    for label in [1] if constraint == "equal_opportunity" else [0, 1]:
        assert widest_gap(scores[y == label], X["sex"][y == label]) < 0.07
    assert roc_auc_score(y, scores) > 0.84


def test_the_score_is_continuous_and_ignores_its_batch(blind, fresh):
    X = fresh[0]
    scores = blind.transform(X)
    assert_allclose(blind.transform(X.assign(income=X["income"] + 1e-7)), scores, atol=1e-5)
    assert_allclose(blind.transform(X[:3]), scores[:3], atol=1e-9)


@pytest.mark.usefixtures("two_probes")
def test_budgets_are_kept(blind, fresh):
    curve = tradeoff_curve(blind, fresh[0][:400], fresh[1][:400])
    for budget in (0.1, 0.2):
        gap = widest_gap(curve.adopt(budget).transform(fresh[0]), fresh[0]["sex"])
        assert gap == pytest.approx(budget, abs=0.04)


@pytest.mark.filterwarnings("ignore:Balancing fell short", "ignore:Far more values")
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("group_aware", [False, True])
def test_a_monotone_model_stays_monotone(many, fresh, group_aware, constraint):
    seen = ["income", "height"] if group_aware else ["height"]
    model = finish(group_estimator=on(seen), group_aware=group_aware, constraint=constraint)
    X = fresh[0].loc[np.repeat(range(60), 100)].assign(income=np.tile(np.linspace(0, 120, 100), 60))
    scores = model.fit(*many).transform(X).reshape(60, 100)
    assert (np.diff(scores) >= -1e-9).all()
    assert (np.ptp(scores, axis=1) > 1).all()


def test_the_positive_class_sets_the_direction(many, fresh):
    X, y = many[0], np.array(["repaid", "default"])[many[1]]
    up, down = (
        finish(pos_label=label).fit(X, y).transform(fresh[0]) for label in ("default", "repaid")
    )
    assert roc_auc_score(fresh[1], up) > 0.8 > 0.2 > roc_auc_score(fresh[1], down)


def test_a_regressor_gives_a_score_in_the_units_of_y(many, fresh):
    X = many[0]
    scores = finish(on(NUMBERS, LinearRegression())).fit(X, 1000 * X["income"]).transform(fresh[0])
    assert scores.mean() == pytest.approx(1000 * fresh[0]["income"].mean(), rel=0.01)
    assert widest_gap(scores, fresh[0]["sex"]) < 0.06


def test_several_classes_get_cells_but_no_score(many, fresh):
    X, y = many[0], np.digitize(many[0]["income"], [50, 60])
    for model in (finish(), quick(output="score")):
        with pytest.raises(ValueError, match=r'y has the classes.*output="balanced"'):
            model.fit(X, y)
    Z = finish(output="balanced").fit(X, y).transform(fresh[0])
    assert Z.shape == (6000, 3)
    assert total_variation(Z, fresh[0]["sex"]) < 0.08
    assert auc_of(Z, fresh[0]["income"] > 55) > 0.75  # a constant gives 0.5


def test_lightgbm_in_production_is_used_as_it_is(train, many, fresh):
    trees = LGBMClassifier(n_estimators=30, num_leaves=6, verbose=-1, n_jobs=1)
    trees.fit(train[0][NUMBERS], train[1])
    model = piped(finish(FrozenEstimator(trees))).fit(*many)
    unadjusted = explain_scores(model, fresh[0])["unadjusted"]
    chances = pd.Series(trees.predict_proba(fresh[0][NUMBERS])[:, 1])
    assert unadjusted.corr(chances, method="spearman") > 0.9999
    assert certify(model, fresh[0]).bound < 0.1
    assert roc_auc_score(fresh[1], model.decision_function(fresh[0])) > 0.82
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(fresh[0]), model.predict(fresh[0]))


def test_a_frozen_model_gets_its_columns_by_name(train, many):
    spaced = {"income": "net income", "height": "body height"}
    trees = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    trees.fit(train[0][["height", "income"]].rename(columns=spaced), train[1])
    model = finish(FrozenEstimator(trees), group_estimator=on(["body height"]))
    assert model.fit(many[0].rename(columns=spaced), many[1]).quality_["before"] > 0.85
    with pytest.raises(ValueError, match="reads 'body_height', 'net_income', but X has"):
        model.fit(*many)


def test_the_default_trees_read_a_raw_table(train, fresh):
    X = train[0].assign(job=train[0]["job"].mask(train[0].index % 9 == 0))
    X["rare"] = pd.Series([0.5, 1.5])
    scores = FairScoreTransformer(sensitive_columns="sex", random_state=0).fit(X, train[1])
    scores = scores.transform(fresh[0].drop(columns="sex").assign(rare=np.nan))
    assert roc_auc_score(fresh[1], scores) > 0.83
    assert widest_gap(scores, fresh[0]["sex"]) < 0.12  # 0.39 unbalanced; noise: 0.05 ± 0.015


def test_the_estimator_sees_neither_the_attribute_nor_the_person(train):
    X = train[0][[*NUMBERS, "sex"]].assign(customer=np.arange(1500) // 2)
    model = finish(LinearSVC(), person_column="customer").fit(X, train[1])
    assert list(model._model.scoring.targets[0].estimator.feature_names_in_) == NUMBERS
    assert_array_equal(model.transform(X[NUMBERS]), model.transform(X))


def test_a_frozen_model_that_reads_the_attribute_is_not_called_blind(train, many):
    X, rows = (table[0].assign(sex=table[0]["sex"] == "male") for table in (train, many))
    frozen = FrozenEstimator(on(["income", "sex"]).fit(X, train[1]))
    with pytest.raises(ValueError, match=r"reads 'sex'.*group_aware=True"):
        finish(frozen).fit(rows, many[1])
    assert finish(frozen, group_aware=True).fit(rows, many[1]).quality_["after"] > 0.8


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": StandardScaler()}, "estimator must be"),
        ({"group_estimator": LinearRegression()}, "group_estimator must be"),
        ({"output": "mean"}, "output must be 'score' or 'balanced'"),
        ({"target_type": "continuous"}, "y was read as continuous"),
        ({"estimator": on(NUMBERS, KNeighborsClassifier())}, "takes no sample_weight"),
    ],
)
def test_unusable_estimators_are_refused(train, params, message):
    with pytest.raises(ValueError, match=message):
        finish(**params).fit(*train, sample_weight=1 + np.arange(1500) % 2)


def test_an_estimator_that_cannot_read_the_table_gets_advice(train):
    with pytest.raises(ValueError, match=r"(?s)convert string.*estimator \(Logistic.*an encoder"):
        FairScoreTransformer(LogisticRegression(), sensitive_columns="sex").fit(*train)


def test_cells_are_not_counted_for_a_score(train):
    with pytest.warns(FairnessWarning, match="ignores n_cells=5"):
        assert finish(n_cells=5).fit(*train).n_cells_ is None


def test_explanations_add_up_and_count_reversals(blind, fitted, fresh):
    X = fresh[0][100:220]
    scores = explain_scores(blind, X)
    assert scores.index.equals(X.index)
    assert_allclose(scores["unadjusted"] + scores["adjustment"], blind.transform(X)[:, 0])
    assert scores["adjustment"].groupby(X["sex"]).mean().is_monotonic_decreasing
    pairs = [
        (a.unadjusted - b.unadjusted) * (a.fair - b.fair) < 0
        for _, own in scores.groupby(X["sex"])
        for a, b in combinations(own.itertuples(), 2)
    ]
    assert scores.attrs["reversal_rate"] == pytest.approx(np.mean(pairs))
    assert np.mean(pairs) > 0
    assert explain_scores(blind, X.drop(columns="sex")).attrs == {}
    with pytest.raises(ValueError, match='needs output="score"'):
        explain_scores(fitted, X)


@pytest.mark.parametrize("estimator", [None, LinearRegression(), "passthrough"])
def test_an_explanation_is_in_the_units_of_y(train, estimator):
    X = train[0][["income", "sex"]]
    pay = 20_000 + 900 * X["income"] + np.random.default_rng(0).normal(0, 3000, len(X))
    model = FairScoreTransformer(estimator, sensitive_columns="sex", group_aware=True)
    model.set_params(random_state=0).fit(X[:1000], pay[:1000])
    errors = explain_scores(model, X[1000:])["unadjusted"] - pay[1000:]
    assert np.sqrt(np.mean(errors**2)) < 1.2 * 3000
