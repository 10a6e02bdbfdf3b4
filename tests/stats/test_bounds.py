"""The certificate's arithmetic: distances against oracles, and coverage by simulation."""

from itertools import combinations, product

import numpy as np
import pytest
from helpers import grouped
from scipy.integrate import trapezoid
from scipy.stats import ks_2samp, norm

from fairorth._balance.cells import Cells
from fairorth._balance.code import Code
from fairorth._balance.score import Score
from fairorth._stats import distances
from fairorth._stats.bounds import Precision, RateLimits, bound_pairs
from fairorth.metrics._pairs import compare

RISK = 0.2  # high enough for a bound that is too tight to fail visibly


def outputs(kind, values, groups, weights=None, persons=None, controls=None):
    """Return the arguments of `compare`."""
    output = {"cells": Cells, "score": Score, "gaussians": Code}[kind]
    return output, values, grouped(groups, weights, persons, controls)


def bounds(found, risk=RISK):
    pairs = compare(*found)
    return bound_pairs(pairs, [pairs["a"] >= 0, pairs["large"]], risk)


def rate_limits(found, n_cells=0):
    (_, values, rows), bound = found, bounds(found, 0.98 * RISK)["bound"].max()
    return RateLimits.of(bound, values, rows, n_cells, 0.02 * RISK, 1.0)


def two_cells(rng):
    """Hoeffding's bound is tightest here."""
    groups = np.repeat([0, 1], 200)
    return outputs("cells", (rng.random(400) < 0.35 + 0.3 * groups).astype(int), groups), 0.3


def three_groups_and_a_rare_one(rng):
    rates, groups = np.array([0.3, 0.5, 0.7, 0.5]), np.repeat(range(4), [300, 900, 300, 12])
    cells = (rng.random(len(groups)) < rates[groups]).astype(int)
    return outputs("cells", cells, groups), [abs(a - b) for a, b in combinations(rates, 2)]


def heavy_rows_in_one_cell(rng):
    """Kish's size understates this variance about three times."""
    groups = np.repeat([0, 1], 3000)
    heavy = (rng.random(6000) < 0.003) & (groups == 0)
    truth = 0.003 * 60 / (0.003 * 60 + 0.997)
    return outputs("cells", heavy.astype(int), groups, np.where(heavy, 60.0, 1)), truth


def persons_with_many_rows(rng):
    groups = np.repeat([0, 1], 150)
    cells = (rng.random(300) < 0.35 + 0.3 * groups).astype(int)
    persons = np.repeat(np.arange(300), rng.geometric(0.15, 300))
    return outputs("cells", cells[persons], groups[persons], persons=persons), 0.3


def households_of_both_groups(rng):
    """One partner is selected exactly when the other is not."""
    first = rng.random(200) < 0.35
    cells, groups = np.append(first, ~first).astype(int), np.repeat([0, 1], 200)
    return outputs("cells", cells, groups, persons=np.tile(np.arange(200), 2)), 0.3


def weighted_scores(rng):
    """Positive scores are sampled four times less often, and weighted back."""
    groups = np.repeat([0, 1], 800)
    scores = rng.normal(size=1600) + groups
    kept = (scores < 0) | (rng.random(1600) < 0.25)
    found = outputs("score", scores[kept], groups[kept], np.where(scores[kept] < 0, 1, 4.0))
    return found, 2 * norm.cdf(0.5) - 1


def within_strata(rng, n_strata):
    """The groups' mix and the rates rise from stratum to stratum, with a gap of 0.3 in each."""
    strata = rng.integers(n_strata, size=4000)
    level = strata / (n_strata - 1)
    groups = (rng.random(4000) < 0.05 + 0.6 * level).astype(int)
    cells = (rng.random(4000) < 0.2 + 0.3 * level + 0.3 * groups).astype(int)
    return outputs("cells", cells, groups, controls=strata), 0.3


def five_large_strata(rng):
    return within_strata(rng, 5)


def two_thousand_small_strata(rng):
    return within_strata(rng, 2000)


def strata_with_unequal_gaps(rng):
    """The truth is the population's pooled gap, whose weights these rows only estimate."""
    shares, gaps = np.array([0.1, 0.5, 0.3]), np.array([0.6, 0.1, -0.2])
    strata = rng.integers(3, size=1000)
    groups = (rng.random(1000) < shares[strata]).astype(int)
    cells = (rng.random(1000) < 0.3 + gaps[strata] * groups).astype(int)
    truth = np.average(gaps, weights=shares * (1 - shares))
    return outputs("cells", cells, groups, controls=strata), truth


