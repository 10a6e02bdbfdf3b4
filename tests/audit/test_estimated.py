"""Audits of groups that are known only by their probabilities."""

import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from helpers import grouped
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from fairorth import FairnessWarning, audit, audit_predictions
from fairorth._audit.estimated import EstimatedGroups
from fairorth._stats import means
from fairorth._stats.means import averages, rates_of
from fairorth._stats.ratios import SelectionRates, pair_ratios


def town(rng, n=6000, by_place=0.0):
    """A place tells of the group, and with `by_place` of the decision too."""
    place = rng.beta(0.3, 0.7, n)
    black = rng.random(n) < place
    return place, black, rng.random(n) < 0.6 - 0.25 * black - by_place * place


PLACE, BLACK, HIRED = town(np.random.default_rng(0))
CHANCES = pd.DataFrame({"p_white": 1 - PLACE, "p_black": PLACE})
RACE = pd.Series(np.where(BLACK, "Black", "White"), name="race")
SOME = RACE.where(RACE.index < 1000)
TRUTH = audit_predictions(HIRED, sensitive_features=RACE).impact


def estimated(labels=SOME, chances=CHANCES, **options):
    given = {"sensitive_features": labels, "group_probabilities": chances}
    return audit_predictions(HIRED, **given, **options)


@pytest.mark.parametrize(
    ("distort", "by_place", "most"),
    [(None, 0, 0.85), (lambda p: p**3, 0.3, 1), (lambda p: p[::-1], 0.3, 1.1)],
    ids=["accurate", "biased, and the place decides", "useless"],
)
def test_corrected_intervals_cover_and_beat_the_labels_alone(distort, by_place, most):
    rng, n, draws, found, sides = np.random.default_rng(0), 2000, 300, [], []
    # The mean place is 0.65 for one group and 0.15 for the other.
    truth, whole = np.array([0.6, 0.35]) - by_place * np.array([0.15, 0.65]), np.zeros(n, int)
    for _ in range(draws):
        (place, black, hired), weights = town(rng, n, by_place), rng.uniform(0.5, 2, n)
        labels, chances = (
            np.where(np.arange(n) < 300, black, -1),
            distort(place) if distort else place,
        )
        groups = EstimatedGroups(
            "", [0, 1], np.c_[1 - chances, chances], whole == 0, labels, whole + 1
        )
        everyone, alone = grouped(whole, weights), grouped(labels, weights).where(labels >= 0)
        rows = groups.grouped(everyone, hired, weights, None)
        rates = rates_of(rows, hired[rows.rows]).limits(0.95)
        gap = means.largest_difference(rates)
        covered = (rates.low <= truth) & (truth <= rates.high)
        plain = -np.diff(averages(alone, hired[alone.rows]))[0]
        found.append([*covered, gap.low <= np.ptp(truth) <= gap.high, gap.value, plain])
        sides.append(astuple(rows.selection_rates(hired)))
    ends = np.arange(2 * draws).reshape(-1, 2)[:, ::-1]
    ratios = pair_ratios(SelectionRates(*np.hstack(sides)), ends, 0.05, 0.05)
    values, low, high = np.array(ratios) / (truth[1] / truth[0])
    assert max(np.mean(low > 1), np.mean(high < 1)) < 0.05 + 2 * np.sqrt(0.95 * 0.05 / draws)
    if not distort:  # exact limits are a little wider than normal ones
        assert np.mean(high - low) < 1.25 * 2 * 1.645 * values.std()
    assert np.mean(found, axis=0)[:3].min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / draws)
    assert np.std(found, axis=0)[3] < most * np.std(found, axis=0)[4]


def test_labels_for_every_row_give_the_plain_rates():
    y = HIRED ^ (np.arange(6000) % 5 == 0)
    found = estimated(RACE, y=y).by_group
    expected = audit_predictions(HIRED, sensitive_features=RACE, y=y).by_group
    assert_allclose(found.select_dtypes("number"), expected.select_dtypes("number"), atol=1e-3)


def test_a_sample_of_labels_gives_a_verdict():
    report = estimated(reference_group="White")
    row = report.impact.iloc[0]
    error = (row["impact_ratio_high"] - row["impact_ratio_low"]) / 3.3  # how often it covers: above
    assert row["impact_ratio"] == pytest.approx(TRUTH["impact_ratio"][0], abs=3 * error)
    assert report.summary[0].startswith("race: fails")
    assert "must be a random sample" in str(report)


def test_without_labels_nothing_meets_and_each_estimate_says_what_it_assumes():
    with pytest.warns(FairnessWarning, match="only estimated"):
        report = estimated(None, y=BLACK | HIRED, min_ratio=0.3)
    rates = report.estimates.pivot(index="estimator", columns="group", values="selection_rate")
    assert_allclose(rates.loc["likelihood"], TRUTH["selection_rate"], atol=0.03)
    assert_allclose(rates.loc["likeliest group"], pd.Series(HIRED).groupby(PLACE <= 0.5).mean())
    assert rates["black"]["probabilities as weights"] == pytest.approx(PLACE @ HIRED / PLACE.sum())
    assert set(report.impact["verdict"]) == {"unclear"}
    assert report.impact["impact_ratio_low"].isna().all()
    assert "random labels would settle it" in report.summary[0]
    assert report.estimates["assumes"][0] in report.to_html()
    json.dumps(report.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("volunteers", "message"),
    [
        (HIRED & (RACE.index < 900) | (RACE.index < 300), "differ from the others in their decis"),
        ((PLACE < 0.2) & (RACE.index < 900) | (RACE.index < 300), "in their probabilities"),
        (RACE.index < 12, "Label more rows"),
    ],
)
def test_labels_that_cannot_vouch_are_flagged(volunteers, message):
    with pytest.warns(FairnessWarning, match=message):
        report = estimated(RACE.where(volunteers), min_ratio=0.3)
    assert set(report.impact["verdict"]) == {"unclear"}


