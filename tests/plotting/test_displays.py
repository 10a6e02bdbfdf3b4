import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import people, quick
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from fairorth import audit, audit_predictions, tradeoff_curve
from fairorth.plotting import (
    GroupMetricsDisplay,
    PeriodDisplay,
    RepresentationDisplay,
    SensitivityDisplay,
    TradeoffDisplay,
    TrainingCurveDisplay,
)

pytestmark = pytest.mark.usefixtures("two_probes")

X, y = people(500, seed=1)
BROKEN_MATH = r"_<b>$\nonsense{$"
RESULTS = {
    "params": [{"fair__lambda_e": e, "fair__gamma_e": g} for e in (1, 0.1) for g in (1, 2, 3)],
    "mean_test_accuracy": [0.7, 0.71, 0.72, 0.8, 0.81, np.nan],
    "mean_test_leakage": [-0.1, -0.2, -0.05, -0.4, -0.5, -0.6],
}


def shows_as_text(display):
    display.figure_.canvas.draw()
    texts = [text.get_text() for text in display.figure_.findobj(Text)]
    return any("nonsense" in text for text in texts) and not any(map(is_math_text, texts))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_the_pareto_front_is_the_undominated_points(points):
    expected = {
        p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)
    }
    front = TradeoffDisplay(*zip(*points, strict=True)).pareto_front
    assert [points[at] for at in front] == sorted(expected)


def test_the_tradeoff_from_a_search_and_from_a_curve(pipeline, fresh):
    ax = plt.subplots()[1]
    assert TradeoffDisplay.from_cv_results(RESULTS, ax=ax).ax_ is ax
    assert_allclose(ax.lines[0].get_xydata(), [[0.05, 0.72], [0.4, 0.8], [0.5, 0.81]])
    curve = tradeoff_curve(pipeline, *fresh)
    dots = TradeoffDisplay.from_curve(curve).ax_.collections[0].get_offsets()
    assert_allclose(dots, curve.points[["leakage", "score"]])


def test_heat_maps_put_each_score_in_its_place():
    display = SensitivityDisplay.from_cv_results(RESULTS, x="gamma_e", y="fair__lambda_e")
    assert_allclose(display.ax_[1].images[0].get_array(), [[0.4, 0.5, 0.6], [0.1, 0.2, 0.05]])
    assert [label.get_text() for label in display.ax_[1].get_yticklabels()] == ["0.1", "1"]
    with pytest.raises(ValueError, match="'alpha' does not pick"):
        SensitivityDisplay.from_cv_results(RESULTS, x="alpha", y="gamma_e")
    with pytest.raises(ValueError, match="needs 1 × 2"):
        display.plot(plt.subplots()[1])


def test_training_curves_show_the_history(pipeline):
    line = TrainingCurveDisplay.from_estimator(pipeline).ax_[0, 0].lines[0]
    assert_array_equal(line.get_ydata(), [epoch["loss_t"] for epoch in pipeline["fair"].history_])


def test_group_metrics_show_the_report(pipeline):
    report = audit(pipeline, X, y)
    rates, line = GroupMetricsDisplay.from_report(report).ax_[0].lines
    assert_array_equal(rates.get_xdata(), report.by_group["selection_rate"])
    assert line.get_xdata()[0] == 0.8 * report.by_group["selection_rate"].max()
    assert shows_as_text(GroupMetricsDisplay(report.by_group.assign(group=BROKEN_MATH)).plot())


def test_periods_show_each_groups_ratio():
    sex, months = X["sex"].replace("male", BROKEN_MATH), [f"{BROKEN_MATH} {i % 3}" for i in X.index]
    report = audit_predictions(X["income"], sensitive_features=sex, periods=months, min_ratio=0.9)
    display = PeriodDisplay.from_report(report)
    lowest, _, line = display.ax_[0].lines
    assert_array_equal(
        lowest.get_ydata(), report.by_period.query("group == 'female'")["impact_ratio"]
    )
    assert line.get_ydata()[0] == 0.9
    assert shows_as_text(display)
    with pytest.raises(ValueError, match="Pass periods="):
        PeriodDisplay.from_report(audit_predictions(y, sensitive_features=sex))


def test_representations_pair_points_with_their_rows(train):
    model = quick(output="mean").fit(*train)
    sex = X["sex"].replace("male", BROKEN_MATH)
    display = RepresentationDisplay.from_estimator(
        model, X, y, sensitive_features=sex, max_samples=80
    )
    sex_at = pd.Series(sex.to_numpy(), model.transform(X)[:, 0])
    assert sex_at[display.embeddings["z_T"][:, 0]].tolist() == display.groups.tolist()
    assert shows_as_text(display)


def test_wider_codes_go_through_tsne(train):
    model = quick(n_components=3).fit(train[0], train[0]["income"])
    display = RepresentationDisplay.from_estimator(model, X, X["income"], max_samples=60)
    assert list(display.embeddings) == ["x (t-SNE)", "z_T (t-SNE, jittered)", "z_S (t-SNE)"]
    assert all(points.shape == (60, 2) for points in display.embeddings.values())


def test_parameter_values_stay_text():
    named = RESULTS | {"params": [{"a": BROKEN_MATH, "b": i} for i in range(6)]}
    assert shows_as_text(TradeoffDisplay.from_cv_results(named))
    assert shows_as_text(SensitivityDisplay.from_cv_results(named, x="b", y="a"))


def test_a_group_keeps_its_point_in_a_period_in_which_it_is_small():
    groups = np.tile(np.repeat(["a", "b", "c"], [1000, 1000, 150]), 2)[:-110]
    years, hired = np.repeat([2024, 2025], 2150)[:-110], np.resize([1, 0], len(groups))
    report = audit_predictions(hired, sensitive_features=groups, periods=years)
    assert report.by_period["small"].tolist() == [False] * 5 + [True]
    lines = PeriodDisplay.from_report(report).ax_[0].lines[:3]
    assert np.isfinite([line.get_ydata() for line in lines]).all()


def test_the_winner_of_a_search_is_marked_and_named():
    results = {
        "params": [{"fair__lambda_e": price} for price in (0.1, 1, 10)],
        "mean_test_accuracy": [0.87, 0.86, 0.84],
        "mean_test_leakage": [-0.2, -0.1, -0.02],
    }
    ax = TradeoffDisplay.from_cv_results(results, best_index=1).ax_
    [star] = [line for line in ax.lines if line.get_label() == "Winner: lambda_e=1"]
    assert star.get_xydata().tolist() == [[0.1, 0.86]]
