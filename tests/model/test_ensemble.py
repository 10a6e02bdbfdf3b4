"""Whatever model a user brings, and however alike the rows are, the output is fair and of use."""

import pickle
import warnings
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import auc_of, people, total_variation, widest_gap
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fairorth import CollapseWarning, FairnessWarning, FairScoreTransformer, explain_scores

LINEAR, TREE = LogisticRegression(), DecisionTreeClassifier(random_state=0)
COLUMNS = ["a", "b", "c"]
PEOPLE, Y = people(800)
FIRST, LAST = PEOPLE[["sex", "income", "children"]], PEOPLE[["income", "children", "sex"]]


@cache
def table(kind="plain", n=5000, seed=0):
    """Columns a and b tell of the group, and c does not. All three tell of the outcome."""
    rng = np.random.default_rng(seed)
    group = (rng.random(n) < 0.45).astype(int)
    x = rng.normal(size=(n, 3)) + np.outer(group, [0.8, 1.2, 0])
    if kind == "ratings":
        x = x.round().clip(-1, 2)
    chances = expit(x @ [1, 0.3, 1.5] - (5.5 if kind == "rare" else 0.5))
    return pd.DataFrame(x, columns=COLUMNS).assign(group=group), (rng.random(n) < chances) * 1


def finish(estimator=LINEAR, **params):
    defaults = {"group_estimator": LINEAR, "sensitive_columns": "group", "random_state": 0}
    return FairScoreTransformer(estimator, **defaults | params)


@pytest.mark.filterwarnings("ignore:The score gave up resolution", "ignore:.*only by lot")
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("plain", {"estimator": TREE}),
        ("plain", {"estimator": TREE, "output": "balanced", "group_aware": True}),
        ("plain", {"estimator": KNeighborsClassifier(), "group_aware": True}),
        ("plain", {"estimator": DecisionTreeClassifier(max_depth=3), "group_aware": True}),
        ("plain", {"group_estimator": TREE}),
        ("rare", {"estimator": TREE, "group_aware": True}),
        ("rare", {"estimator": RandomForestClassifier(8, random_state=0), "group_aware": True}),
        ("ratings", {}),
        ("ratings", {"estimator": TREE, "group_aware": True}),
    ],
)
def test_what_is_served_is_fair_and_as_good_as_reported(kind, params):
    model, (X, y) = finish(**params).fit(*table(kind)), table(kind, 20_000, 1)
    Z = model.transform(X)
    gap = widest_gap if model.output == "score" else total_variation
    assert gap(Z, X["group"]) < 0.09  # 3,000 rows to balance on leave 0.04 ± 0.012; unbalanced, 0.3
    assert auc_of(Z, y) > 0.65  # a lone tree has 0.7 before it is balanced
    assert model.quality_["after"] == pytest.approx(auc_of(Z, y), abs=0.06)  # 90 rare positives
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X[:50]), Z[:50])


def test_many_groups_keep_members_that_differ_less_than_a_lone_one_would_err():
    def in_ten_groups(n, seed):
        rng = np.random.default_rng(seed)
        group = rng.integers(10, size=n)
        x = rng.normal(size=(n, 3)) + np.outer(group / 4, [1, 1, 0])
        y = rng.random(n) < expit(x @ [1, 0.3, 1.5] - 1.5)
        return pd.DataFrame(x, columns=COLUMNS).assign(group=group), 1 * y

    forest = ExtraTreesClassifier(5, min_samples_leaf=3, random_state=0)
    model = finish(forest, group_aware=True).fit(*in_ten_groups(5000, 0))
    X, y = in_ten_groups(30_000, 1)
    Z = model.transform(X)
    assert len(model._model.scoring.targets) > 1
    assert widest_gap(Z, X["group"]) < 1.95 * np.sqrt(2 / 500 + 2 / 3000)  # of 45 pairs, at 95%
    assert auc_of(Z, y) > 0.78


def test_a_score_that_merges_its_ranges_says_so():
    with pytest.warns(FairnessWarning, match=r"gave up resolution.*expect a gap near 0\.0"):
        finish(group_aware=True).fit(*table("ratings"))


def test_ties_are_broken_only_by_what_the_model_reads_and_never_against_it():
    (X, y), new = table(), table(seed=1)[0]
    kept = make_column_transformer(("passthrough", ["a", "c"]))
    stump = make_pipeline(kept, DecisionTreeClassifier(max_depth=2)).fit(X[COLUMNS], y)
    model = finish(FrozenEstimator(stump), group_aware=True).fit(*table(seed=2))
    scores = model.transform(new)[:, 0]
    assert_array_equal(model.transform(new.assign(b=0.0))[:, 0], scores)
    assert len(np.unique(scores)) > 4000
    levels = stump.predict_proba(new[COLUMNS])[:, 1]
    for _, own in pd.Series(scores).groupby(new["group"]):
        ranges = own.groupby(levels[own.index]).agg(["min", "max"]).to_numpy()
        assert (np.diff(ranges.ravel()) >= 0).all()


