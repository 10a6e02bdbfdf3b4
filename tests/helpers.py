"""Synthetic data, plain oracles that share no code with the package, and small builders."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

from fairorth import OrthogonalFairTransformer
from fairorth._data.comparisons import GroupedRows
from fairorth._data.partition import Factor
from fairorth._data.verdict import Standard


def people(n, seed=0):
    """Return applicants whose income, job and height reveal their sex, and their outcomes."""
    rng = np.random.default_rng(seed)
    male = rng.random(n) < 0.6
    skill = rng.normal(size=n)
    jobs = np.array(["nurse", "clerk", "driver"])
    X = pd.DataFrame(
        {
            "income": (50 + 10 * skill + 10 * male).round(2),
            "sex": np.where(male, "male", "female"),
            "height": (165 + 14 * male + 5 * rng.normal(size=n)).round(2),
            "job": jobs[rng.integers(2, size=n) + male],
            "children": rng.integers(4, size=n),
        }
    )
    return X, (rng.random(n) < expit(2.5 * skill + 1.5 * male - 1)).astype(int)


def fair(**params):
    return OrthogonalFairTransformer(**{"sensitive_columns": "sex", "random_state": 0} | params)


def quick(**params):
    """Return a transformer that trains just enough to learn the synthetic data."""
    return fair(**{"max_epochs": 3, "batch_size": 128, "learning_rate_init": 0.03} | params)


def piped(transformer):
    return Pipeline([("fair", transformer), ("clf", LogisticRegression(max_iter=1000))])


def cells_of(Z):
    return np.unique(np.asarray(Z), axis=0, return_inverse=True)[1].ravel()


def total_variation(Z, groups):
    """Return the largest distance between two groups' distributions over the rows of Z."""
    shares = pd.crosstab(np.asarray(groups), cells_of(Z), normalize="index").to_numpy()
    return max(np.abs(a - b).sum() / 2 for a, b in combinations(shares, 2))


def auc_of(Z, y):
    """Return the AUC of a linear model on an output. A constant, which is fair, gets 0.5."""
    Z = np.reshape(Z, (len(Z), -1))
    return roc_auc_score(y, LogisticRegression().fit(Z, y).decision_function(Z))


def parity_gap(predictions, groups):
    rates = pd.Series(np.asarray(predictions)).groupby(np.asarray(groups)).mean()
    return rates.max() - rates.min()


def widest_gap(scores, groups):
    """Return the largest gap between two groups that any cut-off makes."""
    parts = [part for _, part in pd.Series(np.ravel(scores)).groupby(np.asarray(groups))]
    return max(ks_2samp(a, b, method="asymp").statistic for a, b in combinations(parts, 2))


def grouped(codes, weights=None, persons=None, controls=None, repeats=None):
    """Return rows in the groups 0, 1, ..., as the statistics take them."""
    rows, labels = np.arange(len(codes)), list(range(codes.max() + 1))
    repeats = np.ones(len(codes)) if repeats is None else np.asarray(repeats)
    return GroupedRows(
        factor=Factor(["group"], codes, labels),
        stratum=0,
        names=list(map(str, labels)),
        n_groups=len(labels),
        rows=rows,
        groups=codes,
        weights=1.0 * repeats if weights is None else weights,
        persons=rows if persons is None else persons,
        repeats=repeats,
        controls=controls,
    )


def standard(n_groups, named=None, risk=0.05, **changes):
    plain = {"min_ratio": 0.8, "risk_of_failing": risk, "excluded": np.zeros(n_groups, dtype=bool)}
    return Standard(risk=risk, named=named, **plain | changes)
