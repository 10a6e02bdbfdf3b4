"""Decide from the rows of a fit, or from a stream's first chunk, how all rows are read."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from fairorth._input.arrays import ArrayEncoding, fit_array_encoding
from fairorth._input.controls import read_controls, without_controls
from fairorth._input.encoding import TableEncoding, fit_encoding
from fairorth._input.features import Features
from fairorth._input.groups import Attribute, Groups, read_groups, require_same_groups
from fairorth._input.persons import hash_ids
from fairorth._input.proxies import warn_of_proxies
from fairorth._input.reader import Reader
from fairorth._input.sample import Given, Sample, read_rows, read_sample
from fairorth._input.survey import declared_categorical
from fairorth._input.table import Table
from fairorth._input.target import target_names
from fairorth._input.weights import read_weights
from fairorth._messages import listing, warn
from fairorth._settings import Settings
from fairorth.exceptions import FairnessWarning


def fit_reader(given: Given, settings: Settings, *, whole: bool = True) -> tuple[Reader, Sample]:
    """Read all the rows of a fit, or, unless `whole`, a first chunk that need not vary."""
    table, given = read_rows(given)
    sensitive = _find(table, settings.sensitive_columns, "sensitive_columns", "sensitive_features")
    persons = sorted(_find(table, settings.person_column, "person_column", "person_ids"))
    controlled = _find(table, settings.control_columns, "control_columns", "control_features")
    roles = {
        "sensitive_columns": sensitive,
        "person_column": persons,
        "control_columns": controlled,
    }
    for first, second in combinations(roles, 2):
        if both := [table.label(at) for at in roles[first] if at in roles[second]]:
            raise ValueError(f"{listing(both)} is in {first} and {second}. Choose one.")
    declared = declared_categorical(table, settings.categorical_features)
    groups = _read_groups(table, sensitive, controlled, given, settings)
    hashes = hash_ids(table, persons) if persons else None
    sample = read_sample(table, given, settings.target_type, groups, person_hashes=hashes)
    controls = None
    if controlled:
        values = Attribute.from_table(table, controlled)
        controls, strata = read_controls(values, settings.sensitive_bins, sample.weights)
        sample = replace(sample, controls=strata)
    if whole:
        for target in sample.targets:
            target.require_variation()
        if hashes is not None or given.person_ids is not None:
            _require_persons(sample)
    if whole and groups:
        groups.require_several()
        groups.warn_of_missing()

    for_module = settings.encoder is not None
    encoding: TableEncoding | ArrayEncoding
    if for_module or table.row_shape:
        encoding = fit_array_encoding(table, sensitive, persons, groups, for_module=for_module)
    else:
        encoding = fit_encoding(
            table,
            sensitive=sensitive,
            persons=persons,
            declared=declared,
            groups=groups,
            outcomes=sample.outcomes,
            rows=sample.representative_rows(),
        )
    if encoding.width == 0 and not whole:
        raise ValueError(
            f"No column varies in the first chunk, of {len(table):,} row(s), which decides how all "
            "columns are read. Begin with a larger chunk; later ones may have any size."
        )
    if encoding.width == 0:
        found = (f"{label!r} ({how})" for label, how in encoding.layout.to_dict().items())
        raise ValueError(
            f"X has {table.n_columns} feature(s) but none to learn from: "
            f"{listing(found, quote=False)}. Add columns that vary, besides the attribute."
        )
    features = Features(encoding, table, np.arange(table.n_columns)).cached()
    grouping = groups.grouping if groups else None
    classes = [target.labels for target in sample.targets]
    sample = sample.with_features(features)
    warn_of_proxies(sample)
    fixed = settings.fixed_in_a_stream() | {"y": target_names(given.y, table)}
    return Reader(encoding, sensitive, grouping, classes, fixed, controlled, controls), sample


def _require_persons(sample: Sample) -> None:
    if len(sample.first_rows) < 2:
        raise ValueError("All rows belong to one person. Check person_column or person_ids.")


def _find(table: Table, columns: Any, parameter: str, argument: str) -> list[int]:
    positions = [] if columns is None else table.find(columns, parameter)
    if table.row_shape and positions:
        raise ValueError(
            f"{parameter} cannot name a column of images (X has rows of shape "
            f"{table.row_shape}). Pass the values to fit as {argument}=."
        )
    return positions


def _read_groups(
    table: Table, positions: list[int], controlled: list[int], given: Given, settings: Settings
) -> Groups | None:
    attributes = [Attribute.from_table(table, positions)] if positions else []
    if given.sensitive_features is not None:
        attributes.append(Attribute.from_argument(given.sensitive_features, table))
    if not attributes:
        warn(
            "No sensitive attribute was given, so the output is NOT fair. Keep the attribute as a "
            'column of X, and name it in the constructor: sensitive_columns="sex". That also '
            "serves searches and scorers. Or pass fit(X, y, sensitive_features=s), which in a "
            "pipeline or a search needs sklearn.set_config(enable_metadata_routing=True).",
            FairnessWarning,
        )
        return None
    weights = read_weights(given.sample_weight, table)
    controls = [table.label(position) for position in controlled]
    bins = without_controls(settings.sensitive_bins, controls, attributes[0].labels)
    groups, *others = (
        read_groups(attribute, bins, settings.intersections, weights) for attribute in attributes
    )
    if others:
        require_same_groups(groups, others[0])
    return groups
