"""Accuracy against leakage over a range of budgets, from one fit."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, check_scoring, r2_score

from fairorth._balance.cells import Cells
from fairorth._balance.output import Output
from fairorth._balance.score import Score
from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.decisions import find_cutoff
from fairorth._data.sample import Given
from fairorth._data.table import Table
from fairorth._data.target import Target, scored_class
from fairorth._model.model import Model
from fairorth._stats.distances import shares_of_bins
from fairorth._stats.means import per
from fairorth._stats.ranks import auc, mid_ranks
from fairorth._utils.messages import late_progress, listing, note, reporting
from fairorth._utils.parameters import check, draw_seed
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._leakage import probe_leakage
from fairorth.metrics._locate import (
    Located,
    is_decision,
    require_output,
    the_transformer,
    unwrap_search,
)
from fairorth.metrics._observing import Observations, observe, told_of
from fairorth.metrics._pairs import compare
from fairorth.metrics._responses import (
    emitted_by,
    favourable_score,
    is_predictor,
    predict,
    read_answers,
    replaying,
    representation_of,
)

_MAX_BINS = 256  # finer ones are mostly noise


@dataclass(frozen=True)
class TradeoffCurve:
    """What each leakage budget costs and buys.

    Attributes
    ----------
    points : DataFrame
        Per "leakage_budget": the "score", and the "leakage" with its interval, "leakage_low" and
        "leakage_high". A score adds "cutoff_gap", its widest gap at any cut-off, which is what its
        budget aims at. A selection rate adds "impact_ratio", the lowest group's rate over the
        highest's. Those two are among the groups that are large enough to measure. A score's
        "leakage" comes from quicker probes than those of `leakage_score`, and differs by noise.
    score_name : str
        What "score" is: "accuracy", "R²", "AUC", or the scorer's name.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, tradeoff_curve
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> curve = tradeoff_curve(fair.fit(X[:600], y[:600]), X[600:], y[600:])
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
        matches = [budget for budget in budgets if np.isclose(budget, leakage_budget)]
        if not matches:
            raise ValueError(
                f"leakage_budget={leakage_budget!r} is not on the curve. Choose one of "
                f"{listing(budgets, most=20)}, or refit with that budget."
            )
        return _with_budget(self._estimator, matches[0])


@reporting()
def tradeoff_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    control_features: Any = None,
    scoring: Any = None,
    selection_rate: float | None = None,
    verbose: bool = True,
) -> TradeoffCurve:
    """Measure accuracy and leakage under each budget from 0 to 1, without retraining.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer that emits cells or a score, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Validation rows, as the estimator takes them.
    y : array-like
        Their targets. If some are missing, the score covers the labelled rows, and all other
        figures cover every row.
    sensitive_features, sample_weight, person_ids, control_features : array-like, default=None
        As for :func:`certify`. With controls, leakage, gaps and ratios are pooled within their
        strata; the cut-off is still one for all.
    scoring : str or callable, default=None
        A scikit-learn scorer; None is accuracy, or R² for a continuous target. A transformer
        with no predictor after it is scored by its own predictions, or for several targets by
        what is usual in each cell.
    selection_rate : float, default=None
        The share of rows to select from the top. It adds the impact ratio there, and makes AUC the
        default score of a classifier. As in `audit`, equal scores are never parted, so ties at
        the cut-off go whichever way comes nearer to the share.
    verbose : bool, default=True
        Whether to show progress once this has run for three seconds.

    Returns
    -------
    TradeoffCurve

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, tradeoff_curve
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> list(tradeoff_curve(fair.fit(X[:600], y[:600]), X[600:], y[600:]).points)
    ['leakage_budget', 'score', 'leakage', 'leakage_low', 'leakage_high']
    """
    check({"selection_rate": selection_rate})
    budgets = require_output(estimator, "tradeoff_curve", Cells, Score).budgets
    if y is None:
        raise ValueError("tradeoff_curve requires y to be passed, but the target y is None.")
    given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
    observed = observe(unwrap_search(estimator), given)
    _check(observed)
    records, progress = [], late_progress("Measuring", "budgets", verbose, budgets)
    for budget, emitted in zip(progress, _emitted_by_budget(observed), strict=True):
        variant = replaying(observed, emitted)
        ranking = None if selection_rate is None else _ranking(variant)
        if scoring is None:
            name, score = _quality(variant, ranking)
        else:
            name, score = str(scoring), _scored(observed, budget, emitted, scoring)
        figures = {"score": score} | _fairness(variant, emitted, ranking, selection_rate)
        records.append({"leakage_budget": budget, **figures})
    return TradeoffCurve(pd.DataFrame(records), name, copy.deepcopy(observed.estimator))


