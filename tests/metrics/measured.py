"""Tables and fitted models that several of these test files share."""

from functools import cache

import numpy as np
from helpers import people, piped, quick, total_variation
from sklearn.linear_model import LogisticRegression

from fairorth import (
    FairScoreTransformer,
)


def brief(**params):
    """How well the network learns is not the point here."""
    return quick(max_epochs=1, **params)


def numeric(n, seed):
    X, y = people(n, seed)
    return X[["sex"]].assign(income=X["income"] / 10, height=X["height"] / 10 - 17), y


def own_score(**options):
    linear = LogisticRegression(), LogisticRegression()
    options = {
        "group_estimator": linear[1],
        "sensitive_columns": "sex",
        "random_state": 0,
    } | options
    return FairScoreTransformer(linear[0], **options)


def survey(n, seed):
    """Sample rich men five times less often, which hides the gap in income."""
    X, y = people(n, seed)
    rare = ((X["income"] > 56) & (X["sex"] == "male")).to_numpy()
    kept = ~rare | (np.random.default_rng([seed, 1]).random(n) < 0.2)
    return X[kept], y[kept], np.where(rare, 5.0, 1.0)[kept]


def visits(n, seed):
    X, y = people(n, seed)
    rng = np.random.default_rng([seed, 1])
    ids = np.repeat(np.arange(n), rng.geometric(0.15, n))
    X = X.iloc[ids].reset_index(drop=True)
    return X.assign(height=X["height"] + rng.normal(0, 0.01, len(X))), y[ids], ids + n * seed


@cache
def population():
    return people(50_000, seed=5)[0]


@cache
def lender(output, leakage_budget=0.1):
    return piped(quick(output=output, leakage_budget=leakage_budget)).fit(*people(1500))


def unfair():
    return lender("balanced", 1.0)


@cache
def true_leakage():
    """That of `unfair`."""
    return total_variation(unfair()["fair"].transform(population()), population()["sex"])


@cache
def by_job():
    return quick(sensitive_columns="job").fit(*people(1500))
