"""FairDecisionClassifier as an estimator: its decisions, its record, saving and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lending import (
    NEW,
    ROWS,
    applicants,
    decide,
    linear,
    ratio,
    refusing_early,
)
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairorth import (
    FairDecisionClassifier,
    FairScoreTransformer,
)
from fairorth._utils.messages import collecting
from fairorth.plotting import AlternativesDisplay


@pytest.fixture(scope="module")
def model():
    return decide().fit(*ROWS)


def test_it_meets_the_line_and_the_rate_nearly_as_well_as_the_best_rule(model):
    X, y = NEW
    selected = model.predict(X.drop(columns="group"))
    assert 0.8 < ratio(selected, X["group"]) < 1
    assert selected.mean() == pytest.approx(0.3, abs=0.015)
    # The best blind rule adds a multiple of the true chance of being in group b.
    chance_of_b = expit(2 * (X["place_1"] - X["place_0"]) - X["merit"] - 0.5)
    scores = (expit(2 * X["merit"]) + price * chance_of_b for price in np.arange(0, 1, 0.01))
    rules = ((s > s.quantile(1 - selected.mean())).to_numpy() for s in scores)
    best = next(rule for rule in rules if ratio(rule, X["group"]) >= ratio(selected, X["group"]))
    assert y[selected == 1].mean() > y[best].mean() - 0.005


@pytest.mark.parametrize("is_frozen", [False, True])
def test_equal_opportunity_holds_among_the_favourable_and_costs_less(model, is_frozen):
    scores = linear(constraint="equal_opportunity", pos_label=0, random_state=0)
    if is_frozen:
        X, y = applicants(6000, seed=2)
        scores = FrozenEstimator(scores.fit(X, 1 - y))
    (X, y), (new, repaid) = ROWS, NEW
    equal = decide(scores, pos_label=0).fit(X, 1 - y)
    selected, proof = equal.predict(new) == 0, equal.proof_
    assert ratio(selected[repaid == 1], new["group"][repaid == 1]) > 0.8
    assert ratio(selected, new["group"]) < 0.7
    assert selected.mean() == pytest.approx(0.3, abs=0.015)
    assert repaid[selected].mean() > repaid[model.predict(new) == 1].mean() + 0.02
    assert "at least 0.8 among those with y = 0 for every group" in proof.statement
    assert proof["rows"].sum() == pytest.approx(y.sum() * (1 if is_frozen else 0.3), rel=0.05)
    with pytest.raises(ValueError, match="Give it once"):
        decide(scores, pos_label=1).fit(X, 1 - y)


def test_the_record_shows_the_search(model):
    table, proof = model.alternatives_, model.proof_
    assert list(proof) == [
        "attribute",
        "group",
        "reference",
        "rows",
        "impact_ratio",
        "impact_ratio_low",
    ]
    assert proof["rows"].sum() == pytest.approx(4800, abs=2)
    assert table["passed"].is_monotonic_increasing
    [chosen] = table.index[table["chosen"]]
    assert table["impact_ratio_low"][chosen - 1] < 0.8 <= proof["impact_ratio_low"].min()
    assert table["impact_ratio_low"][chosen] == proof["impact_ratio_low"].min()
    assert table["impact_ratio"][0] < 0.4
    assert table["cost"][chosen] == table["precision"][0] - table["precision"][chosen] > 0
    assert str(proof).startswith("With 95% confidence, the adjusted model has an impact ratio of")
    points = AlternativesDisplay.from_estimator(model).ax_.collections[-1].get_offsets()
    assert (
        points.tolist() == table[["impact_ratio", "precision"]][table["chosen"]].to_numpy().tolist()
    )


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_favourable_class_may_be_the_first_of_two_texts(is_frozen):
    def spelt(X, y):
        return X, np.where(y, "approved", "refused")

    transformer = (
        FrozenEstimator(linear(random_state=0).fit(*spelt(*applicants(6000, 2))))
        if is_frozen
        else None
    )
    model = decide(transformer, pos_label="approved").fit(*spelt(*ROWS))
    X, y = NEW
    approved = model.predict(X) == "approved"
    assert approved.mean() == pytest.approx(0.3, abs=0.015)
    assert y[approved].mean() > 0.65
    np.testing.assert_array_equal(model.predict_proba(X)[:, 0] >= model.threshold_, approved)
    np.testing.assert_array_equal(model.decision_function(X) > 0, ~approved)


def test_a_threshold_is_a_calibrated_chance():
    model, (X, y) = decide(selection_rate=None, threshold=0.6).fit(*ROWS), NEW
    chances = model.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(model.predict(X), chances >= 0.6)
    assert y[abs(chances - 0.6) < 0.05].mean() == pytest.approx(0.6, abs=0.05)
    assert ratio(model.predict(X), X["group"]) > 0.8


def test_several_attributes_are_covered_with_their_intersections():
    def draw(n, seed):
        X, y = applicants(n, seed, shifts=(0, -0.5, -0.5, -1))
        return (
            X.drop(columns="group"),
            y,
            pd.DataFrame({"x": X["group"] > "b", "z": X["group"].isin(["b", "d"])}),
        )

    (X, y, groups), (new, _, theirs) = draw(10_000, 0), draw(20_000, 1)
    model = decide(linear(sensitive_columns=None), selection_rate=0.6)
    model.fit(X, y, sensitive_features=groups)
    assert model.proof_["attribute"].value_counts().to_dict() == {"x & z": 4, "x": 2, "z": 2}
    assert ratio(model.predict(new), 2 * theirs["x"] + theirs["z"]) > 0.8


def test_an_interrupted_refit_keeps_the_model_with_its_proof(model):
    refitted = pickle.loads(pickle.dumps(model)).set_params(transformer=refusing_early())
    with pytest.raises(KeyboardInterrupt):
        refitted.fit(*ROWS)
    assert refitted.proof_.statement == model.proof_.statement
    np.testing.assert_array_equal(refitted.predict(ROWS[0]), model.predict(ROWS[0]))


@pytest.mark.parametrize(
    "labels", [[" bad", " good"], [-1, 1], [2.0, 5.0], [5.4e-79, 1.0], [False, True]]
)
def test_the_labels_of_y_come_back_untouched(labels):
    X, y = applicants(2000, shifts=(0, 0))
    y = pd.Series(np.take(labels, y), name="repaid")
    model = decide(selection_rate=0.5, min_ratio=0.6, pos_label=labels[1]).fit(X, y)
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))
    assert np.mean(model.predict(X) == y) > 0.7
    assert f"repaid = {labels[1]!r}, the favourable outcome" in model.proof_.statement


def test_fits_in_two_threads_keep_their_own_findings():
    X, y = applicants(1500, shifts=(0, 0))

    def findings_of(budget):
        with collecting() as findings:
            decide(linear(leakage_budget=budget), min_ratio=0.5).fit(X, y)
        return [finding.message for finding in findings]

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(findings_of, [0.1, 0] * 3))
    assert [len(messages) for messages in found] == [1, 0] * 3


def test_the_attribute_is_routed_to_fit(routing):
    X, y = applicants(3000)
    model = decide(linear(sensitive_columns=None), selection_rate=0.5, min_ratio=0.6)
    params = {"sensitive_features": X.pop("group")}
    assert cross_val_score(model, X, y, cv=2, params=params, error_score="raise").min() > 0.7


def through_joblib(model, path):
    return joblib.load(joblib.dump(model, path)[0])


def through_skops(model, path):
    skops.io.dump(model, path)
    untrusted = skops.io.get_untrusted_types(file=path)
    ours = {name for name in untrusted if name.startswith("fairorth")}
    assert ours == {"fairorth.FairDecisionClassifier", "fairorth.FairScoreTransformer"}
    return skops.io.load(path, trusted=untrusted)


@pytest.mark.parametrize("through", [through_joblib, through_skops])
def test_a_saved_model_decides_alike_and_keeps_its_proof(model, through, tmp_path):
    loaded = through(model, tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(ROWS[0]), model.predict_proba(ROWS[0]))
    np.testing.assert_array_equal(loaded.predict(ROWS[0]), model.predict(ROWS[0]))
    assert str(loaded.proof_) == str(model.proof_)
    pd.testing.assert_frame_equal(loaded.alternatives_, model.alternatives_)
    assert b"fairorth._" not in pickle.dumps(model)


def test_a_damaged_state_is_refused(model):
    state = model.__getstate__()
    del state["_proven"]["statement"]
    with pytest.raises(ValueError, match="_proven lacks"):
        clone(model).__setstate__(state)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (decide(threshold=0.5), None, "exactly one of selection_rate"),
        (decide(selection_rate=None), None, "exactly one of selection_rate"),
        (decide(selection_rate=75, min_ratio=80), None, "min_ratio must(.|\n)*selection_rate must"),
        (decide(LogisticRegression()), None, "transformer must be a FairScoreTransformer"),
        (decide(linear(output="balanced")), None, "needs output='score'"),
        (decide(linear(constraint="equalized_odds")), None, "needs constraint="),
        (decide(linear(sensitive_columns=None)), None, "needs the groups"),
        (decide(reference_group="z"), None, "reference_group names 'z'"),
        (decide(selection_rate=None, threshold=1 - 1e-9), None, "Nobody"),
        (decide(min_share=0.6), None, "no two groups"),
        (decide(FairScoreTransformer(sensitive_columns="group")), np.arange(600) / 7, "continuous"),
        (decide(), np.arange(600) % 3, "has the classes"),
        (decide(), np.arange(600) % 3 - 1, "y holds -1"),
        (decide(), np.resize(["good", "bad"], 600), "pos_label=1 is not a class"),
        (decide(pos_label=None), None, "if 1 marks a default, it is 0"),
        (decide(linear(pos_label=0)), None, "Give it once"),
    ],
)
@pytest.mark.filterwarnings("ignore:Too small")
def test_refusals(model, y, message):
    X, outcomes = applicants(600)
    with pytest.raises(ValueError, match=message):
        model.fit(X, outcomes if y is None else y)


class WithGroups(FairDecisionClassifier):
    """Supplies the groups and the favourable class, which the checks do not."""

    def fit(self, X, y, *, sample_weight=None):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        groups = np.random.default_rng(0).permutation(np.arange(n_rows) % 2)
        labels = pd.unique(np.asarray([] if y is None else y).ravel())
        self.pos_label = max(labels, default=None)
        try:
            return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)
        finally:
            self.pos_label = None


QUICK = make_pipeline(SimpleImputer(), LogisticRegression())


def expected_failures(_):
    reason = "Weights are sampling weights: a weight of 2 is not the evidence of two rows."
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


# The checks' tables are too small to prove any line, as the warnings rightly say.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        WithGroups(
            FairScoreTransformer(QUICK, group_estimator=DummyClassifier()),
            threshold=0.5,
            min_ratio=0,
        )
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_check(estimator, check):
    check(estimator)
