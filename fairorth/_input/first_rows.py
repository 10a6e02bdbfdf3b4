"""Decide from the rows of a fit, or from a stream's first chunk, how all rows are read."""

from typing import Any

import numpy as np

from fairorth._input.arrays import ArrayEncoding, fit_array_encoding
from fairorth._input.encoding import TableEncoding, fit_encoding
from fairorth._input.features import Features
from fairorth._input.groups import Attribute, Groups, read_groups, require_same_groups
from fairorth._input.reader import Reader
from fairorth._input.sample import Given, Sample, read_sample
from fairorth._input.survey import declared_categorical
from fairorth._input.table import Table, read_table
from fairorth._messages import listing, warn
from fairorth._settings import Settings
from fairorth.exceptions import FairnessWarning


def fit_reader(given: Given, settings: Settings, *, whole: bool = True) -> tuple[Reader, Sample]:
    """Read all the rows of a fit, or, unless `whole`, a first chunk that need not vary."""
    table, named = read_table(given.X).indexed_like(given.y), settings.sensitive_columns
    sensitive = [] if named is None else table.find(named, "sensitive_columns")
    if table.row_shape and sensitive:
        raise ValueError(
            f"sensitive_columns cannot name a column of images (X has rows of shape "
            f"{table.row_shape}). Pass the attribute to fit as sensitive_features=."
        )
    declared = declared_categorical(table, settings.categorical_features)
    groups = _read_groups(table, sensitive, given.sensitive_features, settings)
    sample = read_sample(table, given, settings.target_type, groups)
    target = sample.target
    if whole:
        target.require_variation()
    if whole and groups:
        groups.require_several()
        groups.warn_of_missing()
    for_module = settings.encoder is not None
    encoding: TableEncoding | ArrayEncoding
    if for_module or table.row_shape:
        encoding = fit_array_encoding(table, sensitive, groups, for_module=for_module)
    else:
        encoding = fit_encoding(
            table, sensitive=sensitive, declared=declared, groups=groups, target=target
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
    reader = Reader(encoding, sensitive, grouping, target.labels, settings.fixed_in_a_stream())
    return reader, sample.with_features(features)


def _read_groups(
    table: Table, positions: list[int], sensitive_features: Any, settings: Settings
) -> Groups | None:
    attributes = [Attribute.from_table(table, positions)] if positions else []
    if sensitive_features is not None:
        attributes.append(Attribute.from_argument(sensitive_features, table))
    if not attributes:
        warn(
            "No sensitive attribute was given, so the output is NOT fair. Give it in one of three "
            'ways: sensitive_columns="sex" in the constructor; pipeline.fit(X, y, '
            "fair__sensitive_features=s), where 'fair' is the step's name; or fit(X, y, "
            "sensitive_features=s), which in a pipeline needs "
            "sklearn.set_config(enable_metadata_routing=True).",
            FairnessWarning,
        )
        return None
    groups, *others = (
        read_groups(attribute, settings.sensitive_bins, settings.intersections)
        for attribute in attributes
    )
    if others:
        require_same_groups(groups, others[0])
    return groups
