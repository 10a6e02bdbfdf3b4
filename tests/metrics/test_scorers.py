"""The scorers, alone and in searches."""

import pickle

import numpy as np
import pytest
from fairlearn import metrics as fl
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from helpers import parity_gap, people, piped, quick
from measured import survey, unfair, visits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from fairorth import (
    FairnessWarning,
    leakage_score,
    make_leakage_scorer,
    measure_leakage,
)
from fairorth.metrics import demographic_parity_score, equalized_odds_score, make_fairlearn_scorer


def test_custom_probes_and_metrics(train):
    model = quick(output="mean").fit(*train)
    X = people(1500, 1)[0]
    found = measure_leakage(model.transform(X), X["sex"], probes={"svm": LinearSVC()})
    assert list(found.by_probe) == ["svm"]
    for metric in ("leakage", "auc", "accuracy"):
        scorer = make_leakage_scorer(probes=[LinearSVC()], metric=metric)
        assert scorer(model, X) == -getattr(found, metric)
    with pytest.raises(ValueError, match=r"probes must be.*'forest'"):
        make_leakage_scorer(probes=["forest"])


def test_the_scorer_picks_the_fairer_candidate(train):
    grid = {"fair__leakage_budget": [1.0, 0.0]}
    search = GridSearchCV(piped(quick()), grid, scoring=leakage_score, cv=2, error_score="raise")
    assert search.fit(*train).best_params_ == {"fair__leakage_budget": 0.0}
    assert leakage_score(search, people(3000, 1)[0]) > -0.1


def test_scorers_in_a_dict_get_the_routed_attribute(train, routing):
    X, y = train
    scoring = {"leakage": leakage_score, "dp": demographic_parity_score, "eo": equalized_odds_score}
    # With routing on, scikit-learn 1.6.0 fails unless `params` is given.
    named = cross_validate(
        piped(quick()), X, y, cv=2, scoring=scoring, params={}, error_score="raise"
    )
    model, params = piped(quick(sensitive_columns=None)), {"sensitive_features": X["sex"]}
    routed = cross_validate(model, X.drop(columns="sex"), y, cv=2, scoring=scoring, params=params)
    for name in scoring:
        assert routed[f"test_{name}"].tolist() == named[f"test_{name}"].tolist()


@pytest.mark.parametrize(
    "scorer", [make_fairlearn_scorer(fl.equalized_odds_difference), demographic_parity_score]
)
def test_an_unreachable_attribute_gives_the_two_spellings_that_work(train, scorer):
    X, y = train[0].drop(columns="sex"), train[1]
    model = piped(quick(max_epochs=1, sensitive_columns=None))
    model.fit(X, y, fair__sensitive_features=train[0]["sex"])
    with pytest.raises(ValueError, match=r"^Set sensitive_columns=.*enable_metadata_routing=True"):
        scorer(model, X, y)


@pytest.mark.parametrize("last", [LogisticRegression(), LinearDiscriminantAnalysis()])
def test_a_model_without_the_transformer_is_scored_on_what_its_last_step_sees(train, last):
    X, y = train[0][["income", "height"]], train[1]
    model = make_pipeline(StandardScaler(), last).fit(X, y)
    scorer = make_leakage_scorer(probes="linear")
    assert scorer(model, X, sensitive_features=train[0]["sex"]) < -0.8


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [1, 2], [False, True]])
def test_group_metrics_agree_with_fairlearn_for_any_labels(train, labels):
    X, y, sex = train[0][["income"]], train[1], train[0]["sex"]
    predicted = LogisticRegression().fit(X, y).predict(X)
    named = np.array(labels)[y]
    model = LogisticRegression().fit(X, named)
    for scorer, metric in [
        (demographic_parity_score, demographic_parity_difference),
        (equalized_odds_score, equalized_odds_difference),
    ]:
        expected = metric(y, predicted, sensitive_features=sex)
        assert scorer(model, X, named, sensitive_features=sex) == pytest.approx(-expected)
        assert expected > 0.1


@pytest.mark.filterwarnings("ignore:Too small to")
def test_scorers_get_routed_weights_and_persons(routing):
    X, y, ids = visits(1000, 1)
    X, sex, weights = X[["income"]], X["sex"], 1.0 + y
    scoring = {"leak": make_leakage_scorer(probes="linear"), "parity": demographic_parity_score}
    scoring["fairlearn"] = make_fairlearn_scorer(fl.equal_opportunity_difference)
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