def _check(observed: Observations) -> None:
    located = cast(Located, observed.located)
    the_transformer(observed.estimator, "tradeoff_curve")  # there must be only one
    if any(map(is_decision, located.wrappers)):
        raise ValueError(
            "A FairDecisionClassifier has chosen and proven its score, and has no budget left to "
            "vary. Read its alternatives_, or pass a transformer that was fitted on its own."
        )
    observed.require_varied_targets()
    if observed.has_training_rows:
        note(
            "X holds rows or people that the transformer was fitted on, so the curve is too "
            "optimistic. Pass validation rows.",
            FairnessWarning,
        )


def _emitted_by_budget(observed: Observations) -> Iterable[np.ndarray]:
    model, features = cast(Model, observed.model), observed.sample.features
    told = told_of(model, features, observed.given)
    if isinstance(model.output, Score):
        return model.map(model.output.at_stages, features, told).T
    return (model.with_budget(b).places(features, told) for b in cast(Any, model.output).budgets)


def _fairness(
    observed: Observations, emitted: np.ndarray, ranking: Any, selection_rate: float | None
) -> dict[str, float]:
    located, weights = cast(Located, observed.located), observed.sample.weights
    is_score, grouped = isinstance(located.model.output, Score), observed.grouped()
    if is_score and not located.bypassed_by:
        # On one column, a histogram and a cut-off find as much as the slow probes.
        n_bins = min(np.sqrt(observed.sample.effective_size), _MAX_BINS)
        seen = Table(np.floor(n_bins * mid_ranks(emitted, weights))[:, None])
        probes: Any = ["counting", "linear"]
    else:
        seen, probes = representation_of(observed), "auto"
    found = probe_leakage(seen, observed.groups, grouped, probes, seed=draw_seed(0))
    figures = {"leakage": found.leakage}
    figures["leakage_low"], figures["leakage_high"] = found.interval
    if is_score:
        figures["cutoff_gap"] = _cutoff_gap(located.model.output, emitted, grouped)
    if ranking is not None:
        selected = find_cutoff(ranking, weights, selection_rate=selection_rate).selects(ranking)
        if selected.all() or not selected.any():
            note(
                f"Under some budgets so many rows tie that selection_rate={selection_rate} selects "
                "nobody or everybody, and the impact ratio says nothing. Choose another rate, or "
                'use output="score".',
                FairnessWarning,
            )
        figures["impact_ratio"] = _impact_ratio(selected, observed.grouped("demographic_parity"))
    return figures


def _with_budget(estimator: Any, budget: float) -> Any:
    estimator = copy.deepcopy(estimator)
    transformer = the_transformer(estimator, "tradeoff_curve")
    transformer._set_budget(budget)
    transformer._model = transformer._model.with_budget(budget)
    return estimator


def _scored(observed: Observations, budget: float, emitted: np.ndarray, scoring: Any) -> float:
    """Call the user's scorer on the labelled rows."""
    given, sample = observed.given, observed.sample
    rows = np.flatnonzero(np.all([target.known for target in sample.targets], axis=0))
    given = given if len(rows) == len(sample) else given.take(rows)
    if callable(scoring):  # it may ask about other rows
        estimator = _with_budget(observed.estimator, budget)
    else:
        estimator = replaying(observed, emitted[rows]).estimator
    weights = {} if given.sample_weight is None else {"sample_weight": sample.weights[rows]}
    return float(check_scoring(estimator, scoring)(estimator, given.X, given.y, **weights))


