"""Read some rows as an estimator meets them. Every measure starts from `observe`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from fairorth._data.comparisons import (
    GroupedRows,
    Strata,
    group_rows,
    note_of_revealing_controls,
    stratify,
)
from fairorth._data.features import Features
from fairorth._data.partition import Attribute, Controls, Groups, read_controls, without_controls
from fairorth._data.persons import read_persons, read_weights
from fairorth._data.sample import Given, Sample, read_sample
from fairorth._data.table import Table, read_aligned, read_loosely, read_table
from fairorth._model.model import Model
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._attribution import Attribution, Found, cut_into_groups, find_attribute
from fairorth.metrics._locate import Located, holds, locate


@dataclass(frozen=True)
class Observations:
    """An estimator, and some rows with all that is known about them."""

    estimator: Any  # None if there are only the rows
    located: Located | None  # its fair transformer, if it holds one
    given: Given  # without the rows of weight 0
    sample: Sample
    attribution: Attribution
    controls: Strata | None  # the strata of `sample.controls`, with their labels

    @property
    def model(self) -> Model | None:
        return self.located.model if self.located else None

    @property
    def groups(self) -> Groups:
        return self.attribution.groups

    @property
    def attribute_argument(self) -> Any:
        """The attribute as `sensitive_features=` takes it, wherever it came from."""
        if self.given.sensitive_features is not None:
            return self.given.sensitive_features
        return pd.concat(self.attribution.attribute.columns, axis=1)

    @property
    def constraint(self) -> str:
        return self.model.provenance.constraint if self.model else "demographic_parity"

    def strata(self, constraint: str | None = None, pos_label: Any = None) -> Strata:
        """Return the classes within which a constraint, by default the fitted one, compares."""
        constraint = constraint or self.constraint
        if pos_label is None and self.model:
            pos_label = self.model.provenance.pos_label
        needs_y = self.sample.targets and constraint != "demographic_parity"
        target = self.sample.target if needs_y else None
        return stratify(constraint, len(self.sample), target, pos_label)

    def grouped(self, constraint: str | None = None, pos_label: Any = None) -> list[GroupedRows]:
        """Return the rows of each factor within each of those classes, pooling the controls."""
        sample, strata = self.sample, self.strata(constraint, pos_label)
        return group_rows(sample.factors, strata, sample.weights, sample.persons, sample.controls)

    @property
    def has_training_rows(self) -> bool:
        """Whether `fit` saw some of these rows, or other rows of the same people."""
        if self.model is None:
            return False
        fitted, sample = self.model.provenance, self.sample
        return fitted.saw_persons(sample.person_hashes) or fitted.sketch.recognises(
            sample.distinct_hashes
        )

    def require_varied_targets(self) -> None:
        for target in self.sample.targets:
            target.require_variation()


@dataclass(frozen=True)
class Columns:
    """What was found of some rows, before anything is derived that needs all the others too."""

    given: Given
    table: Table
    attribute: Found
    controls: Attribute | None
    fitted_controls: Controls | None  # how fit cut them, if they are the transformer's own
    features: Features | None
    person_hashes: np.ndarray | None
    row_hashes: np.ndarray | None = None  # given if `features` holds only some of the rows


def observe(
    estimator: Any,
    given: Given,
    *,
    control_features: Any = None,
    sensitive_bins: Any = "auto",
    intersections: bool | None = None,
) -> Observations:
    """Read the rows. The attribute, persons, controls and intersections default to the fitted."""
    located, columns = find_columns(estimator, given, control_features)
    return observe_columns(estimator, located, columns, sensitive_bins, intersections)


def find_columns(
    estimator: Any, given: Given, control_features: Any, sources: list[int | None] | None = None
) -> tuple[Located | None, Columns]:
    """Find the transformer and the columns. `sources` spare tracing the attribute again."""
    read = read_table if holds(estimator) else read_loosely
    table = read(given.X, "X").indexed_like(given.y)
    if isinstance(given.X, Table):  # it keeps the name that messages give it
        given = given._replace(X=table.data)
    passed = None
    if control_features is not None:
        passed = read_aligned(control_features, "control_features", table)
    weighty = given.without_weightless_rows(table)
    if weighty is not given:
        if passed is not None:
            passed = passed.rows(np.flatnonzero(read_weights(given.sample_weight, table)))
        given, table = weighty, read(weighty.X, table.argument).indexed_like(weighty.y)

    located = locate(estimator, given.X)
    attribute = find_attribute(table, located, given.sensitive_features, sources)
    controls = fitted = features = named_persons = None
    if passed is not None:
        controls = Attribute.from_argument(passed, passed)
    if located:
        reader = located.model.reader
        features = reader.features(located.X)
        if controls is None:
            controls, fitted = reader.named_controls(features.table), reader.controls
        elif reader.controls and controls.labels == reader.controls.columns:
            fitted = None if located.earlier else reader.controls  # a step may change their units
        named_persons = reader.person_hashes(features.table)
    persons = read_persons(given.person_ids, table, named_persons)
    return located, Columns(given, table, attribute, controls, fitted, features, persons)


def observe_columns(
    estimator: Any,
    located: Located | None,
    columns: Columns,
    bins: Any = "auto",
    intersections: bool | None = None,
) -> Observations:
    """Cut the columns into groups and strata, and name what could mislead any measure of them."""
    given, table, controls = columns.given, columns.table, columns.controls
    weights = read_weights(given.sample_weight, table)
    own_bins = bins
    if controls:  # a dict may also say how to cut a control
        own_bins = without_controls(bins, controls.labels, columns.attribute.reached.labels)
        own_bins = "auto" if isinstance(own_bins, dict) and not own_bins else own_bins
    attribution = cut_into_groups(columns.attribute, located, own_bins, intersections, weights)
    strata = None
    if controls:
        strata = strata_of_controls(controls, bins, weights, columns.fitted_controls)

    kinds = target_type_of(estimator, located, given.y, table)
    rest = given._replace(person_ids=None)
    sample = read_sample(
        table, rest, kinds, attribution.groups, person_hashes=columns.person_hashes
    )
    of_row = strata.of_row if strata else None
    sample = replace(
        sample, encoded=columns.features, controls=of_row, known_hashes=columns.row_hashes
    )
    attribution.groups.require_several()
    attribution.groups.note_of_missing()
    if located:
        _note_of_samplers(located)
    observed = Observations(estimator, located, given, sample, attribution, strata)
    if strata:
        note_of_revealing_controls(observed.grouped("demographic_parity"), strata.variable)
    return observed


def strata_of_controls(
    values: Attribute, bins: Any, weights: np.ndarray | None, fitted: Controls | None = None
) -> Strata:
    """Cut the controls as `fitted`, unless `bins` say how. Keep the strata that have rows."""
    if fitted and isinstance(bins, str):
        controls, codes = fitted.read(values)
    else:
        controls, codes = read_controls(values, bins, weights)
    present, codes = np.unique(codes, return_inverse=True)
    return Strata(codes, [controls.labels[code] for code in present], controls.name)


def target_type_of(estimator: Any, located: Located | None, y: Any, table: Table) -> Any:
    if hasattr(estimator, "predict") and hasattr(estimator, "__sklearn_tags__"):
        if is_regressor(estimator):
            return "continuous"
        if is_classifier(estimator):
            return "multiclass"
    if located is None or y is None:
        return "auto"
    fitted = np.atleast_1d(located.model.reader.target_type or []).tolist()
    if len(fitted) != read_aligned(y, "y", table).n_columns:
        return "auto"  # a code serves other targets too
    return ["multiclass" if kind == "binary" else kind for kind in fitted]


def _note_of_samplers(located: Located) -> None:
    samplers = [type(step).__name__ for step in located.earlier if hasattr(step, "fit_resample")]
    if samplers:
        note(
            f"{listing(samplers)} resamples the rows before the transformer, which therefore "
            "balanced the groups of another population than the real one. Resample after the "
            "transformer, or give the classifier class_weight= instead.",
            FairnessWarning,
        )
