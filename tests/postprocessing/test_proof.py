"""The proof: its risk by simulation, and what its statement says."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from lending import NEW, ROWS, applicants, decide, linear, ratio, requirement_for, trial_of
from scipy import stats
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from fairorth import (
    FairnessWarning,
    InputWarning,
    RequirementError,
)


@pytest.mark.parametrize(
    ("sizes", "top", "named", "ordered"),
    [
        ([1000, 1000], 0.5, None, True),
        ([1000, 1000], 0.5, None, False),
        ([2000, 40, 2000], 0.7, 0, True),
        ([2000, 2000], 0.02, 0, True),
    ],
    ids=["even", "frozen", "rare group", "low rate"],
)
def test_a_search_among_many_candidates_just_under_the_line_keeps_the_risk(
    sizes, top, named, ordered
):
    rng, codes = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    chances = np.tile(np.where(codes == 1, 0.7999 * top, top), (6, 1))
    draws = (rng.random(chances.shape) < chances for _ in range(150))
    requirement = requirement_for(codes, named)
    false = sum(trial_of(selected, requirement, ordered).passed.any() for selected in draws)
    assert 0 < false <= stats.binom.isf(0.02, 150, 0.2)  # six separate tests would pass far more


def test_equal_opportunity_keeps_the_risk_however_the_others_are_selected():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [3000, 1000])
    y = 1 * (rng.random(4000) < np.where(codes, 0.15, 0.3))
    chances = np.where(y, np.where(codes, 0.7999 * 0.6, 0.6), np.where(codes, 0.3, 0.1))
    requirement = requirement_for(codes, y=y)
    draws = (rng.random((6, 4000)) < chances for _ in range(150))
    false = sum(trial_of(selected, requirement).passed.any() for selected in draws)
    assert 0 < false <= stats.binom.isf(0.02, 150, 0.2)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equal_opportunity"])
def test_whole_fits_on_tied_scores_keep_the_risk(constraint):
    """With so few kinds of rows, every model's true ratio can be worked out."""
    kinds = pd.DataFrame([(m, p) for m in range(12) for p in range(6)], columns=["merit", "place"])
    of_a = stats.binom.pmf(kinds["merit"], 11, 0.55) * stats.binom.pmf(kinds["place"], 5, 0.3)
    of_b = stats.binom.pmf(kinds["merit"], 11, 0.45) * stats.binom.pmf(kinds["place"], 5, 0.7)
    counted = expit(kinds["merit"] - 5.5) if constraint == "equal_opportunity" else 1
    rng, true = np.random.default_rng(0), []
    for seed in range(8):
        X = kinds.iloc[np.r_[rng.choice(72, 2500, p=of_a), rng.choice(72, 2500, p=of_b)]]
        y = rng.random(5000) < expit(X["merit"].to_numpy() - 5.5)
        X = X.assign(group=np.repeat(["a", "b"], 2500))
        with suppress(RequirementError):
            model = decide(linear(constraint=constraint), selection_rate=0.5, random_state=seed)
            selected = model.fit(X, y).predict(kinds)
            true.append(sorted(np.average(selected, weights=of * counted) for of in (of_a, of_b)))
            assert kinds["merit"][selected].mean() > 7
    assert len(true) > 4
    assert sum(low < 0.8 * high for low, high in true) <= stats.binom.isf(0.02, 8, 0.05)


def booked(X, y, seed=0):
    """Keep only the outcomes of those whom an earlier, rougher rule approved."""
    guess = X["merit"] + np.random.default_rng([seed, 1]).normal(0, 0.3, len(X))
    return X, pd.Series(y).where(guess > 0)


def test_with_outcomes_for_the_approved_only_the_proof_and_the_rate_hold_for_all_applicants():
    (X, y), found = NEW, []
    for seed in range(12):
        with suppress(RequirementError):
            model = decide(selection_rate=0.5, random_state=seed)
            selected = model.fit(*booked(*applicants(4000, seed + 2), seed)).predict(X) == 1
            found.append((ratio(selected, X["group"]), selected.mean(), y[selected].mean()))
    ratios, shares, precisions = np.transpose(found)
    assert len(found) > 8
    assert np.sum(ratios < 0.8) <= stats.binom.isf(0.02, 12, 0.05)
    assert shares == pytest.approx(0.5, abs=0.04)  # four standard errors
    assert precisions.min() > y.mean() + 0.15


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_cost_is_judged_on_all_who_are_selected_and_not_on_the_known_outcomes(is_frozen):
    scores = linear(random_state=0)
    if is_frozen:
        scores = FrozenEstimator(scores.fit(*booked(*applicants(6000, seed=2))))
    model, (X, y) = decide(scores, selection_rate=0.5).fit(*booked(*ROWS)), NEW
    chosen = model.alternatives_.query("chosen").iloc[0]
    precision = y[model.predict(X) == 1].mean()
    assert chosen["expected_precision"] == pytest.approx(precision, abs=0.03)
    assert chosen["precision"] > precision + 0.05
    best = y[X["merit"] > X["merit"].median()].mean()
    assert chosen["cost"] == pytest.approx(best - precision, abs=0.02)
    known = booked(X, y)[1].notna()[model.predict(X) == 1]
    assert chosen["outcome_known"] == pytest.approx(known.mean(), abs=0.03)
    assert "without a known outcome" in model.proof_.statement
    assert "y = 1, the favourable outcome" in model.proof_.statement
    with pytest.raises(ValueError, match="y is missing in"):
        decide(linear(constraint="equal_opportunity")).fit(*booked(*ROWS))


@pytest.mark.filterwarnings("ignore:The group all but follows")
def test_people_of_unknown_group_count_for_the_rate_but_not_for_the_ratio():
    X, y = ROWS
    groups = X["group"].mask(X["merit"] > 1.2).mask(X["merit"] < -2.2, "Unknown")
    with pytest.warns(FairnessWarning, match="missing"), pytest.warns(InputWarning, match="Unk"):
        model = decide().fit(X.assign(group=groups), y)
    assert model.predict(NEW[0]).mean() == pytest.approx(0.3, abs=0.02)
    assert list(model.proof_["group"]) == ["a", "b"]
    assert "whose group is unknown" in str(model.proof_)


def test_a_threshold_that_selects_nearly_everyone_is_questioned():
    with pytest.warns(FairnessWarning, match=r"threshold=0.005 selects 9\d.\d%.*not the most risk"):
        decide(selection_rate=None, threshold=0.005, pos_label=0).fit(*applicants(2000))


def test_a_rate_that_ties_rule_out_is_reported():
    X, y = applicants(3000, shifts=(0, 0))
    with pytest.warns(FairnessWarning, match="0.3 was asked for"):
        decide().fit(X[["group"]].assign(merit=1 * (X["merit"] > 0)), y)


def test_a_group_that_only_the_frozen_transformer_saw_is_left_out_by_name():
    frozen = FrozenEstimator(linear(random_state=0).fit(*applicants(1500, shifts=(0, 0, -2))))
    X, y = applicants(3000, seed=1, shifts=(0, 0, -2))
    kept = (X["group"] != "c").to_numpy()
    model = decide(frozen, selection_rate=None, threshold=0.5, min_ratio=0.5).fit(X[kept], y[kept])
    assert "leaves out group = 'c' (no rows)" in model.proof_.statement
