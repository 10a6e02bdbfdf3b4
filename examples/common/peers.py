"""Other packages' methods, adapted to raw tables with a "group" column."""

import numpy as np
from fairlearn.preprocessing import PrototypeRepresentationLearner
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from examples.common.tables import GROUP


def without_group():
    """Return the usual encoding of every column but the group."""
    return make_column_transformer(
        ("drop", [GROUP]),
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


class LFR(TransformerMixin, BaseEstimator):
    """fairlearn's version of Zemel et al.

    Its gradients are numerical and slow, so it learns 5 prototypes from up to 12 principal
    components of at most 1,000 rows.
    """

    def __init__(self, fairness_weight=1.0, max_iter=25, random_state=None):
        self.fairness_weight = fairness_weight
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X, y):
        width = min(12, without_group().fit_transform(X).shape[1])
        self.reduce_ = make_pipeline(without_group(), PCA(width, random_state=self.random_state))
        reduced = self.reduce_.fit_transform(X)
        rows = np.random.default_rng(self.random_state).permutation(len(X))[:1000]
        self.learner_ = PrototypeRepresentationLearner(
            5, reconstruct_weight=0.01, **self.get_params()
        )
        self.learner_.fit(reduced[rows], y[rows], sensitive_features=X[GROUP].to_numpy()[rows])
        return self

    def transform(self, X):
        return self.learner_.transform(self.reduce_.transform(X))
