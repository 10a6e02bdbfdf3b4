"""Read the rows of an audit, and group them."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairorth._audit.estimated import EstimatedGroups, read_estimated_groups
from fairorth._audit.periods import read_periods, with_its_calendar
from fairorth._audit.terms import Terms
from fairorth._data.comparisons import GroupedRows, everyone, group_rows
from fairorth._data.levels import combine, key_of
from fairorth._data.partition import Factor
from fairorth._data.sample import Given, Sample, read_sample
from fairorth._data.standard import compared_factors
from fairorth._data.table import Columns, Table, read_aligned, read_loosely
from fairorth._data.target import Target
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning
from fairorth.metrics._observing import Observations

_SHORT_TABLE = 100  # rows; a survey has more


@dataclass(frozen=True)
class Audited:
    """All that is known about the rows, but for the decisions."""

    sample: Sample  # its groups are those of the known attributes, and its y may have gaps
    estimated: EstimatedGroups | None
    periods: Factor | None
    intersections: bool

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
        """Return the rows by each attribute, then by their intersections.

        Estimated groups come first. Who belongs to them is judged in the light of who is
        `selected`, and if `periods` are given, of the rates in each.
        """
        if self.estimated is None:
            return self.known
        shares = self.estimated.shares(selected, self.sample.weights, periods)
        found = [self.estimated.grouped(self.everyone, *shares, crossed=False)]
        alone = [groups for groups in self.known if len(groups.factor.columns) == 1]
        if not (self.known and self.intersections):
            return [*found, *alone]
        return [*found, *alone, self.estimated.grouped(self.known[-1], *shares, crossed=True)]


def finest(breakdowns: list[GroupedRows]) -> list[GroupedRows]:
    """Return the intersections, or where there are none, every attribute."""
    return breakdowns[-1:] if len(breakdowns[-1].factor.columns) > 1 else breakdowns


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
            gaps=True,
            bins=terms.sensitive_bins,
            intersections=terms.intersections,
            group_names=terms.group_names,
        )
        sample = sample if observed is None else replace(observed.sample, groups=sample.groups)
    else:
        partition = replace(observed.groups.partition, intersections=terms.intersections)
        groups = partition.read(observed.attribution.attribute, terms.group_names)
        sample = replace(observed.sample, groups=groups)
    if sample.groups:
        sample.groups.require_several()
    if estimated and sample.strata:
        raise ValueError(
            f"group_probabilities= cannot be combined with controls ({sample.strata.name}). Pass "
            "each large stratum's decisions to audit_predictions on their own."
        )
    _note_doubtful_readings(sample, given)
    periods = None
    if given.periods is not None:
        periods = read_periods(
            read_aligned(with_its_calendar(given.periods), "periods", table).column(0)
        )
    return Audited(sample, estimated, periods, terms.intersections)


def _note_doubtful_readings(sample: Sample, given: Given) -> None:
    labels = sample.targets[0].labels if sample.targets else None
    awaited = [label for label in labels or [] if key_of(label) in ("unknown", "pending")]
    if awaited:
        note(
            f"In y, {listing(awaited)} was read as an outcome. If it means that there is none yet, "
            "replace it with a missing value.",
            InputWarning,
        )
    if given.y_pred is not None and given.counts is None and _look_like_counts(sample, given):
        note(
            "sample_weight looks like the counts of a table, but as weights its "
            f"{len(sample):,} rows are taken for {len(sample):,} persons. If each row stands for "
            "that many people, pass counts= instead.",
            InputWarning,
        )


def _look_like_counts(sample: Sample, given: Given) -> bool:
    """A table of counts has whole weights, and few rows or no two alike, though decisions recur."""
    weights = sample.given_weights
    if weights is None or (weights % 1).any() or weights.mean() < 2:
        return False
    others = {name: v for name, v in given.companions.items() if name != "sample_weight"}
    cells = {name: Columns.passed(v, name, sample.table).values for name, v in others.items()}
    if cells["y_pred"][0].nunique() > len(weights) / 2:
        return False
    kinds = combine([c.to_numpy() for columns in cells.values() for c in columns], len(weights))
    return (len(weights) <= _SHORT_TABLE and np.ptp(weights) > 0) or kinds[-1] == len(weights) - 1
