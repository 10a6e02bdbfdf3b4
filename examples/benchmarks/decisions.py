"""Ask each tool for an impact ratio of 0.8, and count how often it misses that on fresh rows."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ErrorRate, ExponentiatedGradient

from examples.benchmarks import postprocessing as post
from examples.common.runner import Experiment
from examples.common.tables import GROUP, Split
from fairorth import FairDecisionClassifier, FairScoreTransformer, RequirementError
from fairorth.datasets import fetch_acs, load_adult

LINE = 0.8
RATES = {"adult": 0.25, "acs": 0.4}
N_ROWS = 10_000  # to fit on; all the others are fresh
SLOW_SEEDS = 10  # the slowest peers get only these first draws


@cache
def people(table):
    """Return Adult by sex, or the Black and White people of two years of ACS."""
    if table == "adult":
        parts = [load_adult(part, return_X_y=True) for part in ("train", "test")]
        X, y = (pd.concat(both, ignore_index=True) for both in zip(*parts, strict=True))
        X = X.rename(columns={"sex": GROUP})
    else:
        parts = [fetch_acs(year, return_X_y=True) for year in (2018, 2019)]
        X, income = (pd.concat(both, ignore_index=True) for both in zip(*parts, strict=True))
        kept = X["RAC1P"].isin([1, 2])
        X, y = X[kept].rename(columns={"RAC1P": GROUP}), income[kept] > 50_000
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X.assign(**{GROUP: X[GROUP].astype(str)}), y.to_numpy(dtype=int)


def draw(task):
    X, y = people(task.table)
    order = np.random.default_rng(task.seed).permutation(len(X))
    rows, fresh = (order[:2000], order[-2000:]) if task.smoke else np.split(order, [N_ROWS])
    return Split(X.iloc[rows], y[rows], X.iloc[fresh], y[fresh])


def ours(split, rate, seed, group_aware):
    scores = FairScoreTransformer(sensitive_columns=GROUP, group_aware=group_aware)
    model = FairDecisionClassifier(
        scores, selection_rate=rate, pos_label=1, min_ratio=LINE, random_state=seed
    )
    try:
        return model.fit(split.X, split.y).predict(split.X_held)
    except RequirementError:
        return None


def estimates(split, target, seed):
    """Return boosted trees' out-of-fold chances, and their mean chances for the fresh rows."""
    trees = post.BoostedTrees([GROUP], random_state=seed)
    trees.quantity_ = False
    members, held_out = trees.cross_fit(split.X, target)
    return held_out, np.mean([trees.ask(member, split.X_held) for member in members], axis=0)


def oxonfair(split, rate, chances, guesses=None, *, steps=None, use_fast=True):
    """Maximise precision, at no less than the rate and the line. With `guesses` it is blind."""
    from oxonfair import FairPredictor, group_metrics

    columns = chances if guesses is None else map(np.hstack, zip(chances, guesses, strict=True))
    held_out, fresh = (
        {"data": own, "target": y, "groups": X[GROUP].to_numpy(dtype=object)}
        for own, X, y in zip(columns, split[::2], [split.y, None], strict=True)
    )
    inferred = guesses is not None and (lambda rows: rows[:, 2:])
    model = FairPredictor(
        lambda rows: rows[:, :2].copy(), held_out, inferred_groups=inferred, use_fast=use_fast
    )
    with post.oxonfair_grid(steps) if steps else nullcontext():
        model.fit(
            group_metrics.precision,
            group_metrics.pos_pred_rate,
            rate,
            greater_is_better_const=True,
            additional_constraints=[(group_metrics.disparate_impact, LINE, ">")],
        )
    return np.asarray(model.predict(fresh))


