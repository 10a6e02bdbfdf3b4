"""What the features reveal about the group: leakage, proxies and the certificate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from fairorth._audit.audited import Terms
from fairorth._audit.report import AuditReport
from fairorth._balance.code import Code
from fairorth._data.encoding import TableEncoding, fit_encoding
from fairorth._data.features import Features
from fairorth._data.levels import read_levels
from fairorth._data.numbers import read_numbers, sniff
from fairorth._data.table import Table
from fairorth._stats.ranks import deciles_of
from fairorth._utils.messages import late_progress, listing, note
from fairorth._utils.parameters import draw_seed
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._certificate import Certificate, certificate_of
from fairorth.metrics._conditions import NoCertificate
from fairorth.metrics._leakage import probe_leakage
from fairorth.metrics._locate import Located
from fairorth.metrics._observing import Observations
from fairorth.metrics._responses import code_of, emitted_by, representation_of

MAX_PROXIES = 200
_MOST_PROBED = 45_000  # rows; a probe learns from two thirds of them
_BLUNT = 0.15  # a chance level above this hides leaks that matter
_SLACK = 0.03  # by which a balanced output may exceed its budget on fresh rows
RAW, TARGET_CODE, SENSITIVE_CODE, MODEL_INPUT = "raw features", "z_T", "z_S", "z_T and bypass"
_IN_PLAIN_WORDS = {TARGET_CODE: "The fair transformer's output", MODEL_INPUT: "The model's input"}


def with_probes(report: AuditReport, observed: Observations, terms: Terms) -> AuditReport:
    """Add what the features and the transformer's output reveal."""
    inputs, copies = read_inputs(observed)
    for pitfall in _about_the_model(observed, inputs, copies):
        note(pitfall, FairnessWarning)
    if observed.model and not isinstance(observed.model.output, Code):
        observed = replace(observed, emitted=emitted_by(observed))  # for probes and certificate
    leakage, proxies = _probe(observed, inputs, terms)
    certificate, why_not = _certify(observed, terms.confidence)
    strongest = leakage.groupby("representation", sort=False).max()
    shown = strongest["low"].filter([TARGET_CODE, MODEL_INPUT]).to_dict()  # at least this leaks
    if certificate and report.settings["output"] == "score":
        # A score is balanced at its cut-offs only, and probes are not limited to those.
        shown = {TARGET_CODE: certificate.by_pair.eval("observed - margin").max()}
    concerns = _concerns(strongest["chance"].min(), shown, report.settings)
    is_a_finding = certificate and report.proof is None  # a decision has only one cut-off
    return replace(
        report,
        summary=[*report.summary, str(certificate)] if is_a_finding else report.summary,
        warnings=[*concerns, *report.warnings],
        leakage=leakage,
        proxies=proxies,
        certificate=certificate,
        why_no_certificate=why_not,
    )


def _concerns(chance: float, shown: dict[str, float], settings: dict[str, Any]) -> Iterator[str]:
    """Warn of probes that are too blunt, and of a leakage that was `shown` to be over budget."""
    if chance > _BLUNT:
        leak = "any leak" if chance >= 1 else f"a leak of up to {chance:.2f}"
        yield f"With groups this small, {leak} could pass for chance."
    for name, leakage in shown.items():
        fitted, measured = settings["transformer"], settings["constraint"]
        budget, constraint = fitted.get("leakage_budget", 0), fitted.get("constraint", measured)
        priced = fitted.get("discriminator") == "auto" and fitted["lambda_e"] != "auto"
        if constraint == measured and not priced and leakage > budget + _SLACK:
            yield f"{_IN_PLAIN_WORDS[name]} leaks clearly more than the budget of {budget:g}."


def read_inputs(observed: Observations) -> tuple[Features, list[Any]]:
    """Return the columns of X without those that hold the attribute, and the labels of those."""
    table, model = observed.sample.table, observed.model
    declared, persons = dict.fromkeys(_not_numbers_after_all(table), True), []
    if model and model.reader.encoding.layout.labels and table.labels:
        readings = list(map(model.reader.encoding.layout.to_dict().get, table.labels))
        declared |= {at: True for at, reading in enumerate(readings) if reading == "category"}
        if not cast(Located, observed.located).bypassed_by:  # or else the model may read the ids
            persons = [at for at, reading in enumerate(readings) if reading == "person"]
    encode = partial(fit_encoding, table, declared=declared, persons=persons, for_probes=True)
    encoding = encode(sensitive=[], groups=observed.groups)
    copies = encoding.layout.positions("copy of the attribute").tolist()
    names = observed.attribute.labels
    if table.labels and all(isinstance(name, str) for name in names):
        # Under another name, a copy is a perfect proxy rather than the attribute.
        own = [at for at in copies if table.label(at) in names]
        encoding = encoding if own == copies else encode(sensitive=own)
    features = Features(encoding, table, np.arange(table.n_columns))
    return features, [table.label(at) for at in copies]


