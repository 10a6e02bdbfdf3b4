import pickle

import numpy as np
import pytest
from helpers import people, piped, quick
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from fairorth import FairnessWarning, best_within, certify, leakage_score

pytestmark = pytest.mark.usefixtures("two_probes")


def results(accuracy, leakage, spread=0.0):
    return {
        "mean_test_accuracy": np.array(accuracy),
        "mean_test_leakage": -np.array(leakage),
        "std_test_leakage": np.full(len(accuracy), spread),
    }


def test_a_search_ends_in_the_best_model_inside_the_budget_and_it_can_be_certified(fresh):
    search = GridSearchCV(
        piped(quick(output="sample", noise="fresh", max_epochs=4)),
        {"fair__lambda_e": [0.0, 1.0, 10.0]},
        scoring={"auc": "roc_auc", "leak": leakage_score},
        refit=pickle.loads(pickle.dumps(best_within(0.2))),
        cv=ShuffleSplit(1, test_size=0.5, random_state=0),
    )
    search, (X, y) = pickle.loads(pickle.dumps(search.fit(*people(4000, seed=2)))), fresh
    assert search.best_params_ == {"fair__lambda_e": 1.0}
    assert search.score(X, y) > 0.8  # 0.89 without any fairness
    assert certify(search, X).bound < 0.25  # the budget and sampling noise; 0.4 without fairness


def constant(value):
    return lambda estimator, X, y: value


@pytest.mark.parametrize(
    ("scoring", "score_key", "expected"),
    [
        ({"accuracy": constant(0.7), "auc": constant(0.9), "leak": constant(0)}, None, 0.7),
        ({"accuracy": constant(0.7), "auc": constant(0.9), "leak": constant(0)}, "auc", 0.9),
        ({"leak": constant(0), "recall": constant(0.6)}, None, 0.6),
        (constant({"leak": 0, "recall": 0.6}), None, 0.6),
    ],
)
def test_a_search_scores_by_what_it_maximised(train, scoring, score_key, expected):
    rule = best_within(0.1, score_key=score_key)
    search = GridSearchCV(DummyClassifier(), {}, scoring=scoring, refit=rule, cv=2)
    assert clone(search).fit(*train).score(*train) == expected
    assert rule == best_within(0.1, score_key=score_key) != best_within(0.2, score_key=score_key)


@pytest.mark.parametrize(
    ("cv_results", "message"),
    [
        (results([0.8, 0.9], [0.07, 0.2]), "within 0.05; the lowest is 0.070"),
        (results([0.8, 0.9], [np.nan, np.nan]), 'NaN.*error_score="raise"'),
        (results([0.8, 0.9], [-0.3, -0.01]), "never above 0"),
        ({"mean_test_score": [0.8]}, "scoring=.*leakage_score"),
    ],
)
def test_no_valid_choice_raises(cv_results, message):
    with pytest.raises(ValueError, match=message):
        best_within(0.05)(cv_results)


def test_failed_candidates_are_skipped_with_a_warning():
    with pytest.warns(FairnessWarning, match="NaN scores were skipped: 0, 1"):
        assert best_within(0.05)(results([np.nan, 0.9, 0.8], [0.0, np.nan, 0.05])) == 2


def test_noisy_folds_warn():
    assert best_within(0.05)(results([0.8], [0.01], spread=0.01)) == 0
    with pytest.warns(FairnessWarning, match="too small to tell a budget of 0.05 from noise"):
        best_within(0.05)(results([0.8], [0.01], spread=0.04))
