"""The candidates change no more than they must."""

import numpy as np
import pandas as pd
import pytest
from lending import NEW, ROWS, applicants, decide, linear, rates, ratio
from scipy import stats
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from fairorth import (
    FairnessWarning,
)


def test_a_model_that_meets_the_line_comes_back_unadjusted():
    X, y = applicants(6000, shifts=(0, -0.2))
    model = decide(selection_rate=0.8).fit(X, y)
    assert model.alternatives_["chosen"].idxmax() == 0
    assert "the unadjusted model" in str(model.proof_)
    assert ratio(model.predict(X), X["group"]) < 0.95
    assert stats.spearmanr(model.decision_function(X), X["merit"])[0] > 0.99


def test_a_group_above_the_line_is_not_pulled_down():
    draw = {"shifts": (0, -1, 0.5), "shares": (0.6, 0.2, 0.2)}
    model = decide(linear(group_aware=True), reference_group="a").fit(*applicants(8000, **draw))
    X = applicants(20_000, seed=1, **draw)[0]
    found = rates(model.predict(X), X["group"])
    assert 0.8 < found["b"] / found["a"] < 1.1
    assert found["c"] / found["a"] > 1.4
    assert set(model.proof_["reference"]) == {"a"}


@pytest.mark.parametrize(("depth", "n_members"), [(4, 3), (None, 1)])
def test_one_copy_of_a_model_serves_only_where_their_mean_would_miss_the_rate(depth, n_members):
    trees = DecisionTreeClassifier(max_depth=depth, random_state=0)
    model, (X, y) = decide(linear().set_params(estimator=trees)).fit(*ROWS), NEW
    selected = model.predict(X) == 1
    assert len(model.transformer_._model.scoring.targets) == n_members
    assert selected.mean() == pytest.approx(0.3, abs=0.025)
    assert y[selected].mean() > y.mean() + 0.15


def test_the_proof_follows_the_controls():
    """Group b mostly applies for the harder job, and does as well as others in each."""
    X, y = applicants(8000, shifts=(0, 0))
    hard = np.random.default_rng(1).random(8000) < np.where(X["group"] == "b", 0.8, 0.2)
    X, y = X.assign(hard=hard), y * (~hard | (X["merit"] > 1))
    model = decide(linear(control_columns="hard"), selection_rate=0.4).fit(X, y)
    assert model.alternatives_["chosen"][0]
    assert ratio(model.predict(X), X["group"]) < 0.7
    assert "pooled within hard" in str(model.proof_)

    X, y = ROWS
    X, new = (rows.assign(site=np.arange(len(rows)) % 200) for rows in (X, NEW[0]))
    transformer = linear(control_columns="site")
    assert 0.8 < ratio(decide(transformer).fit(X, y).predict(new), new["group"]) < 1


def jobs(n, n_jobs, seed=0, gap=0.5):
    """Return people whose gap has the opposite sign in every other job."""
    rng = np.random.default_rng(seed)
    group, job = rng.integers(2, size=n), rng.integers(n_jobs, size=n)
    merit = rng.normal(size=n) + np.where((group + job) % 2, gap, -gap)
    X = pd.DataFrame({"merit": merit, "job": job, "group": np.take(["a", "b"], group)})
    return X, 1 * (rng.random(n) < expit(2 * merit))


@pytest.mark.parametrize(("n_jobs", "gap", "are_proven"), [(2, 0.5, True), (8, 0.2, False)])
def test_opposite_gaps_do_not_cancel_in_a_proof(n_jobs, gap, are_proven):
    transformer = linear(control_columns="job", group_aware=True)
    model = decide(transformer, selection_rate=0.5).fit(*jobs(20_000, n_jobs, gap=gap))
    X, y = jobs(60_000, n_jobs, seed=1, gap=gap)
    X["selected"] = model.predict(X)
    assert min(ratio(own["selected"], own["group"]) for _, own in X.groupby("job")) > 0.8
    assert y[X["selected"] == 1].mean() > 0.7
    assert ("in job = 1 for 'a', 'b'" in model.proof_.statement) == are_proven
    assert model.proof_["stratum"].count() == 4 * are_proven
    assert "about the average" in model.proof_.statement


def test_controls_beside_x_are_those_in_it():
    X, y = jobs(6000, 2, gap=0)
    named = decide(linear(control_columns="job"), selection_rate=0.6).fit(X, y)
    passed = decide(selection_rate=0.6).fit(X, y, control_features=X["job"])
    assert passed.proof_.statement == named.proof_.statement
    site = X.pop("job").rename("site")
    beside = decide(selection_rate=0.6).fit(X, y, control_features=site)
    assert "pooled within site" in beside.proof_.statement
    assert beside.predict(X, control_features=site).mean() == pytest.approx(0.6, abs=0.03)
    with pytest.warns(FairnessWarning, match="these rows come without"):
        beside.predict(X)
