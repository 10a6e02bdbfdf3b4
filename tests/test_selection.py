import pickle

import numpy as np
import pytest
from helpers import people, piped, quick
from sklearn.model_selection import GridSearchCV

from fairorth import FairnessWarning, best_within, leakage_score

pytestmark = pytest.mark.usefixtures("two_probes")


def results(accuracy, leakage, spread=0.0):
    return {
        "mean_test_accuracy": np.array(accuracy),
        "mean_test_leakage": -np.array(leakage),
        "std_test_leakage": np.full(len(accuracy), spread),
    }


def test_a_search_refits_the_most_accurate_candidate_inside_the_budget():
    search = GridSearchCV(
        piped(quick()),
        {"fair__leakage_budget": [0.0, 0.1, 1.0]},
        scoring={"auc": "roc_auc", "leak": leakage_score},
        refit=pickle.loads(pickle.dumps(best_within(0.18))),
        cv=2,
    )
    assert search.fit(*people(6000)).best_params_ == {"fair__leakage_budget": 0.1}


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
