"""fairorth's speed as ratios to reference work, side by side in one run. Use an idle machine."""

import argparse
import pickle
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from fairlearn.adversarial import AdversarialFairnessClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from examples.benchmarks.bare_loop import loops
from examples.benchmarks.postprocessing import ErrorParity
from examples.common.peers import without_group
from examples.common.tables import GROUP, Task, final_split
from fairorth import (
    FairDecisionClassifier,
    FairScoreTransformer,
    OrthogonalFairTransformer,
    audit,
    leakage_score,
)

DEFAULT = OrthogonalFairTransformer(sensitive_columns=GROUP, random_state=0)


def medians(ours, reference, repeats):
    """Time two calls in turn, so that a change in the machine's speed hits both.

    Return their seconds on the clock, and then in CPU time, which a busy machine distorts less.
    """
    seconds = np.empty((repeats, 2, 2))
    for repeat, which in np.ndindex(repeats, 2):
        start = time.perf_counter(), time.process_time()
        (ours, reference)[which]()
        seconds[repeat, :, which] = np.subtract((time.perf_counter(), time.process_time()), start)
    return np.median(seconds, axis=0).ravel()


def fit(split, scale):
    """Compare the default fit on raw Adult with fairlearn's adversarial classifier."""
    encoded = without_group().fit_transform(split.X)
    rival = AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[64, "leaky_relu"],
        adversary_model=[8, "leaky_relu"],
        epochs=10,
        batch_size=128,
    )
    return medians(
        lambda: clone(DEFAULT).fit(split.X, split.y),
        lambda: clone(rival).fit(encoded, split.y, sensitive_features=split.X[GROUP]),
        scale(5),
    )


def _against_the_default(split, scale, **params):
    return medians(
        lambda: clone(DEFAULT).set_params(**params).fit(split.X, split.y),
        lambda: clone(DEFAULT).fit(split.X, split.y),
        scale(5),
    )


def mean(split, scale):
    """Compare the fit of a balanced mean with the default fit."""
    return _against_the_default(split, scale, output="mean")


def wide(split, scale):
    """Compare the fit of a balanced sample of eight components with the default fit."""
    return _against_the_default(split, scale, output="sample", n_components=8)


def skorch(split, scale):
    """Compare training through skorch with a bare loop over the same steps."""
    return medians(*loops(DEFAULT, split.X, split.y), scale(21))


def many_rows(split, scale):
    """Compare transform on a million rows of 100 numbers with MLPClassifier.predict_proba."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(max(scale(1_000_000), 1000), 100))
    s = X[:, :5].sum(axis=1) + rng.normal(size=len(X)) > 0
    y = X[:, 3:12].sum(axis=1) + rng.normal(size=len(X)) > 0
    head = slice(30_000)
    ours = OrthogonalFairTransformer(random_state=0).fit(
        X[head], y[head], sensitive_features=s[head]
    )
    network = MLPClassifier((64,), max_iter=2, random_state=0).fit(X[head], y[head])
    tracemalloc.start()
    output = ours.transform(X)
    extra = tracemalloc.get_traced_memory()[1] - output.nbytes
    tracemalloc.stop()
    print(f"transform needed {extra / 1e6:.0f} MB beyond its input and output")
    return medians(lambda: ours.transform(X), lambda: network.predict_proba(X), scale(7))


def one_row(split, scale):
    """Compare transform on one raw row with a ColumnTransformer's."""
    ours, usual, row = clone(DEFAULT).fit(split.X, split.y), without_group(), split.X_held[:1]
    usual.fit(split.X)
    return medians(lambda: ours.transform(row), lambda: usual.transform(row), scale(500))


def scorer(split, scale):
    """Compare leakage_score on 10,000 rows with the default fit."""
    fitted = clone(DEFAULT).fit(split.X, split.y)
    return medians(
        lambda: leakage_score(fitted, split.X_held[:10_000]),
        lambda: clone(DEFAULT).fit(split.X, split.y),
        scale(3),
    )


def _audit(split, X, y, repeats):
    model = Pipeline([("fair", clone(DEFAULT)), ("clf", LogisticRegression())])
    model.fit(split.X, split.y)
    return medians(
        lambda: audit(model, X, y, verbose=False),
        lambda: clone(DEFAULT).fit(split.X, split.y),
        repeats,
    )


