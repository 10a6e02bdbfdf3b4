"""More than two classes."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from helpers import grouped, people, piped, quick
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score

from fairorth import InputWarning, audit, audit_predictions
from fairorth._stats.classes import root_mean_square_gap
from fairorth._stats.means import rates_of
from fairorth.plotting import GroupMetricsDisplay

RMS = "true_positive_rate_gap_rms"
rng = np.random.default_rng(0)
JOBS = ["clerk", "nurse", "pilot", "surgeon"]
RACE, Y, WEIGHTS = rng.choice([*"abc"], 4000), rng.choice(JOBS, 4000), rng.lognormal(size=4000)
MISSED = rng.random(4000) < np.where((RACE == "b") & (Y == "surgeon"), 0.7, 0.2)
GUESS = np.where(MISSED, rng.choice(JOBS, 4000), Y)


@pytest.mark.parametrize("options", [{}, {"pos_label": "pilot"}, {"sample_weight": WEIGHTS}])
def test_each_class_agrees_with_fairlearn(options):
    report = audit_predictions(GUESS, sensitive_features=RACE, y=Y, **options)
    weights = {"sample_weight": options.get("sample_weight", np.ones(4000))}
    given = {"sensitive_features": RACE, "metrics": recall_score, "sample_params": weights}
    gaps = [MetricFrame(y_true=job == Y, y_pred=job == GUESS, **given).difference() for job in JOBS]
    assert_allclose(report.by_class["true_positive_rate_gap"], gaps, rtol=1e-5)
    assert report.gaps["value"][RMS] == pytest.approx(np.mean(np.square(gaps)) ** 0.5, 1e-5)
    assert "in class surgeon, where 'b' is lowest" in " ".join(report.summary)
    assert (report.impact is None) == ("pos_label" not in options)
    assert f"{gaps[3]:.3f}" in report.to_html().split("Class by class")[1]


def test_no_class_is_picked_and_no_argument_is_ignored():
    some = pd.Series(Y).where(np.arange(4000) % 5 > 0)
    report = audit_predictions(GUESS, sensitive_features=RACE, y=some, baseline=Y)
    assert report.settings["pos_label"] is None
    assert report.by_class["positives"].sum() == 3200
    assert report.price.loc[RMS, "baseline"] == 0 < report.price.loc[RMS, "model"]
    assert "no verdict" in str(report)
    assert "selection_rate" not in report.by_group
    json.dumps(report.to_dict(), allow_nan=False)
    assert GroupMetricsDisplay.from_report(report).ax_[0].get_title() == "Accuracy"
    for options in [{"y": None}, {"min_ratio": 0.9}, {"periods": np.arange(4000) % 2}]:
        with pytest.raises(ValueError, match="Name it with pos_label"):
            audit_predictions(GUESS, sensitive_features=RACE, **{"y": Y} | options)


@pytest.mark.usefixtures("two_probes")
@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning")
def test_a_model_of_many_classes(train):
    def bands(rows):
        return pd.cut(rows["income"], [0, 50, 60, 200], labels=["low", "mid", "top"]).astype(str)

    model = piped(quick(constraint="equal_opportunity")).fit(train[0], bands(train[0]))
    X = people(900, seed=1)[0]
    report, blind = audit(model, X, bands(X)), audit(model, X)
    assert report.impact is None
    assert set(report.certificate.by_pair["class"]) == set(report.by_class["class"]) == {*bands(X)}
    shares = pd.crosstab(model.predict(X), X["sex"], normalize="columns")
    assert_allclose(blind.by_class["selection_rate_gap"], np.ptp(shares.to_numpy(), axis=1))
    assert "true positive rate gap" not in blind.to_html().lower()


@pytest.mark.parametrize(
    ("sizes", "gaps", "repeats"),
    [
        ([100, 100], [0] * 8, 1),  # noise alone
        ([15, 200], [0, 0, 0.3], 1),
        ([40] * 6, [0.2] * 5, 1),  # three groups tie at each end
        ([300, 300], [0.1, 0.2, 0.4], 3),  # a person's rows are all alike
    ],
)
def test_the_range_of_the_root_mean_square_covers(sizes, gaps, repeats):
    rng, codes = np.random.default_rng(1), np.repeat(np.arange(len(sizes)), sizes)
    rows = grouped(codes.repeat(repeats), persons=np.arange(len(codes)).repeat(repeats))
    truth, found = np.mean(np.square(gaps)) ** 0.5, []
    for _ in range(200):
        hits = [rng.random(len(codes)) < 0.85 - gap * (codes % 2) for gap in gaps]
        rates = [rates_of(rows, own.repeat(repeats)) for own in hits]
        found.append(root_mean_square_gap(rates, np.ones(len(sizes), dtype=bool), 0.95))
    _, low, high = np.array(found).T
    print("coverage", np.mean((low <= truth) & (truth <= high)), np.mean(high - low))
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92  # two errors under 95%
    assert truth < 0.2 or min(sizes) < 100 or low.min() > truth / 2


def test_the_range_of_each_class_covers():
    rng, covered = np.random.default_rng(2), []
    truth, sex = np.repeat(np.arange(20), 120), np.arange(2400) % 3 == 0
    gaps = np.linspace(0, 0.4, 20)
    for _ in range(15):
        guess = np.where(rng.random(2400) < 0.85 - gaps[truth] * sex, truth, (truth + 1) % 20)
        table = audit_predictions(
            guess.astype(str), sensitive_features=sex, y=truth.astype(str)
        ).by_class
        own = gaps[table["class"].astype(int)]
        covered += [
            *(table["true_positive_rate_gap_low"] <= own)
            & (own <= table["true_positive_rate_gap_high"])
        ]
    print("coverage", np.mean(covered))
    assert np.mean(covered) >= 0.92


def test_a_minus_one_is_not_silently_a_third_class():
    hired = 1 * (GUESS < "p")
    with pytest.warns(InputWarning, match="-1 was read as an outcome"):
        audit_predictions(hired, sensitive_features=RACE, y=np.where(MISSED, -1, hired))
