"""The paper's protocol on images: freeze the code, then train fresh classifiers on it."""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairorth import measure_leakage
from fairorth.baselines import AdversarialTransformer
from fairorth.plotting import RepresentationDisplay

SARHAN, OURS = "Sarhan et al.", "fairorth, balanced"


def in_the_setting_of(preset, rival):
    """Give a rival the networks and the optimiser of a preset."""
    shared = (set(preset.get_params()) & set(rival.get_params())) - {"output", "group_aware"}
    return clone(rival).set_params(**{name: getattr(preset, name) for name in shared})


def adversaries(preset, minimax, entropy):
    """Return the candidates for Xie et al. and for Roy and Boddeti, given their weights."""
    settings = {"Xie et al.": ("minimax", minimax), "Roy and Boddeti": ("entropy", entropy)}
    return {
        name: [
            in_the_setting_of(preset, AdversarialTransformer(objective=kind, fairness_weight=w))
            for w in weights
        ]
        for name, (kind, weights) in settings.items()
    }


def fit(transformer, train, task):
    model = clone(transformer).set_params(random_state=task.seed)
    if task.smoke:
        model.set_params(max_epochs=1)
    return model.fit(train.X, train.y, sensitive_features=train.s)


def judge(model, train, held, task, discriminator, constraint=None):
    """Return the paper's figures on each held-out set; with a constraint, our leakage too.

    A model of None stands for the inputs themselves.
    """

    def code(images):
        if model is None:
            return images.X.reshape(len(images.X), -1)
        return model.transform(images.X, sensitive_features=images.s)

    epochs = 1 if task.smoke else max(15, 30_000 // len(train.y))
    network = MLPClassifier(discriminator, max_iter=epochs, random_state=task.seed)
    Z = code(train)
    target = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(Z, train.y)
    sensitive = make_pipeline(StandardScaler(), network).fit(Z, train.s)
    for images in held:
        named = sensitive.predict(Z := code(images))
        figures = {
            "target accuracy": target.score(Z, images.y),
            "sensitive accuracy": (named == images.s).mean(),
            "balanced sensitive accuracy": balanced_accuracy_score(images.s, named),
        }
        if constraint and images is held[-1]:
            options = {"constraint": constraint, "sensitive_bins": None, "probes": ["linear"]}
            figures["leakage"] = measure_leakage(Z, images.s, y=images.y, **options).leakage
        yield figures


def best_runs(jobs, results):
    """Keep, per task and method, the test figures of the candidate with the highest merit."""
    best = {}
    for key, result in zip(jobs, results, strict=True):
        best[key] = max(best.get(key, result), result, key=lambda found: found[0])
    return pd.DataFrame(
        {"method": method, "seed": task.seed, **found[1]} for (task, method), found in best.items()
    )


def label(title, task, train, test):
    return (
        f"{title}, {task.profile} profile: {len(train.y):,} training, {len(test.y):,} test images"
    )


def tsne(model, test, task, title):
    """Draw the paper's Fig. 4."""
    size = 40 if task.smoke else 1000
    display = RepresentationDisplay.from_estimator(
        model, test.X, test.y, sensitive_features=test.s, max_samples=size
    )
    display.figure_.suptitle(title)
    return display.figure_


def bars(runs, title, test):
    """Draw the methods as in the paper's Fig. 2 and 3, with the majority rate dashed."""
    measures = ["target accuracy", "sensitive accuracy", "balanced sensitive accuracy", "leakage"]
    measures = [measure for measure in measures if measure in runs]
    size = (2.4 + 2.6 * len(measures), 1.2 + 0.3 * runs["method"].nunique())
    figure, axes = plt.subplots(1, len(measures), figsize=size, sharey=True, layout="constrained")
    for index, (ax, measure) in enumerate(zip(axes, measures, strict=True)):
        values = runs.groupby("method", sort=False)[measure]
        ax.barh(values.mean().index, values.mean(), xerr=values.std().fillna(0), color=f"C{index}")
        ax.set(xlabel=measure, xlim=(0, 1))
    shares = pd.Series(test.s).value_counts(normalize=True)
    axes[1].axvline(shares.max(), color="black", linestyle="--")
    axes[2].axvline(1 / len(shares), color="black", linestyle="--")
    axes[0].invert_yaxis()
    figure.suptitle(f"{title}. Dashed: a constant guess")
    return figure
