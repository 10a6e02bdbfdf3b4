"""Read some rows as an estimator meets them. Every measure starts from `observe`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from fairorth._data.comparisons import GroupedRows, group_rows, note_of_revealing_controls, stratify
from fairorth._data.features import Features
from fairorth._data.partition import Factor, Groups, Partition
from fairorth._data.persons import read_persons, read_weights
from fairorth._data.sample import Given, Sample, read_rows, read_sample
from fairorth._data.table import Columns, Table, read_aligned, read_loosely, read_table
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
        return pd.concat(self.attribution.attribute.values, axis=1)

    @property
    def constraint(self) -> str:
        return self.model.provenance.constraint if self.model else "demographic_parity"

    def strata(self, constraint: str | None = None, pos_label: Any = None) -> Factor:
        """Return the classes within which a constraint, by default the fitted one, compares."""
        constraint = constraint or self.constraint
        if pos_label is None and self.model:
            pos_label = self.model.provenance.pos_label
        needs_y = self.sample.targets and constraint != "demographic_parity"
        target = self.sample.target if needs_y else None
        return stratify(constraint, len(self.sample), target, pos_label)

    def grouped(self, constraint: str | None = None, pos_label: Any = None) -> list[GroupedRows]:
        """Return the rows of each factor within each of those classes, pooling the controls."""
        return group_rows(self.sample, self.strata(constraint, pos_label))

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
class Sighting:
    """What was found of some rows, before anything is derived that needs all the others too."""

    given: Given
    table: Table
    attribute: Found
    controls: Columns | None
    stratification: Partition | None  # how fit cut those, if they are the transformer's own
    features: Features | None
    person_hashes: np.ndarray | None
    row_hashes: np.ndarray | None = None  # given if `features` holds only some of the rows


def observe(
    estimator: Any,
    given: Given,
    *,
    sensitive_bins: Any = "auto",
    intersections: bool | None = None,
    gaps: bool = False,
) -> Observations:
    """Read the rows. The attribute, persons, controls and intersections default to the fitted."""
    located, found = find_columns(estimator, given)
    return observe_columns(estimator, located, found, sensitive_bins, intersections, gaps)


def find_columns(
    estimator: Any, given: Given, sources: list[int | None] | None = None
) -> tuple[Located | None, Sighting]:
    """Find the transformer and the columns. `sources` spare tracing the attribute again."""
    table, given = read_rows(given, read_table if holds(estimator) else read_loosely)
    if isinstance(given.X, Table):  # it keeps the name that messages give it
        given = given._replace(X=table.data)
    located = locate(estimator, given.X)
    attribute = find_attribute(table, located, given.sensitive_features, sources)
    controls = fitted = features = named_persons = None
    if given.control_features is not None:
        controls = Columns.passed(given.control_features, "control_features", table)
    if located:
        reader = located.model.reader
        features, own = reader.features(located.X), reader.stratification
        if controls is None:
            controls, fitted = reader.named_controls(features.table), own
        elif own and controls.labels == own.columns:
            fitted = None if located.earlier else own  # a step may change their units
        named_persons = reader.person_hashes(features.table)
    persons = read_persons(given.person_ids, table, named_persons)
    return located, Sighting(given, table, attribute, controls, fitted, features, persons)


def observe_columns(
    estimator: Any,
    located: Located | None,
    found: Sighting,
    bins: Any = "auto",
    intersections: bool | None = None,
    gaps: bool = False,
) -> Observations:
    """Cut the columns into groups and strata, and name what could mislead any measure of them."""
    given, table = found.given, found.table
    weights = read_weights(given.sample_weight, table)
    controls = found.controls.labels if found.controls else []
    attribution = cut_into_groups(found.attribute, located, bins, intersections, weights, controls)
    sample = read_sample(
        table,
        given._replace(
            sensitive_features=attribution.attribute,
            control_features=found.controls,
            person_ids=None,
        ),
        target_type=target_type_of(estimator, located, given.y, table),
        gaps=gaps,
        bins=bins,
        grouping=attribution.groups.partition,
        stratification=found.stratification if isinstance(bins, str) else None,
        person_hashes=found.person_hashes,
    )
    if found.features is not None:
        sample = sample.with_features(found.features, found.row_hashes)
    attribution.groups.require_several()
    if located:
        _note_of_samplers(located)
    note_of_revealing_controls(sample)
    return Observations(estimator, located, given, sample, attribution)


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
