"""Outcomes that are known only for those who were approved."""

import numpy as np
import pandas as pd
import pytest
from helpers import auc_of, fair, people, quick, widest_gap
from sklearn.linear_model import LogisticRegression

from fairorth import FairScoreTransformer
from fairorth.baselines import VariationalFairTransformer

X, Y = people(4000)
NEW, NEW_Y = people(20_000, seed=1)
# An earlier policy approved by income, so the labelled rows hold few women and only rich ones.
BOOKED = X["income"].to_numpy() > 56
NOISE = 0.08  # 1.95 √(1/960 + 1/1440): one fit in a thousand owes this much to 2,400 rows


def trees(**params):
    return FairScoreTransformer(sensitive_columns="sex", random_state=0, **params)


def gap_and_auc(model):
    Z = model.transform(NEW)
    scores = LogisticRegression().fit(Z, NEW_Y).decision_function(Z)
    return widest_gap(scores.round(9), NEW["sex"]), auc_of(Z, NEW_Y)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fair(), np.where(BOOKED, Y, np.nan)),
        (fair(output="mean"), pd.array(np.where(BOOKED, Y, None), dtype="Int64")),
        (fair(output="score"), np.where(BOOKED, X["income"] + 10 * Y, np.nan)),
        (fair(), np.where(BOOKED[:, None], np.column_stack([Y, X["income"]]), np.nan)),
        (trees(), np.where(BOOKED, np.where(Y, "yes", "no"), None)),
        (trees(group_aware=True, output="balanced"), np.where(BOOKED, X["income"], np.nan)),
    ],
)
def test_the_output_is_fair_and_useful_among_all_applicants(model, y):
    gap, auc = gap_and_auc(model.fit(X, y))
    assert gap < NOISE
    assert auc > 0.75


@pytest.mark.filterwarnings("ignore:Far more values")
def test_dropping_the_unlabelled_rows_would_not_be():
    assert gap_and_auc(trees().fit(X[BOOKED], Y[BOOKED]))[0] > NOISE


def test_a_stream_takes_gaps_too():
    model, y = fair(), np.where(BOOKED, Y, np.nan)
    for rows in np.array_split(np.arange(len(X)), 2):
        model.partial_fit(X.iloc[rows], y[rows])
    gap, auc = gap_and_auc(model)
    assert gap < NOISE
    assert auc > 0.75


@pytest.mark.parametrize("constraint", ["equalized_odds", "equal_opportunity"])
def test_a_conditional_constraint_refuses_gaps(constraint):
    with pytest.raises(ValueError, match=f"y is missing in {(~BOOKED).sum():,} rows"):
        fair(constraint=constraint).fit(X, np.where(BOOKED, Y, np.nan))


def test_a_baseline_refuses_gaps():
    with pytest.raises(ValueError, match="need every outcome"):
        VariationalFairTransformer(sensitive_columns="sex").fit(X, np.where(BOOKED, Y, np.nan))


@pytest.mark.parametrize("model", [quick(), trees(estimator=LogisticRegression())])
@pytest.mark.parametrize("dtype", [int, float, str])
def test_minus_one_among_classes_is_asked_about(model, dtype):
    with pytest.raises(ValueError, match=f"holds -1 in {(~BOOKED).sum():,} row"):
        model.fit(X, np.where(BOOKED, Y, -1).astype(dtype))


def test_minus_one_is_a_class_if_declared_or_on_a_scale():
    y = np.where(BOOKED, Y, -1)
    assert quick(target_type="multiclass").fit(X, y).target_type_ == "multiclass"
    assert quick().fit(X, y - (X["income"] < 45)).target_type_ == "multiclass"


def test_minus_one_in_a_later_chunk_is_asked_about():
    model = quick().partial_fit(X, Y)
    with pytest.raises(ValueError, match="holds -1"):
        model.partial_fit(X, np.where(BOOKED, Y, -1))
