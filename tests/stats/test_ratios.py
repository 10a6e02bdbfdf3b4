"""The limits of a ratio of selection rates: against oracles, and their coverage."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from fairorth._stats.ratios import SelectionRates, impact_ratios, pooled_impact_ratios

RISK, DRAWS = 0.1, 200
MOST = RISK + 2 * np.sqrt(RISK * (1 - RISK) / DRAWS)  # allows for the draws
SECOND = np.array([False, True])


def of_counts(selected, totals, references, risk=RISK):
    rates = SelectionRates.of_counts(np.array(selected), np.array(totals))
    return impact_ratios(rates, np.array(references), risk)


def test_limits_are_quantiles_of_the_quotient_of_two_betas():
    rng, found = np.random.default_rng(0), of_counts([12, 48], [40, 80], [True, True], 0.05)
    low = np.quantile(rng.beta(12, 29, 200_000) / rng.beta(49, 32, 200_000), 0.05)
    high = np.quantile(rng.beta(13, 28, 200_000) / rng.beta(48, 33, 200_000), 0.95)
    assert (found.values[0], found.low[0], found.high[0]) == pytest.approx((0.5, low, high), 0.01)
    assert found.high[0] < 0.8  # the four-fifths rule's own example


@pytest.mark.parametrize("counts", [(3, 20, 9, 15), (30, 30, 2, 5), (1, 500, 20, 400)])
def test_a_limit_is_one_at_the_p_value_of_fishers_test(counts):
    a, m, b, n = counts
    p_value = stats.fisher_exact([[a, m - a], [b, n - b]], "less" if a / m < b / n else "greater")[
        1
    ]
    found = of_counts([a, b], [m, n], SECOND, p_value)
    assert (found.high if a / m < b / n else found.low)[0] == pytest.approx(1, 0.01)


@pytest.mark.parametrize("risk", [0.05, 1e-4])
@pytest.mark.parametrize(("n", "n_reference"), [(3, 3), (200, 5), (8, 40), (60, 20)])
def test_no_true_rates_take_a_limit_past_its_risk(n, n_reference, risk):
    counts, references = np.arange(n + 1), np.arange(n + 2) > n
    found = [
        of_counts([*counts, k], [*[n] * (n + 1), n_reference], references, risk)
        for k in range(n_reference + 1)
    ]
    low, high = np.array(found)[:, 1:3, :-1].transpose(1, 0, 2)
    tops, sizes = np.geomspace(0.003, 1, 60)[:, None], []
    for ratio in (0.3, 0.5, 0.8, 0.9, 1):
        of_reference = stats.binom.pmf(np.arange(n_reference + 1), n_reference, tops)
        own = stats.binom.pmf(counts, n, ratio * tops)
        sizes += [(of_reference @ missed * own).sum(1) for missed in (low > ratio, high < ratio)]
    assert np.max(sizes) <= risk
    assert np.max(sizes) > risk / 2 or n * n_reference < 10  # the risk is used, too


def test_limits_against_many_references_are_the_lowest_against_any():
    rng = np.random.default_rng(0)
    totals = rng.integers(5, 500, 30)
    selected = rng.binomial(totals, rng.uniform(0.2, 0.4, 30))
    each = np.array([of_counts(selected, totals, one) for one in np.eye(30, dtype=bool)])
    found = of_counts(selected, totals, [True] * 30)
    np.testing.assert_allclose(found[:3], each.min(axis=0)[:3])


def test_empty_groups_and_rates_of_zero_prove_nothing():
    found = of_counts([0, 0, 0], [50, 50, 0], [True, False, False])
    np.testing.assert_equal(np.array(found)[:3, 1:], [[np.nan] * 2, [0, np.nan], [np.inf, np.nan]])


def test_copies_of_a_person_and_the_scale_of_weights_change_nothing():
    persons = np.repeat(range(120), 3)
    selected, groups = (persons < 12) | (persons >= 72), (persons >= 40).astype(int)
    rates = SelectionRates.of_rows(selected, groups, 2, 7.0 + groups, persons)
    expected = of_counts([12, 48], [40, 80], SECOND)
    np.testing.assert_allclose(impact_ratios(rates, SECOND, RISK), expected)


def heavy_among_the_selected(rng):
    groups = np.arange(800) % 2
    selected = rng.random(800) < 0.4 + 0.1 * groups
    weights = np.where(selected & (groups == 0), rng.lognormal(-2, 2, 800), 1)
    return selected, groups, weights, np.arange(800), None


def undersampled_selections(rng):
    groups = np.arange(800) % 2
    odds = np.where(groups, 1, 2 / 3) / 20
    selected = rng.random(800) < odds / (1 + odds)
    return selected, groups, np.where(selected, 20.0, 1), np.arange(800), None


def rivals_in_one_household(rng):
    luck, groups = rng.random(400), np.repeat([0, 1], 400)
    return np.r_[luck < 0.4, luck > 0.5], groups, np.ones(800), np.tile(range(400), 2), None


def in_strata(n_strata, size):
    def draw(rng):
        strata = np.repeat(range(n_strata), size)
        place = strata / (n_strata - 1)
        groups = (rng.random(len(strata)) < 0.2 + 0.6 * place).astype(int)
        selected = rng.random(len(strata)) < (0.05 + 0.85 * place) * np.where(groups, 1, 0.8)
        return selected, groups, np.ones(len(strata)), np.arange(len(strata)), strata

    return draw


@pytest.mark.parametrize(
    "draw",
    [
        heavy_among_the_selected,
        undersampled_selections,
        rivals_in_one_household,
        pytest.param(in_strata(5, 300), id="large strata"),
        pytest.param(in_strata(2000, 2), id="tiny strata"),
    ],
)
def test_approximate_limits_cover_a_ratio_on_the_line_without_being_loose(draw):
    rng, found = np.random.default_rng(0), []
    for selected, groups, weights, persons, strata in (draw(rng) for _ in range(DRAWS)):
        if strata is None:
            rates = SelectionRates.of_rows(selected, groups, 2, weights, persons)
            found.append(impact_ratios(rates, SECOND, RISK))
        else:
            rows = selected, groups, weights, persons, strata
            found.append(pooled_impact_ratios(*rows, SECOND, RISK))
    values, low, high = np.log(np.array(found)[:, :3, 0].T / 0.8)
    assert max(np.mean(low > 0), np.mean(high < 0)) < MOST
    room = 2 if draw is heavy_among_the_selected else 1.4  # for heavy persons who were not drawn
    assert np.median(high - low) < room * 2 * stats.norm.isf(RISK) * values.std()


@pytest.mark.parametrize("shape", [(5, 300), (300, 4)])
def test_the_pooled_ratio_is_mantel_and_haenszels(shape):
    selected, groups, *_, strata = rows = in_strata(*shape)(np.random.default_rng(0))
    tables = np.zeros((2, 2, shape[0]))
    np.add.at(tables, (groups, 1 - selected, strata), 1)
    found = pooled_impact_ratios(*rows, np.array([True, True]), RISK)
    expected = StratifiedTable(tables).riskratio_pooled
    assert found.values == pytest.approx([min(expected, 1), min(1 / expected, 1)])


def test_a_group_that_shares_no_stratum_is_compared_with_nobody():
    groups = np.arange(90) % 3
    rows = np.arange(90) % 2 == 0, groups, np.ones(90), np.arange(90), groups // 2
    found = pooled_impact_ratios(*rows, np.ones(3, dtype=bool), RISK)
    assert np.isnan(found.low).tolist() == [False, False, True]