def gaussians(rng):
    groups = np.repeat([0, 1], 40)
    means = rng.choice([-4.0, 4.0], (80, 1), p=[0.35, 0.65]) * (2 * groups[:, None] - 1)
    found = outputs("gaussians", np.stack([means, np.ones((80, 1))], axis=1), groups)
    return found, 0.3 * (2 * norm.cdf(4) - 1)


@pytest.mark.parametrize(
    "draw",
    [
        two_cells,
        three_groups_and_a_rare_one,
        heavy_rows_in_one_cell,
        persons_with_many_rows,
        households_of_both_groups,
        weighted_scores,
        five_large_strata,
        two_thousand_small_strata,
        strata_with_unequal_gaps,
        gaussians,
    ],
)
def test_all_bounds_cover_the_truth_at_their_level(draw, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (500, 500))
    rng, covered, bare = np.random.default_rng(0), [], []
    for _ in range(80):
        found, truth = draw(rng)
        pairs = bounds(found)
        covered.append((pairs["bound"] >= truth).all())
        bare.append((pairs["observed"] >= truth).all())
    assert np.mean(bare) < 1 - RISK <= np.mean(covered)


def test_heavy_persons_whom_the_rows_lack_are_allowed_for():
    """One in 500 of a group weighs 100, so 37% of the samples hold no such person."""
    rng, groups, covered = np.random.default_rng(0), np.repeat([0, 1], 500), []
    for _ in range(60):
        heavy = (rng.random(1000) < 0.002) & (groups == 0)
        found = outputs("cells", heavy.astype(int), groups, np.where(heavy, 100.0, 1))
        both = (compare(*found, heaviest=known) for known in (1, 100 / 1.198))
        covered.append([bound_pairs(pairs, [], 0.05)["bound"][0] >= 0.2 / 1.198 for pairs in both])
    unaware, aware = np.mean(covered, axis=0)
    assert unaware < 0.95 <= aware


def test_the_monte_carlo_error_is_counted(monkeypatch):
    """With endless rows that are all alike, it is the only error."""
    monkeypatch.setattr(distances, "_DRAWS", (100, 100))
    posteriors, groups = np.array([[[0.0], [1.0]], [[1.0], [1.0]]]), np.arange(2)
    pairs = compare(*outputs("gaussians", posteriors, groups)).assign(ranges=0.0)
    truth, covered, bare = 2 * norm.cdf(0.5) - 1, [], []
    for seed in range(60):
        found = distances.between_gaussians(posteriors, groups, np.ones(2), np.ones(2), seed)
        drawn = pairs.assign(observed=found.observed[0, 1], scatter=found.scatter[0, 1])
        covered.append(bound_pairs(drawn, [drawn["a"] == 0], RISK)["bound"][0] >= truth)
        bare.append(found.observed[0, 1] >= truth)
    assert np.mean(bare) < 1 - RISK <= np.mean(covered)


def test_the_variance_is_the_largest_that_any_rule_has():
    u = np.array([9.0, 5, 2, 1, 1, 1, 1]) / 20
    largest = max(u**2 @ (s - u @ s) ** 2 for s in map(np.array, product([0, 1], repeat=7)))
    found = Precision.of(grouped(np.zeros(7, dtype=int), u)).variances.max()
    assert largest <= found * (1 + 1e-4) < 1.1 * largest


def test_scores_are_compared_as_by_kolmogorov_and_smirnov():
    rng = np.random.default_rng(0)
    groups, repeats = rng.integers(3, size=300), rng.integers(1, 4, 300)
    scores = (rng.normal(size=300) * (1 + groups)).round(1)
    samples = [np.repeat(scores[groups == g], repeats[groups == g]) for g in range(3)]
    expected = [ks_2samp(a, b, method="asymp").statistic for a, b in combinations(samples, 2)]
    found = compare(*outputs("score", scores, groups, repeats * 1.0))
    assert found["observed"].tolist() == pytest.approx(expected)


