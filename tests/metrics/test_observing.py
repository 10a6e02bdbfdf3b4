"""The caller's weights, persons, controls and groups reach every measure, through any pipeline."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from helpers import cells_of, parity_gap, people, piped, quick, total_variation, widest_gap
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import RandomUnderSampler
from measured import brief, unfair
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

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


def with_gaps(n, seed):
    """Poorer nurses often do not give their job."""
    X, y = people(n, seed)
    hidden = (X["job"] == "nurse") & (X["income"] < 50) & (X.index % 4 > 0)
    return X.assign(job=X["job"].mask(hidden)).drop(columns="sex"), y


def on_job(*steps, frame=False):
    first = make_column_transformer((make_pipeline(*steps), ["job"]), remainder="passthrough")
    return first.set_output(transform="pandas") if frame else first


def filler():
    return SimpleImputer(strategy="most_frequent")


def merged(X):
    return X.assign(job=X["job"].fillna("clerk").replace("driver", "clerk"))


@pytest.mark.parametrize(
    ("first", "columns"),
    [
        (filler().set_output(transform="pandas"), "job"),
        (filler(), 2),
        (on_job(filler(), OrdinalEncoder()), 0),
        (on_job(filler(), OrdinalEncoder(), frame=True), "pipeline__job"),
        (on_job(filler(), OneHotEncoder(drop="first", sparse_output=False)), [0, 1]),
        (FunctionTransformer(merged), "job"),
        (FunctionTransformer(lambda X: merged(X).rename(columns={"job": "job_kind"})), "job_kind"),
    ],
)
def test_the_groups_are_those_that_the_caller_gave(first, columns):
    model = make_pipeline(first, brief(sensitive_columns=columns, leakage_budget=1))
    model.fit(*with_gaps(800, 0))
    X = with_gaps(3000, 1)[0]
    with pytest.warns(FairnessWarning, match=f"missing in {X['job'].isna().sum()} of"):
        certificate, score = certify(model, X), leakage_score(model, X)
    known = X.dropna()
    assert set(certificate.by_pair[["group_a", "group_b"]].stack()) == {"clerk", "driver", "nurse"}
    distance = total_variation(model.transform(known), known["job"])
    assert certificate.by_pair["observed"].max() == pytest.approx(distance)
    assert distance > 0.1  # a constant code would agree with any groups
    assert score == pytest.approx(
        leakage_score(model, known, sensitive_features=known["job"]), abs=0.05
    )


def with_students(X):
    return X.assign(job=X["job"].mask(X["children"] == 0, "student"))


@pytest.mark.filterwarnings("ignore:The group all but follows from .children")
@pytest.mark.parametrize(
    ("step", "column"),
    [
        (with_students, "job"),
        (lambda X: X.assign(job=X.index % 2), "job"),  # a name does not outweigh the values
        (lambda X: merged(X).rename(columns={"job": "trade"}), "trade"),
        (lambda X: merged(X).to_numpy(), 2),
    ],
)
def test_groups_that_cannot_be_traced_are_judged_as_they_are_made_and_that_is_said(step, column):
    last, (X, y) = brief(sensitive_columns=column, leakage_budget=1), people(3000, 1)
    X = X.drop(columns="sex")
    model, X = make_pipeline(FunctionTransformer(step), last).fit(X[:1000], y[:1000]), X[1000:]
    said = f"{column!r} comes from an earlier step"
    with pytest.warns(FairnessWarning, match=said):
        certificate = certify(model, X)
    with pytest.warns(FairnessWarning, match=said):
        leakage_score(model, X)
    assert certificate == certify(last, step(X))
    assert said in str(certificate)
    assert certify(model, X, sensitive_features=X["children"]).assumptions == []


@pytest.mark.parametrize("encoder", ["passthrough", OneHotEncoder(sparse_output=False)])
def test_missing_values_that_a_step_makes_a_group_stay_one(encoder):
    first = on_job(SimpleImputer(strategy="constant", fill_value="other"), encoder)
    columns = 0 if encoder == "passthrough" else [0, 1, 2, 3]
    model = make_pipeline(first, brief(sensitive_columns=columns, leakage_budget=1))
    model.fit(*with_gaps(2500, 0))
    X = with_gaps(3000, 1)[0]
    certificate = certify(model, X)
    distance = total_variation(model.transform(X), X["job"].fillna("other"))
    assert certificate.by_pair["observed"].max() == pytest.approx(distance)
    assert distance > 0.1  # a constant code would agree with any groups


@pytest.mark.parametrize("mixed", [{"joint": 0.08}, {"joint": 0.33, "other": 0.08}])
def test_a_finer_code_is_noticed_beside_mixed_groups(mixed):
    (X, y), rng = people(1500), np.random.default_rng(0)
    X["code"] = np.where(X["sex"] == "female", rng.choice([2, 21, 23], 1500), 5)
    drawn = rng.choice([*mixed, ""], 1500, p=[*mixed.values(), 1 - sum(mixed.values())])
    X["sex"] = X["sex"].mask(drawn != "", drawn)
    with pytest.warns(FairnessWarning, match="follows from 'code'[.]"):
        brief(output="mean", discriminator="learned").fit(X.drop(columns="height"), y)


def test_a_recoded_group_that_the_rows_lack_is_not_certified(train):
    model = make_pipeline(on_job(OrdinalEncoder()), brief(sensitive_columns=0)).fit(*train)
    with pytest.warns(FairnessWarning, match=r"lack groups that fit saw: '2 \(as fitted\)'"):
        assert certify(model, people(2000, 1)[0].query("job != 'nurse'")).bound == 1


@pytest.mark.parametrize("named", [True, False])
def test_a_quantity_keeps_its_bins_without_the_filled_rows(named):
    X, y = people(4000, 1)
    X = X[["income", "height"]].assign(height=X["height"].mask(X["income"] < 45))
    X = X if named else X.to_numpy()
    steps = SimpleImputer(), StandardScaler(), make_column_transformer(("passthrough", [1, 0]))
    model = make_pipeline(
        *steps, brief(sensitive_columns=0, sensitive_bins=[0.1], leakage_budget=1)
    )
    model.fit(X[:1000], y[:1000])
    with pytest.warns(FairnessWarning, match="missing in"):
        certificate = certify(model, X[1000:])
    known = X[1000:][~np.isnan(np.asarray(X)[1000:, 1])]
    assert certificate == certify(model, known)
    assert certificate.by_pair["group_b"].tolist() == ["≥ 0.1"]
