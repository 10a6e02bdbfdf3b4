"""Post-processors of other packages, each over the same out-of-fold boosted trees."""

import contextlib
import io

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold

TOLERANCE = 0.005  # the gap that a peer which takes one is asked for


class BoostedTrees(BaseEstimator):
    """No fairness beyond dropping the attributes. Peers adjust its out-of-fold scores."""

    def __init__(self, sensitive_columns=None, random_state=None):
        self.sensitive_columns = sensitive_columns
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
        kind = HistGradientBoostingRegressor if self.quantity_ else HistGradientBoostingClassifier
        folds = list(KFold(3, shuffle=True, random_state=self.random_state).split(X))
        settings = {"l2_regularization": 1.0, "random_state": self.random_state}
        fitted = [kind(**settings).fit(self.blind(X).iloc[rows], y[rows]) for rows, _ in folds]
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


class OxonFair(BoostedTrees):
    """A threshold for each group, found by search."""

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
        self.model_.fit(metrics.accuracy, metrics.demographic_parity, TOLERANCE)

    def guess(self, X, fitting=False):
        return np.empty((len(X), 0))

    def outcomes(self, X):
        scores = self.scores(X)
        data = {"data": np.c_[1 - scores, scores, self.guess(X)], "target": None}
        groups = self.groups(X).iloc[:, 0].to_numpy(dtype=object)
        return None, np.asarray(self.model_.predict(data | {"groups": groups}))


class BlindOxonFair(OxonFair):
    """The same on groups that boosted trees infer."""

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
            constraint="demographic_parity",
            tolerance=TOLERANCE,
            seed=self.random_state,
        )
        self.model_.fit(X=scores, y=y, group=codes)

    def outcomes(self, X):
        codes = self.labels_.get_indexer(self.groups(X).iloc[:, 0])
        return None, self.model_(self.scores(X), group=codes)
