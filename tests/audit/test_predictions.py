"""From a column of decisions or scores to who is selected."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from applicants import FAVOURED, ROWS, SCORE, SEX, Y
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from fairorth import audit_predictions
from fairorth._data.decisions import find_cutoff


@given(st.lists(st.integers(0, 9), min_size=4, max_size=40), st.floats(0.01, 0.99))
def test_cutoffs_never_part_ties_and_count_them(scores, rate):
    scores = np.array(scores) + 0.5

    def cut(**rule):
        cutoff = find_cutoff(scores, np.ones(len(scores)), **rule)
        assert cutoff.ties == (scores == cutoff.score).sum()
        return cutoff.selects(scores).mean()

    assert cut() == pytest.approx(np.mean(scores > np.median(scores)))
    assert cut(threshold=4.5) == pytest.approx(np.mean(scores >= 4.5))
    nearest = min(abs(np.mean(scores >= level) - rate) for level in range(11))
    assert abs(cut(selection_rate=rate) - rate) == pytest.approx(nearest, abs=1e-8)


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
        (SCORE.round(1).astype(str).mask(Y == 1, "late"), {"pos_label": 1}, "among its numbers"),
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


CODES = np.digitize(SCORE, [0.3, 0.6]) + 1


@pytest.mark.parametrize(
    "options",
    [{}, {"lower_is_better": True}, {"y": Y}, {"y": ROWS["weight"]}, {"y": Y, "pos_label": 1}],
)
@pytest.mark.parametrize("column", [CODES, pd.Categorical(CODES), (1.0 * CODES).astype(str)])
def test_a_few_whole_numbers_are_not_taken_for_scores(column, options):
    with pytest.raises(ValueError, match="only 1, 2, 3, which could be codes or scores"):
        audit_predictions(column, sensitive_features=SEX, **options)


@pytest.mark.parametrize(
    ("y_pred", "options"),
    [
        (CODES, {"threshold": 3}),
        (CODES, {"pos_label": 3}),
        (CODES, {"pos_label": [3, "repaid"], "y": DEFAULTED}),
        (4 - CODES, {"pos_label": 1}),
        (np.where(SCORE >= 0.6, 1, -1), {}),
        (np.where(SCORE >= 0.6, -1, 1), {"lower_is_better": True}),
        (np.where(SCORE >= 0.6, 5.4e-79, 1), {"pos_label": 5.4e-79}),
        (np.where(SCORE >= 0.6, 0.25, 0.75), {"pos_label": 0.25}),
    ],
)
def test_codes_and_two_values_are_read_as_the_user_says(y_pred, options):
    report = audit_predictions(y_pred, sensitive_features=SEX, **options)
    assert_allclose(report.impact["selection_rate"], FAVOURED.impact["selection_rate"])


@pytest.mark.parametrize("values", [(1, 2), (5.4e-79, 1), (0.2, 0.8)])
@pytest.mark.parametrize("options", [{}, {"lower_is_better": True}, {"y": ROWS["weight"]}])
def test_two_values_are_never_cut_at_their_median(values, options):
    with pytest.raises(ValueError, match="pos_label="):
        audit_predictions(np.take(values, Y), sensitive_features=SEX, **options)
