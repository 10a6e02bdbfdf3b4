import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.metrics import accuracy_score, roc_auc_score

from fairorth import FairnessWarning, InputWarning, audit_predictions


def applicants(n=3000, seed=0, shift=0.6):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "race": rng.choice(list("abc"), n)})
    table["score"] = expit(rng.normal(size=n) + shift * (table["sex"] == "m"))
    table["y"] = 1 * (rng.random(n) < table["score"])
    table["weight"] = rng.lognormal(size=n)
    table["day"] = pd.Timestamp("2024-09-01") + pd.to_timedelta(rng.integers(181, size=n), "D")
    return table


ROWS = applicants()
SCORE, SEX, BOTH, Y = ROWS["score"], ROWS["sex"], ROWS[["sex", "race"]], ROWS["y"]


def counted(counts, **options):
    """Audit decisions that select k of n rows in each group, given {group: (k, n)}."""
    hired = [row < k for k, n in counts.values() for row in range(n)]
    groups = pd.DataFrame([group for group, (_, n) in counts.items() for _ in range(n)])
    groups.columns = ["race", "sex"][: groups.shape[1]]
    return audit_predictions(hired, sensitive_features=groups, **options)


def verdicts(report):
    return dict(zip(report.impact["group"], report.impact["verdict"], strict=True))


@pytest.fixture(scope="module")
def full():
    options = {"y": Y, "baseline": SCORE**2 * ROWS["weight"], "periods": ROWS["day"]}
    return audit_predictions(SCORE, sensitive_features=BOTH, selection_rate=0.4, **options)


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


def test_without_y_nothing_pretends_to_be_an_accuracy():
    report = audit_predictions(SCORE, sensitive_features=SEX, baseline=1 - SCORE)
    for text in (str(report), report.to_html(), json.dumps(report.to_dict(), allow_nan=False)):
        assert not any(word in text.lower() for word in ("accura", "auc", "positive", "odds"))


@given(st.lists(st.integers(0, 9), min_size=4, max_size=40), st.floats(0.01, 0.99))
@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning")
def test_cutoffs_never_part_ties_and_count_them(scores, rate):
    scores = np.array([0, 4, 9, *scores]) + 0.5  # two values would be decisions
    groups = np.arange(len(scores)) % 2

    def cut(**rule):
        report = audit_predictions(scores, sensitive_features=groups, **rule)
        cutoff = report.settings["cutoff"]
        assert cutoff["ties"] == (scores == cutoff["score"]).sum()
        return report.impact["rows"] @ report.impact["selection_rate"] / len(scores)

    assert cut() == pytest.approx(np.mean(scores > np.median(scores)))
    assert cut(threshold=4.5) == pytest.approx(np.mean(scores >= 4.5))
    nearest = min(abs(np.mean(scores >= level) - rate) for level in range(11))
    assert abs(cut(selection_rate=rate) - rate) == pytest.approx(nearest, abs=1e-8)


def test_ties_are_reported():
    deciles = np.arange(1000) // 2 % 5 / 10
    report = audit_predictions(deciles, sensitive_features=["f", "m"] * 500)
    assert "200 rows tie at the cut-off, and none is selected" in " ".join(report.summary)
    with pytest.warns(FairnessWarning, match="20.0% are selected instead of 28.0%"):
        audit_predictions(deciles, sensitive_features=["f", "m"] * 500, selection_rate=0.28)


def test_exactly_four_fifths_is_not_below_the_line():
    report = counted({"a": (72, 100), "b": (90, 100)})
    assert report.impact["impact_ratio"][0] == report.gaps["value"].iloc[1] == 0.8
    assert "below" not in str(report)