def test_of_several_classes_the_worst_counts(train):
    X, y = train[0][["income"]], train[0]["job"]
    model = LogisticRegression().fit(X, y)
    gaps = [parity_gap(model.predict(X) == job, train[0]["sex"]) for job in model.classes_]
    found = demographic_parity_score(model, X, y, sensitive_features=train[0]["sex"])
    assert -found == pytest.approx(max(gaps))


@pytest.mark.parametrize(
    ("metric", "options", "keywords"),
    [
        (fl.equal_opportunity_difference, {}, {}),
        (fl.demographic_parity_ratio, {"greater_is_better": True}, {"method": "to_overall"}),
        (fl.false_positive_rate_difference, {}, {}),
        (fl.log_loss_group_max, {"response_method": "predict_proba"}, {}),
    ],
)
def test_a_fairlearn_metric_gets_the_attribute_and_the_weights(metric, options, keywords):
    X, y = people(600, 1)
    weights = 1.0 + X["children"] % 2
    scorer = pickle.loads(pickle.dumps(make_fairlearn_scorer(metric, **options, **keywords)))
    made = unfair().predict_proba(X)[:, 1] if "response_method" in options else unfair().predict(X)
    expected = metric(y, made, sensitive_features=X["sex"], sample_weight=weights, **keywords)
    assert expected != pytest.approx(metric(y, made, sensitive_features=X["sex"], **keywords))
    sign = 1 if options.get("greater_is_better") else -1
    assert scorer(unfair(), X, y, sample_weight=weights) == pytest.approx(sign * expected)
    assert b"_scorers" not in pickle.dumps(scorer)


@pytest.mark.parametrize(
    ("labels", "pos_label"), [(["no", "yes"], None), ([1, 2], 2), (["poor", "good"], "good")]
)
def test_a_fairlearn_metric_gets_the_favourable_class_as_1(train, labels, pos_label):
    X, y, given = train[0][["income"]], train[1], {"sensitive_features": train[0]["sex"]}
    named, plain = np.array(labels)[y], LogisticRegression().fit(X, y)
    model = LogisticRegression().fit(X, named)
    for metric, method, made in [
        (fl.demographic_parity_ratio, "predict", plain.predict(X)),
        (fl.roc_auc_score_group_min, "predict_proba", plain.predict_proba(X)[:, 1]),
    ]:
        scorer = make_fairlearn_scorer(
            metric, greater_is_better=True, response_method=method, pos_label=pos_label
        )
        assert scorer(model, X, named, **given) == pytest.approx(metric(y, made, **given))
    if pos_label:
        with pytest.raises(ValueError, match="Name it with pos_label="):
            make_fairlearn_scorer(fl.demographic_parity_difference)(model, X, named, **given)


def test_a_fairlearn_metric_counts_the_worst_attribute_among_the_rows_that_have_it():
    X, y = people(1500, 1)
    both = X[["sex"]].assign(half=np.where(X.index % 2, "odd", "even"))
    both["half"] = both["half"].mask((X["income"] > 56) == (X["sex"] == "male"))
    scorer = make_fairlearn_scorer(fl.demographic_parity_difference)
    with pytest.warns(FairnessWarning) as caught:
        found, ours = (
            one(unfair(), X, y, sensitive_features=both)
            for one in (scorer, demographic_parity_score)
        )
    assert "The group is missing" in str(caught[0].message)
    known = both["half"].notna()
    made = unfair().predict(X)
    gaps = parity_gap(made, X["sex"]), parity_gap(made[known], both[known].sum(axis=1))
    assert found == pytest.approx(ours) == pytest.approx(-max(gaps))


def test_a_regressor_takes_only_fairlearns_metrics_for_numbers(train):
    X, y, given = train[0][["height"]], train[0]["income"], {"sensitive_features": train[0]["sex"]}
    model, metric = LinearRegression().fit(X, y), fl.mean_absolute_error_group_max
    expected = metric(y, model.predict(X), **given)
    assert make_fairlearn_scorer(metric)(model, X, y, **given) == pytest.approx(-expected)
    with pytest.raises(ValueError, match="blind to predicted numbers"):
        make_fairlearn_scorer(fl.demographic_parity_difference)(model, X, y, **given)
    with pytest.raises(ValueError, match="are for classes, but y is a quantity"):
        make_fairlearn_scorer(metric, pos_label=1)(model, X, y, **given)


