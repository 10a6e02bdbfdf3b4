"""The verdict on an attribute, and its sentences."""

import numpy as np
import pytest
from applicants import counted, verdicts

from fairorth import audit_predictions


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


@pytest.mark.parametrize(
    "options", [{}, {"reference_group": "m"}, {"control_features": np.arange(5420) % 2}]
)
def test_a_tiny_group_far_ahead_leaves_a_doubt_unless_its_attribute_has_a_reference(options):
    races = {"a": (450, 1350), "b": (445, 1350), "tiny": (10, 10)}
    counts = {(race, sex): own for race, own in races.items() for sex in "fm"}
    assert counted(counts, **options).summary[0].startswith("race: unclear")
    named = options | {"reference_group": "a"}
    assert counted(counts, **named).summary[0].startswith("race: meets")


def test_one_heavy_person_does_not_excuse_a_group_that_seems_under_the_line():
    counts = {"a": (900, 2700), "b": (890, 2700), "c": (30, 300)}
    report = counted(counts, sample_weight=np.append(np.ones(5699), 200))
    assert report.impact["effective_rows"][2] < 10
    assert report.summary[0].startswith("race: unclear")


def test_few_rows_still_fail_on_overwhelming_evidence():
    assert verdicts(counted({"a": (0, 20), "b": (20, 20)}))["a"] == "fails"
    assert verdicts(counted({"a": (0, 20), "b": (900, 1000)}))["a"] == "fails"


def test_where_few_are_refused_the_ratio_is_shown_both_ways():
    report = counted({"a": (980, 1000), "b": (920, 1000)})
    assert "With a decision of True as favourable" in report.summary[0]
    assert "2.0% of 'a' and 8.0% of 'b' are not selected: a ratio of 0.250" in report.summary[0]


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
