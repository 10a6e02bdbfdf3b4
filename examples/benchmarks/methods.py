"""Every method of the field benchmark, as a list of candidates to tune over."""

import torch
from concept_erasure import LeaceEraser
from fairlearn.adversarial import AdversarialFairnessClassifier
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from numpy import c_
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier

from examples.common.peers import without_group
from examples.common.rivals import RIVALS
from examples.common.tables import GROUP
from fairorth import OrthogonalFairTransformer


class Peer(BaseEstimator):
    """Encodes the table in the usual way, and hands numbers and a 0/1 group to `learn`."""

    def __init__(self, strength=None, random_state=None):
        self.strength = strength
        self.random_state = random_state

    def fit(self, X, y):
        self.encoder_, self.first_ = without_group().fit(X), X[GROUP].min()
        self.model_ = self.learn(*self.read(X), y)
        return self

    def read(self, X):
        return self.encoder_.transform(X), (X[GROUP] == self.first_).to_numpy().astype(int)

    def trees(self):
        return HistGradientBoostingClassifier(early_stopping=True, random_state=self.random_state)


class DropColumn(TransformerMixin, Peer):
    """Only leaves the attribute out."""

    def learn(self, X, group, y):
        return None

    def transform(self, X):
        return self.read(X)[0]


class Decorrelate(TransformerMixin, Peer):
    """fairlearn's CorrelationRemover."""

    def learn(self, X, group, y):
        return CorrelationRemover(sensitive_feature_ids=[0]).fit(c_[group, X])

    def transform(self, X):
        X, group = self.read(X)
        return self.model_.transform(c_[group, X])


class Leace(TransformerMixin, Peer):
    """Linear concept erasure (Belrose et al. 2023)."""

    def learn(self, X, group, y):
        return LeaceEraser.fit(torch.from_numpy(X), torch.from_numpy(group).double())

    def transform(self, X):
        return self.model_(torch.from_numpy(self.read(X)[0])).numpy()


class Trees(Peer):
    """Boosted trees with no fairness at all."""

    def learn(self, X, group, y):
        return self.trees().fit(X, y)

    def predict(self, X):
        return self.model_.predict(self.read(X)[0])


class AdversarialClassifier(Trees):
    """fairlearn's AdversarialFairnessClassifier; `strength` is its alpha."""

    def learn(self, X, group, y):
        model = AdversarialFairnessClassifier(
            backend="torch",
            predictor_model=[64, "leaky_relu"],
            adversary_model=[8, "leaky_relu"],
            alpha=self.strength,
            epochs=max(10, 40_000 // len(y)),
            batch_size=128,
            shuffle=True,
            random_state=self.random_state,
        )
        return model.fit(X, y, sensitive_features=group)


class Reduction(Peer):
    """fairlearn's ExponentiatedGradient on boosted trees; `strength` is the gap it may keep."""

    def learn(self, X, group, y):
        constraint = DemographicParity(difference_bound=self.strength)
        return ExponentiatedGradient(self.trees(), constraint).fit(X, y, sensitive_features=group)

    def predict(self, X):
        return self.model_.predict(self.read(X)[0], random_state=self.random_state)


class Thresholds(Peer):
    """fairlearn's ThresholdOptimizer on boosted trees."""

    def learn(self, X, group, y):
        model = ThresholdOptimizer(estimator=self.trees(), predict_method="predict_proba")
        return model.fit(X, y, sensitive_features=group)

    def predict(self, X):
        X, group = self.read(X)
        return self.model_.predict(X, sensitive_features=group, random_state=self.random_state)


METHODS = {
    "fairorth": [OrthogonalFairTransformer(sensitive_columns=GROUP)],
    "fairorth, group-aware": [OrthogonalFairTransformer(sensitive_columns=GROUP, group_aware=True)],
    "Drop the column": [DropColumn()],
    "CorrelationRemover": [Decorrelate()],
    "LEACE": [Leace()],
    **RIVALS,
    "Boosted trees, column dropped": [Trees()],
    "AdversarialFairnessClassifier": [AdversarialClassifier(alpha) for alpha in (0.3, 1, 3, 10)],
    "ExponentiatedGradient": [Reduction(0.005)],
    "ThresholdOptimizer": [Thresholds()],
}
NEED_THE_ATTRIBUTE = {
    "fairorth, group-aware",
    "CorrelationRemover",
    "VAE",
    "VFAE",
    "ThresholdOptimizer",
}
