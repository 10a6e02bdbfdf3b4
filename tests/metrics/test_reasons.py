import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import people, quick
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fairorth import FairDecisionClassifier, FairScoreTransformer, InputWarning, explain_decisions

X, y = people(5000)
X = X.assign(job=X["job"].mask(X.index % 13 == 0), income=X["income"].mask(X.index % 17 == 0))
SOME, REFERENCE = X[:14], X[100:140]
NUMBERS = np.random.default_rng(0).normal(size=(20_000, 5))


def points_of(*arguments, **options):
    """Return the points as a table of people and columns."""
    reasons = explain_decisions(*arguments, n_reasons=99, **options)
    return reasons.pivot(columns="column", values="points").rename_axis(columns=None)


def assert_points(found, expected, atol=1e-6):
    assert (expected > 0.01).any(axis=None)
    found = found.reindex_like(expected).fillna(0)
    np.testing.assert_allclose(found, expected.clip(lower=0), atol=atol)


def by_brute_force(score, rows=SOME, reference=REFERENCE):
    pairs = rows.iloc[np.repeat(np.arange(len(rows)), len(reference))]
    means = {
        name: np.reshape(score(pairs.assign(**{name: [*values] * len(rows)})), (len(rows), -1))
        for name, values in reference.items()
    }
    means = pd.DataFrame({name: one.mean(axis=1) for name, one in means.items()}, index=rows.index)
    return means.sub(np.ravel(score(rows)), axis=0)


def scores(**params):
    return FairScoreTransformer(**{"sensitive_columns": "sex", "random_state": 0} | params)


@pytest.fixture(scope="module")
def decision():
    """Here 0 is favourable, as when 1 marks a default."""
    model = FairDecisionClassifier(scores(), selection_rate=0.6, pos_label=0, random_state=0)
    return model.fit(X, 1 - y)


def test_an_additive_model_gets_the_mean_term_of_the_reference_minus_the_own():
    def terms(rows):
        pay = {"nurse": 0.5, "clerk": -1.0, "driver": 2.0}
        return pd.DataFrame(
            {
                "income": np.sin(rows["income"].fillna(4.0)),
                "job": rows["job"].map(pay).fillna(-3.0),
                "children": -(rows["children"] ** 2) / 4,
                "height": 0.0,
            }
        )

    found = points_of(lambda rows: terms(rows).sum(axis=1), SOME, reference=X[1000:2000])
    assert_points(found, terms(X[1000:2000]).mean() - terms(SOME), atol=1e-12)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(), GaussianNB()])
def test_arrays_and_any_additive_estimator(model):
    model.fit(NUMBERS, NUMBERS @ [2, -1, 0.5, 0, 1] > 0)
    rows, reference = NUMBERS[:9], NUMBERS[100:600]

    def terms(rows):
        if isinstance(model, GaussianNB):
            no, yes = (rows - model.theta_[:, None]) ** 2 / (2 * model.var_[:, None])
            return no - yes
        return rows * model.coef_

    expected = pd.DataFrame(terms(reference).mean(axis=0) - terms(rows))
    assert_points(points_of(model, rows, reference=reference), expected)


def test_a_large_reference_is_reduced_within_the_budget_whatever_its_order():
    asked = []

    def score(rows):
        asked.append(len(rows))
        return np.tanh(rows).sum(axis=1)

    found = points_of(score, NUMBERS[:20], reference=NUMBERS)
    assert sum(asked) <= 20 * 3001
    expected = pd.DataFrame(np.tanh(NUMBERS).mean(axis=0) - np.tanh(NUMBERS[:20]))
    assert_points(found, expected, atol=2 / 600)  # a term's range, over a column's quantiles
    assert found.equals(points_of(score, NUMBERS[:20], reference=NUMBERS[::-1]))


def test_a_decision_is_explained_toward_its_favourable_class_with_the_adjustment(decision):
    assert decision.alternatives_["chosen"].idxmax() > 0
    found = points_of(decision, SOME, reference=REFERENCE)
    assert_points(found, by_brute_force(lambda rows: -decision.decision_function(rows)), 1e-4)
    assert "sex" not in found


def test_the_frame_keeps_the_index_and_the_values(decision):
    rows = SOME.set_axis(pd.Index(["b", "a"] * 7, name="id"))
    reasons = explain_decisions(decision, rows, reference=REFERENCE, n_reasons=2)
    alone = [
        explain_decisions(decision, rows[at : at + 1], reference=REFERENCE)[:2] for at in range(4)
    ]
    pd.testing.assert_frame_equal(reasons[: sum(map(len, alone))], pd.concat(alone), atol=1e-4)
    assert list(reasons) == ["rank", "column", "value", "points"]
    for at, own in enumerate(alone):
        assert own["rank"].tolist() == [1, 2][: len(own)]
        assert own["points"].is_monotonic_decreasing
        assert list(map(str, own["value"])) == [str(rows[name].iloc[at]) for name in own["column"]]


