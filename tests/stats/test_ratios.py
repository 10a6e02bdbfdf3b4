"""The limits of a ratio of selection rates: against oracles, and their coverage."""

import numpy as np
import pytest
from helpers import grouped
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from fairorth._data.comparisons import Comparisons
from fairorth._stats.ratios import SelectionRates, pair_ratios

RISK, DRAWS = 0.1, 200
MOST = RISK + 2 * np.sqrt(RISK * (1 - RISK) / DRAWS)  # allows for the draws
FIRST_OVER_SECOND = np.array([[0, 1]])


def ratio_of(selected, totals, risk=RISK):
    """Return the first rate over the second, with its limits."""
    rates = SelectionRates.of_counts(np.array(selected), np.array(totals))
    return pair_ratios(rates, FIRST_OVER_SECOND, risk, risk)


def of_rows(selected, groups, weights, persons, strata):
    compared = Comparisons(grouped(groups, weights, persons, strata), FIRST_OVER_SECOND)
    return pair_ratios(compared.selection_rates(selected), compared.ends, RISK, RISK)


def test_limits_are_quantiles_of_the_quotient_of_two_betas():
    rng, found = np.random.default_rng(0), ratio_of([12, 48], [40, 80], 0.05)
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
    found = ratio_of([a, b], [m, n], p_value)
    assert (found.high if a / m < b / n else found.low)[0] == pytest.approx(1, 0.01)


@pytest.mark.parametrize("risk", [0.05, 1e-4])
@pytest.mark.parametrize(("n", "n_reference"), [(3, 3), (200, 5), (8, 40), (60, 20)])
def test_no_true_rates_take_a_limit_past_its_risk(n, n_reference, risk):
    counts = np.arange(n + 1)
    hits, totals = (
        np.r_[counts, range(n_reference + 1)],
        np.repeat([n, n_reference], [n + 1, n_reference + 1]),
    )
    ends = np.array([(k, n + 1 + j) for j in range(n_reference + 1) for k in counts])
    found = pair_ratios(SelectionRates.of_counts(hits, totals), ends, risk, risk)
    low, high = np.reshape(found[1:], (2, n_reference + 1, n + 1))
    tops, sizes = np.geomspace(0.003, 1, 60)[:, None], []
    for ratio in (0.3, 0.5, 0.8, 0.9, 1):
        of_reference = stats.binom.pmf(np.arange(n_reference + 1), n_reference, tops)
        own = stats.binom.pmf(counts, n, ratio * tops)
        sizes += [(of_reference @ missed * own).sum(1) for missed in (low > ratio, high < ratio)]
    assert np.max(sizes) <= risk
    assert np.max(sizes) > risk / 2 or n * n_reference < 10  # the risk is used, too


def test_copies_of_a_person_and_the_scale_of_weights_change_nothing():
    persons = np.repeat(range(120), 3)
    selected, groups = (persons < 12) | (persons >= 72), (persons >= 40).astype(int)
    found = of_rows(selected, groups, 7.0 + groups, persons, None)
    np.testing.assert_allclose(found, ratio_of([12, 48], [40, 80]))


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
        found.append(of_rows(selected, groups, weights, persons, strata))
    values, low, high = np.log(np.array(found)[:, :3, 0].T / 0.8)
    assert max(np.mean(low > 0), np.mean(high < 0)) < MOST
    room = 2 if draw is heavy_among_the_selected else 1.4  # for heavy persons who were not drawn
    assert np.median(high - low) < room * 2 * stats.norm.isf(RISK) * values.std()


@pytest.mark.parametrize("shape", [(5, 300), (300, 4)])
def test_the_pooled_ratio_is_mantel_and_haenszels(shape):
    selected, groups, *_, strata = rows = in_strata(*shape)(np.random.default_rng(0))
    tables = np.zeros((2, 2, shape[0]))
    np.add.at(tables, (groups, 1 - selected, strata), 1)
    assert of_rows(*rows).values == pytest.approx(StratifiedTable(tables).riskratio_pooled)
