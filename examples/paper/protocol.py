"""The paper's protocol: freeze z_T, then train fresh target and sensitive classifiers on it."""

from operator import itemgetter

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from examples.common.runner import tuned
from examples.common.tables import GROUP, final_split, parity_gap, validation_split
from fairorth import OrthogonalFairTransformer, measure_leakage

SEEDS = {"adult": 3, "german": 3}
EPOCHS = {"adult": (2, 6), "german": (15, 45)}  # the preset's, and three times as many


def preset(table, **overrides):
    return OrthogonalFairTransformer.from_paper(table, sensitive_columns=GROUP, **overrides)


def in_the_papers_setting(transformer, table):
    """Give a transformer the paper's networks and optimiser, at each number of epochs."""
    if "max_epochs" not in transformer.get_params():
        return [transformer]
    names = ["n_components", "batch_size", "learning_rate", "learning_rate_init", "alpha"]
    shared = {name: preset(table).get_params()[name] for name in names}
    return [clone(transformer).set_params(**shared, max_epochs=epochs) for epochs in EPOCHS[table]]


def sensitive_classifier(seed):
    """Return a fresh copy of the paper's discriminator."""
    network = MLPClassifier((64, 64), max_iter=12, learning_rate_init=3e-3, random_state=seed)
    return make_pipeline(StandardScaler(), network)


def evaluate(transformer, task):
    """Fit on the training rows; return the validation merit, the test figures and the test code."""
    fit, final = validation_split(task), final_split(task)
    transformer = clone(transformer).set_params(random_state=task.seed)
    if task.smoke:
        transformer.set_params(
            **{"max_iter" if hasattr(transformer, "max_iter") else "max_epochs": 1}
        )
    Z = transformer.fit_transform(fit.X, fit.y)
    target = LogisticRegression().fit(Z, fit.y)
    sensitive = sensitive_classifier(task.seed).fit(Z, fit.X[GROUP])
    figures = []
    for split in (fit, final):
        Z, groups = transformer.transform(split.X_held), split.X_held[GROUP]
        figures.append(
            {
                "target accuracy": target.score(Z, split.y_held),
                "sensitive accuracy": sensitive.score(Z, groups),
                "majority": groups.value_counts(normalize=True).max(),
                "parity gap": parity_gap(target.predict(Z), groups),
            }
        )
    validation, test = figures
    excess = max(validation["sensitive accuracy"] - validation["majority"], 0)
    return validation["target accuracy"] - excess, test, Z


def leakage(Z, task):
    probes = ["linear"] if task.smoke else "auto"
    return measure_leakage(Z, final_split(task).X_held[GROUP], probes=probes).leakage


def compare(experiment, candidates_for):
    """Test, per method and seed, the candidate with the best validation merit."""
    chosen = tuned(experiment, candidates_for, evaluate, merit=itemgetter(0))
    results = experiment.run(evaluate, [(one, task) for (task, _), one in chosen.items()])
    best = dict(zip(chosen, results, strict=True))
    leakages = experiment.run(leakage, [(Z, task) for (task, _), (_, _, Z) in best.items()])
    return pd.DataFrame(
        {"table": task.table, "method": method, "seed": task.seed, **test, "leakage": found}
        for ((task, method), (_, test, _)), found in zip(best.items(), leakages, strict=True)
    )


def bars(runs):
    """Draw each table's methods as in the paper's Fig. 2 and 3, with leakage beside them."""
    tables, measures = runs["table"].unique(), ["target accuracy", "sensitive accuracy", "leakage"]
    figure, axes = plt.subplots(
        len(tables),
        3,
        figsize=(10, 2.9 * len(tables)),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for row, table in zip(axes, tables, strict=True):
        rows = runs[runs["table"] == table]
        for ax, measure, colour in zip(row, measures, ["C0", "C1", "C3"], strict=True):
            values = rows.groupby("method", sort=False)[measure]
            ax.barh(values.mean().index, values.mean(), xerr=values.std().fillna(0), color=colour)
            ax.set(title=f"{table.title()}: {measure}", xlim=(0, 1))
        row[1].axvline(rows["majority"].mean(), color="black", linestyle="--")
        row[1].set_xlabel("dashed: majority rate")
    axes[0, 0].invert_yaxis()
    return figure
