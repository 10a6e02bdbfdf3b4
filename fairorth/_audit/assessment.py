"""Measure and judge decisions, wherever they came from."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit import pitfalls, wording
from fairorth._audit.audited import Audited, finest
from fairorth._audit.estimated import SharedRows
from fairorth._audit.impact import Standard, impact_table, small_among, stratum_table
from fairorth._audit.outcomes import gap_table, measure, price_by_group, price_table
from fairorth._audit.periods import pooled
from fairorth._audit.predictions import Decisions, Predictions, decide
from fairorth._audit.terms import Terms
from fairorth._data.comparisons import GroupedRows, Strata, note_of_revealing_controls
from fairorth._data.decisions import is_among, obvious_class
from fairorth._data.references import find_references, left_out
from fairorth._data.target import Target
from fairorth._stats.means import are_probabilities
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Assessment:
    """The part of a report that concerns decisions; empty if there are none."""

    remarks: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def assess(
    audited: Audited, predictions: list[Predictions], favourable: list[Any], terms: Terms
) -> Assessment:
    """Judge the first predictions, against the second if there are two."""
    ours, confidence = predictions[0], terms.confidence
    if terms.cuts and ours.scores is None:
        raise ValueError(
            "threshold= and selection_rate= cut scores, but there are only labels such as "
            f"{ours.classes and listing(ours.classes.labels or [], most=3)}. Leave them out, or "
            "pass numbers or a model with predict_proba."
        )
    decisions, *baselines = (decide(one, audited, favourable, terms) for one in predictions)
    if baselines and audited.estimated and not audited.estimated.can_correct(decisions.selected):
        raise ValueError(
            "With group_probabilities=, a baseline needs the true group of some rows. Pass that as "
            "sensitive_features=, or audit the baseline on its own."
        )
    breakdowns = audited.breakdowns(decisions.selected)
    standards = _standards(audited, breakdowns, terms)
    # The most detailed groups come first in `by_group`, and alone set the gaps.
    detailed = [groups.factor.name for groups in finest(breakdowns)]
    outcomes = {g.factor.name: measure(g, _measurable(g, decisions)) for g in breakdowns}
    in_detail = [outcomes[name] for name in detailed]
    counted = [~standards[name].excluded for name in detailed]
    sizeable = [c & ~small_among(o.groups, c) for o, c in zip(in_detail, counted, strict=True)]
    by_group = (outcomes[name].table(confidence) for name in dict.fromkeys([*detailed, *outcomes]))
    tables = {
        "impact": _impact(breakdowns, decisions, standards),
        "by_group": _joined(by_group),
        "gaps": gap_table(in_detail, counted, confidence),
    }
    settings = {
        "attributes": list(outcomes),
        "intersection": detailed[0] if len(detailed) < len(outcomes) else None,
        "pos_label": favourable[0] if len(favourable) == 1 else favourable or None,
        "cutoff": decisions.cutoff and asdict(decisions.cutoff),
    }
    if decisions.scores is not None:
        settings["scores_are_probabilities"] = are_probabilities(decisions.scores)
    if audited.target and not audited.has_outcome.all():
        settings["outcomes_follow_the_decision"] = pitfalls.outcomes_follow(decisions)
    doubts = list(pitfalls.about_the_decisions(audited, decisions, terms))
    doubts += pitfalls.about_the_outcomes(in_detail, counted)
    for before in baselines:
        settings["baseline_cutoff"] = before.cutoff and asdict(before.cutoff)
        doubts += pitfalls.about_the_baseline(before, decisions, terms)
        theirs = [measure(groups, before) for groups in finest(breakdowns)]
        gaps = [gap_table(theirs, counted, confidence), tables["gaps"]]
        tables["price"] = price_table(audited.everyone, before, decisions, gaps, confidence)
        tables["price_by_group"] = _joined(price_by_group(g, before, decisions) for g in breakdowns)
    if audited.periods:
        tables["by_period"] = _by_period(audited, audited.periods, decisions, standards)
    if audited.controls:
        note_of_revealing_controls(breakdowns, audited.controls.variable)
        tables["by_stratum"] = _joined(
            stratum_table(groups, audited.controls, decisions, standards[groups.factor.name])
            for groups in breakdowns
        )
    is_narrower = any((c != s).any() for c, s in zip(counted, sizeable, strict=True))
    gaps_told = gap_table(in_detail, sizeable, confidence) if is_narrower else tables["gaps"]
    remarks = list(wording.about_the_errors(gaps_told, is_narrower))
    if audited.estimated:
        why_not = pitfalls.why_not_verified(audited, audited.estimated, decisions.selected)
        settings["estimated_groups"] = audited.estimated.describe() | {"verified": not why_not}
        if why_not:
            doubts.append(why_not)
            tables = _without_limits(tables, breakdowns)
            tables["estimates"] = audited.estimated.rates(decisions.selected, audited.weights)
            remarks = []
    is_guess = terms.pos_label is None and not terms.lower_is_better
    passes = "fails" not in set(tables["impact"]["verdict"])
    classes = _decided_classes(ours, decisions, audited, favourable)
    if is_guess and passes and classes and not audited.estimated:
        failing = _failures_by_class(breakdowns, classes, favourable[0], standards)
        is_obvious = obvious_class(classes.labels or []) is not None
        guess = pitfalls.about_a_guessed_class(failing, favourable[0], terms.min_ratio)
        (remarks if is_obvious else doubts).extend(guess)
    for doubt in doubts:
        note(doubt, FairnessWarning)
    return Assessment(remarks, tables, settings)


def _standards(
    audited: Audited, breakdowns: list[GroupedRows], terms: Terms
) -> dict[str, Standard]:
    """Settle, once for all tables, who is compared with whom, and at what risk."""
    references = find_references(terms.named_reference, [groups.factor for groups in breakdowns])
    risk = (1 - terms.confidence) / len(breakdowns)
    has_equal_persons = audited.everyone.sizes[0] > audited.persons.max() + 0.5
    if audited.controls or audited.estimated or not has_equal_persons:
        risk /= 2  # the limits are approximate, and the other half is kept in reserve
    found = {}
    for groups in breakdowns:
        named = references.get(groups.factor.name)
        excluded = left_out(groups.totals, terms.min_share, named)
        found[groups.factor.name] = Standard(
            terms.min_ratio, terms.confidence, risk, named, excluded
        )
    return found


def _joined(tables: Iterator[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(tables), ignore_index=True)


def _impact(
    breakdowns: list[GroupedRows], decisions: Decisions, standards: dict[str, Standard]
) -> pd.DataFrame:
    return _joined(impact_table(g, decisions, standards[g.factor.name]) for g in breakdowns)


def _by_period(
    audited: Audited, periods: Strata, decisions: Decisions, standards: dict[str, Standard]
) -> pd.DataFrame:
    """Judge each attribute in each period. All its periods share one risk of a false "fails"."""
    tables = []
    for groups in audited.breakdowns(decisions.selected, periods):
        standard, measurable = standards[groups.factor.name], _measurable(groups, decisions)
        sizes = np.array([part.sizes for part in _split(groups, periods)]) * ~standard.excluded
        pools, are_pooled = pooled(periods, sizes)
        standard = standard.shared_by(len(pools.labels))
        unknown = np.bincount(pools.of_row, groups.factor.codes < 0).astype(int)
        for at, members in enumerate(_split(groups, pools)):
            table = impact_table(members, decisions, standard)
            table.insert(0, "period", pools.labels[at])
            outcomes = measure(members, measurable).table(standard.confidence)
            outcomes = outcomes.drop(columns=["count", *table], errors="ignore")
            table = table.assign(unknown_rows=unknown[at], pooled=are_pooled[at]).join(outcomes)
            tables.append(table[members.counts > 0])
    return pd.concat(tables, ignore_index=True)


def _split(groups: GroupedRows, strata: Strata) -> Iterator[GroupedRows]:
    of_row = strata.of_row[groups.rows]
    ends = np.bincount(of_row, minlength=len(strata.labels)).cumsum()
    return map(groups.where, np.split(np.argsort(of_row, kind="stable"), ends[:-1]))


def _decided_classes(
    predictions: Predictions, decisions: Decisions, audited: Audited, favourable: list[Any]
) -> Target | None:
    """Return the class that each row was given. A cut-off gives one of two, if they have names."""
    if decisions.cutoff is None:
        return predictions.classes
    named = predictions.classes or audited.target
    labels = named.labels if named else None
    if not labels or len(labels) != 2 or obvious_class(labels) is not None:
        return None
    others = [label for label in labels if label not in favourable]
    return Target(1 * decisions.selected, others + favourable)


def _failures_by_class(
    breakdowns: list[GroupedRows], classes: Target, guess: Any, standards: dict[str, Standard]
) -> dict[Any, float]:
    """Return the lowest ratio that would fail, had another class been the favourable one."""
    found = {}
    for label in classes.labels or []:
        if label != guess:
            selected = is_among(classes, [label])
            impact = _impact(breakdowns, Decisions(selected, np.zeros_like(selected)), standards)
            if (impact["verdict"] == "fails").any():
                found[label] = impact["impact_ratio"][impact["verdict"] == "fails"].min()
    return found


# Estimated groups


def _measurable(groups: GroupedRows, decisions: Decisions) -> Decisions:
    """Without true labels only selection rates are estimated, since other gaps would shrink."""
    is_guessed = isinstance(groups, SharedRows) and not groups.is_corrected
    return Decisions(decisions.selected, decisions.has_outcome) if is_guessed else decisions


def _without_limits(
    tables: dict[str, pd.DataFrame], breakdowns: list[GroupedRows]
) -> dict[str, pd.DataFrame]:
    """Blank the limits and verdicts of estimated groups, whose error is not known."""
    names = [groups.factor.name for groups in breakdowns if isinstance(groups, SharedRows)]
    for table in tables.values():
        rows = table["attribute"].isin(names) if "attribute" in table else slice(None)
        table.loc[rows, table.columns.str.contains("(?:^|_)(?:low|high)$")] = np.nan
        if "verdict" in table:
            table.loc[rows, "verdict"] = "unclear"
    return tables
