"""Read the rows of an audit, and group them."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.estimated import EstimatedGroups, read_estimated_groups
from fairorth._audit.periods import read_periods, with_its_calendar
from fairorth._audit.terms import Terms
from fairorth._data.comparisons import GroupedRows, Strata, group_rows
from fairorth._data.levels import key_of, read_levels
from fairorth._data.numbers import parse_numbers, sniff
from fairorth._data.partition import Attribute, Factor, Groups, read_groups, without_controls
from fairorth._data.persons import read_weights
from fairorth._data.references import compared_factors
from fairorth._data.sample import Given, Sample, read_sample
from fairorth._data.table import Table, read_aligned, read_loosely
from fairorth._data.target import Target, read_targets
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning
from fairorth.metrics._observing import strata_of_controls

MAX_COUNTED = 20_000_000  # rows that `counts` may stand for; they take about 3 GB
_SHORT_TABLE = 100  # rows; a survey has more
_SINGLE_COLUMNS = ("y_pred", "baseline", "periods", "counts")
_NOT_TOGETHER = [
    ("counts", "X", "Probes need a row for each person. Leave out X."),
    ("counts", "person_ids", "A counted row stands for that many persons. Leave out person_ids."),
    ("group_probabilities", "X", "Probes need true groups. Audit X on the labelled rows."),
]


@dataclass(frozen=True)
class Audited:
    """All that is known about the rows, but for the decisions."""

    factors: list[Factor]  # each known attribute, then their intersections if those are wanted
    estimated: EstimatedGroups | None
    intersections: bool
    weights: np.ndarray
    persons: np.ndarray
    has_outcome: np.ndarray
    target: Target | None  # of the rows that have an outcome
    periods: Strata | None
    controls: Strata | None
    bin_edges: dict[Any, list[float]]

    @cached_property
    def everyone(self) -> GroupedRows:
        """All rows as one group."""
        return self._grouped([Factor(["everyone"], np.zeros_like(self.persons), [None])])[0]

    @cached_property
    def known(self) -> list[GroupedRows]:
        return self._grouped(self.factors)

    def breakdowns(self, selected: np.ndarray, periods: Strata | None = None) -> list[GroupedRows]:
        """Return the rows by each attribute, then by their intersections.

        Estimated groups come first. Who belongs to them is judged in the light of who is
        `selected`, and if `periods` are given, of the rates in each.
        """
        if self.estimated is None:
            return self.known
        shares = self.estimated.shares(selected, self.weights, periods)
        found = [self.estimated.grouped(self.everyone, *shares, crossed=False)]
        alone = [groups for groups in self.known if len(groups.factor.columns) == 1]
        if not (self.known and self.intersections):
            return [*found, *alone]
        return [*found, *alone, self.estimated.grouped(self.known[-1], *shares, crossed=True)]

    def _grouped(self, factors: list[Factor]) -> list[GroupedRows]:
        controls = self.controls.of_row if self.controls else None
        everyone = Strata.everyone(len(self.weights))
        return group_rows(factors, everyone, self.weights, self.persons, controls)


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


def read_columns(table: Table, arguments: dict[str, Any]) -> dict[str, Table]:
    """Pair up the arguments that are given. Drop rows of weight 0, and repeat counted ones."""
    columns: dict[str, Table] = {}
    for name, values in arguments.items():
        if values is None:
            continue
        found = read_aligned(
            with_its_calendar(values) if name == "periods" else values, name, table
        )
        for earlier in columns.values():  # any two indexes can show that one was shuffled
            read_aligned(found, name, earlier)
        if name in _SINGLE_COLUMNS and found.n_columns != 1:
            example = ", such as predict_proba(X)[:, 1]" if name in ("y_pred", "baseline") else ""
            raise ValueError(
                f"{name} has {found.n_columns} columns. Pass one value per row{example}."
            )
        columns[name] = found
    for first, second, advice in _NOT_TOGETHER:
        if first in columns and second in columns:
            raise ValueError(f"{first}= cannot be combined with {second}=. {advice}")
    repeats = 1 * (read_weights(columns.get("sample_weight"), table) > 0)
    if "counts" in columns:
        repeats = _read_counts(columns.pop("counts").column(0), repeats)
    elif "y_pred" in columns and "sample_weight" in columns and _look_like_counts(columns):
        note(
            "sample_weight looks like the counts of a table, but as weights its "
            f"{len(table):,} rows are taken for {len(table):,} persons. If each row stands for "
            "that many people, pass counts= instead.",
            InputWarning,
        )
    if (repeats == 1).all():
        return columns
    rows = np.arange(len(table)).repeat(repeats)
    return {name: values.rows(rows) for name, values in columns.items()}


def _read_counts(column: pd.Series, is_kept: np.ndarray) -> np.ndarray:
    counts = parse_numbers(column, "counts")
    wrong = ~np.isfinite(counts) | (counts < 0) | (counts != counts.round())
    if wrong.any():
        raise ValueError(
            f"counts holds {counts[wrong][0]:g} at position {wrong.argmax()}. Pass whole numbers "
            "from 0 up; weights that are no counts go to sample_weight=."
        )
    if not 0 < counts @ is_kept <= MAX_COUNTED:
        raise ValueError(
            f"counts add up to {counts @ is_kept:,.0f}, and must give from 1 to {MAX_COUNTED:,} "
            "rows. Dividing large counts by a common factor keeps the rates, and widens the ranges."
        )
    return counts.astype(int) * is_kept


def _look_like_counts(columns: dict[str, Table]) -> bool:
    """A table of counts has whole weights, and few rows or no two alike, though decisions recur."""
    decisions = columns["y_pred"]
    weights = read_weights(columns["sample_weight"], decisions)
    are_distinct = decisions.column(0).nunique() > len(weights) / 2
    if (weights % 1).any() or weights.mean() < 2 or are_distinct:
        return False
    if len(weights) <= _SHORT_TABLE and weights.min() < weights.max():
        return True
    others = [table for name, table in columns.items() if name not in ("sample_weight", "X")]
    cells = [table.column(at).to_numpy() for table in others for at in range(table.n_columns)]
    return not pd.DataFrame(dict(enumerate(cells))).duplicated().any()


def has_outcome(y: Table) -> np.ndarray:
    """Mark the rows whose y is not missing. Several targets are left for the model to judge."""
    if y.n_columns > 1:
        return np.ones(len(y), dtype=bool)
    column = y.column(0)
    if sniff(column, "y") == "number":
        known = ~np.isnan(parse_numbers(column, "y"))
    else:
        levels = read_levels(column, "y")
        known = levels.codes >= 0
        awaited = [label for label in levels.labels if key_of(label) in ("unknown", "pending")]
        if awaited:
            note(
                f"In y, {listing(awaited)} was read as an outcome. If it means that there is none "
                "yet, replace it with a missing value.",
                InputWarning,
            )
    if not known.any():
        raise ValueError("y is missing in every row. Leave it out; selection rates do not need it.")
    return known


def read_audited(columns: dict[str, Table], terms: Terms) -> Audited:
    """Read the rows that come without a model."""
    table, controls = columns["y_pred"], None
    given = Given(None, None, None, columns.get("sample_weight"), columns.get("person_ids"))
    sample = read_sample(table, given, "auto", None)
    if "control_features" in columns:
        values = Attribute.from_argument(columns["control_features"], table)
        controls = strata_of_controls(values, terms.sensitive_bins, sample.weights, None)
    return audited_rows(columns, sample, controls, "auto", terms)


def audited_rows(
    columns: dict[str, Table],
    sample: Sample,
    controls: Strata | None,
    target_type: str | None,
    terms: Terms,
) -> Audited:
    """Complete a `sample`, which may lack its groups. A `target_type` of None leaves y unread."""
    estimated, groups, factors = None, sample.groups, []
    attributes = columns.get("sensitive_features")
    if "group_probabilities" in columns:
        if controls:
            raise ValueError(
                f"group_probabilities= cannot be combined with controls ({controls.variable}). "
                "Pass each large stratum's decisions to audit_predictions on their own."
            )
        estimated, attribute = read_estimated_groups(columns["group_probabilities"], attributes)
        groups = _read_groups(attribute, columns, sample.weights, terms) if attribute else None
    elif groups is None:
        if attributes is None:
            raise TypeError("Pass the groups as sensitive_features=, or as group_probabilities=.")
        attribute = Attribute.from_argument(attributes, attributes)
        groups = _read_groups(attribute, columns, sample.weights, terms)
    if groups is not None:
        wishes = {"reference_group": terms.named_reference, "group_names": terms.group_names}
        factors = compared_factors(groups, intersections=terms.intersections, **wishes)
    elif terms.group_names:
        raise ValueError("Estimated groups take no group_names=. Rename their columns instead.")
    known, target = np.zeros(len(sample), dtype=bool), None
    if "y" in columns and target_type is not None:
        known = has_outcome(columns["y"])
        y = columns["y"].rows(np.flatnonzero(known))
        target = Sample(y, read_targets(y, y, target_type), None).target
    periods = read_periods(columns["periods"].column(0)) if "periods" in columns else None
    edges = groups.grouping.bins if groups else {}
    whose = terms.intersections, sample.weights, sample.persons
    return Audited(factors, estimated, *whose, known, target, periods, controls, edges)


def _read_groups(
    attribute: Attribute, columns: dict[str, Table], weights: np.ndarray, terms: Terms
) -> Groups:
    bins = terms.sensitive_bins
    if "control_features" in columns:
        controls = columns["control_features"]
        names = [controls.label(position) for position in range(controls.n_columns)]
        bins = without_controls(bins, names, attribute.labels)
    groups = read_groups(attribute, bins, terms.intersections, weights)
    groups.require_several()
    groups.note_of_missing()
    return groups