@pytest.mark.parametrize("tiny", [(0, 12), (5, 6), (12, 12), (0, 1)])
def test_a_tiny_group_never_hides_a_failure(tiny):
    large = {"big": (900, 2700), "harmed": (6, 200)}
    alone, report = counted(large), counted(large | {"tiny": tiny})
    assert verdicts(report)["harmed"] == "fails"
    assert report.impact["impact_ratio_high"][1] == alone.impact["impact_ratio_high"][1]
    assert report.summary[0].startswith(alone.summary[0])
    assert "'harmed' is selected at 3.0% and 'big' at 33.3%" in report.summary[0]
    assert "'tiny'" in report.summary[0]
    assert report.gaps["high"]["demographic_parity_ratio"] < 0.8


@pytest.mark.parametrize(
    ("tiny", "verdict"), [((0, 12), "unclear"), ((0, 5), "meets"), ((12, 12), "unclear")]
)
def test_a_tiny_group_never_makes_a_failure_but_may_leave_a_doubt(tiny, verdict):
    report = counted({"a": (900, 2700), "b": (890, 2700), "tiny": tiny})
    assert [verdicts(report)[group] for group in "ab"] == ["meets"] * 2
    assert report.summary[0].startswith(f"race: {verdict}")
    assert "'tiny'" in report.summary[0]
    assert report.warnings == []


def test_a_tiny_group_steers_neither_a_period_nor_the_sentence_on_errors():
    race = np.repeat(["a", "b", "tiny"], [1000, 1000, 4])
    y = np.arange(2004) % 2 == 0
    hired = y | (race == "tiny")
    report = audit_predictions(
        hired, sensitive_features=race, y=y, periods=np.arange(2004) // 2 % 2
    )
    assert_allclose(report.by_period["impact_ratio"], [1, 1, 2] * 2)
    assert report.gaps["value"]["equalized_odds_difference"] == 1
    assert "Error rates differ by up to 0.000" in " ".join(report.summary)


def test_few_rows_still_fail_on_overwhelming_evidence():
    assert verdicts(counted({"a": (0, 20), "b": (20, 20)}))["a"] == "fails"
    assert verdicts(counted({"a": (0, 20), "b": (900, 1000)}))["a"] == "fails"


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


@pytest.mark.parametrize("with_y", [False, True])
def test_a_healthy_audit_has_no_warnings(with_y):
    rows = applicants(8000, shift=0)
    options = {"y": rows["y"] if with_y else None, "periods": rows["day"]}
    report = audit_predictions(rows["score"], sensitive_features=rows[["sex", "race"]], **options)
    assert report.warnings == []
    assert set(report.impact["verdict"]) == {"meets"}


def test_the_price_shows_what_accuracy_hides():
    rng = np.random.default_rng(0)
    risk = SCORE**6 / 3
    y, noise = rng.random(len(risk)) < risk, rng.random(len(risk)) / 10
    with pytest.warns(FairnessWarning):
        report = audit_predictions(noise, sensitive_features=SEX, y=y, baseline=risk, threshold=0.3)
    expected = [roc_auc_score(y, risk), roc_auc_score(y, noise)]
    assert_allclose(report.price.loc["auc", ["baseline", "model"]], expected)
    assert abs(report.price["change"]["accuracy"]) < 0.01
    assert any(f"AUC falls from {expected[0]:.3f}" in text for text in report.warnings)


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
    assert "'f' gains most" in " ".join(report.summary)
    assert "'m' loses most" in " ".join(report.summary)


