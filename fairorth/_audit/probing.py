"""The part of an audit that concerns the features: leakage, proxies and the certificate."""

from typing import Any

import pandas as pd
from tqdm import tqdm

from fairorth._audit import evidence as names
from fairorth._audit import pitfalls
from fairorth._audit.assessment import Terms
from fairorth._audit.inputs import Inputs, read_inputs
from fairorth._input.table import Table
from fairorth._inspect.observations import Observations
from fairorth._measures.certificate import Certificate
from fairorth._measures.certifying import try_certify
from fairorth._measures.leakage import Leakage, probe_leakage
from fairorth._messages import warn
from fairorth._parameters import draw_seed
from fairorth.exceptions import FairnessWarning

_QUIET_SECONDS = 3


def measured_constraint(observed: Observations) -> str:
    """Without y, only parity can be measured."""
    return "demographic_parity" if observed.y is None else observed.constraint


def examine(observed: Observations, terms: Terms) -> dict[str, Any]:
    """Return these parts of the evidence, by name."""
    inputs = read_inputs(observed)
    for pitfall in pitfalls.about_the_model(observed, inputs):
        warn(pitfall, FairnessWarning)
    leakage, proxies = _probe(observed, inputs, terms)
    certificate, why_not = _certify(observed, terms.confidence)
    found = {"leakage": leakage, "proxies": proxies}
    return found | {"certificate": certificate, "why_no_certificate": why_not}


def _probe(
    observed: Observations, inputs: Inputs, terms: Terms
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the leakage of each representation, and of each column alone."""
    groups, strata = observed.groups, observed.strata(measured_constraint(observed))
    seed = draw_seed(terms.random_state)
    views: dict[str, Any] = {names.RAW: inputs.features}
    if observed.located and (model := observed.model):
        views[names.TARGET_CODE] = Table(observed.code)
        if observed.located.bypassed_by:
            views[names.MODEL_INPUT] = observed.representation()
        if getattr(model.scoring, "has_sensitive_code", False):  # only a network has one
            views[names.SENSITIVE_CODE] = Table(model.sensitive_code(observed.features))
    quiet = {"delay": _QUIET_SECONDS, "leave": False, "disable": not terms.verbose, "miniters": 1}
    weights, persons = observed.sample.weights, observed.sample.persons
    with tqdm(desc="Auditing", unit=" probes", **quiet) as bar:

        def probe(view: Any, probes: str) -> Leakage:
            options = (probes, terms.confidence, seed, bar.update)
            return probe_leakage(view, groups, strata, *options, weights=weights, persons=persons)

        details = {
            name: probe(view, "auto").details.drop(columns="accuracy")
            for name, view in views.items()
        }
        proxies = []
        for label, codes in inputs.binned_columns():
            found = probe(Table(codes[:, None]), "counting")
            proxies.append((label, found.leakage, *found.interval))
    ranked = pd.DataFrame(proxies, columns=["column", "leakage", "low", "high"])
    ranked = ranked.sort_values("leakage", ascending=False, kind="stable", ignore_index=True)
    return pd.concat(details, names=["representation"]), ranked


def _certify(observed: Observations, confidence: float) -> tuple[Certificate | None, str | None]:
    if observed.model is None:
        return None, "The estimator holds no fair transformer."
    if measured_constraint(observed) != observed.constraint:
        return None, f"A bound under {observed.constraint} needs y."
    found = try_certify(observed, confidence)
    return (None, found) if isinstance(found, str) else (found, None)
