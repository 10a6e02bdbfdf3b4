"""Audit predictions alone, or a fitted model."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.assessment import with_decisions
from fairorth._audit.audited import Audited, Terms, read_audited, rows_of
from fairorth._audit.changes import adjustment_of
from fairorth._audit.estimated import likeliest_groups
from fairorth._audit.identity import digest_of, name_of, versions_of
from fairorth._audit.predictions import Predictions, ask_models, read_predictions
from fairorth._audit.probing import measured_constraint, with_probes
from fairorth._audit.report import AuditReport
from fairorth._audit.wording import FOUR_FIFTHS, the_rows
from fairorth._data.sample import Given, read_rows
from fairorth._data.table import read_loosely
from fairorth._utils.messages import Finding, plain, reporting
from fairorth.exceptions import FairnessWarning, InputWarning
from fairorth.metrics._locate import decider_in, unwrap_search
from fairorth.metrics._observing import Observations, observe
from fairorth.metrics._responses import is_predictor

_NOT_TOGETHER = [
    ("counts", "X", "Probes need a row for each person. Leave out X."),
    ("counts", "person_ids", "A counted row stands for that many persons. Leave out person_ids."),
    ("group_probabilities", "X", "Probes need true groups. Audit X on the labelled rows."),
]
_REQUIREMENT = {
    "min_ratio": FOUR_FIFTHS,
    "min_share": 0.0,
    "confidence": 0.95,
    "intersections": True,
}


def audit_predictions(
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    y: Any = None,
    X: Any = None,
    pos_label: Any = None,
    lower_is_better: bool = False,
    threshold: float | None = None,
    selection_rate: float | None = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    counts: Any = None,
    control_features: Any = None,
    group_probabilities: Any = None,
    sensitive_bins: Any = "auto",
    intersections: bool = True,
    group_names: Any = None,
    reference_group: Any = None,
    min_ratio: float = FOUR_FIFTHS,
    min_share: float = 0.0,
    confidence: float = 0.95,
    baseline: Any = None,
    periods: Any = None,
    metrics: Mapping[str, Callable[..., Any]] | None = None,
    title: str = "Fairness audit",
    data_source: str | None = None,
    purpose: str | None = None,
    conclusion: str | None = None,
    verbose: bool = True,
    random_state: Any = 0,
) -> AuditReport:
    """Audit decisions or scores, without the model that made them.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Decisions, or scores of which the higher are selected. Labels are decisions, and so is any
        column of two values. Up to 20 whole numbers are scores only if you say where to cut them.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, k), default=None
        The attributes. Each is audited on its own, and several also by their intersections. Rows
        with a label such as "Unknown" are counted, and kept out of the ratios.
    y : array-like, default=None
        What came true. It adds error rates, and for scores AUC and calibration. It may be missing
        in some rows, which then count for the selection rates only.
    X : data frame, array or sparse matrix, default=None
        The features. They add how much the columns reveal about the group.
    pos_label : label or list, default=None
        The favourable decision, and the outcome that earns it. It is needed unless the labels are
        0 and 1, -1 and 1, booleans, or no and yes. If it is not the "yes", the scores that go with
        it in y are selected; without y, 0 or "no" selects the low ones. With more than two classes
        and y, None compares the groups in every class, and gives no verdict.
    lower_is_better : bool, default=False
        Whether low scores are the favourable ones, as for a risk. Those at most `threshold` are
        then selected. Of the decisions 0 and 1, it makes 0 the favourable one.
    threshold : float, default=None
        Select the scores that are at least this. By default, those above the median are selected,
        and the line is met only if no cut-off at another decile fails.
    selection_rate : float, default=None
        Or select this share of all rows, from the top. Equal scores are never parted, so ties at
        the cut-off go whichever way comes nearer to the share.
    sample_weight : array-like, default=None
        Sampling weights. Rates are weighted, and intervals follow the effective sample size.
    person_ids : array-like, default=None
        Whose row each is, so that intervals count persons rather than rows.
    counts : array-like of int, default=None
        How many people each row stands for, if the rows are a table of counts.
    control_features : array-like of shape (n_samples,) or (n_samples, k), default=None
        What makes people comparable, such as the job. The verdict is then on ratios pooled within
        these strata, and `by_stratum` has each. `sensitive_bins` may say how to cut a quantity.
    group_probabilities : data frame of shape (n_samples, n_groups), default=None
        For a group that is only estimated, a column for each group, named after it. A column of
        `sensitive_features` may hold the true group of a random sample, and be missing elsewhere.
        Without those labels, the verdict is always "unclear".
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute.
    intersections : bool, default=True
        Whether to audit the intersections of several attributes.
    group_names : dict, default=None
        Names for coded groups, such as ``{1: "Men", 2: "Women"}``, or such a dict per attribute.
    reference_group : label or dict, default=None
        The group that ratios are taken against, or a dict from attribute to group. Without one, an
        attribute's highest rate is the reference.
    min_ratio : float, default=0.8
        The line that an impact ratio must reach.
    min_share : float, default=0.0
        Leave groups out of the ratios that have less than this share, such as 0.02, of the rows
        whose group is known.
    confidence : float, default=0.95
        Level of the intervals. The chance of any false "fails" in `impact` is at most 1 minus this.
    baseline : array-like, default=None
        Other decisions or scores for the same rows, to compare with. Scores are cut so that they
        select as many as `y_pred` does.
    periods : array-like, default=None
        Each row's date, to follow the figures month by month, or a label such as "2025-Q1". The
        cut-off stays that of all rows.
    metrics : dict, default=None
        Further metrics by name, such as ``{"recall": recall_score}``, for `metric_frame`. Each is
        called as ``metric(y_true, y_pred)`` with 1 for what is favourable and 0 for the rest, or
        with the values of a quantity. Weights and counts reach it as `sample_weight`.
    title, data_source : str, default="Fairness audit" and None
        The report's heading, and where its data come from.
    purpose, conclusion : str, default=None
        The author's own words, for the report's first page.
    verbose : bool, default=True
        Whether to show progress once probing X has run for three seconds.
    random_state : int, generator or None, default=0
        Seeds the probes.

    Returns
    -------
    AuditReport
        Whatever could fake a good result is listed in it, and raised as a warning too.

    Examples
    --------
    >>> from fairorth import audit_predictions
    >>> hired = [1] * 30 + [0] * 170 + [1] * 90 + [0] * 110
    >>> report = audit_predictions(hired, sensitive_features=["f"] * 200 + ["m"] * 200)
    >>> report.impact[["group", "rows", "selection_rate", "impact_ratio", "verdict"]]
      group  rows  selection_rate  impact_ratio verdict
    0     f   200            0.15      0.333333   fails
    1     m   200            0.45      1.000000   meets
    """
    arguments = dict(locals())
    for first, second, advice in _NOT_TOGETHER:
        if arguments[first] is not None and arguments[second] is not None:
            raise ValueError(f"{first}= cannot be combined with {second}=. {advice}")
    terms = Terms.among(arguments)
    with reporting() as noted:
        table, given = read_rows(_given(arguments)._replace(X=rows_of(y_pred, X)))
        audited = read_audited(table, given, terms, None)
        if X is not None:
            audited = replace(audited, observed=_observe(None, given, terms))
        return _report(audited, read_predictions(given, audited), noted)


def audit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    pos_label: Any = None,
    lower_is_better: bool = False,
    threshold: float | None = None,
    selection_rate: float | None = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    control_features: Any = None,
    group_probabilities: Any = None,
    sensitive_bins: Any = "auto",
    intersections: bool | None = None,
    group_names: Any = None,
    reference_group: Any = None,
    min_ratio: float | None = None,
    min_share: float | None = None,
    confidence: float | None = None,
    baseline: Any = None,
    periods: Any = None,
    metrics: Mapping[str, Callable[..., Any]] | None = None,
    title: str = "Fairness audit",
    data_source: str | None = None,
    purpose: str | None = None,
    conclusion: str | None = None,
    verbose: bool = True,
    random_state: Any = 0,
) -> AuditReport:
    """Audit the fairness of any fitted classifier, regressor or transformer.

    Its predictions are judged as `audit_predictions` judges them. The report adds what the
    features and a fair transformer's output reveal about the group, and the certificate. A
    `FairDecisionClassifier` is held to its own requirement, and shows its proof and alternatives.
    The first page names the model with its digest, and says who gains and loses by its adjustment.

    Parameters
    ----------
    estimator : fitted estimator
        With or without a fair transformer inside. A transformer alone gives a report without
        outcomes, unless its output is a score.
    X : data frame, array or sparse matrix
        Fresh rows, as the estimator takes them.
    y : array-like, default=None
        Their targets, which add error rates, AUC and calibration. They may be missing in some rows.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    pos_label : label or list, default=None
        The class that counts as selected. None takes the transformer's, or else the "yes" of
        labels such as 0 and 1. Two other labels need it. With more classes, None compares the
        groups in every class, and gives no verdict.
    lower_is_better : bool, default=False
        Whether the model predicts something unwelcome, such as a default or a price. `threshold`
        is then the most that a selected row may have of it.
    threshold, selection_rate : float, default=None
        Where to cut `predict_proba`, or else `decision_function`, a regressor's predictions or a
        fair score. Without either, a classifier's `predict` decides, and the others select those
        above the median.
    sample_weight : array-like, default=None
        As in `audit_predictions`.
    person_ids : array-like, default=None
        Whose row each is, unless the transformer's `person_column` says so.
    control_features : array-like, default=None
        As in `audit_predictions`. None takes the transformer's `control_columns`.
    group_probabilities : data frame, default=None
        As in `audit_predictions`. Only the decisions are then audited, not the features.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute; "auto" follows the transformer if there is one.
    reference_group, min_ratio, min_share, confidence, intersections : default=None
        As in `audit_predictions`, with the same defaults, or those of a `FairDecisionClassifier`.
        `confidence` is the certificate's too.
    baseline : fitted estimator, default=None
        A model to compare with, for the price of fairness. It selects as many as `estimator` does.
    periods, metrics, group_names, title, data_source, purpose, conclusion
        As in `audit_predictions`.
    verbose : bool, default=True
        Whether to show progress once the audit has run for three seconds.
    random_state : int, generator or None, default=0
        Seeds the probes.

    Returns
    -------
    AuditReport
        Whatever could fake a good result is listed in it, and raised as a warning too.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from fairorth import OrthogonalFairTransformer, audit
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> model = make_pipeline(fair, LogisticRegression()).fit(X[:600], y[:600])
    >>> audit(model, X[600:], y[600:], pos_label=1).by_group["count"].tolist()
    [122, 278]
    """
    arguments, decider = dict(locals()), decider_in(estimator)
    _require_estimator(estimator, "estimator")
    if baseline is not None:
        _require_estimator(baseline, "baseline")
    required = _REQUIREMENT | (_requirement_of(decider) if decider else {})
    defaults = {name: value for name, value in required.items() if arguments[name] is None}
    terms = Terms.among(arguments | defaults)
    with reporting() as noted:
        table, given = read_rows(_given(arguments)._replace(baseline=None), read_loosely)
        observed = _observe(estimator, given, terms)
        if decider and reference_group is None and observed.is_fitted:
            terms = replace(terms, reference_group=decider.reference_group)
        audited, models, predictions = read_audited(table, given, terms, observed), [observed], []
        if baseline is not None:
            models.append(_rival_of(observed, baseline))
        needs_decisions = terms.cuts or terms.metrics or audited.periods or audited.estimated
        if is_predictor(observed) or needs_decisions or baseline is not None:
            predictions = ask_models(models, audited)
        return _report(audited, predictions, noted, baseline)


def _given(arguments: dict[str, Any]) -> Given:
    return Given(*map(arguments.get, Given._fields))


def _observe(estimator: Any, given: Given, terms: Terms) -> Observations:
    """Observe the rows as the measures do, which need a group for each row."""
    if given.group_probabilities is not None:
        given = given._replace(sensitive_features=likeliest_groups(given))
    given = given._replace(y_pred=None, baseline=None, periods=None, group_probabilities=None)
    observed = observe(estimator, given, sensitive_bins=terms.sensitive_bins)
    observed.require_varied_targets()
    return observed


def _require_estimator(estimator: Any, argument: str) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"{argument} is the class {estimator.__name__}. Pass a fitted instance.")
    # A pandas object has a `transform` too.
    transforms = hasattr(estimator, "fit") and hasattr(estimator, "transform")
    if not (hasattr(estimator, "predict") or transforms):
        raise TypeError(
            f"{argument} must be a fitted model or transformer; got {type(estimator).__name__}. "
            "For decisions or scores, call audit_predictions(y_pred, sensitive_features=...)."
        )


def _requirement_of(decider: Any) -> dict[str, Any]:
    own = {name: getattr(decider, name) for name in ("min_ratio", "min_share", "confidence")}
    own["min_ratio"] = own["min_ratio"] or FOUR_FIFTHS  # a line of 0 asks for nothing
    own["pos_label"] = plain(decider.classes_[decider._proven.favourable])
    return own | {"intersections": decider.transformer_.intersections}


def _rival_of(observed: Observations, baseline: Any) -> Observations:
    """Observe the baseline on the same rows, with only the columns that it was fitted on."""
    X, columns = observed.given.X, list(getattr(baseline, "feature_names_in_", []))
    if columns and set(columns) < set(observed.sample.table.labels or []):
        X = X[columns] if isinstance(X, pd.DataFrame) else X.select(columns)
    return observe(baseline, Given(X, sensitive_features=observed.attribute_argument))


def _report(
    audited: Audited, predictions: list[Predictions], noted: list[Finding], baseline: Any = None
) -> AuditReport:
    """Judge the predictions, if there are any, and probe the features, if they were observed."""
    observed, decider, settings = audited.observed, audited.decider, _settings(audited, baseline)
    why_not = "The groups are only estimated." if observed else "Only predictions were audited."
    report = AuditReport(settings=settings, why_no_certificate=why_not)
    if decider:
        settings["proof"] = decider.proof_.statement
        proof, alternatives = pd.DataFrame(decider.proof_), decider.alternatives_
        report = replace(report, proof=proof, alternatives=alternatives)
    if predictions:
        report = with_decisions(report, audited, predictions)
    if observed and not audited.estimated:
        report = with_probes(report, observed, audited.terms)
    ranges = (
        f"Ranges are {100 * settings['confidence']:g}% confidence intervals, from "
        f"{the_rows(settings)}. For an impact ratio, each end on its own has at least that "
        "confidence."
    )
    if settings["weighted"] or settings["persons"]:
        ranges += " They assume that nobody weighs far more than the heaviest person in these rows."
    ours = [text for text, category in noted if category in (FairnessWarning, InputWarning)]
    summary = [*report.summary, *filter(None, [settings["adjustment"]]), ranges]
    report = replace(report, summary=summary, warnings=[*ours, *report.warnings])
    if audited.terms.metrics:
        _ = report.metric_frame  # a metric that fails does so now, and not once the report is shown
    return report


def _settings(audited: Audited, baseline: Any) -> dict[str, Any]:
    observed, sample, strata = audited.observed, audited.sample, audited.sample.strata
    located = observed.located if observed else None
    estimator = unwrap_search(observed.estimator) if observed else None
    n_rows, n_repeats = int(sample.counts.sum()), len(sample) - len(sample.first_rows)
    bins = sample.groups.partition.bins if sample.groups else None
    choices = {name: value for name, value in vars(audited.terms).items() if name != "verbose"}
    return {
        "date": datetime.date.today().isoformat(),
        "model": None if estimator is None else name_of(estimator),
        "digest": None if estimator is None else digest_of(estimator),
        "adjustment": located and adjustment_of(located.model),
        "output": located and located.model.output.name,
        "estimator": _one_line(estimator),
        "transformer": located.transformer.get_params() if located else None,
        "baseline": _one_line(baseline),
        "rows": n_rows,
        "rows_with_a_group": sample.groups and int(sample.counts @ (sample.groups.codes >= 0)),
        "rows_with_an_outcome": int(sample.counts @ audited.has_outcome),
        "persons": n_rows - n_repeats if n_repeats else None,
        "weighted": sample.given_weights is not None and bool(np.ptp(sample.given_weights)),
        "effective_rows": round(float(audited.everyone.sizes[0]), 1),
        "training_rows": located and located.model.provenance.n_rows,
        "columns": observed and observed.sample.table.n_columns,
        "constraint": observed and measured_constraint(observed),
        "controls": strata and strata.name,
        "strata": strata and int(np.count_nonzero(strata.counts)),
        "bin_edges": bins or None,
        **choices,
        "metrics": audited.terms.metrics and list(audited.terms.metrics),
        "cutoff": None,
        "versions": versions_of(estimator),
    }


def _one_line(estimator: Any) -> str | None:
    return None if estimator is None else " ".join(repr(estimator).split())