def test_a_fairlearn_scorer_refuses_what_it_cannot_honour():
    X, y = people(600, 1)
    metric = fl.demographic_parity_ratio
    with pytest.raises(ValueError, match="cannot pool the strata of 'children'"):
        make_fairlearn_scorer(metric)(unfair(), X, y, control_features=X["children"])
    with pytest.raises(ValueError, match="make_derived_metric"):
        make_fairlearn_scorer(fl.selection_rate)
    with pytest.raises(ValueError, match="unexpected keyword argument 'agg'"):
        make_fairlearn_scorer(metric, agg="mean")
    with pytest.raises(ValueError, match="'sample_weight' differs from fold to fold"):
        make_fairlearn_scorer(metric, sample_weight=y)
    with pytest.raises(ValueError, match="greater_is_better must be"):
        make_fairlearn_scorer(metric, greater_is_better="yes")
    nobody = DummyClassifier(strategy="constant", constant=0).fit(X, y)
    with pytest.warns(FairnessWarning, match="is NaN on these rows"):
        assert np.isnan(make_fairlearn_scorer(metric)(nobody, X, y, sensitive_features=X["sex"]))


@pytest.fixture(scope="module")
def told():
    """A pipeline that got the attribute as a fit parameter, and rows without it."""
    X, y = people(1500)
    model = piped(quick(sensitive_columns=None, leakage_budget=1.0))
    return model.fit(X.drop(columns="sex"), y, fair__sensitive_features=X["sex"])


def test_a_search_without_the_attribute_ranks_by_the_own_leakage_and_says_so_once(told):
    X, y = people(1400)
    grid = {"fair__leakage_budget": [1.0, 0.0]}
    search = GridSearchCV(told, grid, scoring=leakage_score, cv=2, error_score="raise")
    for _ in range(2):  # as when a notebook's cell is run again
        with pytest.warns(FairnessWarning, match="got no attribute for its rows") as caught:
            search.fit(X.drop(columns="sex"), y, fair__sensitive_features=X["sex"])
        assert len(caught) == 1
    assert search.best_params_ == {"fair__leakage_budget": 0.0}
    with pytest.warns(FairnessWarning, match="got no attribute for its rows"):
        found = leakage_score(search, people(300, 1)[0].drop(columns="sex"))
    assert found == -search.best_estimator_["fair"].leakage_


def test_the_own_leakage_is_near_that_of_fresh_rows(told, fresh):
    X, sex = fresh[0].drop(columns="sex"), fresh[0]["sex"]
    with pytest.warns(FairnessWarning, match="got no attribute"):
        own = make_leakage_scorer(constraint="demographic_parity")(told, X)
    # Three standard errors of the difference, for 1,500 rows and 6,000.
    assert own == pytest.approx(leakage_score(told, X, sensitive_features=sex), abs=0.09)


@pytest.mark.parametrize(
    "asked", [{"metric": "auc"}, {"constraint": "equalized_odds"}, {"probes": ["linear"]}]
)
def test_the_own_leakage_stands_in_for_no_other_measure(told, fresh, asked):
    with pytest.raises(ValueError, match=f"the scorer asks for {next(iter(asked))}="):
        make_leakage_scorer(**asked)(told, fresh[0].drop(columns="sex"), fresh[1])


def test_the_own_leakage_stands_in_only_for_all_that_the_model_sees(told, train):
    X, sex = train[0].drop(columns="sex"), train[0]["sex"]
    union = make_union(told["fair"], FunctionTransformer(lambda X: X[["height"]]).fit(X))
    with pytest.raises(ValueError, match="'functiontransformer' can bypass"):
        leakage_score(union, X)
    with pytest.raises(ValueError, match="cannot follow the control_features"):
        leakage_score(told, X, control_features=X["job"])
    paper = quick(sensitive_columns=None, output="mean", discriminator="learned", max_epochs=1)
    with pytest.raises(ValueError, match=r"^Set sensitive_columns=.*this fit has none"):
        leakage_score(paper.fit(X, train[1], sensitive_features=sex), X)
