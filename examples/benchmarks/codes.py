"""Codes of Adult: each output at each price, and one code for several tasks."""

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from examples.common.runner import Experiment
from examples.common.tables import GROUP, final_split
from fairorth import OrthogonalFairTransformer, certify, leakage_score

SAMPLE = {"output": "sample", "noise": "fresh"}
WEIGHTS = [
    {"output": output, "lambda_e": price} | (SAMPLE if output == "sample" else {})
    for output in ("balanced", "score", "mean", "sample")
    for price in (0.1, 1, 10, "auto")
]
THREE = ["income", "long hours", "degree"]
SOURCES = ["hours_per_week", "education", "education_num"]
# Each code's parameters, its targets, and the columns that it does not get.
CODES = {
    "no target, sampled": (SAMPLE, [], ["hours_per_week", "fnlwgt"]),
    "income and the rest, sampled": (SAMPLE | {"n_components": 8}, ["income"], SOURCES[:1]),
    "cells for three targets": ({}, THREE, SOURCES),
    **{f"cells for {name}": ({}, [name], SOURCES) for name in THREE},
}


def fair(task, **params):
    return OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=task.seed, **params)


def steer(task, params):
    X, y, X_held, y_held = final_split(task)
    model = make_pipeline(fair(task, **params), LogisticRegression()).fit(X, y)
    return {
        "accuracy": model.score(X_held, y_held),
        "AUC": roc_auc_score(y_held, model.decision_function(X_held)),
        "expected": model[0].leakage_,
        "leakage": -leakage_score(model, X_held),
        "certified": None if params["output"] == "mean" else certify(model, X_held).bound,
    }


def questions(X, y):
    answers = {
        "income": y,
        "long hours": X["hours_per_week"] > 40,
        "degree": X["education_num"] >= 13,
        "over 40": X["age"] > 40,
        "government": X["workclass"].str.endswith("gov"),
    }
    return pd.DataFrame(answers).astype(int)


def share(task, params, targets, hidden):
    """Return the AUC of boosted trees on the code, for each question."""
    X, y, X_held, y_held = final_split(task)
    answers, truth = questions(X, y), questions(X_held, y_held)
    X, X_held = X.drop(columns=hidden), X_held.drop(columns=hidden)
    model = fair(task, **params).fit(X, answers[targets] if targets else None)
    Z, Z_held, found = model.transform(X), model.transform(X_held), {}
    for name in answers if params else targets:
        trees = HistGradientBoostingClassifier(random_state=task.seed).fit(Z, answers[name])
        found[name] = roc_auc_score(truth[name], trees.predict_proba(Z_held)[:, 1])
    return found | {"certified": certify(model, X_held).bound}


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 3})
    jobs = experiment.sweep(WEIGHTS, weak=0, strong=-1)
    runs = pd.DataFrame(
        {"setting": ", ".join(f"{k}={v}" for k, v in params.items() if k != "noise")}
        | {"seed": task.seed, **found}
        for (task, params), found in zip(jobs, experiment.run(steer, jobs), strict=True)
    )
    experiment.report("codes", runs, by=["setting"])
    some = slice(2 if experiment.args.smoke else None)
    names = [(task, name) for name in list(CODES)[some] for task in experiment.tasks]
    results = experiment.run(share, [(task, *CODES[name]) for task, name in names])
    runs = pd.DataFrame(
        {"code": name, "seed": task.seed} | found
        for (task, name), found in zip(names, results, strict=True)
    )
    experiment.report("shared_codes", runs, by=["code"])
