"""Embeddings of sentences and of faces: fairorth beside LEACE, and beside no mitigation.

Both data sets go into the data folder by hand; docs/images.md says how they are made.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from concept_erasure import LeaceEraser
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neural_network import MLPClassifier

from examples.common.images import HOME, utkface
from examples.common.pretrained import embed_images
from examples.common.runner import Experiment
from fairorth import OrthogonalFairTransformer

WIDTH = 16
N_FACES, SIDE = 8000, 84  # 6 × 6 patches, about as many pixels as the faces have


class Rows(NamedTuple):
    """Embeddings, with the target, the group to hide, and tasks that no method is shown."""

    X: np.ndarray
    y: np.ndarray
    group: np.ndarray
    others: np.ndarray

    def take(self, rows):
        return Rows(*(part[rows] for part in self))


def sentences(attribute, group):
    file = np.load(HOME / "happydb/happydb_minilm.npz")
    others = np.column_stack([file["agency"], file["social"]]) == "yes"
    return Rows(file["X"].astype(np.float32), file["topic"], file[attribute] == group, others)


def faces():
    images, flags = utkface(smoke=False)
    rows = np.random.default_rng(0).permutation(len(images))[:N_FACES]
    older, female, white = (flags[name][rows] for name in ("35 or older", "female", "White"))
    return Rows(embed_images(images[rows], SIDE), older, female, white[:, None])


def stand_ins():
    """Return vectors in which the group shifts one direction, and spreads another."""
    rng = np.random.default_rng(0)
    group, factors = rng.random(2400) < 0.5, rng.normal(size=(2400, 4))
    factors[group] = factors[group] * [1, 1, 1, 4] + [0, 0, 2, 0]
    X = factors @ rng.normal(size=(4, 24)) + rng.normal(size=(2400, 24))
    return Rows(X.astype(np.float32), factors[:, 0] > 0, group, factors[:, 1:2] > 0)


DATA = {
    "sentences_country": lambda: sentences("country", "IND"),
    "sentences_gender": lambda: sentences("gender", "f"),
    "faces_gender": faces,
}


def load(table, smoke):
    return tuple(stand_ins() if smoke else DATA[table]())


def leace(train, X, seed):
    """Apply the eraser of Belrose et al. (2023), with its package's defaults."""
    eraser = LeaceEraser.fit(torch.tensor(train.X).double(), torch.tensor(train.group).double())
    return eraser(torch.tensor(X).double()).numpy()


def narrow_leace(train, X, seed):
    components = PCA(WIDTH, random_state=seed).fit(leace(train, train.X, seed))
    return components.transform(leace(train, X, seed))


def reusable_code(train, X, seed, n_components="auto"):
    fair = OrthogonalFairTransformer(n_components, output="mean", random_state=seed)
    return fair.fit(train.X, sensitive_features=train.group).transform(X)


def cells(train, X, seed):
    fair = OrthogonalFairTransformer(random_state=seed)
    return fair.fit(train.X, train.y, sensitive_features=train.group).transform(X)


METHODS = {
    "no mitigation": lambda train, X, seed: X,
    "LEACE": leace,
    f"LEACE, {WIDTH} components": narrow_leace,
    f"fairorth, mean of {WIDTH} components": partial(reusable_code, n_components=WIDTH),
    "fairorth, mean": reusable_code,
    "fairorth, cells": cells,
}


def linear(X, y):
    """Fit a logistic regression, with the penalty that does best on a quarter of its rows."""
    model, grid = LogisticRegression(max_iter=200), {"C": [0.001, 0.01, 0.1, 1]}
    split = ShuffleSplit(1, test_size=0.25, random_state=0)
    return GridSearchCV(model, grid, scoring="neg_log_loss", cv=split).fit(X, y)


def auc(model, X, truth):
    return roc_auc_score(truth, model.predict_proba(X)[:, 1])


def evaluate(task, method, data):
    """Fit on half of the rows. Probes learn from half of the fresh ones, and face the rest."""
    rows, rng = Rows(*data), np.random.default_rng(task.seed)
    old, new = np.array_split(rng.permutation(len(rows.y)), 2)
    Z = METHODS[method](rows.take(old), rows.X, task.seed)
    Z = Z - Z[old].mean(axis=0)
    coded = rows._replace(X=Z / (Z[old].std() or 1))
    train, fresh = coded.take(old), coded.take(new)
    predicted = linear(train.X, train.y).predict(fresh.X)
    rates = pd.crosstab(predicted, fresh.group, normalize="columns")
    others = zip(train.others.T, fresh.others.T, strict=True)
    known, unknown = map(coded.take, np.array_split(new, 2))
    trees = HistGradientBoostingClassifier(random_state=task.seed)
    perceptron = MLPClassifier((64,), max_iter=25, learning_rate_init=3e-3, random_state=task.seed)
    probes = {
        "linear probe": linear(known.X, known.group),
        "trees": trees.fit(known.X, known.group),
        "perceptron": perceptron.fit(known.X, known.group),
    }
    return {
        "accuracy": np.mean(predicted == fresh.y),
        "gap": (rates[True] - rates[False]).abs().sum() / 2,
        "other tasks": np.mean([auc(linear(train.X, y), fresh.X, truth) for y, truth in others]),
    } | {name: auc(probe, unknown.X, unknown.group) for name, probe in probes.items()}


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(DATA, 3))
    tables = experiment.args.tables
    loaded = experiment.run(load, [(table, experiment.args.smoke) for table in tables])
    data = dict(zip(tables, loaded, strict=True))
    jobs = [(task, method, data[task.table]) for task in experiment.tasks for method in METHODS]
    runs = pd.DataFrame(
        {"data": task.table, "method": method, "seed": task.seed} | found
        for (task, method, _), found in zip(jobs, experiment.run(evaluate, jobs), strict=True)
    )
    experiment.report("embeddings", runs, by=["data", "method"])
