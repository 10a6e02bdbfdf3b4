"""Write the fixtures of the installed release's format: python tests/saved/write.py FOLDER.

Each file holds a pickled model, rows as plain data, and what the model made of them. Files that
exist are left alone, since they must stay as their release wrote them.
"""

import lzma
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import fairorth
from fairorth import FairDecisionClassifier, FairScoreTransformer, OrthogonalFairTransformer
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer

N_TRAINING, N_KEPT = 600, 150
SMALL = {"hidden_layer_sizes": (8,), "max_epochs": 4, "learning_rate_init": 0.05, "random_state": 0}


def applicants(seed):
    rng, n = np.random.default_rng(seed), N_TRAINING
    male, skill = rng.random(n) < 0.55, rng.normal(size=n)
    table = {
        "income": (50 + 10 * skill + 10 * male).round(2),
        "sex": np.where(male, "male", "female"),
        "age": rng.integers(18, 70, n),
        "height": (165 + 14 * male + 5 * rng.normal(size=n)).round(1),
        "job": np.array(["nurse", "clerk", "driver"])[rng.integers(2, size=n) + male],
    }
    merit = 2.5 * skill + 1.5 * male - 1
    return {name: column.tolist() for name, column in table.items()}, merit, rng


def tidy(seed):
    table, merit, rng = applicants(seed)
    return table, (rng.random(N_TRAINING) < expit(merit)).astype(int)


def amounts(seed):
    table, merit, _ = applicants(seed)
    return table, 1000 * np.exp(merit / 3)


def grades(seed):
    table, merit, _ = applicants(seed)
    return table, np.array(["c", "b", "a"])[np.digitize(merit, [-1, 1])]


def untidy(seed):
    """Dates, gaps, far outliers, and labels in several spellings and storages."""
    (table, y), rng = tidy(seed), np.random.default_rng([seed, 1])

    def pick(*values):
        return [values[at] for at in rng.integers(len(values), size=N_TRAINING)]

    return table | {
        "hired": [f"20{10 + 5 * won + rng.integers(8)}-0{rng.integers(1, 9)}-15" for won in y],
        "debt": pick(None, 0.0, 12.5, 80.0, 140.0, 1e7),
        "score": pick("1.5", " 2", "?", "NA", "7e0"),
        "town": pick("Köln", "KÖLN ", "Ko\u0308ln", "Bonn", None, "n/a"),
        "zone": pick("00123", "123", "123.0", "V57", "true", "1"),
        "branch": pick(b"M\xfcnster", b"M\xe4nster", b"Essen"),
    }, y


def both(seed):
    table, merit, _ = applicants(seed)
    return table, np.column_stack([merit > 0, table["age"]])


def visits(seed):
    table, y = tidy(seed)
    return table | {"person": [f"{seed}-{row}" for row in range(N_TRAINING)]}, y


def wide(seed):
    rng = np.random.default_rng(seed)
    table, y = tidy(seed)
    rare = (rng.random((N_TRAINING, 1100)) < 0.002) * 3.0
    male = np.array(table["sex"]) == "male"
    return sparse.csr_array(np.column_stack([male, table["income"], table["height"], rare])), y


def numbers(seed):
    table, y = tidy(seed)
    male = np.array(table["sex"]) == "male"
    scaled = (np.column_stack([table["income"], table["height"]]) - [55, 172]) / 10
    return np.column_stack([male, scaled]), y


def one_score(seed):
    rows, y = numbers(seed)
    return rows[:, :2], y


def often_zero(seed):
    rows, y = numbers(seed)
    rows[::2, 1:] = 0
    return rows, y


def lopsided(seed):
    """The income tells far more of a man's outcome than of a woman's."""
    rows, _ = numbers(seed)
    noise = np.random.default_rng([seed, 2]).normal(size=N_TRAINING)
    return rows, (rows[:, 1] + noise * np.where(rows[:, 0], 0.1, 3) > 0).astype(int)


def frozen_stump():
    """It is given the attribute and drops it, and it ties on most rows."""
    kept = make_column_transformer((KBinsDiscretizer(3, quantile_method="linear"), [1]))
    return FrozenEstimator(make_pipeline(kept, LogisticRegression()).fit(*numbers(2)))


def fair(**params):
    sizes = {"private_layer_sizes": (4,), "discriminator_layer_sizes": (4,)}
    return OrthogonalFairTransformer(**{"sensitive_columns": "sex"} | SMALL | sizes | params)


def finish(**params):
    """Only linear models, whose pickles outlive scikit-learn's releases."""
    linear = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    return FairScoreTransformer(sensitive_columns=0, random_state=0, **linear | params)


def module():
    import torch

    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 6), torch.nn.Tanh())


