"""Accuracy against leakage over a range of budgets, from one fit."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairorth._inspect.locate import the_transformer, unwrap_search
from fairorth._inspect.observations import Observations
from fairorth._measures.leakage import probe_leakage
from fairorth._measures.quality import cutoff_gap, impact_ratio, quality
from fairorth._messages import listing, warn
from fairorth._parameters import RULES, check, draw_seed, options
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class TradeoffCurve:
    """What each leakage budget costs and buys.

    Attributes
    ----------
    points : DataFrame
        Per "leakage_budget": the "score", and the "leakage" with its interval, "leakage_low" and
        "leakage_high". A score adds "cutoff_gap", its widest gap at any cut-off, which is what its
        budget aims at. A selection rate adds "impact_ratio", the lowest group's rate over the
        highest's. Those two are among the groups that are large enough to measure.
    score_name : str
        What "score" is: "accuracy", "R²", "AUC", or the scorer's name.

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

        Later pipeline steps stay as they are, since every budget uses the same cells or scale.
        Certify the result on other rows than those that chose it.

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
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    scoring: Any = None,
    selection_rate: float | None = None,
) -> TradeoffCurve:
    """Measure accuracy and leakage under each budget from 0 to 1, without retraining.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer that emits cells or a score, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Validation rows, as the estimator takes them.
    y : array-like
        Their targets.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    sample_weight : array-like, default=None
        Sampling weights, for every figure.
    person_ids : array-like, default=None
        Whose row each is, unless the transformer's `person_column` names it.
    scoring : str or callable, default=None
        A scikit-learn scorer; None is accuracy, or R² for a continuous target. A transformer
        with no predictor after it is scored by its own predictions, or for several targets by
        what is usual in each cell.
    selection_rate : float, default=None
        The share of rows to select from the top. It adds the impact ratio there, and makes AUC the
        default score of a classifier. Rows that tie at the cut-off share the last places equally.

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
    check(
        {"selection_rate": selection_rate}, {"selection_rate": RULES["confidence"] | options(None)}
    )
    observed = Observations(estimator, X, y, sensitive_features, "auto", sample_weight, person_ids)
    output = observed.require_output("tradeoff_curve", "balanced", "score")
    if y is None:
        raise ValueError("tradeoff_curve requires y to be passed, but the target y is None.")
    observed.validate()
    groups, strata, sample = observed.groups, observed.strata(), observed.sample
    if observed.has_training_rows:
        warn(
            "X holds rows or people that the transformer was fitted on, so the curve is too "
            "optimistic. Pass validation rows.",
            FairnessWarning,
        )
    fitted = copy.deepcopy(unwrap_search(estimator))
    records = []
    for budget in output.budgets:
        variant = observed.of(_with_budget(fitted, budget))
        name, score = quality(variant, scoring, ranked=selection_rate is not None)
        found = probe_leakage(
            variant.representation(),
            groups,
            strata,
            seed=draw_seed(0),  # that of leakage_score
            weights=sample.weights,
            persons=sample.persons,
        )
        record = {"leakage_budget": budget, "score": score, "leakage": found.leakage}
        record["leakage_low"], record["leakage_high"] = found.interval
        if output.name == "score":
            record["cutoff_gap"] = cutoff_gap(variant)
        if selection_rate is not None:
            record["impact_ratio"] = impact_ratio(variant, selection_rate)
        records.append(record)
    return TradeoffCurve(pd.DataFrame(records), name, fitted)


def _with_budget(estimator: Any, budget: float) -> Any:
    estimator = copy.deepcopy(estimator)
    transformer: Any = the_transformer(estimator)
    transformer.leakage_budget = budget
    transformer._model = transformer._model.with_budget(budget)
    return estimator
