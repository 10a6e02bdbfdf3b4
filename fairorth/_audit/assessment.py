"""Measure and judge decisions, wherever they came from."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from numbers import Real
from typing import Any, Self

import pandas as pd

from fairorth._audit import pitfalls, wording
from fairorth._audit.audited import Audited
from fairorth._audit.findings import Finding, finding_on
from fairorth._audit.impact import Standard, find_references, impact_table, judge
from fairorth._audit.outcomes import measure, price, price_by_group
from fairorth._audit.periods import Periods, by_period
from fairorth._audit.predictions import (
    Predictions,
    decide,
)
from fairorth._decisions import obvious_class
from fairorth._input.target import Target
from fairorth._messages import listing, warn
from fairorth._parameters import RULES, SHARE, Rule, check, options
from fairorth._stats.means import (
    are_probabilities,
)
from fairorth.exceptions import FairnessWarning

_TEXT = Rule(lambda v: isinstance(v, str), "text")
_FINITE = Rule(lambda v: isinstance(v, Real) and math.isfinite(v), "a finite number")
_RULES = RULES | {
    "threshold": options(None) | _FINITE,
    "selection_rate": options(None) | RULES["confidence"],
    "reference_group": Rule(
        lambda v: all(map(pd.api.types.is_scalar, v.values() if isinstance(v, Mapping) else [v])),
        "a group, or a dict from attribute to group",
    ),
    "min_ratio": Rule(lambda v: SHARE.accepts(v) and v > 0, "a number above 0 and at most 1"),
    "min_share": Rule(lambda v: SHARE.accepts(v) and v < 0.5, "a share under 0.5, such as 0.02"),
    "title": _TEXT,
    "data_source": options(None) | _TEXT,
}


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The choices that both kinds of audit take."""

    title: str
    data_source: str | None
    pos_label: Any
    threshold: float | None
    selection_rate: float | None
    reference_group: Any
    min_ratio: float
    min_share: float
    sensitive_bins: Any
    confidence: float
    verbose: bool
    random_state: Any

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Self:
        return cls(**{term.name: arguments[term.name] for term in fields(cls)})

    def __post_init__(self) -> None:
        check(vars(self), _RULES)
        if self.threshold is not None and self.selection_rate is not None:
            raise ValueError(
                f"threshold={self.threshold} and selection_rate={self.selection_rate} both say "
                "where to cut the scores. Give one of them."
            )

    @property
    def cuts(self) -> bool:
        return self.threshold is not None or self.selection_rate is not None


@dataclass(frozen=True)
class Assessment:
    """The part of a report that concerns decisions; empty if there are none."""

    findings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def assess(
    audited: Audited,
    predictions: list[Predictions],
    target: Target | None,
    pos_label: Any,
    periods: Periods | None,
    terms: Terms,
) -> Assessment:
    """Judge the first predictions, against the second if there are two."""
    ours, *baselines = predictions
    if terms.cuts and ours.scores is None:
        raise ValueError(
            "threshold= and selection_rate= cut scores, but there are only labels such as "
            f"{ours.classes and listing(ours.classes.labels or [], most=3)}. Leave them out, or "
            "pass numbers or a model with predict_proba."
        )
    breakdowns, confidence = audited.breakdowns, terms.confidence
    rule = (target, pos_label, audited.everyone.weights, terms.threshold, terms.selection_rate)
    decisions = decide(ours, *rule)
    references = find_references(terms.reference_group, audited)
    standard = Standard(
        terms.min_ratio, terms.min_share, references, confidence, len(decisions.selected)
    )
    impacts = [
        judge(groups, decisions.selected, standard, len(breakdowns)) for groups in breakdowns
    ]
    *alone, finest = (measure(groups, decisions) for groups in breakdowns)
    parts = {
        "impact": [impact_table(impact, decisions, confidence) for impact in impacts],
        "by_group": [outcomes.table(confidence) for outcomes in (finest, *alone)],
    }
    tables = {"gaps": finest.gaps(confidence)}
    settings = {"pos_label": pos_label, "cutoff": decisions.cutoff and asdict(decisions.cutoff)}
    if decisions.scores is not None:
        settings["scores_are_probabilities"] = are_probabilities(decisions.scores)
    doubts = list(pitfalls.about_the_decisions(audited, decisions, terms.selection_rate))
    for baseline in baselines:
        before = decide(baseline, *rule)
        tables["price"] = price(audited, before, decisions, confidence)
        parts["price_by_group"] = [price_by_group(g, before, decisions) for g in breakdowns]
        settings["baseline_cutoff"] = before.cutoff and asdict(before.cutoff)
        doubts += pitfalls.about_a_cutoff(before, terms.selection_rate, "the baseline's scores")
    if periods is not None:
        tables["by_period"] = by_period(audited, decisions, periods, standard)
    findings = [finding_on(impact, terms.min_ratio) for impact in impacts]
    small = impacts[-1].tiny | impacts[-1].excluded
    sizeable = (
        measure(finest.groups.where(~small[finest.groups.groups]), decisions)
        if small.any()
        else finest
    )
    remarks = list(wording.about_the_errors(sizeable.gaps(confidence), small))
    passes = all(finding.verdict != "fails" for finding in findings)
    if passes and terms.pos_label is None and ours.classes and not decisions.cutoff:
        guess = pitfalls.about_a_guessed_class(audited, ours.classes, pos_label, standard)
        is_obvious = obvious_class(ours.classes.labels or []) is not None
        (remarks if is_obvious else doubts).extend(guess)
    for doubt in doubts:
        warn(doubt, FairnessWarning)
    tables |= {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
    return Assessment(findings, remarks, tables, settings)
