"""Blind equal opportunity, beside the best decision that a linear programme finds.

In each table a minority holds 16% of the people, and one outcome is rare. The ratio is that of the
groups' true positive rates on fresh rows. A *limit* is the balanced accuracy of the programme's
optimum on those rows, at the same ratio and the same selection rate.
"""

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_validate

from examples.benchmarks.postprocessing import default_trees
from examples.common.runner import Experiment
from examples.common.tables import GROUP, Split
from fairorth import FairDecisionClassifier, FairScoreTransformer, RequirementError
from fairorth._balance.held_out import Told
from fairorth.datasets import fetch_acs, load_adult

MINORITY = 0.16
N_ROWS = 12_000  # to fit on; all the others are fresh
LINES = {"exam": 0.9, "adult": 0.9, "acs_low": 0.9, "acs_high": 0.7}
ROUNDS = 8  # of correcting the programme's estimate of the gap by the true groups


def exam(rng, n=32_000):
    """Simulate an exam that one in eight fails. The same marks tell of outcome and group."""
    group = rng.random(n) < MINORITY
    ability = rng.normal(-1.0 * group)
    marks = {
        "entry_test": rng.normal(0.6 * ability - 0.6 * group, 0.7),
        "school": rng.normal(0.4 * ability - 0.1 * group, 0.9),
        "first_year": rng.normal(0.8 * ability, 0.55),
        "last_year": rng.normal(0.85 * ability, 0.45),
        "tier": rng.normal(0.3 * ability + 0.4 * group).round(),
        "family_income": rng.normal(-0.5 * group).round(),
    }
    passed = rng.random(n) < expit(3.3 + 1.5 * ability + 0.3 * marks["entry_test"] - 0.1 * group)
    return pd.DataFrame(marks), passed, group


def draw(task):
    """Return a random split, with the minority thinned to its share."""
    rng = np.random.default_rng(task.seed)
    if task.table == "exam":
        X, y, group = exam(rng)
    elif task.table == "adult":  # a benefit for lower incomes, which men are then likelier to miss
        X, high = load_adult(return_X_y=True)
        y, group = high == 0, X.pop("sex") == "Female"
    else:
        parts = [fetch_acs(year, return_X_y=True) for year in (2018, 2019)]
        X, income = (pd.concat(both, ignore_index=True) for both in zip(*parts, strict=True))
        kept = X["RAC1P"].isin([1, 2])  # White and Black
        X, income = X[kept], income[kept]
        y, group = income > (8000 if task.table == "acs_low" else 75_000), X.pop("RAC1P") == 2
    y, group = np.asarray(y, dtype=int), np.asarray(group, dtype=int)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X = X.assign(**{GROUP: group})
    thinning = MINORITY / (1 - MINORITY) * (1 - group.mean()) / group.mean()
    order = rng.permutation(np.flatnonzero((group == 0) | (rng.random(len(X)) < thinning)))
    rows, fresh = (order[:4000], order[-2000:]) if task.smoke else np.split(order, [N_ROWS])
    return Split(X.iloc[rows], y[rows], X.iloc[fresh], y[fresh])


def ratio_of(selected, split):
    """Return the minority's true positive rate over the majority's."""
    group, y = split.X_held[GROUP].to_numpy(), split.y_held
    return np.average(selected, weights=y * group) / np.average(selected, weights=y * (1 - group))


def limit(chances, contrasts, split, rate, ratio):
    """Maximise the expected hits at a `rate`, with the estimated gap held where it gives `ratio`.

    `contrasts @ selected` estimates the minority's lead in true positive rate. The result is NaN
    if no optimum was found at that ratio.
    """
    selected = chances > np.quantile(chances, 1 - rate)
    terms, tried = np.array([np.ones(len(chances)), len(chances) * contrasts]), []
    for _ in range(ROUNDS):
        lead = contrasts @ selected + 0.7 * (ratio - ratio_of(selected, split))
        totals = len(chances) * np.array([rate, lead])
        found = linprog(
            -chances, A_eq=terms, b_eq=totals, bounds=(0, 1), options={"presolve": False}
        )
        if not found.success:
            break
        selected = found.x > 0.5
        tried.append((abs(ratio_of(selected, split) - ratio), selected))
        if tried[-1][0] < 0.001:
            break
    miss, selected = min(tried, key=lambda pair: pair[0], default=(1, None))
    return balanced_accuracy_score(split.y_held, selected) if miss < 0.005 else np.nan


def joint_scores(split, seed):
    """Return chances and contrasts from one model of group and outcome, fitted on all rows."""
    X, fresh = (rows.drop(columns=GROUP) for rows in (split.X, split.X_held))
    kinds = 2 * split.y + split.X[GROUP].to_numpy()
    fitted = cross_validate(default_trees(kinds, seed), X, kinds, cv=3, return_estimator=True)
    joint = np.mean([member.predict_proba(fresh) for member in fitted["estimator"]], axis=0)
    majority, minority = joint[:, 2:].T
    return majority + minority, minority / minority.sum() - majority / majority.sum()


def own_scores(transformer, X):
    """Return the same from inside a fitted transformer, before it adjusts anything."""
    model = transformer._model

    def estimate(batch):
        calibration = model.output.calibration
        estimates = calibration.read(batch.scoring.scores(batch.inputs), batch.told)
        signs = [1 if constraint.group else -1 for constraint in calibration.constraints]
        contrasts = signs @ calibration.contrasts(estimates) / len(X)
        return np.column_stack([estimates.expected[model.output.positive], contrasts])

    return model.map(estimate, model.reader.features(X), Told()).T


def runs_of(task):
    split, line = draw(task), 0.7 if task.smoke else LINES[task.table]
    joint = joint_scores(split, task.seed)
    rate = float(np.mean(joint[0] > split.y.mean()))  # where balanced accuracy is highest
    scores = FairScoreTransformer(
        sensitive_columns=GROUP, constraint="equal_opportunity", random_state=task.seed
    )
    decision = FairDecisionClassifier(
        scores, selection_rate=rate, min_ratio=line, pos_label=1, random_state=task.seed
    )
    fair = scores.fit(split.X, split.y).transform(split.X_held)[:, 0]
    found = {"FairScoreTransformer": (scores, fair > np.quantile(fair, 1 - rate))}
    try:
        selected = decision.fit(split.X, split.y).predict(split.X_held)
        found["FairDecisionClassifier"] = decision.transformer_, selected
    except RequirementError:
        found["FairDecisionClassifier"] = None, None
    runs = []
    for method, (transformer, selected) in found.items():
        row = {"table": task.table, "method": method, "seed": task.seed}
        row["refuses"] = float(selected is None)
        if selected is not None:
            ratio, share = ratio_of(selected, split), selected.mean()
            ours = balanced_accuracy_score(split.y_held, selected)
            own = own_scores(transformer, split.X_held)
            at_the_line = np.clip(ratio_of(joint[0] > split.y.mean(), split), line, 1 / line)
            row |= {
                "ratio": min(ratio, 1 / ratio),
                "rate missed by": share - rate,
                "balanced accuracy": ours,
                "behind the limit on its scores": limit(*own, split, share, ratio) - ours,
                "behind that on a joint model": limit(*joint, split, share, ratio) - ours,
                "behind that at the line": limit(*joint, split, share, at_the_line) - ours,
            }
        runs.append(row)
    return runs


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(LINES, 5))
    found = experiment.run(runs_of, [(task,) for task in experiment.tasks])
    runs = pd.DataFrame(row for rows in found for row in rows)
    experiment.report("opportunity", runs, ["table", "method"])
