"""Audit predictions alone, or a fitted model."""

import datetime
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from fairorth._audit import probing, wording
from fairorth._audit.assessment import Assessment, Terms, assess
from fairorth._audit.audited import Audited, audited_rows, read_columns, rows_of
from fairorth._audit.evidence import Evidence
from fairorth._audit.impact import FOUR_FIFTHS
from fairorth._audit.periods import read_periods
from fairorth._audit.predictions import (
    classes_among,
    is_predictor,
    predictions_of,
    read_predictions,
    require_estimator,
    rival_of,
    selected_class,
)
from fairorth._audit.probing import measured_constraint
from fairorth._audit.report import AuditReport
from fairorth._input.groups import Attribute, Groups, read_groups
from fairorth._input.sample import Given, read_sample
from fairorth._input.table import read_loosely
from fairorth._input.weights import read_weights
from fairorth._inspect.locate import unwrap_search
from fairorth._inspect.observations import Observations
from fairorth._messages import warn
from fairorth._version import __version__
from fairorth.exceptions import FairnessWarning, InputWarning


def audit_predictions(
    y_pred: Any,
    *,
    sensitive_features: Any,
    y: Any = None,
    X: Any = None,
    threshold: float | None = None,
    selection_rate: float | None = None,
    pos_label: Any = None,
    baseline: Any = None,
    periods: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    reference_group: Any = None,
    min_ratio: float = FOUR_FIFTHS,
    min_share: float = 0.0,
    sensitive_bins: Any = "auto",
    confidence: float = 0.95,
    title: str = "Fairness audit",
    data_source: str | None = None,
    verbose: bool = True,
    random_state: Any = 0,
) -> AuditReport:
    """Audit decisions or scores, without the model that made them.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Decisions, or scores of which the higher are selected. Labels are decisions. So are whole
        numbers, if there are only two, or if y or `pos_label` shows them to be classes.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, k)
        The attributes. Each is audited on its own, and several also by their intersections.
    y : array-like, default=None
        What came true. It adds error rates, and for scores AUC and calibration.
    X : data frame, array or sparse matrix, default=None
        The features. They add how much the columns reveal about the group.
    threshold : float, default=None
        Select the scores that are at least this. By default, those above the median are selected.
    selection_rate : float, default=None
        Or select this share of all rows, from the top. Equal scores are never parted, so ties at
        the cut-off go whichever way comes nearer to the share.
    pos_label : label, default=None
        The decision that counts as selected, and the outcome that earns it. It is needed unless
        the labels are 0 and 1, booleans, or no and yes.
    baseline : array-like, default=None
        Other decisions or scores for the same rows, to compare with. Scores are cut by the same
        rule.
    periods : array-like, default=None
        Each row's date, to follow the figures month by month, or a label such as "2025-Q1". The
        cut-off stays that of all rows.
    sample_weight : array-like, default=None
        Sampling weights. Rates are weighted, and intervals follow the effective sample size.
    person_ids : array-like, default=None
        Whose row each is, so that intervals count persons rather than rows.
    reference_group : label or dict, default=None
        The group that ratios are taken against, or a dict from attribute to group. Without one, an
        attribute's highest rate is the reference.
    min_ratio : float, default=0.8
        The line that an impact ratio must reach.
    min_share : float, default=0.0
        Leave groups with less than this share of the rows, such as 0.02, out of the ratios.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute.
    confidence : float, default=0.95
        Level of the intervals. The chance of any false "fails" in `impact` is at most 1 minus this.
    title, data_source : str, default="Fairness audit" and None
        The report's heading, and where its data come from.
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
    terms = Terms.among(locals())
    with noting_warnings() as noted:
        given = Given(X, y, sensitive_features, sample_weight, person_ids)
        table = rows_of(y_pred, X).indexed_like(y)
        given, table, columns = read_columns(
            given, table, y_pred=y_pred, baseline=baseline, periods=periods
        )
        months = read_periods(columns.pop("periods", None))
        attribute = Attribute.from_argument(given.sensitive_features, table)
        weights = None if sample_weight is None else read_weights(given.sample_weight, table)
        groups = read_groups(attribute, sensitive_bins, weights=weights)
        groups.require_several()
        groups.warn_of_missing()
        sample = read_sample(table, given, "auto", groups)
        target, audited = None if y is None else sample.target, audited_rows(sample, groups)
        predictions = [
            read_predictions(column, name, target, pos_label, cut=terms.cuts)
            for name, column in columns.items()
        ]
        pos_label = selected_class(classes_among(predictions, target), pos_label)
        assessment = assess(audited, predictions, target, pos_label, months, terms)
        observed = None if X is None else _observe(None, given, terms)
        probed = probing.examine(observed, terms) if observed else {}
    settings = settings_of(audited, groups, terms, observed)
    return compile_report(assessment, probed, settings, noted)


def audit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    threshold: float | None = None,
    selection_rate: float | None = None,
    pos_label: Any = None,
    baseline: Any = None,
    periods: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    reference_group: Any = None,
    min_ratio: float = FOUR_FIFTHS,
    min_share: float = 0.0,
    sensitive_bins: Any = "auto",
    confidence: float = 0.95,
    title: str = "Fairness audit",
    data_source: str | None = None,
    verbose: bool = True,
    random_state: Any = 0,
) -> AuditReport:
    """Audit the fairness of any fitted classifier, regressor or transformer.

    Its predictions are judged as `audit_predictions` judges them. The report adds what the
    features and a fair transformer's output reveal about the group, and the certificate.

    Parameters
    ----------
    estimator : fitted estimator
        With or without a fair transformer inside. A transformer alone gives a report without
        outcomes, unless its output is a score.
    X : data frame, array or sparse matrix
        Fresh rows, as the estimator takes them.
    y : array-like, default=None
        Their targets, which add error rates, AUC and calibration.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    threshold, selection_rate : float, default=None
        Where to cut `predict_proba`, or else `decision_function`, a regressor's predictions or a
        fair score. Without either, a classifier's `predict` decides, and the others select those
        above the median.
    pos_label : label, default=None
        The class that counts as selected. None takes the transformer's, or else the later of two
        classes in sorted order, or the most unequally predicted of several. The report names it.
    baseline : fitted estimator, default=None
        A model to compare with, for the price of fairness.
    periods, sample_weight : array-like, default=None
        As in `audit_predictions`.
    person_ids : array-like, default=None
        Whose row each is, unless the transformer's `person_column` says so.
    reference_group, min_ratio, min_share : default=None, 0.8 and 0.0
        As in `audit_predictions`.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute; "auto" follows the transformer if there is one.
    confidence : float, default=0.95
        Level of the intervals and the certificate.
    title, data_source : str, default="Fairness audit" and None
        The report's heading, and where its data come from.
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
    >>> model = make_pipeline(fair, LogisticRegression()).fit(X[:700], y[:700])
    >>> audit(model, X[700:], y[700:], pos_label=1).by_group["count"].tolist()
    [94, 206]
    """
    terms = Terms.among(locals())
    require_estimator(estimator, "estimator")
    if baseline is not None:
        require_estimator(baseline, "baseline")
    with noting_warnings() as noted:
        given = Given(X, y, sensitive_features, sample_weight, person_ids)
        table = read_loosely(X, "X").indexed_like(y)
        given, _, columns = read_columns(given, table, periods=periods)
        months = read_periods(columns.get("periods"))
        observed = _observe(estimator, given, terms)
        audited, assessment = audited_rows(observed.sample, observed.groups), Assessment()
        if is_predictor(observed) or baseline is not None or months or terms.cuts:
            target = None if y is None else observed.target
            rivals = [] if baseline is None else [rival_of(observed, baseline)]
            predictions, pos_label = predictions_of([observed, *rivals], target, audited, pos_label)
            assessment = assess(audited, predictions, target, pos_label, months, terms)
        probed = probing.examine(observed, terms)
    settings = settings_of(audited, observed.groups, terms, observed, baseline)
    return compile_report(assessment, probed, settings, noted)


def _observe(estimator: Any, given: Given, terms: Terms) -> Observations:
    X, y, sensitive_features, *sampling = given
    observed = Observations(estimator, X, y, sensitive_features, terms.sensitive_bins, *sampling)
    observed.validate()
    return observed


_PACKAGES = ("scikit-learn", "fairlearn", "torch", "numpy", "pandas")
_OURS = (FairnessWarning, InputWarning)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Raise each warning once, at the end, and list those that belong in the report."""
    noted: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        for category in _OURS:
            warnings.simplefilter("always", category)
        yield noted
    for message, kind in {str(found.message): found.category for found in caught}.items():
        warn(message, kind)
        noted += [message] * (kind in _OURS)


