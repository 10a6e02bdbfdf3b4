"""What balancing within strata costs and achieves, beside no balance and overall balance."""

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from examples.benchmarks.peers import LARGE, split_of
from examples.common.runner import Experiment
from examples.common.tables import GROUP
from fairorth import FairScoreTransformer

COLUMNS = {"adult": (GROUP, "occupation"), "acs_race": ("RAC1P", "EDU")}
BALANCES = ("none", "overall", "within strata")


def measure(balance, task):
    (X, y, X_held, y_held), (attribute, control) = split_of(task), COLUMNS[task.table]
    if task.table == "acs_race":  # Black against all others
        X, X_held = (rows.assign(RAC1P=rows["RAC1P"] == 2) for rows in (X, X_held))
    model = FairScoreTransformer(
        sensitive_columns=attribute,
        control_columns=control if balance == "within strata" else None,
        leakage_budget=1.0 if balance == "none" else 0.0,
        random_state=task.seed,
    )
    scores = model.fit(X, y).transform(X_held)[:, 0]
    member = pd.Series(pd.factorize(X_held[attribute])[0] == 0)
    strata = pd.factorize(X_held[control])[0]
    share = member.groupby(strata).transform("mean")
    terms = (member - share) / (share * (1 - share)).sum()
    gaps = [
        ks_2samp(*(scores[own.index[side]] for side in (own, ~own)), method="asymp").statistic
        for _, own in member.groupby(strata)
        if min(own.sum(), (~own).sum()) >= LARGE
    ]
    return {
        "accuracy": np.mean((scores > 0) == y_held),
        "AUC": roc_auc_score(y_held, scores),
        "pooled gap": terms.groupby(scores).sum().cumsum().abs().max(),
        "worst stratum": max(gaps, default=np.nan),
    }


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(COLUMNS, 3))
    jobs = [(balance, task) for task in experiment.tasks for balance in BALANCES]
    runs = pd.DataFrame(
        {"table": task.table, "balance": balance, "seed": task.seed} | found
        for (balance, task), found in zip(jobs, experiment.run(measure, jobs), strict=True)
    )
    experiment.report("strata", runs, by=["table", "balance"])
