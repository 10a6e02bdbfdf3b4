"""Put the parts of an audit together, with all that is needed to repeat it."""

import datetime
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from fairorth._audit import wording
from fairorth._audit.assessment import Assessment, Terms
from fairorth._audit.evidence import Evidence
from fairorth._audit.population import Population
from fairorth._audit.probing import measured_constraint
from fairorth._audit.report import AuditReport
from fairorth._input.groups import Groups
from fairorth._inspect.locate import unwrap_search
from fairorth._inspect.observations import Observations
from fairorth._messages import warn
from fairorth._version import __version__
from fairorth.exceptions import FairnessWarning, InputWarning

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
    population: Population,
    groups: Groups,
    terms: Terms,
    observed: Observations | None,
    baseline: Any = None,
) -> dict[str, Any]:
    everyone, located = population.everyone, observed and observed.located
    choices = {name: value for name, value in vars(terms).items() if name != "verbose"}
    return {
        "date": datetime.date.today().isoformat(),
        "estimator": _one_line(observed and unwrap_search(observed.estimator)),
        "transformer": located.transformer.get_params() if located else None,
        "baseline": _one_line(baseline),
        "rows": len(everyone.codes),
        "rows_with_a_group": int(population.finest.counts.sum()),
        "persons": None if everyone.persons is None else int(everyone.persons.max()) + 1,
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