def report(split, scale):
    """Compare an audit of all test rows with the default fit."""
    return _audit(split, split.X_held, split.y_held, scale(3))


def long_report(split, scale):
    """Likewise for 100,000 rows: the test rows, repeated with a little noise in the age."""
    rng = np.random.default_rng(0)
    rows = np.resize(np.arange(len(split.y_held)), max(scale(100_000), len(split.y_held)))
    X = split.X_held.iloc[rows].reset_index(drop=True)
    X["age"] = X["age"] + rng.uniform(-0.5, 0.5, len(X))
    return _audit(split, X, split.y_held[rows], 1)


def aware(split, scale):
    """Compare a group-aware FairScoreTransformer's fit with error-parity's, trees included."""
    ours = FairScoreTransformer(sensitive_columns=GROUP, group_aware=True, random_state=0)
    rival = ErrorParity([GROUP], random_state=0)
    return medians(
        lambda: clone(ours).fit(split.X, split.y),
        lambda: clone(rival).fit(split.X, split.y),
        scale(5),
    )


def _decisions(split, n_rows, repeats):
    """Compare a blind FairDecisionClassifier's predict with that of the LightGBM inside it."""
    X, y = pd.concat([split.X, split.X_held], ignore_index=True), np.r_[split.y, split.y_held]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    first, second, third = np.array_split(np.arange(len(X)), 3)
    trees = LGBMClassifier(verbose=-1).fit(X.iloc[first].drop(columns=GROUP), y[first])
    scores = FairScoreTransformer(FrozenEstimator(trees), sensitive_columns=GROUP)
    is_tiny = len(X) < 10_000  # too few rows to prove 0.8
    model = FairDecisionClassifier(
        scores, selection_rate=0.5, min_ratio=0.2 if is_tiny else 0.8, pos_label=1, random_state=0
    )
    model.fit(X.iloc[second], y[second])
    rows = X.iloc[third[:n_rows]].drop(columns=GROUP)
    return medians(lambda: model.predict(rows), lambda: trees.predict(rows), repeats)


def one_decision(split, scale):
    """Decide on one row."""
    return _decisions(split, 1, scale(200))


def decisions(split, scale):
    """Decide on a third of Adult, 15,074 rows."""
    return _decisions(split, None, scale(15))


def search(split, scale):
    """Compare a search over 16 settings of λ and γ on two workers with the same on one thread."""
    grid = {"fair__lambda_e": [0.1, 1.0], "fair__lambda_od": [0.003, 0.03]}
    grid |= {"fair__gamma_e": [1.0, 2.0], "fair__gamma_od": [0.8, 1.4]}
    fair = clone(DEFAULT).set_params(max_epochs="auto" if scale(2) > 1 else 1)
    model = Pipeline([("fair", fair), ("clf", LogisticRegression())])
    folds, scores = [np.split(np.arange(len(split.y)), [2 * len(split.y) // 3])], set()

    def run(n_jobs):
        with threadpool_limits(1):
            found = GridSearchCV(model, grid, cv=folds, n_jobs=n_jobs, refit=False)
            scores.add(pickle.dumps(found.fit(split.X, split.y).cv_results_["mean_test_score"]))

    seconds = medians(partial(run, 2), partial(run, 1), scale(3))
    if len(scores) > 1:
        raise RuntimeError("The scores depend on n_jobs.")
    return seconds


WAITS = (fit, report, long_report, aware, one_decision, decisions)  # those that users meet most
WORK = {
    work.__name__: work for work in (*WAITS, mean, wide, skorch, many_rows, one_row, scorer, search)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK), help=", ".join(WORK))
    parser.add_argument("--waits", action="store_true", help=f"only the first {len(WAITS)}")
    parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # the references are not trained to convergence
    adult = final_split(Task("adult", 0, "smoke" if args.smoke else "CPU"))
    names = [work.__name__ for work in WAITS] if args.waits else args.work
    rows = {name: WORK[name](adult, lambda n: 1 if args.smoke else n) for name in names}
    table = pd.DataFrame(rows, index=["fairorth, s", "reference, s", "ours", "theirs"]).T
    table["ratio"] = table["fairorth, s"] / table["reference, s"]
    table["in CPU time"] = table.pop("ours") / table.pop("theirs")
    print(table.round(4))