def amounts(n, seed):
    X = table(n=n, seed=seed)[0]
    return pd.DataFrame({"score": np.exp(X["b"]), "group": X["group"]})


def test_a_column_of_scores_is_balanced_as_well_as_by_matching_quantiles():
    X, new = amounts(5000, 0), amounts(40_000, 1)
    model = finish("passthrough", group_estimator=None, group_aware=True).fit(X)
    scores, matched = model.transform(new)[:, 0], np.empty(len(new))
    for group, own in new.groupby("group"):
        matched[own.index] = np.sort(X["score"][X["group"] == group]).searchsorted(own["score"])
        matched[own.index] /= np.sum(X["group"] == group)
        assert spearmanr(scores[own.index], own["score"]).statistic > 0.99999
    assert widest_gap(scores, new["group"]) < widest_gap(matched, new["group"]) + 0.005
    assert scores.mean() == pytest.approx(new["score"].mean(), rel=0.1)
    assert_allclose(explain_scores(model, new)["unadjusted"], new["score"])


def test_a_column_of_scores_with_labels_becomes_log_odds():
    X, y = table()
    X = pd.DataFrame({"points": 600 + 40 * (X["a"] + 1.5 * X["c"]), "group": X["group"]})
    scores = finish("passthrough", group_estimator=None, group_aware=True).fit_transform(X, y)
    assert expit(scores).mean() == pytest.approx(y.mean(), abs=0.01)
    assert auc_of(scores, y) > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(other=X["score"] ** 2), r"one column of.*'score' \(number\), 'other'"),
        (lambda X: X.assign(score=X["score"].mask(X.index < 3)), "lacks a score in 3 row"),
    ],
)
def test_anything_but_one_full_column_of_scores_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        finish("passthrough", group_aware=True).fit(change(amounts(500, 0)))


def test_a_rate_stays_positive_and_keeps_its_riskiest_percent():
    (X, _), (new, _) = table(), table(n=20_000, seed=1)
    claims = np.random.default_rng(0).poisson(0.1 * np.exp(X["c"] + 0.3 * X["a"]))
    poisson = PoissonRegressor(alpha=1e-4).fit(X[COLUMNS], claims)
    parts = explain_scores(finish(FrozenEstimator(poisson), group_aware=True).fit(X, claims), new)
    assert_allclose(parts["unadjusted"], poisson.predict(new[COLUMNS]))
    assert parts["fair"].min() > 0
    top = parts["fair"].nlargest(200), parts["unadjusted"].nlargest(200)
    assert top[0].mean() == pytest.approx(top[1].mean(), rel=0.3)  # some 100 claims fix its level
    assert top[0].iloc[:20].mean() > 1.5 * top[0].iloc[-20:].mean()


@pytest.mark.parametrize("argument", ["estimator", "group_estimator"])
def test_a_frozen_model_that_has_seen_the_rows_is_suspected(argument):
    X, y = table(n=2000)
    frozen = FrozenEstimator(
        clone(TREE).fit(X[COLUMNS], y if argument == "estimator" else X["group"])
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        finish(**{argument: frozen}).fit(X, y)
    assert any(f"frozen {argument} ranks these rows far better" in str(w.message) for w in caught)


def test_a_frozen_model_that_ranks_backwards_is_reported():
    X, y = table()
    backwards = FrozenEstimator(LogisticRegression().fit(X[COLUMNS], 1 - y))
    with pytest.warns(CollapseWarning, match="ranks backwards"):
        finish(backwards).fit(*table(n=1000, seed=1))


def test_a_frozen_pipeline_that_drops_the_attribute_is_blind():
    (X, y), new = table(), table(n=500, seed=2)[0]
    own = make_pipeline(make_column_transformer((StandardScaler(), COLUMNS)), LogisticRegression())
    model = finish(FrozenEstimator(own.fit(X, y))).fit(*table(n=1000, seed=1))
    assert_array_equal(model.transform(new[COLUMNS]), model.transform(new))
    expected = logit(own.predict_proba(new)[:, 1])
    assert_allclose(explain_scores(model, new)["unadjusted"], expected, atol=1e-3)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_model_gets_the_kind_of_frame_that_fit_was_given(frozen):
    (X, y), new = table(n=1000), table(n=500, seed=1)
    select = FunctionTransformer(lambda frame: frame.select(pl.col("a", "c")))
    own = make_pipeline(select, LogisticRegression())
    if frozen:
        own = FrozenEstimator(own.fit(pl.from_pandas(X[COLUMNS]), y))
    model = finish(own).fit(pl.from_pandas(X), y)
    assert auc_of(model.transform(pl.from_pandas(new[0])), new[1]) > 0.75
    assert_allclose(model.transform(new[0]), model.transform(pl.from_pandas(new[0])))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_other_containers_are_converted_to_that_frame():
    pytest.importorskip("sklearn", minversion="1.9")  # in 1.6, ColumnTransformer fails on polars
    X = PEOPLE[["sex", "income", "job"]].assign(job=PEOPLE["job"].mask(PEOPLE.index % 9 == 0))
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    own = make_pipeline(encoder, LogisticRegression())
    model = finish(own, group_estimator=own, sensitive_columns="sex").fit(pl.from_pandas(X), Y)
    for other in (X, X.to_numpy(), X.drop(columns="sex").to_numpy()):
        assert_allclose(model.transform(other), model.transform(pl.from_pandas(X)))


def test_a_booster_is_told_how_to_come_in():
    X, y = table(n=500)
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X[COLUMNS], y), 2)
    for given in (booster, FrozenEstimator(booster)):
        with pytest.raises(ValueError, match=r"'passthrough' with the scores.*Booster"):
            finish(given).fit(X, y)


