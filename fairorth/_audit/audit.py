"""Run an audit."""

import platform
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairorth._audit import evidence as names
from fairorth._audit import outcomes, pitfalls, wording
from fairorth._audit.evidence import Evidence
from fairorth._audit.inputs import Inputs, read_inputs
from fairorth._audit.report import AuditReport
from fairorth._evaluation.certificate import Certificate, try_certify
from fairorth._evaluation.leakage import probe_leakage
from fairorth._evaluation.locate import unwrap_search
from fairorth._evaluation.observations import Observations
from fairorth._input.table import Table
from fairorth._input.target import positive_class
from fairorth._messages import warn
from fairorth._parameters import check, draw_seed
from fairorth._version import __version__
from fairorth.exceptions import FairnessWarning, InputWarning

_PACKAGES = ("scikit-learn", "fairlearn", "torch", "numpy", "pandas")
_QUIET_SECONDS = 3


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    pos_label: Any = None,
    baseline: Any = None,
    sensitive_bins: Any = "auto",
    confidence: float = 0.95,
    verbose: bool = True,
    random_state: Any = 0,
) -> AuditReport:
    """Audit the fairness of any fitted classifier or regressor.

    Parameters
    ----------
    estimator : fitted estimator
        With or without a fair transformer inside. A transformer alone gives a report without
        outcomes.
    X : data frame, array or sparse matrix
        Fresh rows, as the estimator takes them.
    y : array-like
        Their targets.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    pos_label : label, default=None
        The class that counts as selected. None takes the transformer's, or else the later of two
        classes in sorted order, or the most unequally predicted of several. The report names it.
    baseline : fitted estimator, default=None
        A model to compare with, for the price of fairness.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute; "auto" follows the transformer if there is one.
    confidence : float, default=0.95
        Level of the intervals and the certificate.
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
    given = {"pos_label": pos_label, "sensitive_bins": sensitive_bins, "confidence": confidence}
    check(given | {"verbose": verbose, "random_state": random_state})
    observed = Observations(estimator, X, y, sensitive_features, sensitive_bins)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FairnessWarning)
        warnings.simplefilter("always", InputWarning)
        observed.validate()
        inputs = read_inputs(observed)
        for pitfall in pitfalls.about_the_model(observed, inputs):
            warn(pitfall, FairnessWarning)
        tables, pos_label = _outcomes(observed, baseline, pos_label, confidence)
        leakage, proxies = _probe(observed, inputs, confidence, draw_seed(random_state), verbose)
        certificate, why_no_certificate = _certify(observed, confidence)
    raised = {str(warning.message): warning.category for warning in caught}
    for message, category in raised.items():
        warn(message, category)
    settings = _settings(observed, baseline) | given
    settings |= {"pos_label": pos_label, "random_state": random_state, "versions": _versions()}
    evidence = Evidence(
        leakage, certificate, why_no_certificate, proxies=proxies, settings=settings, **tables
    )
    ours = [
        text for text, category in raised.items() if category in (FairnessWarning, InputWarning)
    ]
    attention = ours + list(wording.findings(evidence))
    return AuditReport(**vars(evidence), summary=wording.summary(evidence), warnings=attention)


def _outcomes(
    observed: Observations, baseline: Any, pos_label: Any, confidence: float
) -> tuple[dict[str, Any], Any]:
    """Return the tables that need predictions, and the class that counts as selected."""
    tables: dict[str, Any] = dict.fromkeys(["by_group", "gaps", "price"])
    if not hasattr(observed.estimator, "predict") and baseline is None:
        return tables, None
    target, groups = observed.target, observed.groups
    predicted = observed.matched_predictions()
    if pos_label is None and observed.model:
        pos_label = observed.model.provenance.pos_label
    positive = None
    if target.labels and pos_label is None and len(target.labels) > 2:
        positive = outcomes.most_unequal_class(predicted, groups)
    elif target.labels:
        positive = positive_class(target.labels, pos_label, guess=True)
    found = list(pitfalls.about_the_predictions(observed, predicted, positive))
    if positive is not None and pos_label is None:
        found += pitfalls.about_a_guessed_class(observed, predicted, positive)
    for pitfall in found:
        warn(pitfall, FairnessWarning)
    context = (positive, groups, confidence)
    tables["by_group"] = outcomes.by_group(target.values, predicted, *context)
    tables["gaps"] = outcomes.gaps(target.values, predicted, *context)
    if baseline is not None:
        both = {
            "baseline": _baseline_predictions(baseline, observed),
            "model": predicted,
        }
        tables["price"] = outcomes.price(target.values, both, *context)
    return tables, None if positive is None or not target.labels else target.labels[positive]


def _baseline_predictions(baseline: Any, observed: Observations) -> np.ndarray:
    X, columns = observed.X, list(getattr(baseline, "feature_names_in_", []))
    if columns and set(columns) < set(observed.table.labels or []):
        X = X[columns] if isinstance(X, pd.DataFrame) else X.select(columns)
    rival = Observations(baseline, X, observed.y, observed.attribute_argument)
    return rival.matched_predictions(observed.target)


def _probe(
    observed: Observations, inputs: Inputs, confidence: float, seed: int, verbose: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the leakage of each representation, and of each column alone."""
    groups, strata = observed.groups, observed.strata()
    views: dict[str, Any] = {names.RAW: inputs.features}
    if observed.located and (model := observed.model):
        views[names.TARGET_CODE] = Table(observed.code)
        if observed.located.bypassed_by:
            views[names.MODEL_INPUT] = observed.representation()
        if model.scoring.has_sensitive_code:
            views[names.SENSITIVE_CODE] = Table(model.sensitive_code(observed.features))
    quiet = {"delay": _QUIET_SECONDS, "leave": False, "disable": not verbose, "miniters": 1}
    details, proxies = {}, []
    with tqdm(desc="Auditing", unit=" probes", **quiet) as bar:
        for name, view in views.items():
            found = probe_leakage(view, groups, strata, "auto", confidence, seed, bar.update)
            details[name] = found.details.drop(columns="accuracy")
        for label, codes in inputs.binned_columns():
            column = Table(codes[:, None])
            found = probe_leakage(column, groups, strata, "counting", confidence, seed, bar.update)
            proxies.append((label, found.leakage, *found.interval))
    ranked = pd.DataFrame(proxies, columns=["column", "leakage", "low", "high"])
    ranked = ranked.sort_values("leakage", ascending=False, kind="stable", ignore_index=True)
    return pd.concat(details, names=["representation"]), ranked


def _certify(observed: Observations, confidence: float) -> tuple[Certificate | None, str | None]:
    if observed.model is None:
        return None, "The estimator holds no fair transformer."
    found = try_certify(observed, confidence)
    return (None, found) if isinstance(found, str) else (found, None)


def _settings(observed: Observations, baseline: Any) -> dict[str, Any]:
    def one_line(estimator: Any) -> str | None:
        return None if estimator is None else " ".join(repr(estimator).split())

    return {
        "estimator": one_line(unwrap_search(observed.estimator)),
        "transformer": observed.located.transformer.get_params() if observed.located else None,
        "baseline": one_line(baseline),
        "rows": len(observed.table),
        "rows_with_a_group": int(observed.groups.counts.sum()),
        "training_rows": observed.model.provenance.n_rows if observed.model else None,
        "columns": observed.table.n_columns,
        "constraint": observed.constraint,
        "bin_edges": observed.groups.grouping.bins or None,
    }


def _versions() -> dict[str, str]:
    installed = {package: version(package) for package in _PACKAGES}
    return {"fairorth": __version__, "python": platform.python_version(), **installed}
