"""Audits within strata, against statsmodels and by simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import grouped
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from fairorth import FairnessWarning, audit_predictions
from fairorth._stats import pooling


def table_of(**jobs):
    """Return a table of counts, given (hired women, women, hired men, men) for each job."""
    rows = [
        (job, sex, hired, n)
        for job, (a, women, b, men) in jobs.items()
        for sex, k, total in [("f", a, women), ("m", b, men)]
        for hired, n in [(1, k), (0, total - k)]
    ]
    return pd.DataFrame(rows, columns=["job", "sex", "hired", "n"])


def audited(table, **options):
    given = {"sensitive_features": table["sex"], "control_features": table["job"]}
    return audit_predictions(table["hired"], counts=table["n"], **given, **options)


# Women apply mostly where few are hired.
JOBS = table_of(a=(170, 200, 490, 800), b=(190, 600, 110, 300), c=(45, 700, 22, 300))


def test_the_pooled_figures_agree_with_statsmodels():
    report = audited(JOBS, reference_group="m")
    tables = JOBS["n"].to_numpy().reshape(-1, 2, 2)
    expected, women = StratifiedTable(list(tables)), report.impact.iloc[0]
    assert women["impact_ratio"] == pytest.approx(expected.riskratio_pooled)
    assert women["p_value"] == pytest.approx(expected.test_null_odds(correction=True).pvalue)
    design = np.c_[np.eye(len(tables)).repeat(2, axis=0), np.tile([1, 0], len(tables))]
    family = sm.families.Binomial(sm.families.links.Log())
    with pytest.warns(UserWarning, match="does not respect the domain"):
        one_ratio = sm.GLM(tables.reshape(-1, 2), design, family).fit()
    assert stats.chi2.isf(women["agreement_p_value"], len(tables) - 1) == pytest.approx(
        one_ratio.pearson_chi2, rel=0.05
    )
    due = tables[:, 0].sum(axis=1) * tables[:, :, 0].sum(axis=1) / tables.sum(axis=(1, 2))
    assert women["shortfall"] == pytest.approx(due.sum() - 405)
    assert women["overall_ratio"] == pytest.approx((405 / 1500) / (622 / 1400))
    assert report.summary[0].startswith("sex: meets")
    assert "lowest ratio is 0.608, for 'f'; the controls explain all" in report.summary[0]


def test_each_stratum_has_the_figures_of_its_own_rows():
    found = audited(JOBS).by_stratum
    for job, rows in JOBS.groupby("job"):
        alone = audit_predictions(rows["hired"], sensitive_features=rows["sex"], counts=rows["n"])
        names = ["rows", "selection_rate_high", "impact_ratio", "impact_ratio_low", "reference"]
        own = found[found["stratum"] == job].reset_index()
        assert_frame_equal(own[names], alone.impact[names])


def test_a_gap_that_shows_only_within_strata_fails():
    table = table_of(a=(900, 1500, 450, 500), b=(50, 500, 525, 1500))
    overall = audit_predictions(table["hired"], sensitive_features=table["sex"], counts=table["n"])
    assert overall.summary[0].startswith("sex: meets")
    assert audited(table).summary[0].startswith("sex: fails")


def test_opposite_gaps_and_lone_groups_are_named():
    report = audited(table_of(a=(150, 500, 300, 500), b=(300, 500, 150, 500), c=(9, 40, 0, 0)))
    assert_allclose(report.impact["impact_ratio"], 1)
    assert "has a pooled ratio of 1.000" in report.summary[0]
    assert "The strata disagree" in report.summary[0]
    assert "'f' in 'a' (0.500), 'm' in 'b' (0.500)" in report.summary[0]
    assert "alone in 1 of the 3 strata, so 40 rows" in report.summary[0]
    assert "in some strata" in report.warnings[0]
    assert "Stratum by stratum" in report.to_html()


@pytest.mark.parametrize("strays", [0, 10])
def test_controls_that_give_the_group_away_are_flagged(strays):
    table = table_of(a=(100, 500, strays // 5, strays), b=(strays // 2, strays, 250, 500))
    with pytest.warns(FairnessWarning, match="all but determine"):
        report = audited(table)
    assert report.summary[0].startswith("sex: unclear")
    assert "Within job" in report.to_html()


def staff(rng, n=600, n_jobs=150):
    job = rng.integers(n_jobs, size=n)
    woman = rng.random(n) < 0.25 + 0.5 * job / n_jobs
    pay = 60 - 20 * job / n_jobs - 2 * woman + rng.normal(size=n) * (3 + 3 * woman)
    return pd.DataFrame({"job": job, "woman": woman, "pay": pay, "w": rng.uniform(0.5, 2, n)})


@pytest.mark.parametrize("with_y", [False, True])
def test_the_adjusted_difference_is_that_of_a_regression(with_y):
    rows = staff(np.random.default_rng(0), n_jobs=20)
    options = {"control_features": rows["job"], "y": rows["pay"] + rows["w"] if with_y else None}
    report = audit_predictions(
        rows["pay"], sensitive_features=rows["woman"], sample_weight=rows["w"], **options
    )
    for name, formula in [("mean_difference", ""), ("adjusted_mean_difference", "+ C(job)")]:
        fit = smf.wls(f"pay ~ woman {formula}", rows, weights=rows["w"]).fit(cov_type="HC2")
        expected = [fit.params["woman[T.True]"], *fit.conf_int().loc["woman[T.True]"]]
        found = report.impact.loc[1, [name, f"{name}_low", f"{name}_high"]].tolist()
        assert_allclose(found, expected, atol=0.03)
        assert f"{found[0]:.3f}" in report.summary[0]


def test_the_adjusted_difference_keeps_its_coverage_in_tiny_strata():
    rng, draws, errors = np.random.default_rng(0), 400, []
    for rows in (staff(rng, n_jobs=300) for _ in range(draws)):
        pay, woman, w, job = (rows[name].to_numpy() for name in ["pay", "woman", "w", "job"])
        [difference], [variance] = pooling.mean_differences(grouped(1 * ~woman, w, None, job), pay)
        errors.append((difference + 2) / np.sqrt(variance))
    assert np.mean(np.abs(errors) < 1.96) > 0.95 - 2 * np.sqrt(0.95 * 0.05 / draws)


def test_thousands_of_strata_with_periods_and_several_attributes():
    rng, n = np.random.default_rng(0), 12_000
    groups = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "old": rng.random(n) < 0.4})
    job = rng.integers(2000, size=n)
    hired = rng.random(n) < (0.3 + 0.4 * job / 2000) * np.where(groups["sex"] == "f", 0.6, 1)
    options = {"control_features": job, "periods": 2024 + job % 2, "intersections": False}
    report = audit_predictions(hired, sensitive_features=groups, **options)
    assert [text.split(".")[0] for text in report.summary[:2]] == ["sex: fails", "old: meets"]
    assert report.by_stratum.groupby("attribute")["rows"].sum().tolist() == [n, n]
    assert "fails" not in set(report.by_stratum["verdict"])
    women = report.by_period.query("group == 'f'")
    assert ((women["impact_ratio_low"] < 0.62) & (women["impact_ratio_high"] > 0.58)).all()
    assert len(report.to_html()) < 60_000
