"""Accuracy against leakage over a range of budgets, from one trained network."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import check_scoring

from fairorth._evaluation.leakage import probe_leakage
from fairorth._evaluation.locate import the_transformer, unwrap_search
from fairorth._evaluation.observations import Observations
from fairorth._input.target import Target
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class TradeoffCurve:
    """What each leakage budget costs and buys.

    Attributes
    ----------
    points : DataFrame
        Per "leakage_budget": the "score", and the "leakage" with its interval, "leakage_low" and
        "leakage_high".
    score_name : str
        What "score" is: "accuracy", "R²", or the scorer's name.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, tradeoff_curve
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> curve = tradeoff_curve(fair.fit(X[:700], y[:700]), X[700:], y[700:])
    >>> curve.adopt(0.05).leakage_budget
    0.05
    """

    points: pd.DataFrame
    score_name: str
    _estimator: Any = field(repr=False)

    def adopt(self, leakage_budget: float) -> Any:
        """Return a copy of the fitted estimator under another budget, without retraining.

        Later pipeline steps stay as they are, since every budget uses the same cells. Certify
        the result on other rows than those that chose it.

        Parameters
        ----------
        leakage_budget : float
            One of ``points["leakage_budget"]``.

        Returns
        -------
        estimator
            For a search, its best estimator.
        """
        budgets = self.points["leakage_budget"].tolist()
        if not (matches := [b for b in budgets if np.isclose(b, leakage_budget)]):
            raise ValueError(
                f"leakage_budget={leakage_budget!r} is not on the curve. Choose one of "
                f"{listing(budgets, most=20)}, or refit with that budget."
            )
        return _with_budget(self._estimator, matches[0])


def tradeoff_curve(
    estimator: Any, X: Any, y: Any, *, sensitive_features: Any = None, scoring: Any = None
) -> TradeoffCurve:
    """Measure accuracy and leakage under each budget from 0 to 1, without retraining.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with a balanced output, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Validation rows, as the estimator takes them.
    y : array-like
        Their targets.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    scoring : str or callable, default=None
        A scikit-learn scorer; None is accuracy, or R² for a continuous target. A transformer
        with no predictor after it is scored by its own cells' predictions.

    Returns
    -------
    TradeoffCurve

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, tradeoff_curve
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> list(tradeoff_curve(fair.fit(X[:700], y[:700]), X[700:], y[700:]).points)
    ['leakage_budget', 'score', 'leakage', 'leakage_low', 'leakage_high']
    """
    observed = Observations(estimator, X, y, sensitive_features)
    output = observed.require_cells("tradeoff_curve")
    observed.validate()
    groups, strata, target = observed.groups, observed.strata(), observed.target
    if observed.has_training_rows:
        warn(
            "X holds rows that the transformer was fitted on, so the curve is too optimistic. "
            "Pass validation rows.",
            FairnessWarning,
        )
    fitted = copy.deepcopy(unwrap_search(estimator))
    records = []
    for budget in output.budgets:
        variant = replace(observed, estimator=_with_budget(fitted, budget))
        found = probe_leakage(variant.representation(), groups, strata)
        records.append((budget, _score(variant, target, scoring), found.leakage, *found.interval))
    columns = ["leakage_budget", "score", "leakage", "leakage_low", "leakage_high"]
    default = "accuracy" if target.labels else "R²"
    return TradeoffCurve(pd.DataFrame(records, columns=columns), str(scoring or default), fitted)


def _with_budget(estimator: Any, budget: float) -> Any:
    estimator = copy.deepcopy(estimator)
    transformer: Any = the_transformer(estimator)
    transformer.leakage_budget = budget
    transformer._model = transformer._model.with_budget(budget)
    return estimator


def _score(observed: Observations, target: Target, scoring: Any) -> float:
    if scoring is not None:
        return float(
            check_scoring(observed.estimator, scoring)(observed.estimator, observed.X, observed.y)
        )
    if hasattr(observed.estimator, "predict"):
        return target.score(observed.matched_predictions())
    predictions = np.array(observed.require_cells("tradeoff_curve").predictions, dtype=object)
    return target.score(target.match(predictions[observed.cells]))
