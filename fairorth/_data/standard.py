"""Which groups get an impact ratio, against whom, and at what risk."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairorth._data.comparisons import GroupedRows
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor, Groups
from fairorth._utils.messages import listing


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The arguments that a proof and an audit share: who is selected, and what is asked of that."""

    selection_rate: float | None
    threshold: float | None
    min_ratio: float
    reference_group: Any
    min_share: float
    confidence: float


@dataclass(frozen=True)
class Standard:
    """What the groups of one attribute are held to."""

    min_ratio: float
    risk: float  # that a lower limit is too high, and so that a group falsely "meets" the line
    risk_of_failing: float  # of any false "fails" in one table of this attribute
    named: int | None  # the group to compare with; without one, each is compared with the others
    excluded: np.ndarray  # marks the groups under `min_share`
    spares_small_groups: bool = True  # a proof does not: only `min_share` takes a group out of it


def standards_for(
    breakdowns: list[GroupedRows], policy: Policy, *, is_exact: bool
) -> list[Standard]:
    """Return a standard for each attribute. Limits that are not exact keep some risk in reserve."""
    references = _find_references(policy.reference_group, [rows.factor for rows in breakdowns])
    risk, found = 1 - policy.confidence, []
    for rows in breakdowns:
        named = references.get(rows.factor.name)
        shares = (rows.totals.clip(0) / max(rows.totals.sum(), 1e-300)).round(12)
        excluded = (shares < policy.min_share) & (np.arange(rows.n_groups) != named)
        risk_of_failing = risk / len(breakdowns) / (1 if is_exact else 2)
        found.append(Standard(policy.min_ratio, risk, risk_of_failing, named, excluded))
    return found


def compared_factors(groups: Groups) -> list[Factor]:
    """Return each attribute, and last their intersections, named and sorted for a report."""
    columns = groups.partition.columns
    names = {c: c if isinstance(c, str) else f"attribute {c}" for c in columns}
    if len(columns) == 1 and not isinstance(columns[0], str):
        names = {columns[0]: "attribute"}
    return [
        replace(factor, columns=[names[column] for column in factor.columns]).for_display()
        for factor in groups.factors
    ]


def _find_references(reference_group: Any, factors: list[Factor]) -> dict[Any, int]:
    """Return the code of the named group, by the name of each factor that has one.

    The named groups of all attributes together name an intersection too.
    """
    if reference_group is None:
        return {}
    codes = {f.name: {key_of(label): code for code, label in enumerate(f.labels)} for f in factors}
    if not isinstance(reference_group, Mapping):
        holders = [name for name in codes if key_of(reference_group) in codes[name]]
        if len(holders) > 1:
            raise ValueError(
                f"reference_group={reference_group!r} is a group of {listing(holders)}. Pass a "
                "dict from attribute to group."
            )
        reference_group = dict.fromkeys(holders or [""], reference_group)
    found = {}
    for name, label in reference_group.items():
        if key_of(label) not in codes.get(name, {}):
            choices = (f"{factor.name!r} has {listing(factor.labels)}" for factor in factors)
            raise ValueError(
                f"reference_group names {label!r}{f' of {name!r}' if name else ''}, which these "
                f"rows lack. Pass a group, or a dict from attribute to group: {'; '.join(choices)}."
            )
        found[name] = codes[name][key_of(label)]
    *alone, last = factors
    if len(last.columns) > 1 and all(factor.name in found for factor in alone):
        joint = key_of(" & ".join(str(factor.labels[found[factor.name]]) for factor in alone))
        if joint in codes[last.name]:
            found.setdefault(last.name, codes[last.name][joint])
    return found
