"""Fig. 5: heat maps over λ and γ under the paper's discriminator, on validation rows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from examples.common.runner import Experiment
from examples.common.tables import GROUP, validation_split
from examples.paper import protocol
from fairorth import make_leakage_scorer
from fairorth.metrics import demographic_parity_score
from fairorth.plotting import SensitivityDisplay

GRIDS = {
    "lambda": {"fair__lambda_od": [0.01, 0.037, 0.063, 0.09], "fair__lambda_e": [0.1, 0.55, 1.0]},
    "gamma": {"fair__gamma_od": [0.8, 1.1, 1.4, 1.7], "fair__gamma_e": [1.0, 1.33, 1.67, 2.0]},
}


def search(task, grid):
    split = validation_split(task)

    def sensitive_accuracy(model, X, y):
        fresh = protocol.sensitive_classifier(task.seed)
        fresh.fit(model["fair"].transform(split.X), split.X[GROUP])
        return -fresh.score(model["fair"].transform(X), X[GROUP])

    scoring = {
        "target accuracy": "accuracy",
        "sensitive accuracy": sensitive_accuracy,
        "parity gap": demographic_parity_score,
        "leakage": make_leakage_scorer(probes=["linear", "boosted_trees", "neighbors"]),
    }
    fair = protocol.preset(task.table, random_state=task.seed)
    rows = np.arange(len(split.y) + len(split.y_held))
    found = GridSearchCV(
        Pipeline([("fair", fair), ("clf", LogisticRegression())]),
        {name: values[:1] for name, values in grid.items()} if task.smoke else grid,
        scoring=scoring,
        refit=False,
        cv=[np.split(rows, [len(split.y)])],
        error_score="raise",
    ).fit(pd.concat([split.X, split.X_held]), np.concatenate([split.y, split.y_held]))
    return pd.DataFrame(found.cv_results_).filter(regex="^params$|^mean_test_")


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 3, "german": 3})
    jobs = [(task, name) for task in experiment.tasks for name in GRIDS]
    results = experiment.run(search, [(task, GRIDS[name]) for task, name in jobs])
    cells = pd.concat(
        result.assign(table=task.table, grid=name, seed=task.seed)
        for (task, name), result in zip(jobs, results, strict=True)
    )
    for table, rows in cells.groupby("table"):
        figure, axes = plt.subplots(2, 4, figsize=(15, 6), layout="constrained")
        figure.suptitle(f"{table.title()}: validation rows, mean of {rows['seed'].nunique()} seeds")
        for name, ax in zip(GRIDS, axes, strict=True):
            grid = rows[rows["grid"] == name]
            SensitivityDisplay.from_cv_results(grid, x=f"{name}_od", y=f"{name}_e", ax=ax)
            ax[0].set_ylabel(f"learned discriminator\n{ax[0].get_ylabel()}")
        experiment.save(f"sensitivity_{table}", figure)
    cells = cells.rename(columns=lambda name: name.removeprefix("mean_test_")).astype(
        {"params": str}
    )
    scores = cells.select_dtypes(float).columns
    cells[scores] = cells[scores].abs()
    experiment.report("sensitivity", cells, by=["table", "grid", "params"])
