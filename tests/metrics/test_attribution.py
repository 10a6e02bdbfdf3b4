"""The measures judge the caller's groups, whatever stands before the transformer."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import parity_gap, people, piped, quick, total_variation
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import RandomUnderSampler
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_selection import RFECV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from fairorth import FairnessWarning, certify, leakage_score
from fairorth.metrics import demographic_parity_score


def brief(**params):
    """How well the network learns is not the point here."""
    return quick(max_epochs=1, **params)


def with_gaps(n, seed):
    """Poorer nurses often do not give their job."""
    X, y = people(n, seed)
    hidden = (X["job"] == "nurse") & (X["income"] < 50) & (X.index % 4 > 0)
    return X.assign(job=X["job"].mask(hidden)).drop(columns="sex"), y


def on_job(*steps, frame=False):
    first = make_column_transformer((make_pipeline(*steps), ["job"]), remainder="passthrough")
    return first.set_output(transform="pandas") if frame else first


def filler():
    return SimpleImputer(strategy="most_frequent")


def merged(X):
    return X.assign(job=X["job"].fillna("clerk").replace("driver", "clerk"))


@pytest.mark.parametrize(
    ("first", "columns"),
    [
        (filler().set_output(transform="pandas"), "job"),
        (filler(), 2),
        (on_job(filler(), OrdinalEncoder()), 0),
        (on_job(filler(), OrdinalEncoder(), frame=True), "pipeline__job"),
        (on_job(filler(), OneHotEncoder(drop="first", sparse_output=False)), [0, 1]),
        (FunctionTransformer(merged), "job"),
        (FunctionTransformer(lambda X: merged(X).rename(columns={"job": "trade"})), "trade"),
        (FunctionTransformer(lambda X: merged(X).to_numpy()), 2),
    ],
)
def test_the_groups_are_those_that_the_caller_gave(first, columns):
    model = make_pipeline(first, brief(sensitive_columns=columns, leakage_budget=1))
    model.fit(*with_gaps(800, 0))
    X = with_gaps(3000, 1)[0]
    with pytest.warns(FairnessWarning, match=f"missing in {X['job'].isna().sum()} of"):
        certificate, score = certify(model, X), leakage_score(model, X)
    known = X.dropna()
    assert set(certificate.by_pair[["group_a", "group_b"]].stack()) == {"clerk", "driver", "nurse"}
    distance = total_variation(model.transform(known), known["job"])
    assert certificate.by_pair["observed"].max() == pytest.approx(distance)
    assert distance > 0.1  # a constant code would agree with any groups
    assert score == pytest.approx(
        leakage_score(model, known, sensitive_features=known["job"]), abs=0.05
    )


def with_students(X):
    return X.assign(job=X["job"].mask(X["children"] == 0, "student"))


@pytest.mark.filterwarnings("ignore:The group all but follows from .children")
def test_a_group_that_a_step_makes_of_two_columns_is_judged(train):
    last = brief(sensitive_columns="job", leakage_budget=1)
    model, X = (
        make_pipeline(FunctionTransformer(with_students), last).fit(*train),
        people(2000, 1)[0],
    )
    with pytest.warns(FairnessWarning, match="makes 'job' from more than the column 'job' of X"):
        certificate = certify(model, X)
    assert certificate == certify(last, with_students(X))
    assert len(certificate.by_pair) == 6


def test_a_name_does_not_outweigh_the_values(train, fresh):
    swap = FunctionTransformer(lambda X: X.assign(job=X["sex"], sex=X["job"]))
    model = make_pipeline(swap, brief()).fit(*train)
    assert set(certify(model, fresh[0]).by_pair["group_a"]) == {"clerk", "driver"}


@pytest.mark.parametrize("encoder", ["passthrough", OneHotEncoder(sparse_output=False)])
def test_missing_values_that_a_step_makes_a_group_stay_one(encoder):
    first = on_job(SimpleImputer(strategy="constant", fill_value="other"), encoder)
    columns = 0 if encoder == "passthrough" else [0, 1, 2, 3]
    model = make_pipeline(first, brief(sensitive_columns=columns, leakage_budget=1))
    model.fit(*with_gaps(2500, 0))
    X = with_gaps(3000, 1)[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*comes from an earlier step")
        certificate = certify(model, X)
    distance = total_variation(model.transform(X), X["job"].fillna("other"))
    assert certificate.by_pair["observed"].max() == pytest.approx(distance)
    assert distance > 0.1  # a constant code would agree with any groups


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


@pytest.mark.parametrize("mixed", [{"joint": 0.08}, {"joint": 0.33, "other": 0.08}])
def test_a_finer_code_is_noticed_beside_mixed_groups(mixed):
    (X, y), rng = people(1500), np.random.default_rng(0)
    X["code"] = np.where(X["sex"] == "female", rng.choice([2, 21, 23], 1500), 5)
    drawn = rng.choice([*mixed, ""], 1500, p=[*mixed.values(), 1 - sum(mixed.values())])
    X["sex"] = X["sex"].mask(drawn != "", drawn)
    with pytest.warns(FairnessWarning, match="follows from 'code'[.]"):
        brief(output="mean").fit(X.drop(columns="height"), y)


def test_a_recoded_group_that_the_rows_lack_is_not_certified(train):
    model = make_pipeline(on_job(OrdinalEncoder()), brief(sensitive_columns=0)).fit(*train)
    with pytest.warns(FairnessWarning, match=r"lack groups that fit saw: '2 \(as fitted\)'"):
        assert certify(model, people(2000, 1)[0].query("job != 'nurse'")).bound == 1


@pytest.mark.parametrize("named", [True, False])
def test_a_quantity_keeps_its_bins_without_the_filled_rows(named):
    X, y = people(4000, 1)
    X = X[["income", "height"]].assign(height=X["height"].mask(X["income"] < 45))
    X = X if named else X.to_numpy()
    steps = SimpleImputer(), StandardScaler(), FunctionTransformer(lambda Z: Z[:, ::-1])
    model = make_pipeline(
        *steps, brief(sensitive_columns=0, sensitive_bins=[0.1], leakage_budget=1)
    )
    model.fit(X[:1000], y[:1000])
    with pytest.warns(FairnessWarning, match="missing in"):
        certificate = certify(model, X[1000:])
    known = X[1000:][~np.isnan(np.asarray(X)[1000:, 1])]
    assert certificate == certify(model, known)
    assert certificate.by_pair["group_b"].tolist() == ["≥ 0.1"]


def test_an_attribute_that_cannot_be_traced_warns_only_if_it_may_have_been_filled():
    mix = FunctionTransformer(lambda X: X.assign(kind=(X["job"] == "clerk") ^ (X["children"] > 1)))
    model = make_pipeline(mix, brief(sensitive_columns="kind")).fit(*with_gaps(800, 0))
    X = with_gaps(2000, 1)[0]
    with pytest.warns(FairnessWarning, match="'kind' comes from an earlier step"):
        certify(model, X)
    assert certify(model, X.dropna()).n_rows == len(X.dropna())


def test_a_sampler_is_named_only_in_front_of_the_transformer(train, fresh):
    sampler = RandomUnderSampler(random_state=0)
    before = with_samplers(sampler, brief(), LogisticRegression()).fit(*train)
    for measure in (certify, leakage_score):
        with pytest.warns(FairnessWarning, match="'RandomUnderSampler' resamples the rows before"):
            measure(before, fresh[0])
    after = with_samplers(brief(), sampler, LogisticRegression()).fit(*train)
    assert certify(after, fresh[0]) == certify(after[0], fresh[0])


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


def test_whole_numbers_name_groups_as_such(fitted, fresh):
    X = fresh[0]
    certificate = certify(fitted, X, sensitive_features=pd.Series(X.index % 2, dtype=float))
    assert "The worst pair is 0 and 1." in str(certificate)
