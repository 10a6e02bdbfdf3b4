"""Read the arguments of an audit: its terms, and its rows with their groups."""

import math
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from pandas.api.types import is_list_like, is_scalar

from fairorth._audit.estimated import EstimatedGroups, SharedRows, read_estimated_groups
from fairorth._audit.periods import read_periods
from fairorth._data.comparisons import GroupedRows, everyone, group_rows
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor
from fairorth._data.sample import Given, Sample, read_sample
from fairorth._data.table import Table, read_aligned, read_loosely
from fairorth._data.target import Target
from fairorth._data.verdict import Policy, compared_factors
from fairorth._utils.messages import note
from fairorth._utils.parameters import RULES, SHARE, Rule, check, options
from fairorth.exceptions import InputWarning
from fairorth.metrics._locate import decider_in
from fairorth.metrics._observing import Observations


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
_METRICS = Rule(
    lambda v: (
        isinstance(v, Mapping)
        and len(v) > 0
        and all(isinstance(name, str) and callable(metric) for name, metric in v.items())
    ),
    "a dict from name to function, such as {'recall': recall_score}",
)
_RULES = RULES | {
    "metrics": options(None) | _METRICS,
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
class Terms(Policy):
    """The arguments of `audit_predictions` that hold no rows."""

    title: str
    data_source: str | None
    purpose: str | None
    conclusion: str | None
    pos_label: Any
    lower_is_better: bool
    intersections: bool
    group_names: Mapping[Any, Any] | None
    sensitive_bins: Any
    metrics: Mapping[str, Callable[..., Any]] | None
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


@dataclass(frozen=True)
class Audited:
    """All that is known about the rows, but for the decisions."""

    sample: Sample  # its groups are those of the known attributes, and its y may have gaps
    estimated: EstimatedGroups | None
    periods: Factor | None
    terms: Terms
    observed: Observations | None  # the model and its features, if the audit has either

    @property
    def decider(self) -> Any:
        """The `FairDecisionClassifier` that is audited, or None."""
        return decider_in(self.observed and self.observed.estimator)

    @property
    def is_about_opportunity(self) -> bool:
        """Whether the line is for the people whose outcome is favourable, and not for all."""
        return bool(self.decider) and self.decider.transformer_.constraint == "equal_opportunity"

    @property
    def can_judge_opportunity(self) -> bool:
        """Were outcomes known only for the selected, every group would seem to be treated alike."""
        return self.is_about_opportunity and bool(self.has_outcome.all()) and not self.estimated

    @property
    def stated_bins(self) -> Any:
        """The `sensitive_bins` that cut these rows: the audit's, or the transformer's."""
        bins, observed = self.terms.sensitive_bins, self.observed
        if observed and observed.located and observed.is_fitted and isinstance(bins, str):
            return observed.located.transformer.sensitive_bins
        return bins

    @property
    def target(self) -> Target | None:
        return self.sample.target if self.sample.targets else None

    @cached_property
    def has_outcome(self) -> np.ndarray:
        targets = self.sample.targets
        return targets[0].known if targets else np.zeros(len(self.sample), dtype=bool)

    @cached_property
    def everyone(self) -> GroupedRows:
        return everyone(self.sample)

    @cached_property
    def known(self) -> list[GroupedRows]:
        """The rows by each known attribute, then by their intersections if those are wanted."""
        groups = self.sample.groups
        return group_rows(self.sample, factors=compared_factors(groups) if groups else [])

    def breakdowns(self, selected: np.ndarray, periods: Factor | None = None) -> list[GroupedRows]:
        """Return the rows by each attribute, an estimated one first, then by intersections."""
        if self.estimated is None:
            return self.known
        weights = self.sample.weights
        found = [rows for rows in self.known if len(rows.factor.columns) == 1]
        if self.known and self.terms.intersections:
            found.append(self.estimated.grouped(self.known[-1], selected, weights, periods))
        return [self.estimated.grouped(self.everyone, selected, weights, periods), *found]

    def again(
        self, rows: SharedRows, selected: np.ndarray, periods: Factor | None = None
    ) -> GroupedRows:
        """Share out the rows of an estimated breakdown anew, as `breakdowns` does."""
        return self.breakdowns(selected, periods)[0 if len(rows.factor.columns) == 1 else -1]

    def guessed_bins(self, factor: Factor) -> dict[str, list[float]]:
        """Return the edges that nobody stated, of a breakdown's attributes and of the controls."""
        groups, controls, found = self.sample.groups, self.sample.controls, {}
        if groups:
            guessed = groups.partition.guessed_bins(self.stated_bins)
            for column, rows in zip(groups.partition.columns, self.known, strict=False):
                if column in guessed and rows.factor.name in factor.columns:
                    found[rows.factor.name] = guessed[column]
        if controls:
            guessed = controls.partition.guessed_bins(self.stated_bins)
            names = zip(controls.partition.columns, controls.crossed.columns, strict=True)
            found |= {name: guessed[column] for column, name in names if column in guessed}
        return found


def rows_of(y_pred: Any, X: Any) -> Table:
    """Return the table that all else must pair up with: X, or the rows of `y_pred`."""
    if isinstance(y_pred, str) or not isinstance(y_pred, Sized) or hasattr(y_pred, "fit"):
        raise TypeError(
            f"y_pred must hold a decision or score per row; got {type(y_pred).__name__}. Pass a "
            "column, or for a fitted model call audit(model, X)."
        )
    if len(y_pred) == 0:
        raise ValueError("y_pred has no rows. Check the filter or the file that it came from.")
    if X is not None:
        return read_loosely(X, "X")
    return Table(np.empty((len(y_pred), 0)), argument="y_pred")


def read_audited(
    table: Table, given: Given, terms: Terms, observed: Observations | None
) -> Audited:
    """Read the rows. Those that were `observed` keep what the model's fit says about them."""
    estimated = None
    if given.group_probabilities is not None:
        estimated, others = read_estimated_groups(table, given)
        given = given._replace(sensitive_features=others)
        if others is None and terms.group_names:
            raise ValueError("Estimated groups take no group_names=. Rename their columns instead.")
    elif observed is None and given.sensitive_features is None:
        raise TypeError("Pass the groups as sensitive_features=, or as group_probabilities=.")

    if observed is None or estimated:
        sample = read_sample(
            table,
            given if observed is None else given._replace(y=None),
            bins=terms.sensitive_bins,
            intersections=terms.intersections,
            group_names=terms.group_names,
        )
        sample = sample if observed is None else replace(observed.sample, groups=sample.groups)
    else:
        partition = replace(observed.groups.partition, intersections=terms.intersections)
        groups = partition.read(observed.attribute, terms.group_names)
        sample = replace(observed.sample, groups=groups)
    if sample.groups:
        sample.groups.require_several()
    empty = [factor.name for factor in sample.factors if not factor.counts.any()]
    if empty:
        raise ValueError(
            f"The group by {empty[0]!r} is unknown in every row. Leave that attribute out, or if "
            "only the intersections are empty, pass intersections=False."
        )
    if estimated and sample.strata:
        raise ValueError(
            f"group_probabilities= cannot be combined with controls ({sample.strata.name}). Pass "
            "each large stratum's decisions to audit_predictions on their own."
        )
    labels = [label for target in sample.targets for label in target.labels or []]
    # A model knows whether -1 is one of its classes, and beside one other, it is the "no".
    doubtful = ["unknown", "pending", *(["-1"] if observed is None and len(labels) > 2 else [])]
    for label in labels:
        if key_of(label) in doubtful:
            note(
                f"In y, {label!r} was read as an outcome. If it means that there is none yet, "
                "replace it with a missing value.",
                InputWarning,
            )
    periods = None
    if given.periods is not None:
        periods = read_periods(read_aligned(given.periods, "periods", table).column(0))
    return Audited(sample, estimated, periods, terms, observed)
