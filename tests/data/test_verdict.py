"""One verdict for proofs, audits, strata and periods."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import grouped, standard
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from fairorth._data.verdict import judge


def counted(hits, totals, strata=None, groups=None):
    """Return a table of counts: its rows, and which of them are the selected."""
    groups = np.arange(len(hits)) if groups is None else np.array(groups)
    repeats, selected = np.r_[hits, np.subtract(totals, hits)], np.repeat([True, False], len(hits))
    controls = None if strata is None else np.tile(strata, 2)
    return grouped(np.tile(groups, 2), controls=controls, repeats=repeats).where(
        repeats > 0
    ), selected


def test_limits_against_many_references_are_the_lowest_against_any():
    rng = np.random.default_rng(0)
    totals = rng.integers(5, 500, 30)
    table = counted(rng.binomial(totals, rng.uniform(0.2, 0.4, 30)), totals)
    each = [judge(*table, standard(30, named)).ratios[:2] for named in range(30)]
    found = judge(*table, standard(30, spares_small_groups=False))
    assert_allclose(found.ratios[:2], np.min(each, axis=0))


def test_empty_groups_and_rates_of_zero_prove_nothing():
    found = judge(*counted([0, 0, 0, 5], [50, 50, 0, 50]), standard(4, named=0))
    assert_equal(np.array(found.ratios)[:, 1:3], [[np.nan] * 2, [0, np.nan], [np.inf, np.nan]])
    assert found.words[1:3].tolist() == ["unclear"] * 2


def test_groups_that_never_meet_are_not_cleared():
    hits, totals, strata = [2000] * 5, [4000] * 5, [0, 0, 1, 1, 2]
    found = judge(*counted(hits, totals, strata), standard(5))
    assert set(found.words) == {"unclear"}
    assert_equal(found.ratios.values, [1, 1, 1, 1, np.nan])
    assert [0, 2] in found.never_compared.tolist()
    assert [0, 1] not in found.never_compared.tolist()
    assert set(judge(*counted(hits[:2], totals[:2], strata[:2]), standard(2)).words) == {"meets"}


def test_a_stratum_that_fails_withholds_meets():
    rows, selected = counted([150, 450, 450, 150], [1000] * 4, [0, 0, 1, 1], [0, 1, 0, 1])
    found = judge(rows, selected, standard(2))
    assert found.ratios.low.min() > 0.9
    assert found.words.tolist() == ["unclear", "unclear"]
    assert found.by_stratum.words.tolist() == ["fails", "meets", "meets", "fails"]


def test_a_stratum_that_fails_in_a_period_withholds_meets_in_that_period_alone():
    hits, groups = [300] * 4 + [150, 450, 450, 150], [0, 1] * 4
    rows, selected = counted(hits, [1000] * 8, [0, 0, 1, 1] * 2, groups)
    found = judge(rows, selected, standard(2), np.tile(np.repeat([0, 1], 4), 2))
    assert found.ratios.low.min() > 0.9
    assert found.words.tolist() == ["meets", "meets", "unclear", "unclear"]


def test_a_stratum_is_judged_as_its_rows_alone_would_be():
    rng = np.random.default_rng(0)
    codes, strata = rng.choice(4, 6000, p=[0.5, 0.3, 0.17, 0.03]), rng.integers(0, 3, 6000)
    rows, selected = grouped(codes, rng.uniform(0.5, 2, 6000)), rng.random(6000) < 0.5 - codes / 20
    together = judge(rows, selected, standard(4), strata)
    for stratum in range(3):
        alone, own = (
            judge(rows.where(strata == stratum), selected, standard(4)),
            together.lineup.stratum == stratum,
        )
        assert_allclose(np.array(together.ratios)[:2, own], alone.ratios[:2])
        assert_equal(together.lineup.small[own], alone.lineup.small)
        assert alone.lineup.small.tolist() == [False, False, False, True]


@pytest.mark.parametrize("line", [0.8, 0.9, 0.91, 0.97, 1])
@pytest.mark.parametrize("n", [40, 200])
def test_groups_on_any_line_fail_no_more_often_than_the_risk(line, n):
    """Each likely outcome is a stratum, so the chance is worked out and not drawn."""
    reach = np.arange(*stats.binom.ppf([1e-5, 1 - 1e-5], n, [0.5 * line, 0.5]).astype(int))
    a, b = (side.ravel() for side in np.meshgrid(reach, reach))
    chances = stats.binom.pmf(a, n, 0.5 * line) * stats.binom.pmf(b, n, 0.5)
    a, b, chances = (values[chances > 1e-6] for values in (a, b, chances))
    strata = np.tile(range(len(a)), 2)
    rows, selected = counted(np.r_[a, b], [n] * len(strata), strata, np.repeat([0, 1], len(a)))
    alone = standard(2, min_ratio=line, risk_of_failing=0.05 * len(a))  # which the strata share
    words = judge(replace(rows, controls=None), selected, alone, rows.controls).words
    fails = (words == "fails").reshape(-1, 2).any(axis=1)
    assert chances @ fails > 0.01
    assert chances @ ~fails >= 0.95  # the unlikely outcomes count as failures