def test_mixtures_are_compared_as_by_quadrature():
    rng, grid = np.random.default_rng(0), np.linspace(-12, 12, 4001)
    groups, weights = np.arange(30) % 3, rng.uniform(0.2, 3, 30)
    means, stds = rng.normal(size=30) + groups, rng.uniform(0.3, 1.5, 30)
    parts = norm.pdf(grid[:, None], means, stds)
    densities = [np.average(parts, axis=1, weights=weights * (groups == g)) for g in range(3)]
    expected = [trapezoid(abs(a - b), grid) / 2 for a, b in combinations(densities, 2)]
    posteriors = np.zeros((30, 2, 3)) + np.array([[1e6], [2]])  # two more axes, alike in every row
    posteriors[:, :, 0] = np.column_stack([means, stds])
    found = compare(*outputs("gaussians", posteriors, groups, weights))
    assert found["observed"].tolist() == pytest.approx(expected, abs=0.007)  # 4 standard errors


@pytest.mark.parametrize("kind", ["cells", "score", "gaussians"])
def test_the_floor_is_what_balanced_groups_show(kind, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (300, 300))
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [150, 300])
    draw = {
        "cells": lambda: rng.integers(8, size=450),
        "score": lambda: rng.random(450),
        "gaussians": lambda: np.stack([rng.normal(size=(450, 3)), np.ones((450, 3))], axis=1),
    }[kind]
    found = [compare(*outputs(kind, draw(), groups))[["observed", "floor"]] for _ in range(30)]
    observed, floor = np.mean(found, axis=(0, 1))
    assert floor == pytest.approx(observed, rel=0.2)


def test_the_worst_bound_does_not_pay_for_the_number_of_pairs():
    groups = np.repeat(range(12), 1000)
    pairs = bounds(outputs("cells", np.arange(12_000) % 2, groups), risk=0.05)
    assert pairs["bound"].max() == pytest.approx(np.sqrt(np.log(1.5 / 0.05) / 1000))


@pytest.mark.parametrize("shift", [0.0, 0.8])
def test_limits_hold_at_every_cut_off_at_once(shift):
    rng, groups, covered = np.random.default_rng(0), np.repeat([0, 1], [1000, 3000]), []
    rates, grid = np.array([0.03, 0.1, 0.4, 0.7, 0.95]), np.linspace(-6, 6, 4001)
    true_cuts = np.interp(1 - rates, 0.25 * norm.cdf(grid) + 0.75 * norm.cdf(grid - shift), grid)
    for _ in range(30):
        scores, weights = rng.normal(size=4000) + shift * groups, rng.uniform(0.5, 1.5, 4000)
        found = outputs("score", scores, groups, weights)
        limits = rate_limits(found)
        seen_cuts = np.quantile(scores, 1 - rates)
        low, high = norm.sf([true_cuts, seen_cuts]), norm.sf([true_cuts - shift, seen_cuts - shift])
        gaps, ratios = np.transpose([limits.at(rate) for rate in rates])
        lowest = limits.at(1 - rates[3])[1] <= (1 - high[0, 3]) / (1 - low[0, 3])
        covered.append((gaps >= high - low).all() and (ratios <= low / high).all() and lowest)
    assert np.mean(covered) >= 1 - RISK
    assert ratios[3] > (low / high)[0, 3] - 0.2
    assert gaps[0] < 2 * norm.cdf(shift / 2) - 1 or shift == 0  # less than at the worst cut-off


def test_limits_hold_for_every_set_of_cells():
    rng, groups, covered = np.random.default_rng(0), np.repeat([0, 1], 2000), []
    shares = np.array([[0.02, 0.18, 0.35, 0.45], [0.06, 0.24, 0.3, 0.4]])
    rules = np.array(list(product([0, 0.5, 1], repeat=4))[1:-1]) @ shares.T
    for _ in range(15):
        cells = np.concatenate([rng.choice(4, 2000, p=p) for p in shares])
        found = outputs("cells", cells, groups)
        limits = rate_limits(found, n_cells=4)
        gaps, ratios = np.transpose([limits.at(rate) for rate in rules.mean(axis=1)])
        true_ratios = rules.min(axis=1) / rules.max(axis=1)
        covered.append((gaps >= np.ptp(rules, axis=1)).all() and (ratios <= true_ratios).all())
    assert np.mean(covered) >= 1 - RISK
    assert limits.at(0.02)[1] > 0 > 1 - limits.bound / 0.02
