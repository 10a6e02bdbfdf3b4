"""More income never hurts, if the model says so and `monotone_columns` names it."""

import warnings

import numpy as np
import pytest
from helpers import auc_of, people, widest_gap
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from fairorth import FairScoreTransformer

X, Y = people(3000)
NEW, NEW_Y = people(10_000, seed=1)
X, NEW = X.drop(columns="job"), NEW.drop(columns="job")
SOME = NEW[:500]


def scorer(n_trees=30, **params):
    model = LGBMClassifier(
        n_estimators=n_trees, num_leaves=4, monotone_constraints=[1, 0, 0], n_jobs=1, verbose=-1
    )
    defaults = {"sensitive_columns": "sex", "monotone_columns": "income", "random_state": 0}
    return FairScoreTransformer(model, **defaults | params)


VARIANTS = {
    "trees": {},
    "own group model": {"group_estimator": LogisticRegression()},
    "many ties": {"n_trees": 3},
    "aware": {"group_aware": True, "n_trees": 3},
    "odds": {"constraint": "equalized_odds"},
}


@pytest.fixture(scope="module")
def fitted():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The score gave up resolution")  # three trees do tie
        return {name: scorer(**params).fit(X, Y) for name, params in VARIANTS.items()}


def change(model, rise):
    return model.transform(SOME.assign(income=SOME["income"] + rise)) - model.transform(SOME)


@pytest.mark.filterwarnings("ignore:Far more values are missing or unseen")  # after a large rise
@settings(max_examples=30, deadline=None, derandomize=True)
@given(variant=st.sampled_from([*VARIANTS]), rise=st.floats(0.01, 50))
def test_more_income_never_lowers_the_score(fitted, variant, rise):
    assert change(fitted[variant], rise).min() >= -1e-12


def test_without_the_argument_it_can():
    assert change(scorer(monotone_columns=None).fit(X, Y), 1.0).min() < -0.01


@pytest.mark.parametrize("variant", ["trees", "own group model", "aware"])
def test_the_score_stays_fair_and_useful(fitted, variant):
    scores = fitted[variant].transform(NEW)
    assert widest_gap(scores, NEW["sex"]) < 0.08  # 1.95 standard errors of both samples
    assert auc_of(scores, NEW_Y) > 0.78


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_columns": "sex"}, "names 'sex'"),
        ({"monotone_columns": "children", "control_columns": "children"}, "names 'children'"),
        ({"monotone_columns": "incme"}, "monotone_columns"),
        ({"output": "balanced"}, 'needs output="score"'),
    ],
)
def test_what_cannot_be_kept_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        scorer(**params).fit(X, Y)


def test_a_frozen_group_model_that_reads_the_column_is_refused():
    frozen = FrozenEstimator(LogisticRegression().fit(NEW[["income", "height"]], NEW["sex"]))
    with pytest.raises(ValueError, match="group_estimator reads 'income'"):
        scorer(group_estimator=frozen).fit(X, np.asarray(Y))
