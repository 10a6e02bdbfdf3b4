import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from helpers import people, piped, quick, total_variation
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from fairorth import FairnessWarning, certify, make_leakage_scorer
from fairorth._data.fingerprints import scramble, sketch_rows


def test_certificates_of_a_fitted_model_cover_its_true_leakage(fitted):
    X, _ = people(100_000, seed=5)
    truth = total_variation(fitted.transform(X), X["sex"])
    bounds = [certify(fitted, people(1000, seed)[0]).bound for seed in range(10, 50)]
    assert np.mean(np.array(bounds) >= truth) >= 0.95


def test_the_bound_is_the_documented_formula(fitted, fresh):
    X = fresh[0]
    margin = np.sqrt((1 / X["sex"].value_counts()).sum() * np.log(1 / (0.98 * 0.01)) / 2)
    expected = total_variation(fitted.transform(X), X["sex"]) + margin
    assert certify(fitted, X, confidence=0.99).bound == np.ceil(1000 * expected) / 1000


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


@pytest.fixture(scope="module")
def by_job(train):
    return quick(sensitive_columns="job").fit(*train)


def test_a_group_absent_from_the_rows_is_not_certified(by_job, fresh):
    with pytest.warns(FairnessWarning, match="lack groups that fit saw: 'nurse'"):
        certificate = certify(by_job, fresh[0].query("job != 'nurse'"))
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


def test_training_rows_are_refused_in_any_form(fitted, train, fresh):
    X = train[0]
    mixed = pd.concat([fresh[0][:1000], X[:100]])
    for rows in (X, X.sample(200, random_state=0), X.astype(str), mixed):
        with pytest.raises(ValueError, match="rows that the transformer was fitted on"):
            certify(fitted, rows)


@pytest.mark.parametrize("n_patterns", [20, 1000, 30_000, 10**7])
def test_the_sketch_tolerates_natural_repeats(n_patterns):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        seen, unseen = scramble((n_patterns * rng.random((2, 20_000)) ** 3).astype(int))
        sketch = sketch_rows(seen)
        assert not sketch.recognises(unseen)
        assert not sketch.recognises(unseen[:300])
        assert sketch.recognises(seen[::-1])
        assert sketch.recognises(seen[:5000]) or n_patterns <= 1000


def test_unfit_models_are_refused(train, fresh):
    with pytest.raises(NotFittedError):
        certify(piped(quick()), fresh[0])
    with pytest.raises(ValueError, match="output='mean' is continuous"):
        certify(quick(max_epochs=1, output="mean").fit(*train), fresh[0])
    with pytest.warns(FairnessWarning):
        groupless = quick(max_epochs=1, sensitive_columns=None).fit(*train)
    with pytest.raises(ValueError, match="needs a fit with groups"):
        certify(groupless, fresh[0], sensitive_features=fresh[0]["sex"])
    with pytest.raises(ValueError, match="LogisticRegression has none"):
        certify(LogisticRegression().fit(train[0][["income"]], train[1]), fresh[0][["income"]])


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


def test_steps_that_read_the_group_void_the_certificate(pipeline, train, fresh):
    sex = train[0]["sex"]
    wrapper = ThresholdOptimizer(estimator=pipeline, prefit=True).fit(
        *train, sensitive_features=sex
    )
    later = make_pipeline(quick(max_epochs=1), ThresholdOptimizer(estimator=LogisticRegression()))
    for model in (wrapper, later.fit(*train, thresholdoptimizer__sensitive_features=sex)):
        with pytest.raises(ValueError, match="'ThresholdOptimizer' can bypass"):
            certify(model, fresh[0])


def test_the_originals_of_oversampled_rows_are_refused():
    X, y = people(400)
    rows = np.random.default_rng(0).integers(400, size=3000)
    model = quick().fit(X.iloc[rows], y[rows])
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, X)
    assert certify(model, people(2000, seed=1)[0]).bound < 0.3


def test_the_transformer_is_found_at_any_depth(train, fresh):
    expected = certify(quick(max_epochs=1).fit(*train), fresh[0])
    columns = ColumnTransformer([("fair", quick(max_epochs=1), list(train[0]))])
    nested = make_pipeline(FunctionTransformer(), make_pipeline(columns), LogisticRegression())
    search = GridSearchCV(
        nested, {"logisticregression__C": [1]}, cv=ShuffleSplit(1, random_state=0)
    ).fit(*train)
    calibrated = CalibratedClassifierCV(FrozenEstimator(search)).fit(*train)
    assert certify(search, fresh[0]) == certify(calibrated, fresh[0]) == expected


def test_an_absent_group_is_named_even_if_the_attribute_was_renamed(by_job, fresh):
    X = fresh[0].query("job != 'nurse'")
    with pytest.warns(FairnessWarning, match="Nothing is proved about 'nurse'"):
        certify(by_job, X, sensitive_features=X["job"].rename("Occupation"))
