"""The tests within strata keep their level, shown on many draws at once, and have power."""

import numpy as np
import pytest
from helpers import grouped

from fairorth._stats import pooling

DRAWS = 400
MOST = 0.05 + 2 * np.sqrt(0.95 * 0.05 / DRAWS)


def alarms(test, draw):
    """Return how often a test rejects. Each draw is one pair of groups."""
    rng = np.random.default_rng(0)
    selected, groups, weights, persons, strata = map(
        np.array, zip(*(draw(rng) for _ in range(DRAWS)), strict=True)
    )
    pairs = np.arange(DRAWS)[:, None]
    persons, strata = (pairs * (codes.max() + 1) + codes for codes in (persons, strata))
    rows = grouped((2 * pairs + groups).ravel(), weights.ravel(), persons.ravel(), strata.ravel())
    return np.mean(test(rows, selected.ravel()) < 0.05)


def independent(n_strata, size, ratios):
    strata, groups = np.repeat(range(n_strata), 2 * size), np.tile([0, 1], n_strata * size)
    rates = np.linspace(0.3, 0.9, n_strata)[strata]
    rates = rates * np.resize(ratios, (n_strata, 2))[strata, groups]
    rows = np.arange(len(strata))
    return lambda rng: (rng.random(len(rows)) < rates, groups, 1.0 + 0 * rows, rows, strata)


def persons_across_strata(gap):
    who, job = np.repeat(np.arange(200), 8), np.tile(range(8), 200)

    def draw(rng):
        merit = rng.normal(size=200)[who] + 0.5 * rng.normal(size=1600) + gap * (who % 2)
        return merit > 0.3, who % 2, np.ones(1600), who, job

    return draw


def weights_that_follow_the_decision(gap):
    """The selected were undersampled, and are weighted back."""
    rows = np.arange(1600)
    groups, strata = rows % 2, rows // 400
    odds = np.array([0.3, 0.6, 1, 2])[strata] * np.exp(gap * groups) / 8

    def draw(rng):
        selected = rng.random(1600) < odds / (1 + odds)
        weights = np.where(selected, 8.0, 1.0)
        return selected, groups, weights / weights.mean(), rows, strata

    return draw


@pytest.mark.parametrize("draw", [persons_across_strata, weights_that_follow_the_decision])
def test_both_tests_keep_their_level_with_weights_and_persons(draw):
    assert alarms(pooling.chances_of_no_gap, draw(0)) < MOST
    assert alarms(pooling.chances_of_agreement, draw(0)) < MOST
    assert alarms(pooling.chances_of_no_gap, draw(0.7)) > 0.9


@pytest.mark.parametrize(
    ("n_strata", "size", "ratio"), [(2, 800, 0.9), (5, 200, 0.6), (300, 6, 1), (100, 15, 0.7)]
)
def test_strata_with_one_ratio_are_rarely_said_to_differ(n_strata, size, ratio):
    assert alarms(pooling.chances_of_agreement, independent(n_strata, size, [ratio, 1])) < MOST
    opposite = independent(n_strata, size, [0.45, 1, 1, 0.45])
    assert alarms(pooling.chances_of_agreement, opposite) > 0.9


@pytest.mark.parametrize("everyone", [False, True])
def test_one_decision_for_all_leaves_nothing_to_test(everyone):
    rows = grouped(np.arange(80) % 2, controls=np.arange(80) // 20)
    for test in (pooling.chances_of_no_gap, pooling.chances_of_agreement):
        assert np.isnan(test(rows, np.full(80, everyone))).all()