def test_the_first_reason_stays_under_another_reference(decision):
    margins = -decision.decision_function(X)
    passed = X.iloc[np.argsort(margins)[np.sort(margins) > 0][:400]]
    first, second = (
        explain_decisions(decision, X[margins < 0][:60], reference=half, n_reasons=1)["column"]
        for half in (passed[::2], passed[1::2])
    )
    assert (first == second).mean() >= 0.9
    assert first.mode()[0] == "income"


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames_reach_a_pipeline_as_they_are(decision, convert):
    def same_kind(rows):
        assert isinstance(rows, type(convert(SOME)))
        return rows

    pipeline = make_pipeline(FunctionTransformer(same_kind), decision)
    found = points_of(pipeline, convert(SOME), reference=convert(REFERENCE[X.columns[::-1]]))
    assert_points(found, points_of(decision, SOME, reference=REFERENCE).fillna(0), 1e-4)


def test_categories_stay_categories_though_the_reference_has_others():
    typed = X.astype({"job": "category"})
    trees = HistGradientBoostingClassifier(max_iter=20).fit(typed.drop(columns="sex"), y)

    def score(rows):
        assert rows["job"].dtype == "category"
        return trees.decision_function(rows.drop(columns="sex"))

    nurses = X[X["job"] == "nurse"][:5]
    found = points_of(score, nurses.astype({"job": "category"}), reference=REFERENCE)
    expected = by_brute_force(lambda rows: score(rows.astype({"job": "category"})), nurses)
    assert_points(found, expected)


def test_the_group_and_the_stratum_count_if_the_model_reads_them_and_ids_never():
    rows = X[:1500].assign(person=np.arange(1500) // 2, site=["north", "south"] * 750)
    rows["sex"] = np.repeat(rows["sex"][::2].to_numpy(), 2)
    outcomes = y[:1500] | (rows["site"] == "north") & (rows.index % 3 == 0)
    params = {"group_aware": True, "person_column": "person", "control_columns": "site"}
    fair = scores(**params).fit(rows, outcomes)
    found = points_of(fair, rows[:14], reference=rows[100:140])
    assert_points(found, by_brute_force(fair.transform, rows[:14], rows[100:140]), 1e-4)
    assert {"sex", "site"} <= set(found)
    assert "person" not in found


def test_a_pipeline_follows_the_pos_label_of_its_transformer():
    model = make_pipeline(quick(output="score", pos_label="good"), LogisticRegression())
    model.fit(X[:1500], np.where(y[:1500], "good", "poor"))
    found = points_of(FrozenEstimator(model), SOME, reference=REFERENCE)
    assert_points(found, by_brute_force(lambda rows: -model.decision_function(rows)), 1e-4)


def test_a_refusal_without_a_reason_is_named(decision):
    refused = X[decision.predict(X) == 1][:1]
    with pytest.warns(InputWarning, match="positions 0 of X fall short of the reference in no"):
        assert explain_decisions(decision, refused, reference=refused).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_reasons": 0}, "n_reasons must be a positive integer; got 0"),
        ({"reference": X.drop(columns="job")}, "reference lacks 'job'"),
        ({"reference": X.to_numpy()}, "reference lacks 'income'"),
        ({"reference": X[:0]}, "reference has shape"),
        ({"X": NUMBERS[:, :3], "reference": NUMBERS}, "reference has 5 columns, but X has 3"),
        ({"X": sparse.csr_array(NUMBERS)}, "dense 2-D arrays"),
        ({"estimator": FunctionTransformer()}, "gives no score to explain"),
        ({"estimator": lambda rows: rows["income"]}, "one finite score for each row"),
    ],
)
def test_bad_input(decision, change, message):
    arguments = {"estimator": decision, "X": SOME, "reference": REFERENCE} | change
    with pytest.raises(ValueError, match=message):
        explain_decisions(**arguments)


def test_controls_beside_the_table_are_refused():
    fair = scores().fit(X[:600], y[:600], control_features=np.arange(600) % 2)
    with pytest.raises(ValueError, match="reads 'control_features' beside X"):
        explain_decisions(fair, SOME, reference=REFERENCE)
