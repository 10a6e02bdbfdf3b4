"""The balanced outputs on top of any scikit-learn model."""

from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._model.fitting import ScoreFitter, fit_model_of_estimators
from fairorth._model.model import Model
from fairorth._preprocessing.base import BalancingTransformer
from fairorth._utils.parameters import Rule, Settings, check, draw_seed, options


def _is_instance(value: Any) -> bool:
    inner = value.estimator if isinstance(value, FrozenEstimator) else value
    return hasattr(inner, "__sklearn_tags__") and not isinstance(inner, type)


def _gives_chances(value: Any) -> bool:
    scores = hasattr(value, "predict_proba") or hasattr(value, "decision_function")
    return _is_instance(value) and is_classifier(value) and scores


_CLASSIFIER = options(None) | Rule(
    _gives_chances, "a classifier with predict_proba or decision_function"
)
_RULES = {
    "estimator": _CLASSIFIER
    | Rule(lambda v: _is_instance(v) and is_regressor(v), "a regressor")
    | Rule(
        options("passthrough").accepts,
        "'passthrough' with the scores as a column of X, which also serves for a model that is no "
        "scikit-learn estimator, such as LightGBM's Booster",
    ),
    "group_estimator": _CLASSIFIER,
    "output": options("score", "balanced"),
}


class FairScoreTransformer(BalancingTransformer):
    """Make the score of any classifier or regressor fair at every cut-off.

    It balances a model's scores as :class:`OrthogonalFairTransformer` balances its network's, and
    needs no torch. For a fixed estimate of the group, the fair score never falls when the model's
    score rises. Rows that the model scores alike are ordered by a linear model of the columns
    that it reads. Use :func:`certify` on fresh rows to bound the gap that is left.

    Parameters
    ----------
    estimator : classifier, regressor, pipeline or "passthrough", default=None
        Predicts y from your own columns, without those of the attribute and the persons. Copies
        of it are cross-fitted, and `transform` averages them. If they disagree much, as single
        trees do, one copy learns from part of the rows and is balanced on the rest. One that is
        wrapped in ``FrozenEstimator`` is used as it is: call `fit` on rows that it did not learn
        from. With "passthrough", X holds one column of scores, and y is optional. None takes
        scikit-learn's boosted trees, on our reading of the table.
    group_estimator : classifier or pipeline, default=None
        Predicts the group from the same columns; None takes the boosted trees. A frozen one must
        not have learned from the rows of `fit` either, or the balance fails on new ones. With
        `group_aware=True` it serves only the rows whose group is missing.
    monotone_columns : str, int or list of them, default=None
        Columns of X that neither the estimate of the group nor the breaking of ties may read. If
        `estimator` is monotone in one, as it may be in income, then so is the fair score. The
        group is then estimated less well, which can cost accuracy.
    sensitive_columns, sensitive_bins, intersections, control_columns, person_column
        As for :class:`OrthogonalFairTransformer`, like the parameters below.
    target_type, categorical_features
        How the table is read. "auto" reads y as classes for a classifier, and as a quantity for a
        regressor.
    output : {"score", "balanced"}, default="score"
        "score" is one calibrated column: the log-odds of the positive class, or a quantity in its
        own units. "balanced" emits a few cells, each as its mean score, and also takes several
        classes.
    constraint, pos_label, leakage_budget, group_aware, n_cells
        What is balanced, and how far.
    verbose, random_state
        The run. `random_state` seeds the folds and the default trees, not your own estimators.

    Attributes
    ----------
    quality_ : dict
        The held-out "metric" ("AUC" or "Spearman"), "before" and "after" balancing.
    leakage_ : float
        The widest gap between two groups to expect on new rows. The other attributes too are those
        of :class:`OrthogonalFairTransformer`, without `history_`.

    Examples
    --------
    >>> from fairorth import FairScoreTransformer
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = FairScoreTransformer(sensitive_columns="sex", random_state=0).fit(X, y)
    >>> fair.transform(X.drop(columns="sex")).shape
    (1000, 1)
    >>> fair.quality_["after"] > 0.7
    True
    """

    __module__ = "fairorth"  # the path that saved models refer to

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_estimator: Any = None,
        monotone_columns: Any = None,
        sensitive_columns: Any = None,
        sensitive_bins: Any = "auto",
        intersections: bool = True,
        control_columns: Any = None,
        person_column: Any = None,
        target_type: str = "auto",
        categorical_features: Any = "auto",
        output: str = "score",
        constraint: str = "demographic_parity",
        pos_label: Any = None,
        leakage_budget: float = 0.0,
        group_aware: bool = False,
        n_cells: int | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.group_estimator = group_estimator
        self.monotone_columns = monotone_columns
        self.sensitive_columns = sensitive_columns
        self.sensitive_bins = sensitive_bins
        self.intersections = intersections
        self.control_columns = control_columns
        self.person_column = person_column
        self.target_type = target_type
        self.categorical_features = categorical_features
        self.output = output
        self.constraint = constraint
        self.pos_label = pos_label
        self.leakage_budget = leakage_budget
        self.group_aware = group_aware
        self.n_cells = n_cells
        self.verbose = verbose
        self.random_state = random_state

    def _checked_settings(self) -> Settings:
        check(self.get_params(deep=False), _RULES)
        settings = super()._checked_settings()
        if (
            self.estimator is None
            or isinstance(self.estimator, str)
            or settings.target_type != "auto"
        ):
            return settings
        kind = "continuous" if is_regressor(self.estimator) else "classes"
        return replace(settings, target_type=kind)

    def _fit_model(
        self, reader: Reader, sample: Sample, settings: Settings, score_fitter: ScoreFitter
    ) -> Model:
        estimators, seed = (self.estimator, self.group_estimator), draw_seed(self.random_state)
        return fit_model_of_estimators(reader, sample, settings, estimators, seed, score_fitter)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not isinstance(self.estimator, str)
        return tags
