"""Impact ratios overall, by stratum and by period."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from applicants import (
    BOTH,
    ROWS,
    SCORE,
    SEX,
    Y,
    applicants,
    counted,
    verdict_of,
    verdicts,
)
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
    assert "the lowest ratio is 0.608, for 'f'" in report.summary[0]
    assert women["explained_share"] > 1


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
    assert verdict_of(report) == "unclear"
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
    assert "people only within job" in report.to_html()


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
        assert f"{found[0]:.3f}" in str(report)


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


def test_a_tiny_group_steers_no_period():
    race = np.repeat(["a", "b", "tiny"], [1000, 1000, 4])
    y = np.arange(2004) % 2 == 0
    hired = y | (race == "tiny")
    report = audit_predictions(
        hired, sensitive_features=race, y=y, periods=np.arange(2004) // 2 % 2
    )
    assert_allclose(report.by_period["impact_ratio"], [1, 1, 2] * 2)
    assert report.gaps["value"]["equalized_odds_difference"] == 1


def test_a_named_reference_and_another_line():
    counts = {("a", "f"): (850, 2000), ("a", "m"): (1000, 2000)}
    counts |= {("b", "f"): (700, 2000), ("b", "m"): (1200, 2000)}
    named = counted(counts, reference_group={"race": "a", "sex": "m"}, min_ratio=0.9)
    assert named.impact.query("reference")["group"].tolist() == ["a", "m", "a & m"]
    assert_allclose(named.impact["impact_ratio"][4:], [0.85, 1, 0.7, 1.2])
    assert named.impact["verdict"][4:].tolist() == ["unclear", "meets", "fails", "meets"]
    assert "four-fifths" not in str(named)
    references = counted(counts, reference_group="f").impact.query("reference")
    assert references["group"].tolist() == ["b", "f", "b & m"]


def test_small_groups_and_unknowns_are_counted_but_not_compared():
    counts = {"a": (500, 1000), "b": (480, 1000), "rare": (40, 40), "?": (3, 30)}
    with pytest.warns(FairnessWarning, match="missing in 30"):
        report = counted(counts, min_share=0.02)
    assert_allclose(report.impact["impact_ratio"], [1, 0.96, np.nan])
    rare = report.impact.iloc[2]
    assert rare[["rows", "selection_rate", "excluded", "unknown_rows"]].tolist() == [40, 1, 1, 30]
    assert report.summary[0].startswith("race: meets")
    assert "unknown in 30 rows" in report.to_html()


def test_each_month_has_the_figures_of_its_own_rows():
    options = {"y": Y, "periods": ROWS["day"], "selection_rate": 0.4}
    full = audit_predictions(SCORE, sensitive_features=BOTH, **options)
    months = full.by_period.query("attribute == 'sex'")["period"].unique().tolist()
    assert months == ["2024-09", "2024-10", "2024-11", "2024-12", "2025-01", "2025-02"]
    rows, threshold = ROWS[ROWS["day"].dt.month == 1], full.settings["cutoff"]["score"]
    alone = audit_predictions(
        rows["score"], sensitive_features=rows[["sex", "race"]], y=rows["y"], threshold=threshold
    )
    expected = alone.impact.merge(alone.by_group)
    names = ["rows", "selection_rate", "impact_ratio", "standardized_mean_difference", "auc"]
    assert_allclose(full.by_period.query("period == '2025-01'")[names], expected[names])
    assert not full.by_period["pooled"].any()


def test_small_months_are_pooled_and_a_bad_one_is_named():
    months = np.repeat([f"2025-{m:02}-15" for m in range(1, 7)], [800, 40, 40, 800, 800, 10])
    women = np.arange(len(months)) % 2 == 0
    hired = (np.arange(len(months)) // 2 % 2 == 0) & ~(women & (months == "2025-04-15"))
    report = audit_predictions(hired, sensitive_features=women, periods=months)
    table = report.by_period.query("group == True").set_index("period")
    assert table.index.tolist() == [
        "2025-01",
        "2025-02 to 2025-03",
        "2025-04",
        "2025-05 to 2025-06",
    ]
    assert table["pooled"].tolist() == [False, True, False, True]
    assert table["rows"].sum() == women.sum()
    assert table.query("verdict == 'fails'").index.tolist() == ["2025-04"]
    assert "It fails in 2025-04." in report.summary[0]


def test_a_ratio_and_its_interval_have_one_reference():
    row = counted({"a": (2100, 5000), "b": (555, 900), "tiny": (12, 17)}).impact.iloc[0]
    assert row["against"] == "b"
    assert row["impact_ratio_low"] + 0.02 < row["impact_ratio"] < row["impact_ratio_high"] - 0.02


def test_unknown_rows_do_not_push_a_failing_group_under_min_share():
    counts = {"a": (500, 1000), "b": (500, 1000), "harmed": (5, 60), "?": (900, 2000)}
    with pytest.warns(FairnessWarning, match="missing in 2,000"):
        report = counted(counts, min_share=0.02)
    assert verdicts(report)["harmed"] == "fails"


def in_cells(*cells, **options):
    """Audit (stratum, group, selected, total) cells."""
    rows = [(s, g, hired, n) for s, g, k, total in cells for hired, n in [(1, k), (0, total - k)]]
    return audited(pd.DataFrame(rows, columns=["job", "sex", "hired", "n"]), **options)


LEVEL = [(job, group, 1500, 3000) for job in "xy" for group in "ab"]


def test_a_small_group_that_fails_in_a_stratum_withholds_the_verdict():
    assert verdict_of(in_cells(*LEVEL, ("x", "s", 20, 40), ("y", "s", 20, 40))) == "meets"
    report = in_cells(*LEVEL, ("x", "s", 40, 40), ("y", "s", 0, 40))
    assert verdict_of(report) == "unclear"
    assert "these fail: 's' in 'y'" in report.summary[0]


@pytest.mark.parametrize(("size", "verdict"), [(3, "meets"), (60, "unclear"), (3000, "unclear")])
@pytest.mark.filterwarnings("ignore:The controls")
def test_groups_that_share_no_stratum_are_named_and_not_cleared(size, verdict):
    report = in_cells(*LEVEL, ("z", "c", 0, size))
    assert verdict_of(report) == verdict
    assert verdicts(report)["c"] == "unclear"
    assert "share no stratum: 'a' and 'c', 'b' and 'c'" in report.summary[0]


def test_strata_too_small_to_show_a_gap_give_a_verdict_on_the_average():
    report = in_cells(*((job, group, 3, 6) for job in range(200) for group in "ab"))
    assert verdict_of(report) == "meets"
    assert "about the average" in report.summary[0]
    assert "about the average" not in in_cells(*LEVEL).summary[0]


def surcharged(who):
    """Return prices with a surcharge for some people, which starts just above the median."""
    prices = 6 + np.random.default_rng(1).gamma(2, 4, len(PAYERS))
    return prices + 30 * (who & (prices > np.median(prices)))


PAYERS = applicants(8000).assign(
    sex=lambda rows: rows["sex"].mask(rows.index % 100 == 0, "x"), year=2010 + np.arange(8000) % 7
)
WOMEN = PAYERS["sex"] == "f"


@pytest.mark.parametrize(
    ("who", "options"),
    [
        (WOMEN, {}),
        (PAYERS["sex"] == "x", {}),
        ((PAYERS["y"] == 1) == WOMEN, {"control_features": PAYERS["y"]}),
        (WOMEN & (PAYERS["year"] == 2016), {"periods": PAYERS["year"]}),
    ],
    ids=["a large group", "a small one", "one group in each stratum", "the latest period"],
)
def test_without_a_stated_cutoff_a_failure_at_another_decile_withholds_the_verdict(who, options):
    options = options | {"sensitive_features": PAYERS["sex"], "lower_is_better": True}
    assert verdict_of(audit_predictions(surcharged(False), **options)) == "meets"
    report = audit_predictions(surcharged(who), **options)
    stated = audit_predictions(surcharged(who), selection_rate=0.5, **options)
    assert (verdict_of(report), verdict_of(stated)) == ("unclear", "meets")
    assert "No cut-off was stated" in report.summary[0]
    assert_allclose(report.impact["impact_ratio"], stated.impact["impact_ratio"])


def test_a_score_that_many_share_is_cut_on_either_side():
    """Half the scores are 0, and the gap shows only in who is above the 40% that have 1."""
    scores = np.tile([0, 1, 2.5], 2)
    counts = [5200, 4700, 100, 5200, 4000, 800]
    report = audit_predictions(scores, sensitive_features=list("aaabbb"), counts=counts)
    assert report.impact["impact_ratio"].tolist() == [1, 1]
    assert verdict_of(report) == "unclear"


@pytest.mark.parametrize("scale", [0.001, 1, 10_000])
def test_the_verdict_on_a_quantity_gives_the_means_in_its_units(scale):
    report = audit_predictions(scale * SCORE, sensitive_features=SEX)
    said = re.search(r"means are (\S+) and (\S+)\.", report.summary[0].replace(",", "")).groups()
    assert_allclose(np.array(said, dtype=float), scale * SCORE.groupby(SEX).mean(), rtol=0.002)


@pytest.mark.filterwarnings("ignore::fairorth.InputWarning", "ignore::fairorth.FairnessWarning")
def test_a_verdict_names_the_bins_that_were_guessed_for_it():
    attributes = pd.DataFrame({"sex": SEX, "age": 20 + ROWS.index % 45})
    options = {"sensitive_features": attributes, "control_features": ROWS["weight"]}
    of_sex, of_age, of_both = audit_predictions(Y, **options).summary[:3]
    assert ["bins of age" in text for text in (of_sex, of_age, of_both)] == [False, True, True]
    assert "bins of weight" in of_sex
    stated = audit_predictions(Y, sensitive_bins={"age": [40], "weight": 3}, **options)
    assert "bins of" not in " ".join(stated.summary)
