"""The default transformer on Adult under other constraints, attributes and table sizes."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from examples.common.runner import Experiment
from examples.common.tables import GROUP, final_split
from fairorth import OrthogonalFairTransformer, certify, leakage_score
from fairorth.metrics import demographic_parity_score, equalized_odds_score

CASES = {
    "`leakage_budget=0.05`": {"leakage_budget": 0.05},
    "`leakage_budget=0.075`": {"leakage_budget": 0.075},
    "the same, `group_aware=True`": {"leakage_budget": 0.075, "group_aware": True},
    "`leakage_budget=0.1`": {"leakage_budget": 0.1},
    "equalized odds": {"constraint": "equalized_odds"},
    "equal opportunity": {"constraint": "equal_opportunity"},
    "`n_cells=4`": {"n_cells": 4},
    "`n_cells=32`": {"n_cells": 32},
    "by race": {"sensitive_columns": "race"},
    "by sex and race": {"sensitive_columns": [GROUP, "race"]},
    "the same, `intersections=False`": {
        "sensitive_columns": [GROUP, "race"],
        "intersections": False,
    },
    "by age, cut at 40": {"sensitive_columns": "age", "sensitive_bins": [40]},
    "2,000 training rows": {"rows": 2000},
    "1,000 training rows": {"rows": 1000},
    "500 training rows": {"rows": 500},
}


def measure(task, case):
    X, y, X_held, y_held = final_split(task)
    params = {"sensitive_columns": GROUP, "random_state": task.seed} | case
    rows = np.random.default_rng(task.seed).permutation(len(y))[: params.pop("rows", None)]
    model = make_pipeline(OrthogonalFairTransformer(**params), LogisticRegression())
    model.fit(X.iloc[rows], y[rows])
    return {
        "accuracy": model.score(X_held, y_held),
        "AUC": roc_auc_score(y_held, model.decision_function(X_held)),
        "parity gap": abs(demographic_parity_score(model, X_held)),
        "odds gap": abs(equalized_odds_score(model, X_held, y_held)),
        "leakage": abs(leakage_score(model, X_held, y_held)),
        "certified": certify(model, X_held, y_held).by_attribute["bound"].max(),
    }


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 3})
    names = list(CASES)[:: 4 if experiment.args.smoke else 1]
    jobs = [(task, name) for name in names for task in experiment.tasks]
    results = experiment.run(measure, [(task, CASES[name]) for task, name in jobs])
    runs = pd.DataFrame(
        {"case": name, "seed": task.seed} | found
        for (task, name), found in zip(jobs, results, strict=True)
    )
    experiment.report("settings", runs, by=["case"])
