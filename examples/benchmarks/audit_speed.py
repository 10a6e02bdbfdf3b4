"""The audit's speed as ratios of CPU time, side by side in one run."""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from fairlearn import metrics
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline

from fairorth import OrthogonalFairTransformer, audit, audit_predictions
from fairorth.datasets import load_adult

RATES = {
    "selection_rate": metrics.selection_rate,
    "true_positive_rate": metrics.true_positive_rate,
    "false_positive_rate": metrics.false_positive_rate,
    "accuracy": accuracy_score,
}


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def against_fairlearn(scale, with_y):
    """Audit a million scores by sex and race. MetricFrame gets decisions, and no intervals."""
    rng, n = np.random.default_rng(0), int(1_000_000 * scale)
    groups = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "race": rng.choice([*"abcdefgh"], n)})
    scores = expit(rng.normal(size=n))
    y, decisions = 1 * (rng.random(n) < scores), 1 * (scores > 0.5)
    ours = partial(audit_predictions, scores, sensitive_features=groups, y=y if with_y else None)
    theirs = partial(
        metrics.MetricFrame,
        metrics=RATES if with_y else metrics.selection_rate,
        y_true=y,
        y_pred=decisions,
        sensitive_features=groups,
    )
    return np.median([(seconds(ours), seconds(theirs)) for _ in range(3)], axis=0)


def tenfold(scale):
    """Audit ten times Adult's test rows, made distinct by jitter, against those rows once."""
    X, y = load_adult("train", return_X_y=True)
    fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    fitted = slice(max(int(len(y) * scale), 1000))
    model = make_pipeline(fair, LogisticRegression()).fit(X[fitted], y[fitted])
    X, y = load_adult("test", return_X_y=True)
    n = int(len(y) * scale)

    def run(times):
        rows = np.tile(np.arange(n), times)
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(rows))
        table = X.iloc[rows].assign(age=X["age"].iloc[rows].to_numpy() + jitter)
        return seconds(lambda: audit(model, table, y.iloc[rows], verbose=False))

    once = min(run(1), run(1))  # the first call also imports
    return run(10), once


def within_strata(scale):
    """Audit 200 groups within 20 strata, against the same rows without controls."""
    rng, n = np.random.default_rng(0), max(int(10_000 * scale), 500)
    hired, groups, jobs = (rng.integers(k, size=n) for k in (2, n // 50, 20))
    run = partial(audit_predictions, hired, sensitive_features=[f"g{code}" for code in groups])
    return seconds(partial(run, control_features=jobs)), seconds(run)


WORK = {
    "rates": partial(against_fairlearn, with_y=False),
    "errors": partial(against_fairlearn, with_y=True),
    "strata": within_strata,
    "tenfold": tenfold,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK), help=", ".join(WORK))
    parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = {name: WORK[name](0.01 if args.smoke else 1) for name in args.work}
    table = pd.DataFrame(rows, index=["fairorth, s", "reference, s"]).T
    print(table.assign(ratio=table["fairorth, s"] / table["reference, s"]).round(2))
