"""One price of leakage for every output, and what a fit says that it leaves."""

from functools import cache

import pytest
from helpers import auc_of, fair, people, quick, total_variation, widest_gap
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from fairorth import (
    CollapseWarning,
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    tradeoff_curve,
)

OUTPUTS = ["balanced", "score", "mean"]
X, y = people(3000)
NEW, NEW_Y = people(8000, seed=1)


@cache
def fitted(**params):
    return quick(**params).fit(X, y)


def gap_and_auc(model):
    Z = model.transform(NEW)
    scores = LogisticRegression().fit(Z, NEW_Y).decision_function(Z).round(12)
    return widest_gap(scores, NEW["sex"]), auc_of(Z, NEW_Y)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_higher_price_buys_fairness_with_accuracy(output):
    models = [fitted(output=output, lambda_e=price) for price in (0, 0.3, 1000)]
    (free, best), (cheap, good), (dear, fair_auc) = map(gap_and_auc, models)
    assert free > cheap + 0.05 > dear + 0.1
    assert dear < 0.07  # sampling alone leaves 0.035 ± 0.012
    assert best > good > fair_auc > 0.83
    # Cells and codes tell the gap of any rule, which is at least that of a cut-off.
    assert models[0].leakage_ > free - 0.05
    assert [model.leakage_ for model in models[1:]] == pytest.approx([cheap, dear], abs=0.06)


def test_a_price_leaves_the_same_gap_under_every_output():
    gaps = [gap_and_auc(fitted(output=output, lambda_e=0.3))[0] for output in OUTPUTS]
    assert max(gaps) - min(gaps) < 0.04


def test_gamma_multiplies_the_price():
    low, by_gamma, by_lambda = (
        fitted(lambda_e=weight, gamma_e=gamma).leakage_
        for weight, gamma in [(0.2, 1), (0.2, 5), (1, 1)]
    )
    assert by_gamma == pytest.approx(by_lambda, abs=0.02)
    assert by_gamma < low - 0.05


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_a_price_costs_no_more_than_the_budget_that_leaves_its_gap(output):
    priced = fitted(output=output, lambda_e=0.3)
    budgeted = fitted(output=output, leakage_budget=priced.leakage_)
    assert gap_and_auc(priced) == pytest.approx(gap_and_auc(budgeted), abs=0.01)


def test_a_price_steers_a_code_without_a_target():
    cheap, dear = (
        quick(n_components=4, output="sample", lambda_e=p).fit(X).leakage_ for p in (0, 100)
    )
    assert cheap > dear + 0.05


def test_a_price_is_refused_beside_a_budget():
    with pytest.raises(ValueError, match=r'lambda_e=2 and leakage_budget=0.1.*lambda_e="auto"'):
        fair(lambda_e=2, leakage_budget=0.1).fit(X, y)


def test_a_budget_from_the_curve_takes_the_place_of_the_price():
    curve = tradeoff_curve(fitted(output="balanced", lambda_e=0.3), NEW[:2000], NEW_Y[:2000])
    adopted = curve.adopt(0.1)
    assert adopted.leakage_ == pytest.approx(0.1, abs=0.02)
    assert_array_equal(clone(adopted).fit(X, y).transform(NEW), adopted.transform(NEW))


def test_a_decision_says_that_its_requirement_overrules_the_price():
    decision = FairDecisionClassifier(quick(output="score", lambda_e=1), selection_rate=0.5)
    with pytest.warns(FairnessWarning, match="lambda_e=1 is ignored, since min_ratio"):
        decision.set_params(pos_label=1, random_state=0).fit(X, y)


def test_under_the_papers_discriminator_a_number_is_only_a_weight_in_training():
    cells = fitted(discriminator="learned", lambda_e=0.3, gamma_e=1)
    assert cells.history_[-1]["lambda_e"] == 0.3
    assert total_variation(cells.transform(NEW), NEW["sex"]) < 0.08
    paper = fitted(discriminator="learned", lambda_e=0.3, output="mean")
    assert (paper.leakage_, paper.quality_) == (None, None)
    assert gap_and_auc(paper)[0] > 0.25


def test_any_model_tells_the_leakage_that_it_leaves():
    model = FairScoreTransformer(sensitive_columns="sex", leakage_budget=0.15, random_state=0)
    assert model.fit(X, y).leakage_ == pytest.approx(gap_and_auc(model)[0], abs=0.04)


@pytest.mark.parametrize("params", [{}, {"output": "score"}, {"output": "mean", "lambda_r": 0}])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_what_needs_a_target_shows_what_does_not(params, method):
    with pytest.raises(ValueError, match=r'requires y.*output="sample", noise="fresh"'):
        getattr(quick(**params), method)(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_one_set_of_cells_serves_several_targets(fresh, method):
    def targets(X, y):
        return X[["children"]].gt(1).assign(repaid=y, wage=X["income"])

    X, y = people(5000)
    model = getattr(quick(), method)(X, targets(X, y))
    Z, truth = model.transform(fresh[0]), targets(*fresh)
    assert model.target_type_ == ["binary", "binary", "continuous"]
    assert [quality["metric"] for quality in model.quality_] == ["AUC", "AUC", "Spearman"]
    for name, least in {"children": 0.95, "repaid": 0.75}.items():
        assert LogisticRegression().fit(Z, truth[name]).score(Z, truth[name]) > least
    assert total_variation(Z, fresh[0]["sex"]) < 0.14  # noise over 30 cells: 0.085 ± 0.012
    with pytest.raises(ValueError, match="y has the columns 'wage', 'repaid'"):
        model.partial_fit(X, targets(X, y).iloc[:, ::-1])
    with pytest.raises(ValueError, match="y has 3 columns"):
        quick(constraint="equalized_odds").fit(X, targets(X, y))


def test_advice_under_a_price_names_the_price():
    proxies = X[["sex", "job", "children"]]  # the job predicts y only through the group
    with pytest.warns(CollapseWarning, match="a lower lambda_e"):
        quick(lambda_e=50).fit(proxies, y)
