"""The audit's decisions in fairlearn's hands."""

import json
import pickle
import sys

import pandas as pd
import pytest
from applicants import (
    BOTH,
    ROWS,
    SCORE,
    SEX,
    Y,
)
from fairlearn import metrics
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import (
    confusion_matrix,
    mean_squared_error,
    recall_score,
)

from fairorth import InputWarning, audit_predictions

SELECTED = 1 * (SCORE >= 0.6)
METRICS = {"recall": recall_score, "rate": metrics.selection_rate}


def audited(y_pred=SELECTED, **options):
    return audit_predictions(y_pred, **{"sensitive_features": SEX, "y": Y} | options)


def test_the_frame_is_fairlearns_own_with_weights_and_controls():
    known, job = ROWS.index % 4 > 0, (ROWS["day"].dt.day > 15).rename("job")
    options = {"sample_weight": ROWS["weight"], "control_features": job, "threshold": 0.6}
    report = audited(SCORE, sensitive_features=BOTH, y=Y.where(known), metrics=METRICS, **options)
    expected = metrics.MetricFrame(
        metrics=METRICS,
        y_true=Y[known],
        y_pred=SELECTED[known],
        sensitive_features=BOTH[known].reset_index(drop=True),
        control_features=job[known].reset_index(drop=True),
        sample_params={name: {"sample_weight": ROWS["weight"][known].values} for name in METRICS},
    )
    assert isinstance(report.metric_frame, metrics.MetricFrame)
    assert_frame_equal(report.metric_frame.by_group, expected.by_group)
    assert_frame_equal(report.metric_frame.difference(), expected.difference())


def test_metrics_see_1_for_whatever_is_favourable_and_no_unknown_group():
    sex = SEX.mask(SEX.index % 9 == 0, "Unknown")
    with pytest.warns(InputWarning, match="unknown"):
        report = audited(
            1 - SELECTED, sensitive_features=sex, y=1 - Y, pos_label=0, metrics=METRICS
        )
    expected = report.by_group[["true_positive_rate", "selection_rate"]]
    assert_allclose(report.metric_frame.by_group, expected)


def test_metrics_of_a_quantity_see_its_values():
    report = audited(SCORE, y=ROWS["weight"], metrics={"mse": mean_squared_error})
    expected = ((SCORE - ROWS["weight"]) ** 2).groupby(SEX).mean()
    assert_allclose(report.metric_frame.by_group["mse"], expected)


def test_the_metrics_are_shown_and_stay_json():
    report = audited(metrics={"sex": recall_score, "matrix": confusion_matrix})
    recall = SELECTED[(SEX == "f") & (Y == 1)].mean()
    women = json.loads(json.dumps(report.to_dict(), allow_nan=False))["metric_frame"][0]
    matrix = confusion_matrix(Y[SEX == "f"], SELECTED[SEX == "f"]).tolist()
    assert women == {"group": {"sex": "f"}, "metrics": {"sex": recall, "matrix": matrix}}
    assert f"{recall:.3f}" in report.to_html().split("Your metrics")[1]
    assert f"{recall:.3f}" in str(report).split("YOUR METRICS")[1]


ERRORS = ["true_positive_rate", "false_positive_rate", "accuracy", "precision"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"sample_weight": ROWS["weight"]}, ["selection_rate", *ERRORS]),
        ({"y": Y | (SEX == "f")}, ["selection_rate", *ERRORS]),
        ({"y": None}, ["selection_rate"]),
        ({"y": Y.where(Y.index % 2 == 0)}, ERRORS),
        ({"y": Y.where(SELECTED == 1)}, ["precision"]),
        ({"y_pred": SCORE, "y": ROWS["weight"]}, ["mean_prediction", "mean_absolute_error"]),
    ],
)
@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning")
def test_without_metrics_the_frame_agrees_with_the_report(options, names):
    report = pickle.loads(pickle.dumps(audited(**options)))
    assert list(report.metric_frame.by_group) == names
    assert_allclose(report.metric_frame.by_group, report.by_group[names])


ESTIMATED = {"group_probabilities": pd.DataFrame({"f": 1 - SCORE, "m": SCORE})}
APART = {"sensitive_features": BOTH, "intersections": False}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": recall_score}, "a dict from name to function"),
        ({"metrics": {}}, "a dict from name to function"),
        ({"y": None}, r"metrics\['recall'\] depends on the outcomes"),
        ({"y": Y.where(SELECTED == 1)}, "all got the same decision"),
        ({"counts": 1 + Y, "metrics": {"n": metrics.count}}, "takes no sample_weight"),
        (ESTIMATED, "rules out group_probabilities="),
        (APART, "intersections=False"),
    ],
)
def test_metrics_that_would_be_wrong_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        audited(**{"metrics": METRICS} | options)


@pytest.mark.parametrize("options", [ESTIMATED, APART])
def test_there_is_no_frame_where_it_would_be_wrong(options):
    assert audited(**options).metric_frame is None


def test_fairlearn_is_needed_only_for_the_frame(monkeypatch):
    monkeypatch.setitem(sys.modules, "fairlearn.metrics", None)
    report = audited()
    assert "Error rates" in report.to_html()
    assert report.to_dict()["metric_frame"] is None
    with pytest.raises(ImportError):
        _ = report.metric_frame