def _binned_columns(inputs: Features) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each column's label and its values as a few codes."""
    layout, table = inputs.encoding.layout, inputs.table.by_column()
    readings = list(layout.to_dict().values())
    for position in layout.positions("number", "date", "category")[:MAX_PROXIES]:
        column, name = table.column(position), table.describe(position)
        if readings[position] == "category":
            codes = read_levels(column, name).codes + 1
        else:
            numbers = read_numbers(column, name, readings[position])
            codes, is_there = np.zeros(len(numbers), dtype=int), ~np.isnan(numbers)
            if is_there.any():
                codes[is_there] = deciles_of(numbers[is_there], np.ones(is_there.sum())) + 1
        yield table.label(position), codes


def _not_numbers_after_all(table: Table) -> Iterator[int]:
    """Yield text columns that `fit` would refuse, such as "$5". The model need not be ours."""
    if table.rows(slice(1)).numeric_block(np.arange(table.n_columns)) is not None:
        return
    for position in range(table.n_columns):
        column, name = table.column(position), table.describe(position)
        kind = sniff(column, name) if column.dtype.kind in "OSU" else "category"
        if kind != "category":
            try:
                read_numbers(column, name, kind)
            except ValueError:
                yield position


def measured_constraint(observed: Observations) -> str:
    """Without y for all rows, only parity can be measured."""
    targets = observed.sample.targets
    is_known = targets and all(target.known.all() for target in targets)
    return observed.constraint if is_known else "demographic_parity"


def _views(observed: Observations) -> Iterator[tuple[str, Table]]:
    """Yield what the transformer passes on, what later steps see, and what it sets aside."""
    if observed.located:
        model, places = observed.located.model, observed.emitted
        code = code_of(observed) if places is None else model.output.emit(places, None)
        yield TARGET_CODE, Table(code)
        if observed.located.bypassed_by:
            yield MODEL_INPUT, representation_of(observed)
        if getattr(model.scoring, "has_sensitive_code", False):  # only a network has one
            yield SENSITIVE_CODE, Table(model.sensitive_code(observed.sample.features))


def _probe(
    observed: Observations, inputs: Features, terms: Terms
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the leakage of each representation, and of each column alone."""
    grouped, seed = observed.grouped(measured_constraint(observed)), draw_seed(terms.random_state)
    on_rows = partial(
        probe_leakage, groups=observed.groups, grouped=grouped, most_rows=_MOST_PROBED
    )
    details, proxies = {}, []
    with late_progress("Auditing", "probes", terms.verbose) as bar:
        probe = partial(on_rows, confidence=terms.confidence, seed=seed, on_probe=bar.update)
        for name, view in [(RAW, inputs), *_views(observed)]:
            # The output must stand up to every probe. z_S is meant to hold the group.
            probes = ["linear", "boosted_trees"] if name == SENSITIVE_CODE else "auto"
            found = probe(view, probes=probes, is_quick=name in (RAW, SENSITIVE_CODE))
            details[name] = found.details.drop(columns="accuracy")
        for label, codes in _binned_columns(inputs):
            found = probe(Table(codes[:, None]), probes="counting")
            proxies.append((label, found.leakage, *found.interval))
    ranked = pd.DataFrame(proxies, columns=["column", "leakage", "low", "high"])
    ranked = ranked.sort_values("leakage", ascending=False, kind="stable", ignore_index=True)
    return pd.concat(details, names=["representation"]), ranked


def _certify(observed: Observations, confidence: float) -> tuple[Certificate | None, str | None]:
    if observed.model is None:
        return None, "The estimator holds no fair transformer."
    if measured_constraint(observed) != observed.constraint:
        return None, "A bound within the classes of the outcome needs that of every row."
    try:
        return certificate_of(observed, confidence), None
    except NoCertificate as reason:
        return None, str(reason)


def _about_the_model(observed: Observations, inputs: Features, copies: list[Any]) -> Iterator[str]:
    model, located = observed.model, observed.located
    encoding = cast(TableEncoding, inputs.encoding)
    if model and model.reader.grouping is None:
        yield "The transformer was fitted without groups, so nothing made its output fair."
    elif model and not observed.is_fitted:
        yield "The transformer was fitted to hide other groups than the ones audited here."
    if measured_constraint(observed) != observed.constraint:
        yield (
            f"The transformer was fitted for {observed.constraint.replace('_', ' ')}, which cannot "
            "be checked without y for every row. The leakage shown is under demographic parity."
        )
    if observed.has_training_rows:
        yield (
            "These rows include rows or people that the transformer was fitted on. The rates show "
            "what was decided for them, but every figure is too optimistic as a guide to new "
            "people. For that, audit fresh ones."
        )
    if located and located.bypassed_by:
        yield f"{listing(located.bypassed_by)} can bypass the transformer."
    is_shielded = located and not located.bypassed_by and observed.is_fitted
    if copies and observed.estimator is not None and not is_shielded:
        yield f"X holds the attribute in {listing(copies)}, where the model may read it."
    unreadable = [] if is_shielded else encoding.unreadable(inputs.table)
    if unreadable:
        yield (
            f"Probes cannot read {listing(unreadable)}, whose labels are too varied, as in "
            "free text. The raw features may reveal more than is shown. Use leakage_score to "
            "measure them as the model's last step sees them."
        )
    n_columns = len(encoding.layout.positions("number", "date", "category", "sparse number"))
    if n_columns > MAX_PROXIES:
        yield f"Of {n_columns:,} columns, at most {MAX_PROXIES} were ranked as proxies."
