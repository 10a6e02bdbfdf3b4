"""Each output against the strongest post-processors, also on rare groups and skewed targets."""

import time
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp, spearmanr
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from examples.benchmarks import postprocessing as post
from examples.common.runner import Experiment
from examples.common.tables import GROUP, Split, final_split
from fairorth import FairScoreTransformer, OrthogonalFairTransformer, certify
from fairorth.datasets import fetch_acs

ATTRIBUTES = {
    "adult": [GROUP],
    "acs_race": ["RAC1P"],
    "acs_three": ["SEX", "RAC1P", "senior"],
    "acs_income": ["SEX"],
}
LARGE = 200  # test rows, from which a group's gaps count
NETWORK = OrthogonalFairTransformer(intersections=False)
TREES = FairScoreTransformer(intersections=False)
METHODS = {
    "boosted trees, unfair": post.BoostedTrees(),
    "cells": NETWORK,
    "score": clone(NETWORK).set_params(output="score"),
    "`FairScoreTransformer`": TREES,
    "sampled code": clone(NETWORK).set_params(output="sample", noise="fresh"),
    "OxonFair": post.BlindOxonFair(),
    "cells †": clone(NETWORK).set_params(group_aware=True),
    "score †": clone(NETWORK).set_params(output="score", group_aware=True),
    "`FairScoreTransformer` †": clone(TREES).set_params(group_aware=True),
    "EquiPy †": post.EquiPy(),
    "OxonFair †": post.OxonFair(),
    "error-parity †": post.ErrorParity(),
}


def applies(method, table):
    """OxonFair's search is exponential in the groups, and error-parity fails on a tiny one."""
    return table == "adult" or not method.startswith(("OxonFair", "error-parity"))


def split_of(task):
    """ACS is fitted on 2018 and judged on 2019. Its class is an income above $50,000."""
    if task.table == "adult":
        return final_split(task)
    parts = []
    for X, income in (fetch_acs(year, return_X_y=True) for year in (2018, 2019)):
        if task.table == "acs_three":
            X = X.assign(senior=X["AGEP"] >= 62).drop(columns="AGEP")
        y = income if task.table == "acs_income" else (income > 50_000).astype(int)
        parts += [X, y.to_numpy()]
    return Split(*parts)


def widest_gap(scores, attributes):
    gaps = []
    for _, column in attributes.items():
        least = min(LARGE, column.value_counts().iloc[1])
        parts = [p for _, p in pd.Series(scores).groupby(column.to_numpy()) if len(p) >= least]
        gaps += [ks_2samp(a, b, method="asymp").statistic for a, b in combinations(parts, 2)]
    return max(gaps)


def measure(method, task):
    (X, y, X_held, y_held), attributes = split_of(task), ATTRIBUTES[task.table]
    model = clone(METHODS[method]).set_params(sensitive_columns=attributes, random_state=task.seed)
    quantity, ours = y.dtype.kind == "f", hasattr(model, "transform")
    if ours:
        model = make_pipeline(model, LinearRegression() if quantity else LogisticRegression())
    start = time.process_time()
    model.fit(X, y)
    found = {"fit seconds": time.process_time() - start}
    if ours:
        scores = (model.predict if quantity else model.decision_function)(X_held).round(12)
        decisions = scores > 0
        found["certified"] = certify(model, X_held).by_attribute["bound"].max()
    else:
        scores, decisions = model.outcomes(X_held)
    if not quantity:
        found["accuracy"] = np.mean(decisions == y_held)
        found["parity gap"] = widest_gap(decisions.astype(int), X_held[attributes])
    if scores is not None:
        found["AUC"] = spearmanr(y_held, scores)[0] if quantity else roc_auc_score(y_held, scores)
        found["any cut-off"] = widest_gap(scores, X_held[attributes])
        shuffles = (np.random.default_rng(seed).permutation(scores) for seed in range(5))
        found["by chance"] = np.mean([widest_gap(one, X_held[attributes]) for one in shuffles])
    return found


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(ATTRIBUTES, 3))
    jobs = [(m, task) for task in experiment.tasks for m in METHODS if applies(m, task.table)]
    runs = pd.DataFrame(
        {"table": task.table, "method": method, "seed": task.seed} | found
        for (method, task), found in zip(jobs, experiment.run(measure, jobs), strict=True)
    )
    figures = ["accuracy", "parity gap", "AUC", "any cut-off", "by chance", "certified"]
    runs = runs.reindex(columns=["table", "method", "seed", *figures, "fit seconds"])
    experiment.report("peers", runs, by=["table", "method"])
