"""Every interval and verdict of the audit, against a known truth by simulation."""

from dataclasses import astuple

import numpy as np
import pytest
from helpers import grouped, standard
from scipy import stats

from fairorth._audit.impact import impact_table
from fairorth._audit.predictions import Decisions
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

DRAWS, CONFIDENCE = 200, 0.9
LEAST = CONFIDENCE - 3 * np.sqrt(CONFIDENCE * (1 - CONFIDENCE) / DRAWS)  # allows for the draws


def judged(groups, selected, reference=None, risk=1 - CONFIDENCE):
    held_to = standard(groups.n_groups, reference, 1 - CONFIDENCE, risk_of_failing=risk)
    return impact_table(judge(groups, selected, held_to), Decisions(selected, selected), held_to)


def ratios_in(draws, risk):
    """Return the limits of `judged` for the first of two groups against the second, at once."""
    rates = [astuple(SelectionRates.of(rows, selected)) for rows, selected in draws]
    ends, rates = np.arange(2 * len(draws)).reshape(-1, 2), SelectionRates(*np.hstack(rates))
    ours = pair_ratios(rates, ends, 1 - CONFIDENCE, 0.9 * risk)
    low, high = ours.low.clip(max=1), ours.high.clip(max=1)  # either group may be the reference
    for at in range(5):
        found = judged(*draws[at], risk=risk).loc[0, ["impact_ratio_low", "impact_ratio_high"]]
        assert found.tolist() == pytest.approx([low[at], high[at]])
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
    rng, codes = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    groups, chances = grouped(codes), top * np.where(codes % 2, 0.8, 1)
    draws = (judged(groups, rng.random(len(codes)) < chances, reference) for _ in range(DRAWS))
    assert np.mean([(impact["verdict"] == "fails").any() for impact in draws]) < 1 - LEAST


def test_groups_just_under_the_line_rarely_meet_it_and_those_far_under_fail():
    rng, codes = np.random.default_rng(0), np.repeat(range(8), 1000)
    groups, chances = grouped(codes), np.array([0.5, 0.25, *[0.399] * 6])[codes]
    found = np.array([judged(groups, rng.random(8000) < chances)["verdict"] for _ in range(DRAWS)])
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
    draws = (judged(*heavy_when_selected(rng), risk=risk) for _ in range(DRAWS))
    assert np.mean([impact["verdict"][0] == "fails" for impact in draws]) < 1 - CONFIDENCE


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
