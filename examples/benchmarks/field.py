"""fairorth against what users would pick instead: accuracy, parity gap, leakage and fit time."""

import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from examples.benchmarks.methods import METHODS, NEED_THE_ATTRIBUTE
from examples.common.runner import Experiment, tuned
from examples.common.tables import GROUP, final_split, parity_gap, validation_split
from fairorth import measure_leakage, tradeoff_curve

ACCURACY_PER_LEAKAGE = 0.25  # the exchange rate at which candidates are chosen


def fit(candidate, task, split_of):
    """Return the held-out predictions, the held-out code if there is one, and the fit's seconds."""
    split, model = split_of(task), clone(candidate).set_params(random_state=task.seed)
    if task.smoke and hasattr(model, "max_iter"):
        model.set_params(max_iter=1)
    represents = hasattr(model, "transform")
    if represents:
        model = make_pipeline(model, LogisticRegression(max_iter=1000))
    start = time.perf_counter()
    model.fit(split.X, split.y)
    seconds = time.perf_counter() - start
    Z = model[0].transform(split.X_held) if represents else None
    return np.asarray(model.predict(split.X_held)), Z, seconds


def judge(predicted, Z, seconds, task, split_of):
    split = split_of(task)
    quick = task.smoke or split_of is validation_split
    probes = ["linear", "boosted_trees"][: 1 if task.smoke else 2] if quick else "auto"
    return {
        "accuracy": np.mean(predicted == split.y_held),
        "parity gap": parity_gap(predicted, split.X_held[GROUP]),
        "leakage": np.nan
        if Z is None
        else measure_leakage(Z, split.X_held[GROUP], probes=probes).leakage,
        "fit seconds": seconds if task.seed == 0 else np.nan,
    }


def validate(candidate, task):
    """Return a candidate's merit; a plain classifier can leak only through its decisions."""
    found = judge(*fit(candidate, task, validation_split), task, validation_split)
    leakage = abs(found["parity gap"]) if np.isnan(found["leakage"]) else found["leakage"]
    return found["accuracy"] - ACCURACY_PER_LEAKAGE * leakage


def curve(task):
    split = final_split(task)
    fair = clone(METHODS["fairorth"][0]).set_params(random_state=task.seed)
    model = make_pipeline(fair, LogisticRegression(max_iter=1000)).fit(split.X, split.y)
    points = tradeoff_curve(model, split.X_held, split.y_held).points
    points = points.rename(columns={"score": "accuracy"})[["leakage_budget", "accuracy", "leakage"]]
    return points.assign(table=task.table, seed=task.seed)


def plot(runs, curves):
    tables = runs["table"].unique()
    size = (2.6 + 3.4 * len(tables), 3.8)
    figure, axes = plt.subplots(1, len(tables), figsize=size, squeeze=False, layout="constrained")
    for ax, table in zip(axes[0], tables, strict=True):
        line = (
            curves[curves["table"] == table]
            .groupby("leakage_budget")[["leakage", "accuracy"]]
            .mean()
        )
        ax.plot(line["leakage"], line["accuracy"], label="fairorth, by budget", color="C0")
        rows = runs[runs["table"] == table].dropna(subset="leakage").groupby("method", sort=False)
        for index, (name, row) in enumerate(rows[["leakage", "accuracy"]].mean().iterrows()):
            style = {"marker": "**sD^vP<>Xo"[index], "s": 130 if index < 2 else 40, "zorder": 3}
            ax.scatter(
                row["leakage"],
                row["accuracy"],
                label=name,
                color=f"C{index}" if index < 10 else "black",
                **style,
            )
        title = "COMPAS" if table == "compas" else table.title()
        ax.set(title=title, xlabel="Leakage (lower is fairer)")
        ax.grid(alpha=0.25)
    axes[0, 0].set_ylabel("Accuracy")
    legend = {"title": "† needs the attribute to predict", "fontsize": "small", "frameon": False}
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center", **legend)
    return figure


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 3, "compas": 3, "german": 3})
    chosen = tuned(experiment, lambda table: METHODS, validate, once=experiment.args.tables)
    jobs = [(candidate, task, final_split) for (task, _), candidate in chosen.items()]
    # Only the first seed is timed, with nothing else running; the others share the cores.
    experiment.run(fit, [job for job in jobs if job[1].seed == 0], timed=True)
    fits = experiment.run(fit, jobs)
    scores = experiment.run(
        judge, [(*done, *job[1:]) for done, job in zip(fits, jobs, strict=True)]
    )
    runs = pd.DataFrame(
        {
            "table": task.table,
            "method": name + " †" * (name in NEED_THE_ATTRIBUTE),
            "seed": task.seed,
        }
        | found
        for (task, name), found in zip(chosen, scores, strict=True)
    )
    curves = pd.concat(experiment.run(curve, [(task,) for task in experiment.tasks]))
    experiment.report("field", runs, by=["table", "method"])
    experiment.report("field_curves", curves, by=["table", "leakage_budget"])
    experiment.save("field", plot(runs, curves))