def _quality(observed: Observations, ranking: np.ndarray | None) -> tuple[str, float]:
    """Return the default score with its name: the mean over the targets, on their labelled rows."""
    sample, scores = observed.sample, []
    if ranking is not None and sample.target.labels:
        favourable = sample.target.among(_favourable(observed))
        return "AUC", auc(ranking, favourable, sample.weights * sample.target.known)
    for target, made in zip(sample.targets, _predictions(observed), strict=True):
        metric, rows = accuracy_score if target.labels else r2_score, target.known
        scores.append(metric(target.values[rows], made[rows], sample_weight=sample.weights[rows]))
    names = dict.fromkeys("accuracy" if target.labels else "R²" for target in sample.targets)
    return " and ".join(names), float(np.mean(scores))


def _cutoff_gap(output: Output, scores: np.ndarray, grouped: list[GroupedRows]) -> float:
    """Return the widest gap between two large groups at any cut-off."""
    tables = [compare(output, scores, rows, rows.large) for rows in grouped if rows.large.sum() > 1]
    return pd.concat(tables).query("large")["observed"].max() if tables else np.nan


def _impact_ratio(selected: np.ndarray, grouped: list[GroupedRows]) -> float:
    """Return the lowest ratio between two large groups' rates, or NaN if neither has any."""
    pairs = [each.rates(selected)[each.large] for each in map(Comparisons.among, grouped)]
    rates = pd.DataFrame(np.vstack(pairs))
    return float((rates.min(axis=1) / rates.max(axis=1)).min())


def _predictions(observed: Observations) -> list[np.ndarray]:
    """Return, for each target, class codes of y or numbers. Cells alone speak for themselves."""
    targets = observed.sample.targets
    if is_predictor(observed):
        return [made.values for made in predict(observed)]
    if len(targets) > 1:
        return [_usual_in_cell(observed, target) for target in targets]
    by_cell = np.array(cast(Any, observed.model).output.predictions, dtype=object)
    return [read_answers(observed, by_cell[emitted_by(observed)], targets)[0].values]


def _ranking(observed: Observations) -> np.ndarray:
    """Return a number per row that rises with the favourable outcome."""
    target, favourable = observed.sample.target, _favourable(observed)
    if not is_predictor(observed):
        outcomes = target.among(favourable) if favourable else target.values
        return _usual_in_cell(observed, Target(np.where(target.known, outcomes, np.nan)))
    ranking = favourable_score(observed, favourable)
    if ranking is None:
        raise ValueError(
            f"selection_rate needs a score for the class {listing(favourable)}, and this "
            f"{type(observed.estimator).__name__} has none. Use a model with predict_proba or "
            "decision_function, and the labels that it was fitted on."
        )
    return ranking[0]


def _favourable(observed: Observations) -> list[Any]:
    """Return the class that counts as selected, or none if y is a quantity."""
    labels = observed.sample.target.labels or []
    if len(labels) > 2:
        raise ValueError(
            f"selection_rate needs one ranking, but y has {len(labels)} classes. Fit on the "
            "favourable class against the rest, or leave selection_rate=None."
        )
    return [labels[scored_class(labels, observed.pos_label)]] if labels else []


def _usual_in_cell(observed: Observations, target: Target) -> np.ndarray:
    """Return the mean or the commonest class of each row's cell. Few cells hardly overfit.

    A cell in which no outcome is known has a mean below all others.
    """
    cells, weights = emitted_by(observed), observed.sample.weights * target.known
    values = np.where(target.known, target.values, 0)
    if target.labels:
        return shares_of_bins(values, cells, weights, cells.max() + 1).argmax(axis=1)[cells]
    means = per(np.bincount(cells, weights * values), np.bincount(cells, weights))
    return np.nan_to_num(means, nan=-np.inf)[cells]
