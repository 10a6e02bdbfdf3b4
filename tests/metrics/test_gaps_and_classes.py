"""The measures on a y with gaps, and on a y with more than two classes."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fl
from helpers import parity_gap, people, piped, quick, total_variation
from measured import lender, unfair
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from fairorth import certify, leakage_score, make_leakage_scorer, measure_leakage, tradeoff_curve
from fairorth.metrics import demographic_parity_score, equalized_odds_score, make_fairlearn_scorer

X, Y = people(1200, 1)
APPROVED = (X["income"] > 50).to_numpy()
GAPS = np.where(APPROVED, Y, np.nan)


def test_parity_is_measured_on_every_row_whatever_y_lacks():
    fairlearns = make_fairlearn_scorer(fl.demographic_parity_difference)
    for measure in (certify, leakage_score, demographic_parity_score, fairlearns):
        assert measure(unfair(), X, GAPS) == measure(unfair(), X, Y)
        assert measure(unfair(), X, GAPS) != measure(unfair(), X[APPROVED], Y[APPROVED])
    assert measure_leakage(X["job"], X["sex"], y=GAPS) == measure_leakage(X["job"], X["sex"])


def test_what_compares_people_with_the_same_outcome_refuses_gaps(train):
    model = quick(max_epochs=1, constraint="equal_opportunity").fit(*train)
    missing = f"missing in {np.sum(~APPROVED)} rows"
    for measure in (certify, leakage_score, tradeoff_curve):
        with pytest.raises(ValueError, match=f"'equal_opportunity'.*{missing}"):
            measure(model, X, GAPS)
    for scorer in (
        equalized_odds_score,
        make_leakage_scorer(constraint="equalized_odds"),
        make_fairlearn_scorer(fl.equal_opportunity_difference),
    ):
        with pytest.raises(ValueError, match=missing):
            scorer(unfair(), X, GAPS)
    with pytest.raises(ValueError, match=missing):
        measure_leakage(X["job"], X["sex"], y=GAPS, constraint="equalized_odds")


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("balanced", {}),
        ("balanced", {"scoring": "accuracy"}),
        ("balanced", {"scoring": lambda model, *rows, **weights: model.score(*rows, **weights)}),
        ("score", {"selection_rate": 0.3}),
    ],
)
def test_the_curve_scores_the_labelled_rows_and_compares_all(output, options):
    weights = 1.0 + X["children"].to_numpy() % 2
    curve, complete = (
        tradeoff_curve(lender(output), X, y, sample_weight=weights, **options) for y in (GAPS, Y)
    )
    pd.testing.assert_frame_equal(*(c.points.drop(columns="score") for c in (curve, complete)))
    model, weighted = curve.adopt(1.0), {"sample_weight": weights[APPROVED]}
    expected = model.score(X[APPROVED], Y[APPROVED], **weighted)
    if curve.score_name == "AUC":
        expected = roc_auc_score(Y[APPROVED], model.decision_function(X[APPROVED]), **weighted)
    assert curve.points["score"].iloc[-1] == pytest.approx(expected)


def test_cells_alone_are_ranked_by_their_known_outcomes(train):
    wealth = train[0]["income"] + train[1]
    model = quick(leakage_budget=1.0).fit(train[0], wealth.where(train[0].index % 2 == 0))
    y = (X["income"] + Y).where(APPROVED)
    last = tradeoff_curve(model, X, y, selection_rate=0.4).points.iloc[-1]
    cells = model.transform(X)[:, 0]
    means = y.groupby(cells).transform("mean")
    assert means.isna().any()  # such cells come last
    cuts = means.dropna().unique()
    cut = cuts[np.abs((means.to_numpy() >= cuts[:, None]).mean(axis=1) - 0.4).argmin()]
    rates = (means >= cut).groupby(X["sex"]).mean()
    assert last["impact_ratio"] == pytest.approx(rates.min() / rates.max())
    assert 0.5 < last["score"] <= r2_score(y[APPROVED], means[APPROVED])


def grades(X):
    return np.digitize(X["income"] + 3 * X["children"], [54, 62])


def test_minus_one_is_a_class_only_if_the_model_has_it():
    rows, told = X[["income"]], {"sensitive_features": X["sex"]}
    with pytest.raises(ValueError, match=f"y holds -1 in {np.sum(~APPROVED)} row"):
        tradeoff_curve(unfair(), X, np.where(APPROVED, Y, -1))
    found = [
        equalized_odds_score(LogisticRegression().fit(rows, y), rows, y, **told)
        for y in (grades(X), grades(X) - 1)
    ]
    assert found[0] == found[1] < 0


@pytest.fixture(scope="module")
def every_class(train):
    model = piped(quick(constraint="equal_opportunity", leakage_budget=1.0))
    return model.fit(train[0], grades(train[0]))


def test_equal_opportunity_is_measured_in_every_class(every_class, fresh):
    X, y = fresh[0], grades(fresh[0])
    Z = every_class["fair"].transform(X)
    distances = [total_variation(Z[y == grade], X["sex"][y == grade]) for grade in range(3)]
    certificate = certify(every_class, X, y)
    observed = certificate.by_pair.set_index("class")["observed"]
    assert observed.sort_index().tolist() == pytest.approx(distances)
    right = every_class.predict(X) == y
    assert 0 < max(parity_gap(right[y == c], X["sex"][y == c]) for c in range(3)) <= max(distances)
    in_all = measure_leakage(Z, X["sex"], y=y, constraint="equalized_odds").leakage
    assert in_all == measure_leakage(Z, X["sex"], y=y, constraint="equal_opportunity").leakage
    assert in_all == -leakage_score(every_class, X, y)
    assert in_all == pytest.approx(max(distances), abs=0.1)  # three standard errors
    assert tradeoff_curve(every_class, X, y).points["leakage"].iloc[-1] == pytest.approx(in_all)


def test_rows_with_two_of_those_classes_are_measured_in_both(every_class, fresh):
    X = fresh[0][grades(fresh[0]) < 2]
    odds = make_leakage_scorer(constraint="equalized_odds")
    for y in (grades(X), 1 - grades(X)):  # whichever class is called 1
        assert leakage_score(every_class, X, y) == odds(every_class, X, y)
    with pytest.raises(ValueError, match="y has no rows of '2'"):
        certify(every_class, X, grades(X))
