"""Rounding depends on a row's place in its batch. That must not leak through equal rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, quick, total_variation, widest_gap
from sklearn.linear_model import LogisticRegression

from fairorth import FairScoreTransformer

# With so few distinct rows, fit rightly warns that it can balance them only by merging.
pytestmark = pytest.mark.filterwarnings(
    "ignore::fairorth.CollapseWarning",
    "ignore:The score gave up",
    "ignore:Balancing did not converge",
    "ignore:.*only by lot",
)


class RoundsByPlace(LogisticRegression):
    """Errs by about a step of float32 in a batch's last rows, as many a matrix product does."""

    def predict_proba(self, X):
        chances = super().predict_proba(X)
        last = chances[-8:]
        last += np.outer(np.linspace(-6e-8, 6e-8, len(last)), [-1, 1])
        return chances


def few_distinct_rows(seed, n_answers):
    """Return 19 columns that follow from a few yes-or-no answers, which all tell of sex."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=3001 + seed)
    answers = rng.random((len(sex), n_answers)) < 0.2 + 0.6 * sex[:, None]
    X = pd.DataFrame(answers @ rng.normal(size=(n_answers, 19)) + rng.normal(size=19))
    return X.add_prefix("c").assign(sex=sex), answers[:, 0] ^ (rng.random(len(sex)) < 0.2)


@pytest.mark.parametrize("group_aware", [False, True])
@pytest.mark.parametrize("output", ["balanced", "score"])
@pytest.mark.parametrize("scoring", ["network", "estimator"])
def test_equal_rows_are_served_as_they_were_balanced(scoring, output, group_aware):
    model = quick()
    if scoring == "estimator":
        linear = RoundsByPlace()
        model = FairScoreTransformer(linear, group_estimator=linear, sensitive_columns="sex")
    model.set_params(output=output, group_aware=group_aware, random_state=0)
    gap = widest_gap if output == "score" else total_variation
    for seed in range(6):
        X, y = few_distinct_rows(seed, n_answers=1 + seed % 2)
        Z = model.fit(X, y).transform(X)
        assert gap(Z, X["sex"]) < 0.09  # noise on 3,000 rows reaches 0.06; unbalanced, 0.6

    # An answer that says nothing of sex survives the merging.
    rng = np.random.default_rng(0)
    X["neutral"] = rng.integers(2, size=len(X))
    y = X["neutral"] ^ (rng.random(len(X)) < 0.1)
    Z = model.fit(X, y).transform(X)
    assert gap(Z, X["sex"]) < 0.09
    assert auc_of(Z, y) > 0.85  # the answer itself has 0.9