def exponentiated_gradient(split, cutoff, seed):
    """It takes no rate, so its errors get the costs under which `cutoff` is the best threshold.

    Its ratio is that of a group to everyone. The bound is the one that then puts the less often
    selected group at the line, against the other group.
    """
    groups = split.X[GROUP]
    share = np.mean(groups == pd.Series(split.y).groupby(groups.to_numpy()).mean().idxmin())
    model = ExponentiatedGradient(
        post.default_trees(split.y, seed),
        DemographicParity(ratio_bound=LINE / (share * LINE + 1 - share)),
        objective=ErrorRate(costs={"fp": cutoff, "fn": 1 - cutoff}),
    )
    model.fit(split.X.drop(columns=GROUP), split.y, sensitive_features=groups)
    return model.predict(split.X_held.drop(columns=GROUP), random_state=seed)


def threshold_optimizer(split, chances, seed):
    """It takes a difference and no rate, so find the widest difference that meets the line."""
    groups, low, high = split.X[GROUP], 0.0, 1 - LINE

    def fit(tol):
        model = ThresholdOptimizer(estimator=post.Given(), prefit=True, tol=tol)
        return model.fit(chances[0], split.y, sensitive_features=groups)

    for _ in range(6):
        middle = (low + high) / 2
        selected = fit(middle).predict(chances[0], sensitive_features=groups, random_state=seed)
        low, high = (middle, high) if ratio(selected, groups) >= LINE else (low, middle)
    return fit(low).predict(chances[1], sensitive_features=split.X_held[GROUP], random_state=seed)


def ratio(selected, groups):
    rates = pd.Series(selected).groupby(groups.to_numpy()).mean()
    return rates.min() / rates.max()


def our_decisions(task):
    split, rate = draw(task), RATES[task.table]
    ways = {"fairorth": False, "fairorth †": True}
    return {name: ours(split, rate, task.seed, ways[name]) for name in ways}


def peer_decisions(task):
    """Return the unadjusted scores of the fresh rows, and each peer's decisions on them."""
    split, rate, seed = draw(task), RATES[task.table], task.seed
    chances = estimates(split, split.y, seed)
    guesses = estimates(split, pd.factorize(split.X[GROUP], sort=True)[0], seed)
    scores, cutoff = chances[1][:, 1], np.quantile(chances[0][:, 1], 1 - rate)
    decisions = {
        "unadjusted": scores >= cutoff,
        "OxonFair": oxonfair(split, rate, chances, guesses),
        "OxonFair, fine grid": oxonfair(split, rate, chances, guesses, steps=post.FINE_BLIND_GRID),
        "OxonFair †": oxonfair(split, rate, chances),
        "OxonFair, fine grid †": oxonfair(split, rate, chances, steps=post.FINE_GRID),
    }
    if seed < SLOW_SEEDS:
        decisions |= {
            "OxonFair, hybrid": oxonfair(split, rate, chances, guesses, use_fast="hybrid"),
            "ExponentiatedGradient": exponentiated_gradient(split, cutoff, seed),
            "ThresholdOptimizer †": threshold_optimizer(split, chances, seed),
        }
    return scores, decisions


def judge(task, scores, decisions):
    """The cost is the precision that is lost against selecting as many by the unadjusted scores."""
    split, runs = draw(task), []
    best_first = split.y_held[np.argsort(-scores)]
    for method, selected in decisions.items():
        row = {"table": task.table, "method": method, "seed": task.seed}
        row["refuses"] = float(selected is None)
        if selected is not None:
            found, outcomes = ratio(selected, split.X_held[GROUP]), split.y_held[selected == 1]
            row |= {
                "misses the line": float(found < LINE),
                "impact ratio": found,
                "selection rate": np.mean(selected),
                "precision": outcomes.mean(),
                "cost": best_first[: len(outcomes)].mean() - outcomes.mean(),
                "accuracy": np.mean(selected == split.y_held),
            }
        runs.append(row)
    return runs


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"adult": 20, "acs": 20})
    tasks, jobs = experiment.tasks, [(task,) for task in experiment.tasks]
    theirs = experiment.run(peer_decisions, jobs, peers=True)
    runs = pd.DataFrame(
        row
        for task, own, (scores, others) in zip(
            tasks, experiment.run(our_decisions, jobs), theirs, strict=True
        )
        for row in judge(task, scores, own | others)
    )
    experiment.report("decisions", runs, ["table", "method"], "† needs the attribute to predict")
