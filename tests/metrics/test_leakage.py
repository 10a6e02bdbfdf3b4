"""The leakage measure against known truths, and the scorers."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from helpers import people, piped, quick
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fairorth import FairnessWarning, leakage_score, make_leakage_scorer, measure_leakage
from fairorth.metrics import demographic_parity_score, equalized_odds_score

MEAN_TRUTH = 2 * norm.cdf(0.5) - 1
CROSSING = np.sqrt(2 * np.log(2) / (1 - 1 / 4))  # where N(0, 1) and N(0, 4) are equally dense
VARIANCE_TRUTH = 2 * (norm.cdf(CROSSING) - norm.cdf(CROSSING / 2))


def leaky(kind, share, seed=0):
    rng = np.random.default_rng(seed)
    n = 2000 if share == 0.5 else 5000  # either way, a gap has a standard error of 0.023
    group, Z = rng.random(n) < share, rng.normal(size=(n, 4))
    if kind in ("mean", "tiny"):
        Z[:, 0] = (Z[:, 0] + group) * (1e-6 if kind == "tiny" else 1)
    elif kind == "variance":
        Z[:, 0] *= 1 + group
    elif kind == "xor":
        Z[:, 0] = (
            np.abs(Z[:, 0]) * np.sign(Z[:, 1]) * np.where(group ^ (rng.random(n) < 0.2), 1, -1)
        )
    return Z, group


def test_the_scale_of_a_column_changes_nothing():
    usual, tiny = (measure_leakage(*leaky(kind, 0.1), probes="linear") for kind in ("mean", "tiny"))
    assert tiny.leakage == pytest.approx(usual.leakage, abs=1e-3)
    assert tiny.leakage == pytest.approx(MEAN_TRUTH, abs=0.07)


@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize(
    ("kind", "truth"), [("mean", MEAN_TRUTH), ("variance", VARIANCE_TRUTH), ("xor", 0.6)]
)
def test_a_hidden_leak_is_found(kind, truth, share):
    found = measure_leakage(*leaky(kind, share))
    assert found.leakage == pytest.approx(truth, abs=0.07)
    assert found.leakage == max(found.by_probe.values())
    assert found.interval[0] < truth < found.interval[1]


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_noise_does_not_leak(share):
    runs = [measure_leakage(*leaky("noise", share, seed)) for seed in range(3)]
    assert np.mean([run.leakage for run in runs]) < 0.04
    assert all(run.interval[0] == 0 for run in runs)


def test_the_worst_pair_counts_and_is_named():
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b", "c"], 30_000, p=[0.8, 0.1, 0.1])
    code = rng.random(30_000) < np.select([group == "b", group == "c"], [0.3, 0.7], 0.5)
    found = measure_leakage(code, group)
    assert found.worst_pair == ("b", "c")
    assert (found.leakage, found.auc) == pytest.approx((0.4, 0.7), abs=0.03)
    assert found.accuracy == found.majority_rate == pytest.approx(0.8, abs=0.01)


def test_a_constraint_measures_within_classes():
    rng = np.random.default_rng(0)
    group = rng.random(4000) < 0.5
    y = rng.random(4000) < 0.3 + 0.4 * group
    Z = np.column_stack([y, group & ~y])
    leakage = {
        constraint: measure_leakage(Z, group, y=y, constraint=constraint).leakage
        for constraint in ("demographic_parity", "equalized_odds", "equal_opportunity")
    }
    assert list(leakage.values()) == pytest.approx([0.7, 1, 0], abs=0.03)
    with pytest.raises(ValueError, match="Pass y"):
        measure_leakage(Z, group, constraint="equalized_odds")


def test_a_serial_number_that_reveals_the_group_is_not_dropped():
    Z = np.column_stack([np.arange(600), np.zeros(600)])
    assert measure_leakage(Z, np.arange(600) < 300, probes="linear").leakage > 0.95


def test_tiny_groups_are_named():
    group = ["a"] * 100 + ["b"] * 100 + ["c"] * 3
    with pytest.warns(FairnessWarning, match=r"'c' \(3 rows\)"):
        assert measure_leakage(np.zeros(203), group).leakage == 0
    with pytest.raises(ValueError, match="at least 10 rows"):
        measure_leakage(np.zeros(103), group[100:])


def test_custom_probes_and_metrics(train):
    model = quick(output="mean").fit(*train)
    X = people(1500, 1)[0]
    found = measure_leakage(model.transform(X), X["sex"], probes={"svm": LinearSVC()})
    assert list(found.by_probe) == ["svm"]
    for metric in ("leakage", "auc", "accuracy"):
        scorer = make_leakage_scorer(probes=[LinearSVC()], metric=metric)
        assert scorer(model, X) == -getattr(found, metric)
    with pytest.raises(ValueError, match=r"probes must be.*'forest'"):
        make_leakage_scorer(probes=["forest"])


def test_the_scorer_picks_the_fairer_candidate(train):
    grid = {"fair__leakage_budget": [1.0, 0.0]}
    search = GridSearchCV(piped(quick()), grid, scoring=leakage_score, cv=2, error_score="raise")
    assert search.fit(*train).best_params_ == {"fair__leakage_budget": 0.0}
    assert leakage_score(search, people(3000, 1)[0]) > -0.1


def test_scorers_in_a_dict_get_the_routed_attribute(train, routing):
    X, y = train
    scoring = {"leakage": leakage_score, "dp": demographic_parity_score, "eo": equalized_odds_score}
    # With routing on, scikit-learn 1.6.0 fails unless `params` is given.
    named = cross_validate(
        piped(quick()), X, y, cv=2, scoring=scoring, params={}, error_score="raise"
    )
    model, params = piped(quick(sensitive_columns=None)), {"sensitive_features": X["sex"]}
    routed = cross_validate(model, X.drop(columns="sex"), y, cv=2, scoring=scoring, params=params)
    for name in scoring:
        assert routed[f"test_{name}"].tolist() == named[f"test_{name}"].tolist()


@pytest.mark.parametrize("scorer", [leakage_score, demographic_parity_score])
def test_an_unreachable_attribute_gives_the_two_spellings_that_work(train, scorer):
    X, y = train[0].drop(columns="sex"), train[1]
    model = piped(quick(max_epochs=1, sensitive_columns=None))
    model.fit(X, y, fair__sensitive_features=train[0]["sex"])
    with pytest.raises(ValueError, match=r"^Set sensitive_columns=.*enable_metadata_routing=True"):
        scorer(model, X, y)


@pytest.mark.parametrize("last", [LogisticRegression(), LinearDiscriminantAnalysis()])
def test_a_model_without_the_transformer_is_scored_on_what_its_last_step_sees(train, last):
    X, y = train[0][["income", "height"]], train[1]
    model = make_pipeline(StandardScaler(), last).fit(X, y)
    scorer = make_leakage_scorer(probes="linear")
    assert scorer(model, X, sensitive_features=train[0]["sex"]) < -0.8


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [1, 2], [False, True]])
def test_group_metrics_agree_with_fairlearn_for_any_labels(train, labels):
    X, y, sex = train[0][["income"]], train[1], train[0]["sex"]
    predicted = LogisticRegression().fit(X, y).predict(X)
    named = np.array(labels)[y]
    model = LogisticRegression().fit(X, named)
    for scorer, metric in [
        (demographic_parity_score, demographic_parity_difference),
        (equalized_odds_score, equalized_odds_difference),
    ]:
        expected = metric(y, predicted, sensitive_features=sex)
        assert scorer(model, X, named, sensitive_features=sex) == pytest.approx(-expected)
        assert expected > 0.1


def test_labels_that_probes_cannot_read_are_reported():
    postcode = np.repeat(np.arange(500), 4)
    Z = pd.DataFrame({"postcode": [f"z{code}" for code in postcode]})
    with pytest.warns(FairnessWarning, match="miss the rarer labels of 'postcode'"):
        measure_leakage(Z, postcode % 2, probes=["counting"])