def compile_report(
    assessment: Assessment, probed: dict[str, Any], settings: dict[str, Any], noted: list[str]
) -> AuditReport:
    absent = dict.fromkeys(["leakage", "proxies", "certificate", "by_group", "gaps", "price"])
    parts: dict[str, Any] = (
        absent | {"why_no_certificate": "Only predictions were audited."} | probed
    )
    evidence = Evidence(**parts | assessment.tables, settings=settings | assessment.settings)
    summary = [
        *map(str, assessment.findings),
        *wording.about_the_decisions(evidence),
        *assessment.remarks,
        *wording.about_the_inputs(evidence).values(),
        wording.about_the_ranges(settings),
    ]
    attention = [*noted, *wording.concerns(evidence)]
    return AuditReport(
        **vars(evidence), summary=summary, warnings=attention, _findings=assessment.findings
    )


def settings_of(
    audited: Audited,
    groups: Groups,
    terms: Terms,
    observed: Observations | None,
    baseline: Any = None,
) -> dict[str, Any]:
    everyone, located = audited.everyone, observed and observed.located
    n_persons = int(everyone.persons.max()) + 1
    choices = {name: value for name, value in vars(terms).items() if name != "verbose"}
    return {
        "date": datetime.date.today().isoformat(),
        "estimator": _one_line(observed and unwrap_search(observed.estimator)),
        "transformer": located.transformer.get_params() if located else None,
        "baseline": _one_line(baseline),
        "rows": len(everyone.rows),
        "rows_with_a_group": int(audited.finest.counts.sum()),
        "persons": None if n_persons == len(everyone.rows) else n_persons,
        "weighted": bool(everyone.weights.min() < everyone.weights.max()),
        "effective_rows": round(float(everyone.sizes[0]), 1),
        "training_rows": observed.model.provenance.n_rows if observed and observed.model else None,
        "columns": observed and observed.table.n_columns,
        "constraint": observed and measured_constraint(observed),
        "bin_edges": groups.grouping.bins or None,
        **choices,
        "cutoff": None,
        "versions": _versions(),
    }


def _one_line(estimator: Any) -> str | None:
    return None if estimator is None else " ".join(repr(estimator).split())


def _versions() -> dict[str, str | None]:
    found: dict[str, str | None] = dict.fromkeys(_PACKAGES)
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):  # a serving container has no torch
            found[package] = version(package)
    return {"fairorth": __version__, "python": platform.python_version(), **found}