def test_a_group_that_the_probabilities_cannot_find_is_named():
    race = SOME.mask((SOME.index % 10 == 0) & SOME.notna(), "Other")
    report = estimated(race, (0.9 * CHANCES).assign(p_other=0.1))
    assert "can hardly find 'Other'," in " ".join(report.summary)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.filterwarnings("ignore:The groups are only estimated")
def test_periods_and_a_known_attribute(labelled):
    year, sex = 2024 + RACE.index % 2, np.where(RACE.index // 2 % 2, "f", "m")
    hired = HIRED & ~(BLACK & (year == 2025) & (RACE.index % 3 > 0))
    known = pd.DataFrame({"sex": sex, "race": SOME} if labelled else {"sex": sex})
    options = {"periods": year, "y": HIRED}
    report = audit_predictions(
        hired, sensitive_features=known, group_probabilities=CHANCES, **options
    )
    true = audit_predictions(
        hired, sensitive_features=known.assign(race=RACE)[["race", "sex"]], **options
    )
    assert_allclose(report.impact["selection_rate"], true.impact["selection_rate"], atol=0.06)
    assert_allclose(
        report.by_period["selection_rate"][:8], true.by_period["selection_rate"][:8], atol=0.06
    )
    assert report.summary[1] == true.summary[1]
    assert "Period by period" in report.to_html()


@pytest.mark.parametrize(
    "chances",
    [
        (100 * CHANCES).round(),
        (100 * CHANCES).round().astype(int).astype(str) + "%",
        0.97 * CHANCES.set_axis(["pct_white", "pct_black"], axis=1),
        CHANCES.set_axis(["WHITE", "BLACK"], axis=1).mask(RACE.index.to_series() == 7),
    ],
)
def test_probabilities_as_files_hold_them(chances):
    found, expected = (estimated(chances=one).impact for one in (chances, CHANCES))
    assert_allclose(found["selection_rate"], expected["selection_rate"], atol=0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chances": CHANCES["p_black"]}, "one for each group"),
        ({"chances": CHANCES.assign(age=0.4)}, "add up to 1 or to 100"),
        ({"chances": CHANCES.assign(p_white=1.5 - PLACE, p_black=PLACE - 0.5)}, "from 0 up"),
        ({"chances": CHANCES.add_suffix(" (%)")}, "Name each column after its group"),
        ({"labels": SOME.str[0]}, "Name each column after its group"),
        ({"labels": SOME.mask(SOME.index == 0, "Asian")}, "holds 'Asian'"),
        ({"control_features": RACE.index % 3}, "cannot be combined"),
        ({"X": CHANCES}, "cannot be combined"),
        ({"labels": None, "baseline": HIRED}, "audit the baseline on its own"),
        ({"labels": CHANCES, "chances": None}, "passing these columns as group_probabilities"),
    ],
)
def test_anything_else_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        estimated(**options)


def test_a_model_is_audited_as_its_scores_are():
    X = np.c_[PLACE + HIRED / 3]
    model = LogisticRegression().fit(X, HIRED)
    options = {"sensitive_features": SOME, "group_probabilities": CHANCES, "selection_rate": 0.4}
    report = audit(model, X, HIRED, baseline=model, **options)
    expected = audit_predictions(model.predict_proba(X)[:, 1], y=HIRED, **options)
    pd.testing.assert_frame_equal(report.by_group, expected.by_group)
    assert "only estimated" in report.to_html()


def test_a_group_with_few_labels_is_cleared_neither_overall_nor_in_a_period():
    race = SOME.mask(SOME.index < 9, "Other")
    report = estimated(race, (0.99 * CHANCES).assign(p_other=0.01), min_ratio=0.01)
    assert report.impact["verdict"].tolist() == ["meets", "unclear", "meets"]
    assert report.summary[0].startswith("race: unclear")
    assert "Too few labels to clear: 'Other'" in report.summary[0]
    race, years = SOME.mask(SOME.index < 30, "Other"), 2024 + (RACE.index % 6 == 0)
    report = estimated(race, (0.99 * CHANCES).assign(p_other=0.01), min_ratio=0.01, periods=years)
    others = report.by_period.query("group == 'Other'")
    assert others["labelled_rows"].tolist() == [25, 5]
    assert others["verdict"].tolist() == ["meets", "unclear"]


def test_a_surcharge_above_the_median_is_found_in_estimated_groups():
    prices = np.random.default_rng(1).uniform(1, 2, len(RACE))
    options = {"sensitive_features": RACE.where(RACE.index < 3000), "lower_is_better": True}
    for surcharge, verdict in [(0, "meets"), (0.5, "unclear")]:
        charged = prices + surcharge * (BLACK & (prices > 1.5))
        report = audit_predictions(charged, group_probabilities=CHANCES, **options)
        assert report.summary[0].startswith(f"race: {verdict}")