def cases():
    """Return each fixture's model and table."""
    rivals = {"sensitive_columns": "sex"} | SMALL
    requirement = {"selection_rate": 0.6, "min_ratio": 0.6, "random_state": 0}
    return {
        "group_aware": (fair(group_aware=True, leakage_budget=0.12), tidy),
        "equalized_odds": (fair(constraint="equalized_odds", group_aware=True), tidy),
        "equal_opportunity": (fair(constraint="equal_opportunity", pos_label="a"), grades),
        "crossed_and_binned": (
            fair(sensitive_columns=["sex", "age"], sensitive_bins=[40], group_aware=True),
            tidy,
        ),
        "regression": (fair(), amounts),
        "classes": (fair(), grades),
        "dates_and_gaps": (fair(), untidy),
        "untidy_sample": (fair(output="sample"), untidy),
        "sparse": (fair(sensitive_columns=0, hidden_layer_sizes=(3,)), wide),
        "mean": (fair(output="mean"), tidy),
        "sample": (fair(output="sample"), tidy),
        "wide_sample": (fair(output="sample", n_components=4, control_columns="job"), tidy),
        "priced": (fair(lambda_e=1), tidy),
        "paper": (fair(output="mean", discriminator="learned"), tidy),
        "undertrained": (fair(max_epochs=1, learning_rate_init=0.003), tidy),
        "no_attribute": (fair(sensitive_columns=None), tidy),
        "stream": (fair(), tidy),
        "encoder": (fair(sensitive_columns=0, encoder=module()), numbers),
        "adversarial": (AdversarialTransformer(discriminator_layer_sizes=(4,), **rivals), tidy),
        "variational": (VariationalFairTransformer(group_aware=True, **rivals), tidy),
        "score": (fair(output="score"), tidy),
        "score_of_a_quantity": (fair(output="score", group_aware=True), amounts),
        "separate": (fair(sensitive_columns=["sex", "job"], intersections=False), tidy),
        "targets": (fair(), both),
        "persons": (fair(person_column="person"), visits),
        "no_target": (fair(output="sample"), tidy),
        "fresh_noise": (fair(output="sample", noise="fresh"), tidy),
        "estimators": (finish(constraint="equalized_odds"), numbers),
        "estimators_as_cells": (finish(output="balanced"), numbers),
        "estimators_that_tie": (finish(estimator=frozen_stump()), numbers),
        "estimators_merged": (finish(group_aware=True), often_zero),
        "estimators_passthrough": (finish(estimator="passthrough", group_aware=True), one_score),
        "estimators_by_lot": (finish(constraint="equalized_odds", group_aware=True), lopsided),
        "estimators_monotone": (finish(monotone_columns=[1]), numbers),
        "controls": (fair(control_columns="job"), tidy),
        "binned_controls": (
            fair(output="score", control_columns=["job", "age"], sensitive_bins={"age": [40]}),
            tidy,
        ),
        "decision": (
            FairDecisionClassifier(fair(output="score"), pos_label=1, **requirement),
            tidy,
        ),
    }


def as_given(rows):
    """Return stored rows in the form that a model takes."""
    if isinstance(rows, tuple):
        return sparse.csr_array(*rows)
    return pd.DataFrame(rows) if isinstance(rows, dict) else rows


def as_stored(rows):
    if sparse.issparse(rows):
        kept = rows[:N_KEPT]
        return (kept.data, kept.indices, kept.indptr), kept.shape
    return {k: v[:N_KEPT] for k, v in rows.items()} if isinstance(rows, dict) else rows[:N_KEPT]


def record(name, model, make):
    (seen, y), (fresh, y_fresh) = make(0), make(1)
    getattr(model, "partial_fit" if name == "stream" else "fit")(
        as_given(seen), None if name == "no_target" else y
    )
    found = {"seen": as_stored(seen), "fresh": as_stored(fresh), "y": y_fresh[:N_KEPT]}
    X = as_given(found["fresh"])
    if name == "decision":
        found |= {"predicted": model.predict(X), "chances": model.predict_proba(X)}
        return found | {"proof": model.proof_.statement, "model": pickle.dumps(model)}
    if name == "fresh_noise":
        found["bound"] = fairorth.certify(model, X).bound
    else:
        found["z_t"] = model.transform(X)
    if hasattr(model, "transform_sensitive"):
        found["z_s"] = model.transform_sensitive(X)
    names = ("groups_", "column_types_", "sensitive_bins_", "target_type_", "history_", "n_cells_")
    names += ("quality_",)
    found["attributes"] = {name: getattr(model, name) for name in names if hasattr(model, name)}
    found["attributes"]["column_types_"] = dict(model.column_types_)
    has_quality = found["attributes"].get("quality_") and name != "targets"
    if has_quality and model.output in ("balanced", "score"):
        curve = fairorth.tradeoff_curve(model, X, found["y"])
        found["by_budget"] = {budget: curve.adopt(budget).transform(X) for budget in (0.2, 1.0)}
    return found | {"model": pickle.dumps(model)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (model, make) in cases().items():
        if not (path := Path(sys.argv[1], f"{name}.xz")).exists():
            path.write_bytes(lzma.compress(pickle.dumps(record(name, model, make))))
