"""The user's own estimator reads the columns that it was written for, or is refused."""

import pytest
from helpers import auc_of, people
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fairorth import FairScoreTransformer

X, Y = people(800)
FIRST, LAST = X[["sex", "income", "children"]], X[["income", "children", "sex"]]


def selecting(columns):
    return make_pipeline(make_column_transformer((StandardScaler(), columns)), LogisticRegression())


def fit(estimator, table, role="estimator"):
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    fair = FairScoreTransformer(**models | {role: estimator}, sensitive_columns="sex")
    return fair.set_params(group_aware=True, random_state=0).fit(table, Y)


@pytest.mark.parametrize("role", ["estimator", "group_estimator"])
@pytest.mark.parametrize(
    ("estimator", "table"),
    [
        (selecting([1]), FIRST),
        (selecting(slice(1, 2)), FIRST),
        (selecting([False, True, False]), FIRST),
        (selecting([-2]), LAST),
        (selecting([0, 2]), LAST),
        (GridSearchCV(selecting([1]), {}), FIRST),
        (HistGradientBoostingClassifier(categorical_features=[2]), FIRST),
    ],
)
def test_positions_that_would_move_are_refused(estimator, table, role):
    with pytest.raises(
        ValueError, match=f"^{role} selects .* by position.*without 'sex'.*last in X"
    ):
        fit(estimator, table, role)


@pytest.mark.parametrize(
    ("columns", "table"),
    [([0], LAST), (["income"], FIRST), (slice(None), FIRST), (lambda t: ["income"], FIRST)],
)
def test_selections_that_stay_are_kept(columns, table):
    assert auc_of(fit(selecting(columns), table).transform(table), Y) > 0.8


def test_an_estimator_that_names_the_attribute_is_told_why_it_is_absent():
    with pytest.raises(
        ValueError, match=r"by name, but it gets X without 'sex'.*sensitive_columns"
    ):
        fit(selecting(["income", "sex"]), FIRST)
    own = make_pipeline(FunctionTransformer(lambda t: t[["sex"]]), LogisticRegression())
    with pytest.raises(KeyError, match="without the sensitive_columns"):
        fit(own, FIRST)
