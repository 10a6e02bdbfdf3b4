"""Rates, errors and prices; and every interval against a known truth, by simulation."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from applicants import BOTH, FAVOURED, ROWS, SCORE, SEX, Y, counted
from fairlearn import metrics
from helpers import grouped, standard
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.metrics import accuracy_score, roc_auc_score

from fairorth import FairnessWarning, audit_predictions
from fairorth._data.verdict import judge
from fairorth._stats import means
from fairorth._stats.means import (
    Rates,
    aucs,
    largest_difference,
    means_of,
    n_pairs,
    rates_of,
    shared_level,
    variances_of,
)
from fairorth._stats.ratios import SelectionRates, pair_ratios, smallest_ratio


@pytest.mark.parametrize("weights", [np.ones(len(ROWS)), ROWS["weight"]], ids=["even", "uneven"])
def test_the_tables_agree_with_fairlearn(weights):
    report = audit_predictions(
        SCORE.round(2), sensitive_features=BOTH, y=Y, threshold=0.6, sample_weight=weights
    )
    names = ["selection_rate", "true_positive_rate", "false_positive_rate"]
    of_decisions = {name: getattr(metrics, name) for name in names} | {"accuracy": accuracy_score}
    chosen = 1 * (SCORE.round(2) >= 0.6)
    for name, groups in {"race": BOTH["race"], "sex & race": SEX + " & " + BOTH["race"]}.items():
        found = report.by_group[report.by_group["attribute"] == name]
        for functions, y_pred in [(of_decisions, chosen), ({"auc": roc_auc_score}, SCORE.round(2))]:
            expected = metrics.MetricFrame(
                metrics=functions,
                y_true=Y,
                y_pred=y_pred,
                sensitive_features=groups,
                sample_params={name: {"sample_weight": weights} for name in functions},
            ).by_group
            assert_allclose(found[list(functions)], expected, rtol=1e-6)
        impact, rates = report.impact[report.impact["attribute"] == name], found["selection_rate"]
        assert impact["group"].tolist() == expected.index.tolist()
        assert_allclose(impact["impact_ratio"], rates / rates.max())
    given = {"sensitive_features": BOTH, "sample_weight": weights}
    for name, value in report.gaps["value"].items():
        assert value == pytest.approx(getattr(metrics, name)(Y, chosen, **given), rel=1e-5)
    assert report.impact["attribute"].unique().tolist() == ["sex", "race", "sex & race"]


def test_a_case_worked_by_hand():
    scores, y = np.array([1, 2, 3, 6, 4, 5, 7, 8]) / 10, [0, 1, 0, 1, 0, 0, 1, 1]
    report = audit_predictions(scores, sensitive_features=list("aaaabbbb"), y=y)
    assert report.settings["cutoff"]["score"] == pytest.approx(0.45)
    assert_allclose(report.impact["impact_ratio"], [1 / 3, 1])
    # Means of 3 and 6 tenths, with squared deviations that sum to 14 and 10.
    assert_allclose(report.impact["standardized_mean_difference"], [-3 / np.sqrt(24 / 6), 0])
    assert_allclose(report.by_group["auc"], [0.75, 1])
    assert_allclose(report.by_group["calibration_gap"], [0.3 - 0.5, 0.6 - 0.5])
    assert_allclose(report.by_group["calibration_error"], [1.6 / 4, 1.4 / 4])


def test_scores_on_any_scale_are_calibrated_against_all_rows():
    points = 600 + 100 * (SCORE - 0.2 * (SEX == "f"))
    found = audit_predictions(points, sensitive_features=SEX, y=Y).by_group
    assert found["calibration_gap_high"][0] < 0 < found["calibration_gap_low"][1]
    assert found["count"] @ found["calibration_gap"] == pytest.approx(0, abs=1e-9)


def test_the_price_shows_what_accuracy_hides():
    rng = np.random.default_rng(0)
    risk = SCORE**6 / 3
    y, noise = rng.random(len(risk)) < risk, rng.random(len(risk)) / 10
    with pytest.warns(FairnessWarning):
        report = audit_predictions(noise, sensitive_features=SEX, y=y, baseline=risk, threshold=0.3)
    expected = [roc_auc_score(y, risk), roc_auc_score(y, noise)]
    assert_allclose(report.price.loc["auc", ["baseline", "model"]], expected)
    assert abs(report.price["change"]["accuracy"]) < 0.01


def test_who_gains_and_who_loses():
    after, before = SCORE + 0.1 * (SEX == "f") > 0.65, SCORE > 0.6
    report = audit_predictions(after, sensitive_features=SEX, y=Y, baseline=before)
    columns = {
        "gained": (after & ~before).groupby(SEX).sum(),
        "lost": (before & ~after).groupby(SEX).sum(),
        "selection_rate_baseline": before.groupby(SEX).mean(),
        "accuracy_model": (after == Y).groupby(SEX).mean(),
    }
    assert_allclose(report.price_by_group[list(columns)], pd.DataFrame(columns))


def test_outcomes_for_some_rows_serve_the_error_rates_only():
    known = Y.index % 3 > 0
    report = audit_predictions(SCORE, sensitive_features=SEX, y=Y.where(known), threshold=0.6)
    alone = audit_predictions(
        SCORE[known], sensitive_features=SEX[known], y=Y[known], threshold=0.6
    )
    assert_frame_equal(report.impact, FAVOURED.impact)
    errors = alone.by_group.loc[:, "true_positive_rate":]
    assert_frame_equal(report.by_group[errors.columns], errors)
    assert "With outcome" in str(report)


def test_outcomes_for_the_selected_alone_give_precision_and_no_false_parity():
    lent = SCORE > 0.6
    report = audit_predictions(lent, sensitive_features=SEX, y=Y.where(lent), periods=ROWS["day"])
    assert_allclose(report.by_group["precision"], Y[lent].groupby(SEX).mean())
    assert np.isnan(report.gaps["value"]["equalized_odds_difference"])
    assert "depends on its decision" in report.to_html()


def test_every_table_leaves_out_the_same_groups():
    before = [row < k for k, n in [(400, 500), (200, 500), (0, 1)] for row in range(n)]
    report = counted(
        {"a": (300, 500), "b": (300, 500), "c": (0, 1)}, baseline=before, min_share=0.02
    )
    assert "'b' is selected at 60.0% and 'a' at 60.0%" in report.summary[0]
    assert report.gaps["value"]["demographic_parity_ratio"] == 1
    assert report.price.loc["demographic_parity_ratio", ["baseline", "model"]].tolist() == [0.5, 1]


DRAWS, CONFIDENCE = 200, 0.9


LEAST = CONFIDENCE - 3 * np.sqrt(CONFIDENCE * (1 - CONFIDENCE) / DRAWS)  # allows for the draws


def words_in_draws(sizes, chances, reference=None):
    """Return (draws, groups) verdicts. Each draw is a stratum, with a full share of the risk."""
    hits = np.random.default_rng(0).binomial(sizes, chances, (DRAWS, len(sizes)))
    counts = np.stack([sizes - hits, hits], axis=-1)
    draw, group, selected = np.nonzero(counts)
    rows, risk = grouped(group, repeats=counts[counts > 0]), 1 - CONFIDENCE
    held_to = standard(len(sizes), reference, risk, risk_of_failing=DRAWS * risk)
    return judge(rows, selected == 1, held_to, draw).words.reshape(DRAWS, -1)


def ratios_in(draws, risk):
    """Return the limits of `judge` for the first of two groups against the second, at once."""
    rates = [astuple(SelectionRates.of(rows, selected)) for rows, selected in draws]
    ends, rates = np.arange(2 * len(draws)).reshape(-1, 2), SelectionRates(*np.hstack(rates))
    ours = pair_ratios(rates, ends, 1 - CONFIDENCE, 0.9 * risk)
    low, high = ours.low.clip(max=1), ours.high.clip(max=1)  # either group may be the reference
    for at in range(5):
        found = judge(*draws[at], standard(2, None, 1 - CONFIDENCE, risk_of_failing=risk)).ratios
        assert [found.low[0], found.high[0]] == pytest.approx([low[at], high[at]])
    return low, high


def covers(limits, truth):
    return (limits.low <= truth + 1e-9) & (truth - 1e-9 <= limits.high)


@pytest.mark.parametrize("rates", [[0.3, 0.3], [0.2, 0.4], [0.3] * 10, [0.02, 0.3, 0.35, 0.4]])
def test_gap_intervals_cover_the_truth(rates):
    rng, rates = np.random.default_rng(0), np.array(rates)
    sizes = np.linspace(60, 600, len(rates)).astype(int)
    level, covered = shared_level(CONFIDENCE, n_pairs(len(rates))), []
    for seen in rng.binomial(sizes, rates, size=(DRAWS, len(rates))) / sizes:
        found = Rates(seen, seen * (1 - seen) / sizes, sizes)
        gap = largest_difference(found.limits(level))
        ratio = smallest_ratio(found, sizes > 0, CONFIDENCE)
        covered.append([covers(gap, np.ptp(rates)), covers(ratio, min(rates) / max(rates))])
    assert np.mean(covered, axis=0).min() > LEAST


@pytest.mark.parametrize(
    ("sizes", "top", "reference"),
    [
        ([2000, 2000], 0.5, None),
        ([300] * 10, 0.5, None),
        ([300] * 10, 0.5, 0),
        ([3000, 2000, *range(2, 60, 5)], 0.95, None),
        ([3000, 2000, *[35] * 12], 0.02, None),
    ],
    ids=["two", "many", "named", "tiny", "rare"],
)
def test_groups_exactly_on_the_line_rarely_fail(sizes, top, reference):
    chances = top * np.where(np.arange(len(sizes)) % 2, 0.8, 1)
    assert (words_in_draws(sizes, chances, reference) == "fails").any(axis=1).mean() < 1 - LEAST


def test_groups_just_under_the_line_rarely_meet_it_and_those_far_under_fail():
    found = words_in_draws([1000] * 8, [0.5, 0.25, *[0.399] * 6])
    assert (found[:, 1:] == "meets").mean(axis=0).max() < 1 - LEAST
    assert (found[:, 1] == "fails").mean() > 0.95


def uneven_weights(rng):
    codes = np.arange(800) % 2
    return grouped(codes, rng.lognormal(size=800)), rng.random(800) < 0.3 + 0.2 * codes


def undersampled_class(rng):
    codes = np.arange(6000) % 2
    selected = rng.random(6000) < 0.3 + 0.2 * codes
    weights = np.where(selected, 20.0, 4.0)
    kept = rng.random(6000) < 1 / weights
    return grouped(codes[kept], weights[kept]), selected[kept]


def heavy_when_selected(rng):
    codes, mean = np.arange(600) % 2, np.exp(2**2 / 2)
    selected = rng.random(600) < np.where(codes, 0.5, 0.4 / (0.4 + 0.6 * mean))
    weights = np.where(selected & (codes == 0), rng.lognormal(0, 2, 600), 1)
    return grouped(codes, weights), selected


def test_weights_that_depend_on_the_decision_rarely_make_a_group_on_the_line_fail():
    rng, risk = np.random.default_rng(0), (1 - CONFIDENCE) / 2
    _, high = ratios_in([heavy_when_selected(rng) for _ in range(DRAWS)], risk)
    assert np.mean(high < 0.8) < 1 - CONFIDENCE


def several_rows_each(rng):
    persons = np.repeat(range(300), rng.geometric(0.25, 300))
    own = np.where(
        rng.random(len(persons)) < 0.8, rng.random(300)[persons], rng.random(len(persons))
    )
    weights = rng.uniform(0.5, 2, 300)[persons]
    return grouped(persons % 2, weights, persons), own < 0.3 + 0.2 * (persons % 2)


def rivals_in_one_household(rng):
    luck, codes = rng.random(400), np.repeat([0, 1], 400)
    return grouped(codes, persons=np.tile(range(400), 2)), np.r_[luck < 0.3, luck > 0.5]


@pytest.mark.parametrize(
    "draw", [uneven_weights, undersampled_class, several_rows_each, rivals_in_one_household]
)
def test_intervals_allow_for_weights_and_persons(draw):
    rng, covered, truth = np.random.default_rng(0), [], np.array([0.3, 0.5])
    draws = [draw(rng) for _ in range(DRAWS)]
    low, high = ratios_in(draws, risk=(1 - CONFIDENCE) / 2)
    assert min(np.mean(low <= 0.6), np.mean(high >= 0.6)) > LEAST
    for groups, selected in draws:
        means, rates = (of(groups, selected).limits(CONFIDENCE) for of in (means_of, rates_of))
        gap = largest_difference(rates)
        covered.append([covers(rates, truth)[0], covers(means, truth)[1], covers(gap, 0.2)])
    assert np.mean(covered, axis=0).min() > LEAST


@pytest.mark.parametrize(("n", "copies", "distance"), [(40, 1, 2.0), (400, 1, 1.0), (200, 3, 1.0)])
def test_intervals_of_the_auc_and_of_its_change_cover_the_truth(n, copies, distance):
    rng, covered, persons = np.random.default_rng(0), [], np.repeat(range(n), copies)
    positive, truths = persons % 4 == 0, stats.norm.cdf(distance / np.sqrt([2, 4]))
    for _ in range(DRAWS):
        groups = grouped(0 * persons, rng.uniform(0.3, 3, n)[persons], persons)
        sharp = rng.normal(size=n)[persons] + distance * positive
        blurred = sharp + rng.normal(size=len(persons))
        (first, of_first), (second, of_second) = (
            aucs(groups, scores, positive) for scores in (sharp, blurred)
        )
        variances = variances_of(groups, of_second - of_first)
        change = means.Means(second.values - first.values, variances, first.sizes)
        covered.append(
            [
                covers(first.limits(CONFIDENCE), truths[0]),
                covers(change.limits(CONFIDENCE), truths[1] - truths[0]) | (n < 100),
            ]
        )
    assert np.mean(covered, axis=0).min() > LEAST


def test_scores_of_a_baseline_select_as_many_as_the_model_and_its_decisions_stay():
    for y_pred, rule in [(SCORE > 0.7, {}), (SCORE, {"threshold": 0.7})]:
        report = audit_predictions(y_pred, sensitive_features=SEX, baseline=100 * SCORE, **rule)
        assert not report.price_by_group[["gained", "lost"]].any(axis=None)
    report = audit_predictions(SCORE, sensitive_features=SEX, baseline=Y, selection_rate=0.1)
    assert_allclose(report.price_by_group["selection_rate_baseline"], Y.groupby(SEX).mean())
