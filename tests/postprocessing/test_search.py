"""The rows that fix a model and those that prove it, also with a frozen transformer."""

import numpy as np
import pytest
from lending import NEW, ROWS, applicants, decide, linear, ratio
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from fairorth import (
    FairnessWarning,
    FairScoreTransformer,
    audit_predictions,
)


@pytest.fixture(scope="module")
def frozen():
    return FrozenEstimator(linear(random_state=0).fit(*applicants(6000, seed=2)))


def test_a_frozen_transformer_gives_all_rows_to_a_proof_that_the_audit_repeats(frozen):
    (X, y), before = ROWS, frozen.transform(ROWS[0])
    model = decide(frozen).fit(X, y)
    report = audit_predictions(model.predict(X), sensitive_features=X["group"])
    for column in ("rows", "impact_ratio", "impact_ratio_low"):
        np.testing.assert_allclose(model.proof_[column], report.impact[column])
    assert set(report.impact["verdict"]) == {"meets"}
    assert model.predict(NEW[0]).mean() == pytest.approx(0.3, abs=0.015)
    np.testing.assert_array_equal(frozen.transform(X), before)
    with pytest.raises(ValueError, match="was fitted on"):
        model.fit(*applicants(6000, seed=2))


def test_a_frozen_model_far_above_the_line_passes_where_full_balance_could_not():
    draw = {"shifts": (0, 1.5), "shares": (0.97, 0.03)}
    frozen = FrozenEstimator(
        linear(group_aware=True, random_state=0).fit(*applicants(6000, **draw))
    )
    table = decide(frozen, reference_group="a").fit(*applicants(700, 1, **draw)).alternatives_
    assert table["chosen"][0]
    assert table["impact_ratio_low"].iloc[-1] < 0.8


def test_weights_define_the_population_and_persons_stay_on_one_side():
    X, y = ROWS
    weights, twice = np.where(X["merit"] > 0, 1, 3), np.repeat(range(len(X)), 2)
    noisy = X.iloc[twice].assign(merit=lambda t: t["merit"] + np.resize([0, 1e-3], len(twice)))
    model = decide().fit(noisy, y[twice], sample_weight=weights[twice], person_ids=twice)
    new = NEW[0]
    selected, weights = model.predict(new), np.where(new["merit"] > 0, 1, 3)
    assert np.average(selected, weights=weights) == pytest.approx(0.3, abs=0.02)
    assert ratio(selected, new["group"], weights) > 0.8
    assert (model.proof_["rows"] % 2 == 0).all()
    assert "approximate" in str(model.proof_)


def test_twenty_codes_are_groups_and_stated_bins_are_proven():
    X, y = applicants(8000, shifts=(0, 0))
    loose = {"selection_rate": 0.8, "min_ratio": 0.6}
    codes = decide(**loose).fit(X.assign(group=40 + 7 * (X.index % 20)), y)
    assert len(codes.proof_) == 20
    ages = decide(linear(sensitive_bins=[40]), **loose).fit(X.assign(group=20 + X.index % 50), y)
    assert ages.proof_["group"].tolist() == ["< 40", "≥ 40"]


def test_a_column_of_risks_is_not_proven_as_it_stands():
    X, repaid = applicants(4000)
    scores = FairScoreTransformer("passthrough", sensitive_columns="group", group_aware=True)
    model = decide(scores, selection_rate=0.6, min_ratio=0.7)
    with pytest.raises(ValueError, match="rank backwards"):
        model.fit(X[["group"]].assign(risk=expit(-X["merit"])), repaid)
    selected = model.fit(X[["group", "merit"]], repaid).predict(X[["group", "merit"]])
    assert repaid[selected == 1].mean() > repaid.mean() + 0.1
    assert "assumes that the model behind the scores in X never learned" in str(model.proof_)


def test_a_leakage_budget_is_not_ignored_silently():
    with pytest.warns(FairnessWarning, match="leakage_budget=0.1 is ignored"):
        decide(linear(leakage_budget=0.1), min_ratio=0.1).fit(*applicants(1000))


def test_a_frozen_transformers_bins_are_not_those_of_another_attribute():
    (X, y), (new, outcomes) = applicants(1000), applicants(1000, seed=1)
    ages = 20 + X.index % 50
    frozen = FrozenEstimator(linear(sensitive_bins=[40]).fit(X.assign(group=ages), y))
    with pytest.raises(ValueError, match=r"'merit' has many distinct numbers"):
        decide(frozen).fit(new.assign(group=ages), outcomes, sensitive_features=new["merit"])
