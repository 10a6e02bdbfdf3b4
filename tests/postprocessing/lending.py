"""The rows and models that the tests of a proven decision share."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairorth import (
    FairDecisionClassifier,
    FairScoreTransformer,
)
from fairorth._data.sample import Given, read_rows, read_sample
from fairorth._postprocessing.proof import Trial
from fairorth._postprocessing.requirement import Requirement


def applicants(n, seed=0, shifts=(0, -1), shares=None):
    """Return people of the groups a, b, ..., whose merit is shifted and whose place tells of it."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(shifts), n, p=shares)
    X = pd.DataFrame(
        {f"place_{g}": 2 * (codes == g) + rng.normal(size=n) for g in range(len(shifts))}
    )
    X["merit"], X["group"] = (
        rng.normal(size=n) + np.take(shifts, codes),
        np.take(list("abcd"), codes),
    )
    return X, (rng.random(n) < expit(2 * X["merit"].to_numpy())).astype(int)


def linear(**params):
    params = {"sensitive_columns": "group", "group_estimator": LogisticRegression()} | params
    return FairScoreTransformer(LogisticRegression(), **params)


def decide(transformer=None, **params):
    params = {"selection_rate": 0.3, "pos_label": 1, "random_state": 0} | params
    return FairDecisionClassifier(transformer or linear(), **params)


def rates(selected, groups, weights=None):
    weights = np.ones(len(groups)) if weights is None else weights
    sums = (
        pd.DataFrame({"hits": selected * weights, "all": weights}).groupby(np.asarray(groups)).sum()
    )
    return sums["hits"] / sums["all"]


def ratio(*arguments):
    return rates(*arguments).min() / rates(*arguments).max()


ROWS, NEW = applicants(16_000), applicants(40_000, seed=1)


def requirement_for(codes, named=None, confidence=0.8, y=None):
    """Return a requirement whose proof has all of these rows; with `y`, equal opportunity."""
    given = Given(np.zeros((len(codes), 1)), y, pd.Series(codes, name="group"))
    return Requirement(
        selection_rate=None,
        threshold=0.5,
        min_ratio=0.8,
        reference_group=named,
        min_share=0,
        confidence=confidence,
        proof_size=0.3,
        constraint="demographic_parity" if y is None else "equal_opportunity",
        favoured=1,
        outcome="y = 1",
        sample=read_sample(*read_rows(given)),
        held=np.arange(len(codes)),
    )


def trial_of(selected, requirement, ordered=True):
    return Trial(requirement, selected, np.full(len(selected), 0.5), ordered)


class NeverFitted(LogisticRegression):
    def fit(self, X, y):
        raise KeyboardInterrupt


def refusing_early(**params):
    return FairScoreTransformer(NeverFitted(), sensitive_columns="group", **params)
