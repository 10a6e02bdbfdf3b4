"""z_T under the best discriminator on Adult: λ and γ, no target, and several targets."""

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
    *({"output": "mean", "lambda_e": weight} for weight in (0.1, 1, 10)),
    *(SAMPLE | {"lambda_e": weight} for weight in (0.1, 1, 10)),
    SAMPLE | {"lambda_e": 1, "gamma_e": 10},
    SAMPLE | {"lambda_e": 1, "lambda_od": 0.1},
    SAMPLE | {"lambda_e": 1, "lambda_od": 0.1, "gamma_od": 5},
]
THREE = ["income", "long hours", "degree"]
SOURCES = ["hours_per_week", "education", "education_num"]
# Each code's parameters, its targets, and the columns that it does not get.
CODES = {
    "no target, sampled": (SAMPLE, [], ["hours_per_week", "fnlwgt"]),
    "cells for three targets": ({}, THREE, SOURCES),
    **{f"cells for {name}": ({}, [name], SOURCES) for name in THREE},
}


def fair(task, **params):
    return OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=task.seed, **params)


def steer(task, params):
    X, y, X_held, y_held = final_split(task)
    model = make_pipeline(fair(task, **params), LogisticRegression()).fit(X, y)
    found = {"accuracy": model.score(X_held, y_held), "leakage": -leakage_score(model, X_held)}
    return found | ({"certified": certify(model, X_held).bound} if "noise" in params else {})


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
    for name in targets or answers:
        trees = HistGradientBoostingClassifier(random_state=task.seed).fit(Z, answers[name])
        found[name] = roc_auc_score(truth[name], trees.predict_proba(Z_held)[:, 1])
    return found | {"certified": certify(model, X_held).bound}


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 3})
    jobs = experiment.sweep(WEIGHTS, weak=3, strong=5)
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
