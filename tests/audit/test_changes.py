"""The page of a decision: its adjustment, its requirement, and later rows."""

import html
import pickle
import re

import pandas as pd
import pytest
from helpers import people
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    audit,
    audit_predictions,
)

pytestmark = pytest.mark.usefixtures("two_probes")
COLUMNS = ["income", "height", "children"]
LINEAR = make_pipeline(StandardScaler(), LogisticRegression())
OLD, OUTCOMES = people(6000)
NEW, y = people(2000, seed=1)
X, OLD = NEW[[*COLUMNS, "sex"]], OLD[[*COLUMNS, "sex"]]
SCORER = LINEAR.fit(*(lambda rows, outcomes: (rows[COLUMNS], outcomes))(*people(2000, seed=2)))


def decision(wish=None, **options):
    options |= {"group_estimator": LINEAR, "sensitive_columns": "sex"}
    fair = FairScoreTransformer(FrozenEstimator(SCORER), **options)
    wish = wish or {"selection_rate": 0.4}
    return FairDecisionClassifier(fair, pos_label=1, random_state=0, **wish).fit(OLD, OUTCOMES)


@pytest.fixture(scope="module")
def model():
    return decision()


def first_page(report):
    return html.unescape(report.to_html().split('class="signature"')[0])


def test_the_first_page_says_who_gained_and_lost(model):
    report = audit(model, X, y)
    after, own = model.predict(X) == 1, SCORER.decision_function(X[COLUMNS])
    before = pd.Series(-own).rank() <= after.sum()
    expected = pd.DataFrame({"gained": after & ~before, "lost": before & ~after})
    expected = expected.groupby(X["sex"]).sum()
    assert report.adjustment[["gained", "lost"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert_allclose(report.adjustment["selection_rate_unadjusted"], before.groupby(X["sex"]).mean())
    assert expected["lost"]["male"] > 50
    page = first_page(report)
    assert "adjusted by an estimate of the group" in page
    assert f">{expected['lost']['male']}<" in page
    assert "FairDecisionClassifier, FairScoreTransformer" in page
    assert f"scikit-learn {report.settings['versions']['scikit-learn']}" in page
    assert audit(pickle.loads(pickle.dumps(model)), X[:300]).settings["digest"] in page
    assert not re.search("has moved|have changed", page)


def test_an_aware_or_unadjusted_model_says_so():
    assert "by the group itself" in first_page(audit(decision(group_aware=True), X[:500]))
    report = audit(decision({"selection_rate": 0.4, "min_ratio": 0.1}), X[:500])
    assert "not adjusted" in first_page(report)
    assert report.adjustment is None


def test_cells_are_adjusted_too(pipeline):
    gains = audit(pipeline, NEW[:800]).adjustment.eval("gained - lost")
    assert gains[0] > 40
    assert gains.sum() == 0


@pytest.mark.parametrize("wish", [{"selection_rate": 0.4}, {"threshold": 0.6}])
def test_a_later_quarter_names_the_share_and_the_columns_that_moved(model, wish):
    model = model if "selection_rate" in wish else decision(wish)
    later = X.assign(income=X["income"] - 5)
    verdict = audit(model, later).summary[0]
    assert f"has moved to {model.predict(later).mean():.1%}, from the " in verdict
    assert ("40.0% that was asked for" if "selection_rate" in wish else "of the proof") in verdict
    assert verdict.endswith("since the model was fitted: 'income'.")


def test_the_latest_period_is_set_beside_the_earlier_ones(model):
    quarters = pd.Series(1 + X.index % 4).map("2025-Q{}".format)
    later = X.assign(income=X["income"] - 9 * (quarters == "2025-Q4"))
    assert "period, 2025-Q4, the share" in audit(model, later, periods=quarters).summary[0]
    options = {"sensitive_features": X["sex"], "periods": quarters, "selection_rate": 0.4}
    verdict = audit_predictions(later["income"], X=later[COLUMNS], **options).summary[0]
    assert verdict.endswith("since the earlier periods: 'income'.")
    assert "moved" not in audit_predictions(X["income"], **options).summary[0]


def test_figures_of_quality_say_which_rows_they_cover(model):
    booked = pd.Series(y).where(X["income"] > 55)
    report = audit(model, X, booked, baseline=SCORER)
    said = f"only the {booked.count():,} of 2,000 rows that have an outcome"
    assert said in first_page(report)
    for title in ("Error rates", "Price of fairness", "Ranking and calibration"):
        assert said in report.to_html().split(f"<h2>{title}")[1].split("<table>")[0]
    precision = booked[model.predict(X) == 1].groupby(X["sex"]).mean()
    assert_allclose(report.by_group["precision"], precision)


def test_equal_opportunity_is_judged_among_the_favourable_outcomes():
    model = decision(constraint="equal_opportunity")
    report = audit(model, X, y, periods=2024 + X.index % 2)
    rates = pd.Series(model.predict(X))[y == 1].groupby(X["sex"]).mean()
    assert_allclose(report.impact["selection_rate"], rates)
    assert report.by_period["rows"].sum() == y.sum()
    assert "among those whose outcome was 1" in report.summary[0]
    assert (
        report.impact["impact_ratio"].min()
        > 0.75
        > report.gaps["value"]["demographic_parity_ratio"]
    )
    assert "fails" not in report.summary[0]
    for unknown in (None, pd.Series(y).where(model.predict(X) == 1)):
        with pytest.warns(FairnessWarning, match="cannot be checked"):
            report = audit(model, X, unknown)
        assert report.summary[0].startswith("sex: unclear. The model was proven among")
        assert set(report.impact["verdict"]) == {"unclear"}
        assert not any("below" in text for text in report.warnings)
