"""The choices that both kinds of audit take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from pandas.api.types import is_list_like, is_scalar

from fairorth._utils.parameters import RULES, SHARE, Rule, check, options

FOUR_FIFTHS = 0.8


def _are_scalars(values: Any) -> bool:
    if isinstance(values, Mapping):
        values = list(values.values())
    return all(map(is_scalar, values)) if is_list_like(values) else is_scalar(values)


_TEXT = Rule(lambda v: isinstance(v, str), "text")
_FINITE = Rule(lambda v: isinstance(v, Real) and math.isfinite(v), "a finite number")
_NAMES = Rule(
    lambda v: isinstance(v, Mapping) and all(map(_are_scalars, v.values())),
    "a dict from label to name, or from attribute to such a dict",
)
_RULES = RULES | {
    "threshold": options(None) | _FINITE,
    "pos_label": Rule(_are_scalars, "a class label, or a list of them"),
    "reference_group": Rule(
        lambda v: _are_scalars(v) if isinstance(v, Mapping) else is_scalar(v),
        "a group, or a dict from attribute to group",
    ),
    "min_ratio": Rule(lambda v: SHARE.accepts(v) and v > 0, "a number above 0 and at most 1"),
    "min_share": Rule(lambda v: SHARE.accepts(v) and v < 0.5, "a share under 0.5, such as 0.02"),
    "group_names": options(None) | _NAMES,
    "title": _TEXT,
    **dict.fromkeys(["data_source", "purpose", "conclusion"], options(None) | _TEXT),
}


def renamed(label: Any, attribute: Any, group_names: Mapping[Any, Any] | None) -> Any:
    """Return the name of a group of one `attribute`, or with None, of any."""
    for key, entry in (group_names or {}).items():
        if not isinstance(entry, Mapping):
            return (group_names or {}).get(label, label)
        if label in entry and attribute in (key, None):
            return entry[label]
    return label


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The arguments of `audit_predictions` that hold no rows."""

    title: str
    data_source: str | None
    purpose: str | None
    conclusion: str | None
    pos_label: Any
    lower_is_better: bool
    threshold: float | None
    selection_rate: float | None
    reference_group: Any
    min_ratio: float
    min_share: float
    intersections: bool
    group_names: Mapping[Any, Any] | None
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
    def named_reference(self) -> Any:
        """The `reference_group`, under its name if `group_names` gives it one."""
        named = self.reference_group
        if isinstance(named, Mapping):
            return {key: renamed(label, key, self.group_names) for key, label in named.items()}
        return renamed(named, None, self.group_names)

    @property
    def cuts(self) -> bool:
        return self.threshold is not None or self.selection_rate is not None
