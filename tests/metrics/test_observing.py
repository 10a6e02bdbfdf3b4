"""Weights, persons, controls and several attributes reach every measure."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from helpers import cells_of, parity_gap, people, piped, quick, total_variation, widest_gap
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import RandomUnderSampler
from measured import brief, unfair
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from fairorth import (
    FairnessWarning,
    certify,
    describe_cells,
    explain_scores,
    leakage_score,
    make_leakage_scorer,
    measure_leakage,
    tradeoff_curve,
)
from fairorth.metrics import demographic_parity_score


def test_a_sampler_is_named_only_in_front_of_the_transformer(train, fresh):
    sampler = RandomUnderSampler(random_state=0)
    before = with_samplers(sampler, brief(), LogisticRegression()).fit(*train)
    for measure in (certify, leakage_score):
        with pytest.warns(FairnessWarning, match="'RandomUnderSampler' resamples the rows before"):
            measure(before, fresh[0])
    after = with_samplers(brief(), sampler, LogisticRegression()).fit(*train)
    assert certify(after, fresh[0]) == certify(after[0], fresh[0])


MEASURES = {
    "certify": lambda *rows, **extra: certify(*rows, **extra).by_pair,
    "describe_cells": lambda *rows, **extra: describe_cells(*rows, **extra).drop(
        columns="share", level=0, errors="ignore"
    ),
    "tradeoff_curve": lambda *rows, **extra: tradeoff_curve(*rows, **extra).points,
    "leakage_score": lambda *rows, **extra: pd.DataFrame([leakage_score(*rows, **extra)]),
    "parity": lambda *rows, **extra: pd.DataFrame([demographic_parity_score(*rows, **extra)]),
    "measure_leakage": lambda _, X, y, **extra: (
        measure_leakage(X["job"], X["sex"], **extra).details
    ),
}


@pytest.mark.parametrize("name", MEASURES)
def test_a_weight_of_zero_leaves_a_row_out_and_a_common_factor_changes_nothing(name):
    (X, y), measure = people(1500, 1), MEASURES[name]
    kept = np.arange(1500) % 3 > 0
    expected = measure(unfair(), X[kept], y[kept])
    X.loc[~kept, "sex"] = "unheard of"
    pd.testing.assert_frame_equal(measure(unfair(), X, y, sample_weight=7.0 * kept), expected)
    with pytest.raises(ValueError, match="sample_weight is negative"):
        measure(unfair(), X, y, sample_weight=kept - 0.5)


def test_weights_give_the_figures_of_repeated_rows():
    X, y = people(800, 1)
    weights = 1 + 3 * ((X["income"] > 56) == (X["sex"] == "male")).to_numpy()
    copies = X.loc[X.index.repeat(weights)], y.repeat(weights)
    cells, expected = (
        describe_cells(unfair(), X, y, sample_weight=weights),
        describe_cells(unfair(), *copies),
    )
    assert cells["share"].tolist() == pytest.approx(expected["size"] / weights.sum())
    for part in ("target", "group", "typical"):
        pd.testing.assert_frame_equal(cells[part], expected[part])
    medians = copies[0]["income"].groupby(unfair()["fair"].transform(copies[0])[:, 0]).median()
    assert sorted(cells["typical", "income"]) == pytest.approx(sorted(medians))
    gap = parity_gap(unfair().predict(copies[0]), copies[0]["sex"])
    assert demographic_parity_score(unfair(), X, y, sample_weight=weights) == pytest.approx(-gap)
    for scoring in (None, "accuracy"):
        curve = tradeoff_curve(unfair(), X, y, sample_weight=weights, scoring=scoring)
        assert curve.points["score"].iloc[-1] == pytest.approx(unfair().score(*copies))


@pytest.mark.parametrize("intersections", [True, False])
def test_a_row_that_lacks_one_attribute_counts_for_the_other(train, intersections):
    def with_region(X):
        return X.assign(region=np.where(X.index % 2, "north", "south"))

    options = {"sensitive_columns": ["sex", "region"], "intersections": intersections}
    model = piped(quick(leakage_budget=1.0, **options)).fit(with_region(train[0]), train[1])
    X, y = people(4000, 1)
    whole = certify(model, X := with_region(X))
    assert len(whole.by_pair) == (6 if intersections else 2)
    assert (
        whole.by_attribute["attribute"].tolist()
        == ["sex", "region", "sex & region"][: 2 + intersections]
    )
    assert f"{whole.by_attribute['bound'][1]:.3f} by region" in str(whole)
    X["region"] = X["region"].mask((X["income"] > 56) == (X["sex"] == "male"))
    with pytest.warns(FairnessWarning, match="missing"):
        certificate, parity = certify(model, X), demographic_parity_score(model, X, y)
    by_sex = certificate.by_pair.query("attribute == 'sex'")
    assert by_sex["observed"].item() == pytest.approx(
        total_variation(model["fair"].transform(X), X["sex"])
    )
    assert certificate.n_rows == 4000
    gap = demographic_parity_difference(y, model.predict(X), sensitive_features=X["sex"])
    assert -parity == pytest.approx(gap) or (intersections and -parity > gap)


@pytest.fixture(scope="module", params=["balanced", "score"])
def told_controls(request):
    """A pipeline that balances within jobs, which are no column of X."""
    X, y = people(2500)
    with config_context(enable_metadata_routing=True):
        model = piped(quick(output=request.param))
        return model.fit(X.drop(columns="job"), y, control_features=X["job"])


def test_controls_beside_the_table_reach_the_transformer_in_every_measure(told_controls, routing):
    X, y = people(2000, 1)
    X, told = X.drop(columns="job"), {"control_features": X["job"]}
    fair, probed = told_controls["fair"], make_leakage_scorer(probes="linear")
    Z = fair.transform(X, **told)
    with pytest.warns(FairnessWarning, match="come without"):
        assert (fair.transform(X) != Z).any()  # so a measure that forgot them would differ

    clerks = (told["control_features"] == "clerk").to_numpy()
    distance = widest_gap if fair.output == "score" else total_variation
    certificate = certify(told_controls, X, **told)
    assert certificate == certify(fair, X, **told)
    assert certificate.by_stratum.set_index("stratum")["observed"]["clerk"] == pytest.approx(
        distance(Z[clerks], X["sex"][clerks])
    )
    assert "transform gets the same ones as certify" in str(certificate)
    expected = measure_leakage(Z, X["sex"], probes="linear", **told).leakage
    assert probed(told_controls, X, **told) == -expected
    # Only clerks are of both sexes, so their gap is the pooled one.
    predicted = told_controls.predict(X, **told)
    gap = parity_gap(predicted[clerks], X["sex"][clerks])
    assert demographic_parity_score(told_controls, X, y, **told) == pytest.approx(-gap)
    for scoring in (None, "accuracy"):
        curve = tradeoff_curve(told_controls, X, y, scoring=scoring, **told)
        assert curve.points["score"][0] == pytest.approx(np.mean(predicted == y))
    if fair.output == "score":
        assert explain_scores(told_controls, X, **told)["fair"].tolist() == Z[:, 0].tolist()
    else:
        sizes = describe_cells(told_controls, X, y, **told)["size"]
        assert sorted(sizes) == sorted(np.bincount(cells_of(Z)))


def test_controls_beside_the_table_are_not_swapped_or_dropped_in_silence(told_controls):
    X, y = people(1000, 1)
    X, job = X.drop(columns="job"), X["job"]
    with pytest.raises(ValueError, match="control_features looks like another"):
        certify(told_controls, X, control_features=np.zeros(1000))
    with pytest.raises(ValueError, match=r"'control_features'.*enable_metadata_routing=True"):
        demographic_parity_score(told_controls, X, y, control_features=job)
    with pytest.warns(FairnessWarning, match="come without"):
        assert "transform gets none" in str(certify(told_controls, X))
    assert certify(told_controls, X, control_features="new " + job).within == "job"
