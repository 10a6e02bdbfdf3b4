"""The transformer is found inside what is known to pass on only its output."""

import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from helpers import parity_gap, people, piped, quick
from measured import brief
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ShuffleSplit,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fairorth import (
    certify,
    make_leakage_scorer,
)
from fairorth.metrics import demographic_parity_score


@pytest.mark.parametrize(
    "step",
    [
        RFECV(LogisticRegression(), cv=2),
        RidgeClassifierCV(store_cv_results=True),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=5, store_cv_results=True),
    ],
)
def test_only_a_search_is_taken_for_one(train, step):
    X, y = train[0][["income", "children"]], train[1]
    model = make_pipeline(StandardScaler(), step).fit(X, y)
    found = demographic_parity_score(model, X, y, sensitive_features=train[0]["sex"])
    assert -found == pytest.approx(parity_gap(model.predict(X), train[0]["sex"]))


def test_a_calibrated_ensemble_is_refused_with_a_fix_that_works(train, fresh):
    model = CalibratedClassifierCV(piped(brief(leakage_budget=1)), cv=2)
    with pytest.raises(ValueError, match=r"averages 2 copies.*ensemble=False"):
        certify(model.fit(*train), fresh[0])
    single = model.set_params(ensemble=False).fit(*train)
    assert certify(single, fresh[0]) == certify(
        single.calibrated_classifiers_[0].estimator, fresh[0]
    )


@pytest.mark.parametrize("columns", [[0, 1, 3], slice(0, 3), [True, True, False, True, False]])
def test_positions_count_in_the_fitted_order_of_a_frame(train, fresh, columns):
    model, X = ColumnTransformer([("fair", brief(), columns)]).fit(*train), fresh[0]
    assert certify(model, X[X.columns[::-1]]) == certify(model, X)


@pytest.mark.parametrize(
    "union",
    [
        ColumnTransformer(
            [("fair", quick(max_epochs=1), ["income", "sex", "job", "children"])],
            remainder="passthrough",
        ),
        make_union(quick(max_epochs=1), FunctionTransformer(lambda X: X[["height"]])),
    ],
)
def test_features_that_bypass_the_code_void_the_certificate_and_count_as_leakage(union, train):
    model, X = (
        make_pipeline(union, LogisticRegression(max_iter=1000)).fit(*train),
        people(600, 1)[0],
    )
    with pytest.raises(ValueError, match="bypass the transformer"):
        certify(model, X)
    assert make_leakage_scorer(probes="linear")(model, X) < -0.7


@pytest.mark.parametrize(
    "hide",
    [lambda step: step, make_pipeline, lambda step: OneVsRestClassifier(make_pipeline(step))],
)
def test_a_later_step_that_reads_the_group_voids_the_certificate(fitted, train, fresh, hide):
    last = ThresholdOptimizer(estimator=LogisticRegression())
    last.fit(fitted.transform(train[0]), train[1], sensitive_features=train[0]["sex"])
    with pytest.raises(ValueError, match="can bypass the transformer"):
        certify(make_pipeline(fitted, hide(last)), fresh[0])


def test_an_unknown_wrapper_is_refused_and_all_its_input_is_probed(pipeline, train, fresh):
    X, sex = fresh[0][:600], fresh[0]["sex"][:600]
    thresholds = ThresholdOptimizer(estimator=pipeline, prefit=True)
    thresholds.fit(*train, sensitive_features=train[0]["sex"])
    for wrapper in (thresholds, OneVsRestClassifier(FrozenEstimator(pipeline)).fit(*train)):
        with pytest.raises(ValueError, match="unknown wrappers are not looked into"):
            certify(wrapper, X)
        assert make_leakage_scorer(probes="linear")(wrapper, X, sensitive_features=sex) < -0.95


def test_a_search_without_a_refit_is_refused(train):
    search = GridSearchCV(DummyClassifier(), {}, cv=2, refit=False).fit(*train)
    with pytest.raises(ValueError, match="kept no fitted model"):
        certify(search, train[0])


def test_the_transformer_is_found_at_any_depth(train, fresh):
    expected = certify(quick(max_epochs=1).fit(*train), fresh[0])
    columns = ColumnTransformer([("fair", quick(max_epochs=1), list(train[0]))])
    nested = make_pipeline(FunctionTransformer(), make_pipeline(columns), LogisticRegression())
    search = GridSearchCV(
        nested, {"logisticregression__C": [1]}, cv=ShuffleSplit(1, random_state=0)
    ).fit(*train)
    calibrated = CalibratedClassifierCV(FrozenEstimator(search)).fit(*train)
    cut = FixedThresholdClassifier(FrozenEstimator(search), threshold=0.3).fit(*train)
    assert [certify(model, fresh[0]) for model in (search, calibrated, cut)] == [expected] * 3


def test_rows_may_come_in_any_container(fitted, fresh):
    X = fresh[0][:500]
    for rows in (X.to_dict("list"), X.to_records(index=False)):
        assert certify(fitted, rows) == certify(fitted, X)
