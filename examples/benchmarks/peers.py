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
    "adult_odds": [GROUP],
    "adult_opportunity": [GROUP],
    "acs_race": ["RAC1P"],
    "acs_three": ["SEX", "RAC1P", "senior"],
    "acs_income": ["SEX"],
}
MIXED = ["acs_race_mixed", "acs_three_mixed"]  # random halves of both years, so without any drift
ATTRIBUTES |= {name: ATTRIBUTES[name.removesuffix("_mixed")] for name in MIXED}
CONSTRAINTS = {"adult_odds": "equalized_odds", "adult_opportunity": "equal_opportunity"}
CLASSES = {"equalized_odds": [0, 1], "equal_opportunity": [1]}  # within which each compares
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
    "`ThresholdOptimizer` †": post.Thresholds(),
}


def applies(method, table):
    """Thresholds need groups of some size, and few of them; EquiPy knows only parity."""
    if table in MIXED:
        return method.startswith(("cells", "`FairScore", "EquiPy"))
    if table in CONSTRAINTS:
        return not method.startswith(("EquiPy", "sampled", "score"))
    return table == "adult" or not method.startswith(("OxonFair", "error-parity", "`Threshold"))


def split_of(task):
    """ACS is fitted on 2018 and judged on 2019. Its class is an income above $50,000."""
    if task.table.startswith("adult"):
        return final_split(task._replace(table="adult"))
    parts = []
    for X, income in (fetch_acs(year, return_X_y=True) for year in (2018, 2019)):
        if task.table.startswith("acs_three"):
            X = X.assign(senior=X["AGEP"] >= 62).drop(columns="AGEP")
        y = income if task.table == "acs_income" else (income > 50_000).astype(int)
        parts += [X, y.to_numpy()]
    return mixed(Split(*parts), task.seed) if task.table in MIXED else Split(*parts)


def mixed(split, seed):
    X, y = pd.concat([split.X, split.X_held], ignore_index=True), np.r_[split.y, split.y_held]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    return Split(X.iloc[first], y[first], X.iloc[second], y[second])


def widest_gap(scores, attributes):
    gaps = []
    for _, column in attributes.items():
        least = min(LARGE, column.value_counts().iloc[1])
        parts = [p for _, p in pd.Series(scores).groupby(column.to_numpy()) if len(p) >= least]
        gaps += [ks_2samp(a, b, method="asymp").statistic for a, b in combinations(parts, 2)]
    return max(gaps)


def measure(method, task):
    (X, y, X_held, y_held), attributes = split_of(task), ATTRIBUTES[task.table]
    constraint = CONSTRAINTS.get(task.table, "demographic_parity")
    model = clone(METHODS[method]).set_params(
        sensitive_columns=attributes, constraint=constraint, random_state=task.seed
    )
    compared = [y_held == label for label in CLASSES.get(constraint, [])] or [slice(None)]

    def gap(values):
        return max(widest_gap(values[rows], X_held[attributes][rows]) for rows in compared)

    quantity, ours = y.dtype.kind == "f", hasattr(model, "transform")
    if ours:
        model = make_pipeline(model, LinearRegression() if quantity else LogisticRegression())
    start = time.process_time()
    model.fit(X, y)
    found = {"fit seconds": time.process_time() - start}
    if ours:
        scores = (model.predict if quantity else model.decision_function)(X_held).round(12)
        decisions = scores > 0
        found["certified"] = certify(model, X_held, y_held).by_attribute["bound"].max()
    else:
        scores, decisions = model.outcomes(X_held)
    if not quantity:
        found["accuracy"] = np.mean(decisions == y_held)
        found["gap"] = gap(decisions.astype(int))
    if scores is not None:
        found["AUC"] = spearmanr(y_held, scores)[0] if quantity else roc_auc_score(y_held, scores)
        found["any cut-off"] = gap(scores)
        shuffles = (np.random.default_rng(seed).permutation(scores) for seed in range(5))
        found["by chance"] = np.mean([gap(shuffled) for shuffled in shuffles])
    return found


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(ATTRIBUTES, 3) | dict.fromkeys(MIXED, 6))
    jobs = [(m, task) for task in experiment.tasks for m in METHODS if applies(m, task.table)]
    found = {}
    for peers in (True, False):
        own = [job for job in jobs if isinstance(METHODS[job[0]], post.BoostedTrees) == peers]
        found |= zip(own, experiment.run(measure, own, peers=peers), strict=True)
    runs = pd.DataFrame(
        {"table": task.table, "method": method, "seed": task.seed} | found[method, task]
        for method, task in jobs
    )
    figures = ["accuracy", "gap", "AUC", "any cut-off", "by chance", "certified"]
    runs = runs.reindex(columns=["table", "method", "seed", *figures, "fit seconds"])
    experiment.report("peers", runs, by=["table", "method"])
