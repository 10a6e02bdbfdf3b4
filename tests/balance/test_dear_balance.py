"""Gaps that are dear to close, or that no order of the rows can close."""

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, fair, people, widest_gap
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairorth import FairnessWarning, FairScoreTransformer


def linear(**params):
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    return FairScoreTransformer(sensitive_columns="group", random_state=0, **models | params)


def with_a_small_group(n, seed):
    """One in forty is far behind, and only a weak proxy shows who."""
    rng = np.random.default_rng(seed)
    group = rng.random(n) < 0.025
    merit = rng.normal(size=n) - group
    X = pd.DataFrame({"group": group, "merit": merit, "proxy": rng.normal(size=n) + 1.2 * group})
    return X, 1 * (rng.random(n) < expit(2 * merit))


def test_a_small_group_is_balanced_to_within_its_sampling_noise():
    (X, y), (new, new_y) = with_a_small_group(20_000, 0), with_a_small_group(200_000, 1)
    scores = linear().fit(X, y).transform(new)
    assert widest_gap(scores, new["group"]) < 1.63 / np.sqrt(X["group"].sum())
    assert auc_of(scores, new_y) > 0.75


def with_unequal_errors(n, seed):
    """The outcome of one group can be predicted far better than that of the other."""
    rng = np.random.default_rng(seed)
    group, y = rng.random((2, n)) < 0.5
    sign = np.where(group, 3.0, 1.2) * (y - 0.5) + rng.normal(size=n)
    return pd.DataFrame({"group": group, "sign": sign, "other": rng.normal(size=n)}), 1 * y


def test_a_score_draws_lots_where_no_order_gives_equal_odds():
    (X, y), (new, new_y) = with_unequal_errors(8000, 0), with_unequal_errors(40_000, 1)
    with pytest.warns(FairnessWarning, match="only by lot"):
        model = linear(constraint="equalized_odds", group_aware=True).fit(X, y)
    scores = model.transform(new)[:, 0]
    for outcome in (0, 1):
        own = new_y == outcome
        assert widest_gap(scores[own], new["group"][own]) < 0.06  # 1.95 √(2 / 2000)
    assert auc_of(scores, new_y) > 0.78  # the harder group allows 0.80
    np.testing.assert_allclose(model.transform(new[:5])[:, 0], scores[:5], atol=1e-6)


def test_equal_opportunity_balances_the_true_positive_rate_of_every_class():
    (X, _), (new, _) = people(8000), people(40_000, seed=1)

    def grades(rows):
        noisy = rows["income"] + np.random.default_rng(0).normal(0, 8, len(rows))
        return np.array(["c", "b", "a"])[np.digitize(noisy, [50, 62])]

    def gaps_and_accuracy(model):
        predicted = LogisticRegression().fit(model.fit_transform(X, grades(X)), grades(X))
        right = pd.Series(predicted.predict(model.transform(new)) == grades(new))
        return right.groupby([new["sex"], grades(new)]).mean().unstack().diff().abs(), right.mean()

    gaps, accuracy = gaps_and_accuracy(fair(constraint="equal_opportunity"))
    assert gaps.max(axis=None) < 0.07  # 3 standard errors in the rarest class of women
    assert accuracy > 0.55
    assert gaps_and_accuracy(fair(leakage_budget=1.0))[0].max(axis=None) > 0.15
