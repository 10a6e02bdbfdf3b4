"""scikit-learn's checks: all once per class, and those that concern an output for each."""

from functools import partial

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks

from fairorth import FairScoreTransformer, OrthogonalFairTransformer
from fairorth._model import cross_fitting, ensemble
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer

# The checks use tiny random tables, about which the transformer rightly warns.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def groups_for(X):
    n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
    return np.random.default_rng(0).permutation(np.arange(n_rows) % 2)


class SuppliesGroups:
    """Supplies the groups that the checks do not pass."""

    def fit(self, X, y, *, sensitive_features=None, sample_weight=None, **others):
        return super().fit(
            X, y, sensitive_features=groups_for(X), sample_weight=sample_weight, **others
        )


class WithGroups(SuppliesGroups, OrthogonalFairTransformer):
    def partial_fit(self, X, y, *, sensitive_features=None):
        return super().partial_fit(X, y, sensitive_features=groups_for(X))


class AdversarialWithGroups(SuppliesGroups, AdversarialTransformer):
    pass


class VariationalWithGroups(SuppliesGroups, VariationalFairTransformer):
    pass


class ScoreWithGroups(SuppliesGroups, FairScoreTransformer):
    pass


def expected_failures(estimator):
    reason = "Weights are sampling weights: a weight of 2 is not the evidence of two rows."
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


ESTIMATORS = [
    WithGroups(max_epochs=1, n_cells=2),
    # A user's model for the target, and the default trees for the group.
    ScoreWithGroups(DecisionTreeRegressor(random_state=0)),
    AdversarialWithGroups(max_epochs=1),
    VariationalWithGroups(max_epochs=1),
]


@pytest.fixture(autouse=True)
def small_ensembles(monkeypatch):
    """The checks are about the interface, which three members and one tree show as well."""
    monkeypatch.setattr(cross_fitting, "n_folds", lambda sample: 3)
    for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"):
        monkeypatch.setattr(ensemble, name, partial(getattr(ensemble, name), max_iter=1))


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_feature_name_and_output_check(check):
    estimator = ESTIMATORS[0]
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        OrthogonalFairTransformer(max_epochs=1),
        WithGroups(max_epochs=1, output="sample"),
        WithGroups(max_epochs=1, output="score"),
    ],
    ids=["without groups", "sample", "score"],
)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimators_pickle",
        "check_fit2d_1feature",
        "check_fit2d_1sample",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_transformer_general",
        "check_transformer_get_feature_names_out",
    ],
)
def test_check_that_depends_on_the_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
