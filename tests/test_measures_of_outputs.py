"""What the measures say about cells, scores and samples."""

import numpy as np
import pandas as pd
import pytest
from helpers import parity_gap, people, piped, quick
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from fairorth import certify, tradeoff_curve
from fairorth._evaluation import distances
from fairorth.plotting import TradeoffDisplay


@pytest.fixture(scope="module")
def population():
    return people(100_000, seed=5)[0]


def rates_at(scores, groups, rate):
    """Select from the top, drawing lots among ties."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))
    selected = np.argsort(order) < rate * len(scores)
    return pd.Series(selected).groupby(np.asarray(groups)).mean()


@pytest.fixture(scope="module", params=["balanced"])
def lender(request, train):
    return piped(quick(output=request.param, leakage_budget=0.1)).fit(*train)


def test_the_limits_at_selection_rates_cover_the_truth(lender, population):
    scores, covered = lender.decision_function(population), []
    truths = {rate: rates_at(scores, population["sex"], rate) for rate in (0.1, 0.4, 0.7)}
    for seed in range(10, 30):
        certificate = certify(lender, people(3000, seed)[0], confidence=0.8)
        found = {rate: certificate.at_selection_rate(rate) for rate in truths}
        covered.append(
            all(
                np.ptp(rates) <= found[rate].gap <= certificate.bound
                and found[rate].ratio <= rates.min() / rates.max()
                for rate, rates in truths.items()
            )
        )
    assert np.mean(covered) >= 0.8
    assert found[0.7].ratio >= 1 - certificate.bound / 0.7 - 0.02


def test_a_selection_rate_must_be_a_share_of_all_rows(fitted, train, fresh):
    with pytest.raises(ValueError, match="rate must be a number between 0 and 1; got 70"):
        certify(fitted, fresh[0]).at_selection_rate(70)
    with pytest.raises(ValueError, match="selection_rate must be"):
        tradeoff_curve(fitted, *fresh, selection_rate=70)
    within_classes = quick(constraint="equalized_odds").fit(*train)
    with pytest.raises(ValueError, match="compares them within classes"):
        certify(within_classes, *fresh).at_selection_rate(0.7)


def test_the_curve_lists_auc_against_the_impact_ratio(lender, fresh, two_probes):
    X, y = fresh[0][:3000], fresh[1][:3000]
    curve = tradeoff_curve(lender, X, y, selection_rate=0.3)
    points = curve.points.set_index("leakage_budget")
    assert curve.score_name == "AUC"
    for budget in (0.0, 1.0):
        scores = curve.adopt(budget).decision_function(X)
        rates = rates_at(scores, X["sex"], 0.3)
        assert points["score"][budget] == pytest.approx(roc_auc_score(y, scores))
        assert points["impact_ratio"][budget] == pytest.approx(rates.min() / rates.max(), abs=0.05)
    assert points["impact_ratio"][0.0] > 0.8 > points["impact_ratio"][1.0]
    alone = tradeoff_curve(lender["fair"], X, y, selection_rate=0.3).points
    assert alone["score"].tolist() == pytest.approx(points["score"].tolist(), abs=0.01)
    shown = TradeoffDisplay.from_curve(curve, ax=Figure().subplots())
    assert shown.ax_.lines[0].get_xdata()[0] == points["impact_ratio"].max()


def test_a_fresh_sample_is_certified_for_one_draw_per_person(train, population, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    model = quick(output="sample", noise="fresh").fit(*train)
    Z, sex = model.transform(population), population["sex"]
    adversary = HistGradientBoostingClassifier(max_iter=30, class_weight="balanced")
    reached = parity_gap(
        adversary.fit(Z[:20_000], sex[:20_000]).predict(Z[20_000:]) == "male", sex[20_000:]
    )
    found = [certify(model, people(1000, seed)[0], confidence=0.8) for seed in range(10, 20)]
    assert np.mean([certificate.bound >= reached for certificate in found]) >= 0.8
    assert np.mean([certificate.observed for certificate in found]) == pytest.approx(
        reached, abs=0.06
    )
    assert "no model on one draw of this code per person" in str(found[0])


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"output": "sample"}, "noise='row'"),
        ({"output": "mean"}, "output='mean'"),
        ({"output": "sample", "noise": "fresh", "variational": False}, "variational=False"),
    ],
)
def test_a_code_without_fresh_noise_is_refused_with_the_fix(train, fresh, params, cause):
    with pytest.raises(ValueError, match=rf'{cause}.*noise="fresh" and variational=True'):
        certify(quick(max_epochs=1, **params).fit(*train), fresh[0])
