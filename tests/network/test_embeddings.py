"""Wide, dense rows, such as the embeddings of texts or images."""

import numpy as np
import pytest
from helpers import total_variation
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from fairorth import FairnessWarning, OrthogonalFairTransformer, certify

N = 1500
RNG = np.random.default_rng(0)
GROUP, TRAITS = RNG.random(N + 4000) < 0.4, RNG.normal(size=(N + 4000, 10))
X = np.column_stack([TRAITS, 1.5 * GROUP]) @ RNG.normal(size=(11, 128))
X += 4 * RNG.normal(size=X.shape)
Y = (2 * TRAITS[:, :5] + RNG.gumbel(size=(len(X), 5))).argmax(axis=1)


def fit(y=None, **params):
    model = OrthogonalFairTransformer(random_state=0, **params)
    return model.fit(X[:N], None if y is None else y[:N], sensitive_features=GROUP[:N])


def accuracy(Z, **params):
    return LogisticRegression(max_iter=500, **params).fit(Z[:N], Y[:N]).score(Z[N:], Y[N:])


def probe(Z):
    neighbours = KNeighborsClassifier(50).fit(Z[N:-2000], GROUP[N:-2000])
    return roc_auc_score(GROUP[-2000:], neighbours.predict_proba(Z[-2000:])[:, 1])


def test_the_default_is_as_accurate_as_a_tuned_linear_model():
    """The group says nothing of y here, so fairness should cost nothing."""
    best, Z = max(accuracy(X, C=C) for C in (1e-4, 1e-3, 1e-2)), fit(Y).transform(X)
    assert accuracy(Z) > best - 0.02
    assert total_variation(Z[N:], GROUP[N:]) < 0.12  # sampling alone leaves 0.08 over 11 cells
    assert accuracy(fit(Y, alpha=1e-3).transform(X)) < best - 0.02


def test_a_wide_code_holds_what_principal_components_do_and_says_what_it_leaks():
    with pytest.warns(FairnessWarning, match="12 components is finer.*at most 8"):
        model = fit(output="mean", n_components=12)
    Z, plain = model.transform(X), PCA(12, random_state=0).fit(X[:N]).transform(X)

    def explained(code):
        return LinearRegression().fit(code[:N], TRAITS[:N]).score(code[N:], TRAITS[N:])

    assert explained(Z) > explained(plain) - 0.03
    assert probe(plain) > 0.8
    assert probe(Z) < 0.5 + model.leakage_


def test_the_default_width_of_a_shared_code_can_be_certified():
    model = fit(output="sample", noise="fresh")
    assert model.n_components_ == 5
    assert certify(model, X[N:], sensitive_features=GROUP[N:]).bound < 0.25
    assert accuracy(model.transform(X)) > 0.25  # guessing gives 0.2