def test_each_month_has_the_figures_of_its_own_rows(full):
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
    assert "were pooled: attribute in 2025-02 to 2025-03, 2025-05 to" in " ".join(report.summary)


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (["week 10", "week 9"], ["week 9", "week 10"]),
        (["2025-Q1", "2024-Q4"], ["2024-Q4", "2025-Q1"]),
        (pl.Series([2025, 2024]), ["2024", "2025"]),
        (pd.PeriodIndex(["2025Q1", "2024Q4"], freq="Q"), ["2024Q4", "2025Q1"]),
        (pd.Categorical(["Feb", "Jan"], ["Jan", "Feb"], ordered=True), ["Jan", "Feb"]),
        (
            pd.to_datetime(["2025-02-01 00:30+01:00", "2025-01-05 12:00+01:00"]),
            ["2025-01", "2025-02"],
        ),
    ],
)
def test_periods_follow_time(periods, expected):
    which = [0, 1] * (len(ROWS) // 2)
    column = [periods[at] for at in which] if isinstance(periods, list) else periods[which]
    report = audit_predictions(SCORE, sensitive_features=SEX, periods=column)
    assert report.by_period["period"].unique().tolist() == expected


def tables(rows, **options):
    given = {"sensitive_features": rows[["sex", "race"]], "y": rows["y"], "periods": rows["day"]}
    report = audit_predictions(rows["score"], baseline=1 - rows["score"], **given, **options)
    return [report.impact, report.by_group, report.gaps, report.price, report.by_period]


def test_equal_weights_change_nothing_and_a_weight_of_zero_drops_the_row():
    kept = ROWS["race"] != "c"
    damaged = ROWS.assign(score=SCORE.where(kept))
    for found, expected in zip(
        tables(damaged, sample_weight=7.3 * kept), tables(ROWS[kept]), strict=True
    ):
        assert_frame_equal(found, expected, check_exact=True)


def test_copies_of_a_person_add_no_evidence():
    copies = ROWS.loc[ROWS.index.repeat(3)]
    for found, expected in zip(tables(copies, person_ids=copies.index), tables(ROWS), strict=True):
        limits = expected.filter(regex="low$|high$").columns
        assert_allclose(found[limits], expected[limits], rtol=1e-6)


def test_features_add_leakage_and_proxies(two_probes):
    X = pd.DataFrame({"height": (SEX == "m") + ROWS["weight"] / 10, "age": ROWS["day"].dt.day})
    report = audit_predictions(SCORE[:600], sensitive_features=SEX[:600], X=X[:600])
    assert report.proxies["column"][0] == "height"
    assert report.leakage["leakage"].max() > 0.9


@pytest.mark.parametrize(
    ("y_pred", "options"),
    [
        (pl.Series(SCORE > 0.5), {}),
        (np.where(SCORE > 0.5, "Yes", "No"), {}),
        (np.where(SCORE > 0.5, "Yes", "No"), {"y": Y == 1}),
        (np.where(SCORE > 0.5, "hire", "reject"), {"pos_label": "hire"}),
        (np.where(SCORE > 0.5, 0, Y + 1), {"pos_label": 0}),
        (1 + (SCORE < 0.5), {"pos_label": 1, "y": 2 - Y}),
        (SCORE.astype(str), {"threshold": 0.5}),
        (np.ceil(10 * SCORE).astype(int), {"threshold": 6, "y": Y}),
    ],
)
def test_decisions_and_scores_as_files_hold_them(y_pred, options):
    report = audit_predictions(y_pred, sensitive_features=SEX, **options)
    assert_allclose(report.impact["selection_rate"], (SCORE > 0.5).groupby(SEX).mean())


@pytest.mark.parametrize(
    ("y_pred", "options", "message"),
    [
        (np.c_[SCORE, SCORE], {}, r"predict_proba\(X\)\[:, 1\]"),
        (SCORE.mask(SCORE.index == 7), {}, "y_pred is missing in 1 rows, first at position 7"),
        (SCORE.round(1).astype(str).mask(Y == 1, "late"), {}, "'late' among its numbers"),
        (SCORE[:10], {}, "sensitive_features has 3,000 rows but y_pred has 10"),
        (SCORE.sort_values(), {}, "reordering"),
        (np.where(Y, "hire", "reject"), {}, "Name it with pos_label="),
        (np.where(Y, "hire", "reject"), {"pos_label": "hired"}, "Choose one of"),
        (np.where(Y, "yes", "no"), {"threshold": 0.5}, "only labels"),
        (np.where(Y, "hire", "reject"), {"y": Y}, "same labels"),
        (SCORE, {"threshold": 0.5, "selection_rate": 0.5}, "Give one of them"),
        (SCORE, {"selection_rate": 30}, "selection_rate must be"),
        (SCORE, {"min_share": 2}, "such as 0.02"),
        (SCORE, {"reference_group": "male"}, "'sex' has 'f', 'm'"),
        (SCORE, {"periods": ["03/04/2025"] * len(Y)}, "ambiguous date"),
        (SCORE, {"periods": ROWS["day"].mask(Y == 1)}, "periods is missing"),
        (SCORE, {"sample_weight": -SCORE}, "negative"),
        (SCORE, {"counts": SCORE}, "Pass whole numbers"),
        (SCORE, {"counts": Y, "person_ids": Y}, "cannot be combined"),
        (SCORE, {"y": Y.where(Y > 1)}, "missing in every row"),
        (SCORE, {"group_names": {1: "Men"}}, "the groups are"),
        (Y, {"pos_label": 1, "lower_is_better": True}, "Pass only one"),
    ],
)
def test_bad_input_is_refused_with_the_fix(y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        audit_predictions(y_pred, sensitive_features=SEX, **options)


@pytest.mark.parametrize(
    ("y_pred", "options", "category", "message"),
    [
        (0 * Y, {}, FairnessWarning, "constant predictor"),
        (SCORE, {"threshold": 50}, FairnessWarning, "selects 0.0% of the scores"),
        (100 * SCORE**6, {"threshold": 0.5}, FairnessWarning, "looks like a chance"),
        (300 + 550 * SCORE, {"threshold": 330}, FairnessWarning, "another scale"),
        (SCORE, {"periods": 45658 + Y}, InputWarning, "count days or seconds"),
        (-SCORE, {"y": Y}, FairnessWarning, "Higher scores go with the other outcome"),
        (SCORE, {"pos_label": "hire"}, InputWarning, "has no effect"),
        (SCORE, {"periods": np.where(Y, "before", "after")}, InputWarning, "order of the periods"),
    ],
)
def test_what_could_fake_a_result_is_flagged(y_pred, options, category, message):
    with pytest.warns(category, match=message) as caught:
        report = audit_predictions(y_pred, sensitive_features=SEX, **options)
    assert str(caught[0].message) in report.warnings
    assert "Needs attention" in report.to_html()


def test_the_page_leads_with_the_findings(full):
    text, page = str(full), full.to_html()
    order = ["Date:", "'f' is selected at", "Selection rates", "Price of fairness", "Error rates"]
    for rendering in (text, page.replace("&#39;", "'")):
        places = [
            rendering.index(part if part in rendering else part.upper()) for part in order[:4]
        ]
        assert places == sorted(places)
    assert [sentence.split(":")[0] for sentence in full.summary[:3]] == [
        "sex",
        "race",
        "sex & race",
    ]
    assert max(map(len, text.splitlines())) <= 100
    assert len(json.loads(json.dumps(full.to_dict(), allow_nan=False))["impact"]) == 11


def test_the_users_words_stay_text():
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    groups, periods = ("<b>" + SEX).rename("<i>"), np.where(Y, "<u>1", "<u>2")
    named = {"title": "</title><script>", "data_source": "<img>", "periods": periods}
    parser.feed(audit_predictions(SCORE, sensitive_features=groups, **named).to_html())
    assert "table" in tags
    assert not tags & {"b", "i", "u", "script", "img"}


FAVOURED = audit_predictions(SCORE, sensitive_features=SEX, y=Y, threshold=0.6)
DEFAULTED = np.where(Y, "repaid", "default")


@pytest.mark.parametrize(
    ("y_pred", "options"),
    [
        (1 - SCORE, {"y": 1 - Y, "lower_is_better": True}),
        (1 - SCORE, {"y": Y, "lower_is_better": True, "pos_label": 1}),
        (1 - SCORE, {"y": 1 - Y, "pos_label": 0}),
        (1 - SCORE, {"y": DEFAULTED, "pos_label": "repaid"}),
        (1 - SCORE, {"y": np.where(Y, 1 + Y.index % 2, 0), "pos_label": [1, 2]}),
    ],
)
def test_a_risk_is_judged_as_the_merit_that_it_mirrors(y_pred, options):
    report = audit_predictions(y_pred, sensitive_features=SEX, threshold=0.4, **options)
    mirrored = report.impact.assign(mean_score=1 - report.impact["mean_score"])
    assert_frame_equal(mirrored, FAVOURED.impact)
    assert_frame_equal(report.by_group, FAVOURED.by_group)
    assert "With a score of at most 0.4 as favourable" in report.summary[0]


@pytest.mark.parametrize(
    ("y_pred", "options"),
    [
        (1 - SCORE, {"threshold": 0.4, "pos_label": False}),
        (SCORE, {"threshold": 0.6, "pos_label": 0, "y": 1 - Y}),
        (np.where(SCORE < 0.6, "Y", "N"), {"lower_is_better": True}),
        (np.digitize(SCORE, [0.3, 0.6, 0.8]), {"pos_label": [2, 3]}),
        (np.where(SCORE < 0.6, "deny", "lend"), {"y": DEFAULTED, "pos_label": ["lend", "repaid"]}),
        (SCORE > 0.6, {"baseline": np.where(Y, "yes", "no")}),
        (np.where(SCORE > 0.6, "yes", "no"), {"baseline": Y}),
    ],
)
def test_ways_to_say_what_is_favourable(y_pred, options):
    report = audit_predictions(y_pred, sensitive_features=SEX, **options)
    assert_allclose(report.impact["impact_ratio"], FAVOURED.impact["impact_ratio"])


def test_where_few_are_refused_the_ratio_is_shown_both_ways():
    report = counted({"a": (980, 1000), "b": (920, 1000)})
    assert "With a decision of True as favourable" in report.summary[0]
    assert "2.0% of 'a' and 8.0% of 'b' are not selected: a ratio of 0.250" in report.summary[0]


@pytest.mark.parametrize(
    "label", ["Unknown/Invalid", "(null)", "--", "I don't wish to answer", "Race Not Available"]
)
def test_people_of_unknown_group_are_counted_and_set_no_bar(label):
    counts = {("a", "f"): (490, 1000), ("b", "m"): (500, 1000), (label, "m"): (240, 250)}
    with pytest.warns(InputWarning, match="taken to mean that the group is unknown"):
        report = counted(counts)
    assert report.impact["group"].tolist() == ["a", "b", "f", "m", "a & f", "b & m"]
    assert report.summary[0].startswith("race: meets")
    assert report.impact["unknown_rows"].tolist() == [250, 250, 0, 0, 250, 250]


def test_a_label_that_may_be_unknown_gets_a_word_and_a_real_one_none():
    for label in ("U", "Other or unknown"):
        with pytest.warns(InputWarning, match="was read as a group"):
            counted({"a": (50, 100), "b": (50, 100), label: (90, 100)})
    with pytest.warns(InputWarning, match="look alike"):
        counted({"Male": (5, 10), "Male.": (5, 10)})
    assert len(counted({"Not Hispanic": (5, 10), "Other": (5, 10), "+": (5, 10)}).impact) == 3


def test_outcomes_for_some_rows_serve_the_error_rates_only():
    known = Y.index % 3 > 0
    report = audit_predictions(SCORE, sensitive_features=SEX, y=Y.where(known), threshold=0.6)
    alone = audit_predictions(
        SCORE[known], sensitive_features=SEX[known], y=Y[known], threshold=0.6
    )
    assert_frame_equal(report.impact, FAVOURED.impact)
    errors = alone.by_group.loc[:, "true_positive_rate":]
    assert_frame_equal(report.by_group[errors.columns], errors)
    assert "Error rates use the 2,000 that have an outcome" in " ".join(report.summary)


def test_outcomes_for_the_selected_alone_give_precision_and_no_false_parity():
    lent = SCORE > 0.6
    report = audit_predictions(lent, sensitive_features=SEX, y=Y.where(lent), periods=ROWS["day"])
    assert_allclose(report.by_group["precision"], Y[lent].groupby(SEX).mean())
    assert np.isnan(report.gaps["value"]["equalized_odds_difference"])
    assert "depends on its decision" in report.to_html()


def test_a_table_of_counts_gives_the_result_of_as_many_rows():
    rows = BOTH.assign(score=SCORE.round(1), y=Y)
    table = rows.value_counts().reset_index()

    def audited(rows, **options):
        given = {"sensitive_features": rows[["sex", "race"]], "y": rows["y"]}
        return audit_predictions(rows["score"], **given, **options)

    found, expected = audited(table, counts=table["count"]), audited(rows)
    assert_frame_equal(found.by_group, expected.by_group)
    assert found.summary == expected.summary
    with pytest.warns(InputWarning, match="pass counts= instead"):
        audited(table, sample_weight=table["count"])
    assert "counts" not in str(audited(rows, sample_weight=np.ceil(9 * ROWS["weight"])).warnings)


def test_every_table_leaves_out_the_same_groups():
    before = [row < k for k, n in [(400, 500), (200, 500), (0, 1)] for row in range(n)]
    report = counted(
        {"a": (300, 500), "b": (300, 500), "c": (0, 1)}, baseline=before, min_share=0.02
    )
    assert "'b' is selected at 60.0% and 'a' at 60.0%" in report.summary[0]
    assert report.gaps["value"]["demographic_parity_ratio"] == 1
    assert report.price.loc["demographic_parity_ratio", ["baseline", "model"]].tolist() == [0.5, 1]


def test_a_ratio_and_its_interval_have_one_reference():
    row = counted({"a": (2100, 5000), "b": (555, 900), "tiny": (12, 17)}).impact.iloc[0]
    assert row["against"] == "b"
    assert row["impact_ratio_low"] + 0.02 < row["impact_ratio"] < row["impact_ratio_high"] - 0.02


def test_a_ratio_under_the_line_is_called_so():
    assert verdicts(counted({"a": (48, 80), "b": (12, 40)}))["b"] == "fails"
    text = counted({"a": (24, 40), "b": (6, 20)}).summary[0]
    assert text.startswith("race: unclear")
    assert "below the four-fifths line as observed" in text


def test_the_headline_leads_with_a_failing_latest_period():
    periods = np.tile(np.repeat(["Q4", "Q1", "Q2", "Q3"], 1000), 2)
    hired = np.concatenate([np.arange(1000) < k for k in [450] + [750] * 7])
    report = audit_predictions(
        hired, sensitive_features=np.repeat(["a", "b"], 4000), periods=periods
    )
    assert set(report.impact["verdict"]) == {"meets"}
    assert report.summary[0].startswith("attribute: fails. In the latest period, Q4, 'a'")


DAYS = pd.Series(pd.to_datetime(["2025-02-01 00:30", "2024-12-31 23:30", "2025-01-15 12:00"]))
MONTHS = ["2024-12", "2025-01", "2025-02"]


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (DAYS.dt.strftime("%Y%m%d").astype(int), MONTHS),
        (DAYS.dt.strftime("%d.%m.%Y").astype("category"), MONTHS),
        (DAYS.dt.strftime("%m/%d/%y %H:%M"), MONTHS),
        (DAYS.dt.strftime("%d-%b-%y"), MONTHS),
        (DAYS.dt.strftime("%Y-%m-%dT%H:%M+01:00"), MONTHS),
        (pl.from_pandas(DAYS.dt.tz_localize("Europe/Berlin")), MONTHS),
        (pa.chunked_array([pa.array(DAYS.dt.tz_localize("America/Denver"))]), MONTHS),
        (DAYS.dt.strftime("%m/%Y"), ["12/2024", "01/2025", "02/2025"]),
        (DAYS.dt.strftime("%b-%y"), ["Dec-24", "Jan-25", "Feb-25"]),
        (["Sept", "April", "May"], ["April", "May", "Sept"]),
        (["Jan", "Nov", "Dec"], ["Nov", "Dec", "Jan"]),
        (["Q2 2025", "Q4 2024", "Q1 2025"], ["Q4 2024", "Q1 2025", "Q2 2025"]),
        (pl.Series(list("acb"), dtype=pl.Enum(list("cba"))), list("cba")),
    ],
)
def test_periods_as_exports_spell_them(periods, expected):
    which = np.arange(600) % 3
    if isinstance(periods, pa.ChunkedArray):
        column = periods.take(which)
    else:
        column = np.array(periods)[which] if isinstance(periods, list) else periods[which]
    report = audit_predictions(
        np.array(SCORE[:600]), sensitive_features=[*SEX[:600]], periods=column
    )
    assert report.by_period["period"].unique().tolist() == expected


