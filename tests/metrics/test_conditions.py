"""Whatever would void a certificate is refused, or named as an assumption."""

import numpy as np
import pandas as pd
import pytest
from helpers import people, piped, quick
from measured import by_job, lender, numeric, own_score, unfair, visits
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from fairorth import FairnessWarning, certify
from fairorth._data.fingerprints import scramble, sketch_rows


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
    with pytest.raises(ValueError, match="none in this LogisticRegression"):
        certify(LogisticRegression().fit(train[0][["income"]], train[1]), fresh[0][["income"]])


def test_the_originals_of_oversampled_rows_are_refused():
    X, y = people(400)
    rows = np.random.default_rng(0).integers(400, size=3000)
    model = quick().fit(X.iloc[rows], y[rows])
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, X)
    assert certify(model, people(2000, seed=1)[0]).bound < 0.3


def test_an_absent_group_is_named_even_if_the_attribute_was_renamed(fresh):
    X = fresh[0].query("job != 'nurse'")
    with pytest.warns(FairnessWarning, match="Nothing is proved about 'nurse'"):
        certify(by_job(), X, sensitive_features=X["job"].rename("Occupation"))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"output": "sample"}, "noise='row'"),
        ({"output": "mean"}, "output='mean'"),
        ({"output": "sample", "noise": "fresh", "variational": False}, "variational=False"),
    ],
)
def test_a_code_without_fresh_noise_is_refused_with_the_fix(train, fresh, params, cause):
    with pytest.raises(ValueError, match=rf'{cause}.*noise="fresh" and variational=True'):
        certify(quick(max_epochs=1, **params).fit(*train), fresh[0])


def after(*steps):
    return lambda frozen: make_pipeline(frozen, *steps)


@pytest.mark.parametrize(
    ("build", "doubted"),
    [
        (after(StandardScaler(), FunctionTransformer(np.tanh), LogisticRegression()), None),
        (after(HistGradientBoostingClassifier(monotonic_cst=[1], max_iter=3)), None),
        (after(CalibratedClassifierCV(LinearSVC(), method="isotonic", ensemble=False)), None),
        (lambda frozen: FixedThresholdClassifier(piped(frozen), threshold=0.3), None),
        (after(HistGradientBoostingClassifier(max_iter=3)), "HistGradientBoostingClassifier"),
        (after(FunctionTransformer(np.abs), LogisticRegression()), "FunctionTransformer"),
        (after(make_pipeline(PolynomialFeatures(), LogisticRegression())), "Pipeline"),
        (after(CalibratedClassifierCV(GaussianNB(), ensemble=False)), "CalibratedClassifierCV"),
    ],
)
def test_only_monotone_steps_may_follow_a_score(train, fresh, build, doubted):
    scorer = lender("score")["fair"]
    model, X = build(FrozenEstimator(scorer)).fit(*train), fresh[0][:1000]
    if doubted:
        with pytest.raises(ValueError, match=f"'{doubted}' could not be shown to be monotone"):
            certify(model, X)
    else:
        assert certify(model, X) == certify(scorer, X)
        steps = np.diff(model.predict(X)[scorer.transform(X)[:, 0].argsort()].astype(float))
        assert (steps >= 0).all()


def wavy(score):
    return score + 2 * np.sin(score)


def constrained_lightgbm(**options):
    lightgbm = pytest.importorskip("lightgbm")
    options |= {"n_estimators": 3, "n_jobs": 1, "verbose": -1}
    return lightgbm.LGBMRegressor(monotone_constraints=[1], **options)


def inverted_by(function):
    inner = FunctionTransformer(inverse_func=function, check_inverse=False)
    return TransformedTargetRegressor(transformer=make_pipeline(inner), check_inverse=False)


@pytest.mark.parametrize(
    "last",
    [
        lambda: HistGradientBoostingRegressor("absolute_error", monotonic_cst=[1], max_iter=3),
        lambda: HistGradientBoostingRegressor(
            "quantile", quantile=0.3, monotonic_cst=[1], max_iter=3
        ),
        lambda: constrained_lightgbm(linear_tree=True),
        lambda: constrained_lightgbm(path_smooth=10),
        lambda: inverted_by(wavy),
        # Of a kind that is believed, so only the trial can tell: it moves one end to the middle.
        lambda: make_pipeline(
            KBinsDiscretizer(encode="ordinal", strategy="uniform"),
            SimpleImputer(missing_values=0),
            LinearRegression(),
        ),
    ],
)
def test_steps_that_only_look_monotone_are_refused(train, fresh, last):
    scorer = lender("score")["fair"]
    model = make_pipeline(FrozenEstimator(scorer), last()).fit(train[0], train[0]["income"])
    with pytest.raises(ValueError, match="could not be shown to be monotone"):
        certify(model, fresh[0][:1000])


def test_a_frozen_part_is_named_as_an_assumption():
    X, y = numeric(600, 0)
    guess = FrozenEstimator(LogisticRegression().fit(X[["income", "height"]], X["sex"]))
    fair = own_score(group_estimator=guess).fit(*numeric(600, 2))
    assert "the frozen LogisticRegression never learned from these rows" in str(certify(fair, X))
    # A frozen fair transformer recognises its own rows, so nothing is taken on trust.
    whole = piped(FrozenEstimator(own_score().fit(X, y))).fit(X, y)
    assert certify(whole, numeric(600, 1)[0]).assumptions == []


def test_heavy_persons_that_only_fit_saw_widen_the_bound():
    (X, y), new = people(1500), people(1000, 1)[0]
    weighted = quick(max_epochs=1).fit(X, y, sample_weight=np.where(X.index < 2, 30.0, 1))
    plain, wary = (
        certify(model, new, sample_weight=np.ones(1000)) for model in (unfair(), weighted)
    )
    assert wary.by_pair["margin"][0] > 2 * plain.by_pair["margin"][0]
    assert "nobody in the population weighs more than 1.0 times" in str(plain)
    assert certify(weighted, new).by_pair["margin"][0] == pytest.approx(plain.by_pair["margin"][0])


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
