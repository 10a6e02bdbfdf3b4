"""What one grid over λ and γ gives on Adult, ACS and COMPAS, on validation rows."""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import ParameterGrid, train_test_split
from sklearn.pipeline import make_pipeline

from examples.common.runner import Experiment
from examples.common.tables import GROUP, Split, validation_split
from fairorth import OrthogonalFairTransformer, leakage_score
from fairorth.datasets import fetch_acs

GRID = {"lambda_e": [0.1, 1, 10, 100], "gamma_e": [1, 3]}
TITLES = {"adult": "Adult, by sex", "acs": "ACS, by race", "compas": "COMPAS, by race"}


def split_of(task):
    """ACS is the survey of 2018, and its class is an income above $50,000."""
    if task.table != "acs":
        return validation_split(task)
    X, income = fetch_acs(2018, return_X_y=True)
    X, X_held, y, y_held = train_test_split(
        X.rename(columns={"RAC1P": GROUP}), income > 50_000, random_state=task.seed
    )
    return Split(X, y, X_held, y_held)


def judge(task, params):
    X, y, X_held, y_held = split_of(task)
    fair = OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=task.seed, **params)
    model = make_pipeline(fair, LogisticRegression()).fit(X, y)
    return {
        "accuracy": model.score(X_held, y_held),
        "AUC": get_scorer("roc_auc")(model, X_held, y_held),
        "leakage": -leakage_score(model, X_held),
    }


def draw(runs):
    """Draw a panel for each table, and in it a line through the values of λ for each γ."""
    tables = runs.groupby("table", sort=False)
    figure, axes = plt.subplots(
        1, len(tables), figsize=(4 * len(tables), 3.8), layout="constrained", squeeze=False
    )
    for ax, (table, own) in zip(axes[0], tables, strict=True):
        for gamma, line in own.groupby("gamma_e"):
            means = line.groupby("lambda_e")[["leakage", "AUC"]].mean()
            ax.plot(means["leakage"], means["AUC"], "o-", label=f"gamma_e={gamma:g}")
            if gamma == GRID["gamma_e"][0]:
                for weight, point in means.iterrows():
                    offset = (4, -12) if weight == means.index[0] else (-18, 6)
                    ax.annotate(f"{weight:g}", point, offset, textcoords="offset points")
        ax.set(title=TITLES[table], xlabel="Leakage (lower is fairer)", ylabel="AUC")
        ax.margins(0.1)
        ax.grid(alpha=0.25)
    axes[0, 0].legend(title="Numbers are lambda_e", loc="lower right")
    return figure


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 1, "acs": 1, "compas": 3})
    jobs = experiment.sweep(list(ParameterGrid(GRID)), weak=0, strong=-1)
    runs = pd.DataFrame(
        {"table": task.table, "seed": task.seed} | params | found
        for (task, params), found in zip(jobs, experiment.run(judge, jobs), strict=True)
    )
    experiment.report("tune_front", runs, by=["table", "lambda_e", "gamma_e"])
    experiment.save("tune_front", draw(runs))
