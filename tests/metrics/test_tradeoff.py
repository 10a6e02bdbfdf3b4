"""Accuracy against leakage, under each budget."""

import numpy as np
import pandas as pd
import pytest
from helpers import parity_gap, piped, quick
from matplotlib.figure import Figure
from measured import lender, numeric, own_score
from sklearn.metrics import roc_auc_score

from fairorth import (
    FairnessWarning,
    audit_predictions,
    certify,
    describe_cells,
    leakage_score,
    measure_leakage,
    tradeoff_curve,
)
from fairorth.plotting import TradeoffDisplay


@pytest.fixture(scope="module")
def own():
    return piped(own_score()).fit(*numeric(1500, 0))


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_the_curve_lists_auc_against_the_impact_ratio(fresh, output):
    X, y = fresh[0][:3000], fresh[1][:3000]
    curve = tradeoff_curve(lender(output), X, y, selection_rate=0.3)
    points = curve.points.set_index("leakage_budget")
    assert curve.score_name == "AUC"
    for budget in (0.0, 1.0):
        scores = curve.adopt(budget).decision_function(X)
        cuts = np.unique(scores)  # ties are never parted
        cut = cuts[np.abs((scores >= cuts[:, None]).mean(axis=1) - 0.3).argmin()]
        rates = pd.Series(scores >= cut).groupby(X["sex"]).mean()
        assert points["score"][budget] == pytest.approx(roc_auc_score(y, scores))
        assert points["impact_ratio"][budget] == pytest.approx(rates.min() / rates.max())
    assert points["impact_ratio"][0.0] > 0.8 > points["impact_ratio"][1.0]
    alone = tradeoff_curve(lender(output)["fair"], X, y, selection_rate=0.3).points
    assert alone["score"].tolist() == pytest.approx(points["score"].tolist(), abs=0.01)
    shown = TradeoffDisplay.from_curve(curve, ax=Figure().subplots())
    assert shown.ax_.lines[0].get_xdata()[0] == points["impact_ratio"].max()


def test_a_score_alone_is_judged_by_its_sign_and_probed_as_a_representation(fresh, two_probes):
    scorer = lender("score")["fair"]
    X, y = fresh[0][:1000], fresh[1][:1000]
    points = tradeoff_curve(scorer, X, y).points.set_index("leakage_budget").loc[0.1]
    assert points["score"] == np.mean((scorer.transform(X)[:, 0] > 0) == y)
    assert points["cutoff_gap"] == pytest.approx(certify(scorer, X).observed)
    probed = measure_leakage(scorer.transform(X), X["sex"]).leakage
    assert probed == -leakage_score(scorer, X)
    assert points["leakage_low"] <= probed <= points["leakage_high"]


def test_cells_for_several_targets_are_measured(train, fresh):
    def both(X, y):
        return X.drop(columns="children"), pd.DataFrame({"paid": y, "wealth": X["income"] + y})

    model, (X, Y) = quick().fit(*both(*train)), both(*fresh)
    assert certify(model, X, Y) == certify(model, X, Y["paid"]) == certify(model, X)
    cells = describe_cells(model, X, Y)
    assert np.average(cells["target paid", 1], weights=cells["size"]) == pytest.approx(
        Y["paid"].mean()
    )
    assert np.average(cells["target wealth", "mean"], weights=cells["size"]) == pytest.approx(
        Y["wealth"].mean()
    )
    curve = tradeoff_curve(model, X, Y)
    assert curve.score_name == "accuracy and R²"
    assert 0.4 < curve.points["score"].iloc[0] < curve.points["score"].iloc[-1]


def test_a_score_from_the_users_own_model_is_measured(own):
    X, y = numeric(1500, 1)
    certificate = certify(own, X)
    assert parity_gap(own.predict(X), X["sex"]) < certificate.bound < 0.2
    assert certificate.assumptions == []
    points = tradeoff_curve(own, X, y, selection_rate=0.3).points
    assert points["impact_ratio"].iloc[0] > 0.8 > points["impact_ratio"].iloc[-1]
    assert points["score"].iloc[0] > 0.75
    assert points["leakage"].iloc[-1] == pytest.approx(points["cutoff_gap"].iloc[-1], abs=0.07)


@pytest.mark.filterwarnings("ignore:.*tie at the cut-off")
def test_the_curve_and_the_audit_select_the_same_rows(pipeline, fresh):
    X, y = fresh[0][:1500], fresh[1][:1500]
    curve = tradeoff_curve(pipeline, X, y, selection_rate=0.3)
    scores = curve.adopt(1.0).predict_proba(X)[:, 1]  # of few cells, so nearly all tie
    report = audit_predictions(scores, sensitive_features=X["sex"], selection_rate=0.3)
    assert curve.points["impact_ratio"].iloc[-1] == pytest.approx(
        report.impact["impact_ratio"].min()
    )


def test_the_curve_warns_once_and_takes_any_scorer(own):
    (X, y), (other, truth) = numeric(600, 1), numeric(200, 2)
    X.loc[:9, "sex"] = "x"
    with pytest.warns(FairnessWarning, match="Too small") as caught:
        curve = tradeoff_curve(own, X, y, scoring=lambda model, *_: model.score(other, truth))
    assert len(caught) == 1
    assert curve.points["score"].iloc[-1] == curve.adopt(1.0).score(other, truth)


def test_a_rate_at_which_ties_select_nobody_has_no_impact_ratio(pipeline, fresh):
    with pytest.warns(FairnessWarning, match="selects nobody or everybody"):
        curve = tradeoff_curve(pipeline, fresh[0][:600], fresh[1][:600], selection_rate=0.001)
    assert curve.points["impact_ratio"].isna().any()
    assert not (curve.points["impact_ratio"] == 1).any()
