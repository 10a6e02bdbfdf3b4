"""Post-processors of other packages, each over the same out-of-fold boosted trees."""

import contextlib
import io
from unittest import mock

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold

TOLERANCE = 0.005  # the gap that a peer which takes one is asked for
# Steps for each of OxonFair's thresholds. Blind, it has a third one, for unclear people.
FINE_GRID, FINE_BLIND_GRID = 200, 100
_BY_RATE = {"equal_opportunity": "true_positive_rate_parity"}  # error-parity's and fairlearn's name


def default_trees(y, seed):
    """Return boosted trees with the settings that FairScoreTransformer gives its own for y."""
    kind = HistGradientBoostingRegressor if y.dtype.kind == "f" else HistGradientBoostingClassifier
    leaves = int(np.clip(np.sqrt(len(y)) / 5, 4, 31))
    return kind(
        max_leaf_nodes=leaves, l2_regularization=1.0, early_stopping=True, random_state=seed
    )


class BoostedTrees(BaseEstimator):
    """No fairness beyond dropping the attributes. Peers adjust its out-of-fold scores."""

    def __init__(self, sensitive_columns=None, constraint="demographic_parity", random_state=None):
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.random_state = random_state

    def fit(self, X, y):
        self.quantity_ = y.dtype.kind == "f"
        self.trees_, scores = self.cross_fit(X, y)
        with contextlib.redirect_stdout(io.StringIO()):
            self.adjust(X, y, scores if self.quantity_ else scores[:, 1])
        return self

    def adjust(self, X, y, scores):
        pass

    def outcomes(self, X):
        """Return the scores, if the method has any, and the decisions."""
        scores = self.scores(X)
        return scores, scores > 0.5

    def scores(self, X):
        scores = np.mean([self.ask(trees, X) for trees in self.trees_], axis=0)
        return scores if self.quantity_ else scores[:, 1]

    def groups(self, X):
        return X[self.sensitive_columns].astype(str)

    def cross_fit(self, X, y):
        folds = list(KFold(3, shuffle=True, random_state=self.random_state).split(X))
        fitted = [
            default_trees(y[rows], self.random_state).fit(self.blind(X).iloc[rows], y[rows])
            for rows, _ in folds
        ]
        held = [
            self.ask(trees, X.iloc[rows]) for trees, (_, rows) in zip(fitted, folds, strict=True)
        ]
        return fitted, np.concatenate(held)[np.concatenate([rows for _, rows in folds]).argsort()]

    def ask(self, trees, X):
        return (trees.predict if self.quantity_ else trees.predict_proba)(self.blind(X))

    def blind(self, X):
        X = X.drop(columns=self.sensitive_columns)
        return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


class EquiPy(BoostedTrees):
    """Wasserstein barycentres of each group's scores, one attribute after another."""

    def adjust(self, X, y, scores):
        from equipy.fairness import FairWasserstein

        self.steps_ = {}
        for name, column in self.groups(X).items():
            self.steps_[name] = step = FairWasserstein(seed=self.random_state)
            step.fit(scores, column.to_frame())
            scores = step.transform(scores, column.to_frame())

    def scores(self, X):
        scores, groups = super().scores(X), self.groups(X)
        for name, step in self.steps_.items():
            scores = step.transform(scores, groups[[name]])
        return scores


@contextlib.contextmanager
def oxonfair_grid(steps):
    """Have OxonFair search this many steps. Version 0.3 ignores its `grid_width`, and takes 30."""
    from oxonfair.learners import efficient_compute

    search = efficient_compute.grid_search

    def finer(*args, **settings):
        return search(*args, **settings | {"steps": steps})

    with mock.patch.object(efficient_compute, "grid_search", side_effect=finer) as patched:
        yield
    patched.assert_called_once()


class OxonFair(BoostedTrees):
    """A threshold for each group, found by search."""

    steps = FINE_GRID

    def adjust(self, X, y, scores):
        import oxonfair

        guesses = self.guess(X, fitting=True)
        data = {"data": np.c_[1 - scores, scores, guesses], "target": y}
        inferred = guesses.size > 0 and (lambda rows: rows[:, 2:])
        self.model_ = oxonfair.FairPredictor(
            lambda rows: rows[:, :2].copy(),
            data | {"groups": self.groups(X).iloc[:, 0].to_numpy(dtype=object)},
            inferred_groups=inferred,
        )
        metrics = oxonfair.group_metrics
        gap = {
            "demographic_parity": metrics.demographic_parity,
            "equalized_odds": metrics.equalized_odds_max,
            "equal_opportunity": metrics.equal_opportunity,
        }[self.constraint]
        with oxonfair_grid(self.steps):
            self.model_.fit(metrics.accuracy, gap, TOLERANCE)

    def guess(self, X, fitting=False):
        return np.empty((len(X), 0))

    def outcomes(self, X):
        scores = self.scores(X)
        data = {"data": np.c_[1 - scores, scores, self.guess(X)], "target": None}
        groups = self.groups(X).iloc[:, 0].to_numpy(dtype=object)
        return None, np.asarray(self.model_.predict(data | {"groups": groups}))


class BlindOxonFair(OxonFair):
    """The same on groups that boosted trees infer."""

    steps = FINE_BLIND_GRID

    def guess(self, X, fitting=False):
        if not fitting:
            return np.mean([self.ask(trees, X) for trees in self.group_trees_], axis=0)
        codes = pd.factorize(self.groups(X).iloc[:, 0], sort=True)[0]
        self.group_trees_, guesses = self.cross_fit(X, codes)
        return guesses


class ErrorParity(BoostedTrees):
    """Randomised thresholds for each group, from a linear programme."""

    def adjust(self, X, y, scores):
        from error_parity import RelaxedThresholdOptimizer

        codes, self.labels_ = pd.factorize(self.groups(X).iloc[:, 0])
        self.model_ = RelaxedThresholdOptimizer(
            predictor=lambda scores: scores,
            constraint=_BY_RATE.get(self.constraint, self.constraint),
            tolerance=TOLERANCE,
            seed=self.random_state,
        )
        self.model_.fit(X=scores, y=y, group=codes)

    def outcomes(self, X):
        codes = self.labels_.get_indexer(self.groups(X).iloc[:, 0])
        return None, self.model_(self.scores(X), group=codes)


class Given(BaseEstimator):
    """A fitted model whose input is already its chances."""

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return X

    def __sklearn_is_fitted__(self):
        return True


class Thresholds(BoostedTrees):
    """fairlearn's randomised thresholds for each group. They take no gap for equalized odds."""

    def adjust(self, X, y, scores):
        self.model_ = ThresholdOptimizer(
            estimator=Given(),
            prefit=True,
            constraints=_BY_RATE.get(self.constraint, self.constraint),
            tol=None if self.constraint == "equalized_odds" else TOLERANCE,
        )
        self.model_.fit(np.c_[1 - scores, scores], y, sensitive_features=self.groups(X))

    def outcomes(self, X):
        scores = self.scores(X)
        return None, self.model_.predict(
            np.c_[1 - scores, scores],
            sensitive_features=self.groups(X),
            random_state=self.random_state,
        )
