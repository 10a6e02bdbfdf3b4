"""The measures judge the caller's groups, whatever stands before the transformer."""

import numpy as np
import pytest
from helpers import people, total_variation
from measured import brief
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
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
    leakage_score,
)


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