def test_shuffled_companions_of_an_array_and_empty_files_are_refused():
    with pytest.raises(ValueError, match="reordering"):
        audit_predictions(SCORE.to_numpy(), sensitive_features=SEX.sort_values(), baseline=SCORE)
    with pytest.raises(ValueError, match="no rows"):
        audit_predictions(SCORE[:0], sensitive_features=SEX[:0], periods=ROWS["day"][:0])


def test_a_report_to_sign():
    counts = {(1, 1): (300, 600), (1, 2): (300, 600), (2, 1): (300, 600), (2, 2): (2, 5)}
    names = {"race": {1: "White", 2: "Black"}, "sex": {1: "Men", 2: "Women"}}
    options = {"group_names": names, "reference_group": {"race": 1}, "purpose": "<b>Yearly</b>"}
    report = counted(counts, **options)
    assert report.impact.query("reference")["group"].iloc[0] == "White"
    shown, folded = report.to_html(conclusion="Keep it.").split("<details>")[:2]
    assert all(text in shown for text in ["&lt;b&gt;Yearly", "Keep it.", "<td>White &amp; Men"])
    assert "<td>Black &amp; Women" in folded
    assert "<td>Black &amp; Women" not in shown
    apart = counted(counts, intersections=False)
    assert set(apart.by_group["attribute"]) == {"race", "sex"}
    assert apart.gaps["value"].iloc[0] == pytest.approx(0.5 - 302 / 605)