class NeedsConsecutiveClasses(LogisticRegression):
    def fit(self, X, y):
        assert set(y) == set(range(len(set(y))))
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore:Too small")
def test_rare_groups_are_pooled_into_consecutive_classes():
    X, y = table(n=1000)
    X = X.assign(group=[2, 2, 2, 3, 3, 4, *X["group"][6:]])
    model = finish(group_estimator=NeedsConsecutiveClasses()).fit(X, y)
    assert model.quality_["after"] > 0.75


def test_margins_of_pairs_are_not_taken_for_those_of_classes():
    X = table(n=300)[0]
    with pytest.raises(ValueError, match=r'"ovo", which scores pairs.*"ovr"'):
        finish(SVC(decision_function_shape="ovo"), output="balanced").fit(X, X.index % 3)


def test_an_estimator_that_declines_weights_gets_none(routing):
    class Unweighted(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            assert sample_weight is None
            return super().fit(X, y)

    own, (X, y) = Unweighted().set_fit_request(sample_weight=False), table(n=1000)
    assert finish(own).fit(X, y, sample_weight=1 + y).quality_["after"] > 0.75


@pytest.mark.filterwarnings("ignore::UserWarning")  # the search's own, about its scorer
def test_an_estimators_own_failure_says_where_it_came_from():
    search = GridSearchCV(
        make_pipeline(LINEAR), {"logisticregression__C": [1]}, error_score="raise"
    )
    X, y = table(n=500)
    with pytest.raises(ValueError, match="sample_weight") as caught:
        finish(search).fit(X, y, sample_weight=1 + y)
    assert caught.value.__notes__[0].startswith("This came from estimator (GridSearchCV). It was")


def selecting(columns):
    return make_pipeline(make_column_transformer((StandardScaler(), columns)), LogisticRegression())


def fit_aware(estimator, X, role="estimator"):
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    fair = FairScoreTransformer(**models | {role: estimator}, sensitive_columns="sex")
    return fair.set_params(group_aware=True, random_state=0).fit(X, Y)


@pytest.mark.parametrize("role", ["estimator", "group_estimator"])
@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (selecting([1]), FIRST),
        (selecting(slice(1, 2)), FIRST),
        (selecting([False, True, False]), FIRST),
        (selecting([-2]), LAST),
        (selecting([0, 2]), LAST),
        (GridSearchCV(selecting([1]), {}), FIRST),
        (HistGradientBoostingClassifier(categorical_features=[2]), FIRST),
    ],
)
def test_positions_that_would_move_are_refused(estimator, X, role):
    with pytest.raises(
        ValueError, match=f"^{role} selects .* by position.*without 'sex'.*last in X"
    ):
        fit_aware(estimator, X, role)


@pytest.mark.parametrize(
    ("columns", "X"),
    [([0], LAST), (["income"], FIRST), (slice(None), FIRST), (lambda t: ["income"], FIRST)],
)
def test_selections_that_stay_are_kept(columns, X):
    assert auc_of(fit_aware(selecting(columns), X).transform(X), Y) > 0.8


def test_an_estimator_that_names_the_attribute_is_told_why_it_is_absent():
    with pytest.raises(
        ValueError, match=r"by name, but it gets X without 'sex'.*sensitive_columns"
    ):
        fit_aware(selecting(["income", "sex"]), FIRST)
    own = make_pipeline(FunctionTransformer(lambda t: t[["sex"]]), LogisticRegression())
    with pytest.raises(KeyError, match="without the sensitive_columns"):
        fit_aware(own, FIRST)


def test_the_default_trees_learn_from_many_categories_and_take_new_ones_for_missing():
    rng = np.random.default_rng(0)
    place, effects = rng.integers(200, size=8000), rng.normal(0, 2, 200)
    X = pd.DataFrame({"place": [f"p{at}" for at in place], "group": rng.integers(2, size=8000)})
    y = 1 * (rng.logistic(size=8000) < effects[place])
    model = FairScoreTransformer(sensitive_columns="group", random_state=0).fit(X[:6000], y[:6000])
    best = roc_auc_score(y[6000:], effects[place[6000:]])
    assert roc_auc_score(y[6000:], model.transform(X[6000:])) > best - 0.03
    new, missing = model.transform(pd.DataFrame({"place": ["elsewhere", None]}))[:, 0]
    assert new == pytest.approx(missing, abs=1e-4)
