"""What could flatter the decisions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from applicants import SCORE, SEX, Y, applicants, verdict_of

from fairorth import FairnessWarning, InputWarning, audit_predictions


def test_ties_are_reported():
    deciles = np.arange(1000) // 2 % 5 / 10
    report = audit_predictions(deciles, sensitive_features=["f", "m"] * 500)
    assert "200 rows tie at the cut-off, and none is selected" in " ".join(report.summary)
    with pytest.warns(FairnessWarning, match="20.0% are selected instead of 28.0%"):
        audit_predictions(deciles, sensitive_features=["f", "m"] * 500, selection_rate=0.28)


@pytest.mark.parametrize("with_y", [False, True])
def test_a_healthy_audit_has_no_warnings(with_y):
    rows = applicants(8000, shift=0)
    options = {"y": rows["y"] if with_y else None, "periods": rows["day"]}
    report = audit_predictions(rows["score"], sensitive_features=rows[["sex", "race"]], **options)
    assert report.warnings == []
    assert set(report.impact["verdict"]) == {"meets"}


@pytest.mark.parametrize(
    ("y_pred", "options", "category", "message"),
    [
        (0 * Y, {}, FairnessWarning, "constant predictor"),
        (SCORE, {"threshold": 50}, FairnessWarning, "selects 0.0% of the scores"),
        (100 * SCORE**6, {"threshold": 0.5}, FairnessWarning, "another scale"),
        (300 + 550 * SCORE, {"threshold": 330}, FairnessWarning, "another scale"),
        (-SCORE, {"y": Y}, FairnessWarning, "Higher scores go with the other outcome"),
        (SCORE, {"pos_label": "hire"}, InputWarning, "has no effect"),
    ],
)
def test_what_could_fake_a_result_is_flagged(y_pred, options, category, message):
    with pytest.warns(category, match=message) as caught:
        report = audit_predictions(y_pred, sensitive_features=SEX, **options)
    assert str(caught[0].message) in report.warnings
    assert "Needs attention" in report.to_html()


EVEN = applicants(8000, shift=0)
POINTS = (300 + 550 * EVEN["score"]).round()


@pytest.mark.parametrize(
    ("y_pred", "options", "message"),
    [
        (POINTS.mask(EVEN.index % 20 == 0, 9999), {"threshold": 600}, "holds 9999"),
        (EVEN["score"].mask(EVEN.index % 20 == 0, -1), {}, "holds -1"),
        (10 * EVEN["score"] ** 3, {"threshold": 0.6}, "another scale"),
        (POINTS, {"threshold": 60}, "another scale"),
        (POINTS, {"threshold": 600, "y": 1 - EVEN["y"]}, "the other outcome"),
    ],
)
def test_scores_that_may_be_misread_clear_nobody_in_any_table(y_pred, options, message):
    given = {"sensitive_features": EVEN["sex"], "periods": EVEN["day"].dt.year}
    given["control_features"] = EVEN["race"]
    assert verdict_of(audit_predictions(POINTS, threshold=600, y=EVEN["y"], **given)) == "meets"
    with pytest.warns(UserWarning, match=message):
        report = audit_predictions(y_pred, **given, **options)
    assert verdict_of(report) == "unclear"
    for table in (report.impact, report.by_stratum, report.by_period):
        assert set(table["verdict"]) == {"unclear"}


def test_two_audits_in_two_threads_keep_their_own_warnings():
    both_are_midway = threading.Barrier(2, timeout=60)

    def audited(scale):
        waits = iter([both_are_midway.wait])

        def meeting(y_true, y_pred):
            next(waits, lambda: None)()
            return 0.0

        options = {"threshold": 0.5, "metrics": {"meeting": meeting}}
        return audit_predictions(scale * EVEN["score"], sensitive_features=EVEN["sex"], **options)

    with pytest.warns(FairnessWarning) as caught, ThreadPoolExecutor(2) as pool:
        misread, fine = pool.map(audited, [1000, 1])
    assert misread.warnings == [str(warning.message) for warning in caught]
    assert fine.warnings == []


def test_a_quota_for_a_rare_outcome_is_called_useless_only_if_it_is():
    rng = np.random.default_rng(0)
    risk, sex = rng.beta(2, 16, 6000), rng.choice(["f", "m"], 6000)
    y, selected = rng.random(6000) < risk, risk > np.quantile(risk, 0.85)
    assert np.mean(selected == y) < np.mean(~y)
    assert audit_predictions(selected, sensitive_features=sex, y=y).warnings == []
    with pytest.warns(FairnessWarning, match="no more accurate"):
        audit_predictions(np.resize([True] + [False] * 6, 6000), sensitive_features=sex, y=y)


def test_outcomes_that_would_mislead_are_named():
    rng = np.random.default_rng(0)
    score, sex = rng.random(2000), np.resize(["f", "m"], 2000)
    y, options = rng.random(2000) < score, {"sensitive_features": sex, "threshold": 0.5}
    with pytest.warns(FairnessWarning, match="without positives: 'f'"):
        audit_predictions(score, y=y & (sex == "m"), **options)
    awaited = np.where(rng.random(2000) < 0.1, "pending", np.where(y, "repaid", "default"))
    with pytest.warns(UserWarning, match="'pending' was read as an outcome"):
        audit_predictions(score, y=awaited, pos_label="repaid", **options)
    blurred = (score + 9 * rng.random(2000)) / 10
    assert "AUC falls" in audit_predictions(blurred, y=y, baseline=score, **options).warnings[0]