def test_unknown_rows_do_not_push_a_failing_group_under_min_share():
    counts = {"a": (500, 1000), "b": (500, 1000), "harmed": (5, 60), "?": (900, 2000)}
    with pytest.warns(FairnessWarning, match="missing in 2,000"):
        report = counted(counts, min_share=0.02)
    assert verdicts(report)["harmed"] == "fails"


def test_a_quota_for_a_rare_outcome_is_called_useless_only_if_it_is():
    rng = np.random.default_rng(0)
    risk, sex = rng.beta(2, 16, 6000), rng.choice(["f", "m"], 6000)
    y, selected = rng.random(6000) < risk, risk > np.quantile(risk, 0.85)
    assert np.mean(selected == y) < np.mean(~y)
    assert audit_predictions(selected, sensitive_features=sex, y=y).warnings == []
    with pytest.warns(FairnessWarning, match="no more accurate"):
        audit_predictions(np.resize([True] + [False] * 6, 6000), sensitive_features=sex, y=y)


def test_a_printed_table_breaks_no_label_that_has_room():
    rng = np.random.default_rng(0)
    race, scores = rng.choice(["AfricanAmerican", "Caucasian"], 2000), rng.random(2000)
    report = audit_predictions(scores, sensitive_features=race, y=rng.random(2000) < scores)
    lines = repr(report).splitlines()
    assert max(map(len, lines)) <= 100
    assert sum("AfricanA" in line for line in lines) == sum(
        "AfricanAmerican" in line for line in lines
    )
