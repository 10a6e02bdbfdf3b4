"""Read everything that `fit` is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.arrays import ArrayEncoder, fit_array_encoder
from fairorth._input.encoder import TableEncoder, fit_encoder
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.groups import Attribute, Groups, read_groups
from fairorth._input.scaling import standardise
from fairorth._input.survey import declared_categorical
from fairorth._input.table import Table, read_table
from fairorth._input.target import Target, read_target
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class TrainingData:
    """Encoded rows with their targets and, if there is an attribute, their groups."""

    features: Features
    target: Target
    groups: Groups | None
    hashes: np.ndarray
    sensitive_positions: list[int]
    settings: dict[str, str]  # the parameters under which the rows were read

    def __len__(self) -> int:
        return len(self.features)

    @property
    def targets(self) -> np.ndarray:
        """Class codes, or standardised values."""
        values = self.target.values
        return standardise(values) if self.target.labels is None else values

    @property
    def group_codes(self) -> np.ndarray:
        return np.full(len(self), -1) if self.groups is None else self.groups.codes

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row with the same features."""
        _, first, pattern = np.unique(self.hashes, return_index=True, return_inverse=True)
        return first[pattern]

    @cached_property
    def has_copies(self) -> bool:
        """Whether repeats are copies, as after oversampling: they never differ in y or group."""
        originals, targets, groups = self.originals, self.targets, self.group_codes
        repeats = originals != np.arange(len(self))
        same = (targets == targets[originals]) & (groups == groups[originals])
        return bool(repeats.any() and (~repeats).sum() >= 100 and same[repeats].mean() > 0.9)

    @property
    def independent_rows(self) -> np.ndarray:
        """All rows, or only the originals if the table was oversampled."""
        rows = np.arange(len(self))
        distinct = rows[self.originals == rows]
        return distinct if len(distinct) < 0.8 * len(self) and self.has_copies else rows


def read_training_data(
    X: Any, y: Any, sensitive_features: Any, params: dict[str, Any], *, whole: bool = True
) -> TrainingData:
    """Read all the rows of a fit, or, unless `whole`, a first chunk that need not vary."""
    table, named = read_table(X).indexed_like(y), params["sensitive_columns"]
    sensitive = [] if named is None else table.find(named, "sensitive_columns")
    if table.row_shape and sensitive:
        raise ValueError(
            f"sensitive_columns cannot name a column of images (X has rows of shape "
            f"{table.row_shape}). Pass the attribute to fit as sensitive_features=."
        )
    declared = declared_categorical(table, params["categorical_features"])
    target = read_target(y, table, params["target_type"])
    if whole:
        target.require_variation()
    groups = _read_groups(table, sensitive, sensitive_features, params["sensitive_bins"])
    if whole and groups:
        groups.require_several()
        groups.warn_of_missing()
    for_module = params.get("encoder") is not None
    encoder: TableEncoder | ArrayEncoder
    if for_module or table.row_shape:
        encoder = fit_array_encoder(table, sensitive, groups, for_module=for_module)
    else:
        encoder = fit_encoder(
            table, sensitive=sensitive, declared=declared, groups=groups, target=target
        )
    if encoder.width == 0 and not whole:
        raise ValueError(
            f"No column varies in the first chunk, of {len(table):,} row(s), which decides how all "
            "columns are read. Begin with a larger chunk; later ones may have any size."
        )
    if encoder.width == 0:
        found = (f"{label!r} ({how})" for label, how in encoder.layout.to_dict().items())
        raise ValueError(
            f"X has {table.n_columns} feature(s) but none to learn from: "
            f"{listing(found, quote=False)}. Add columns that vary, besides the attribute."
        )
    features = Features(encoder, table, np.arange(table.n_columns)).cached()
    return TrainingData(
        features, target, groups, row_hashes(features), sensitive, settings_of(params)
    )


def settings_of(params: dict[str, Any]) -> dict[str, str]:
    """Describe the parameters that cannot change in the course of a stream."""
    names = ("sensitive_columns", "sensitive_bins", "target_type", "categorical_features", "output")
    settings = {name: repr(np.asarray(params.get(name), dtype=object).tolist()) for name in names}
    return settings | {"encoder": type(params.get("encoder")).__name__}


def _read_groups(table: Table, positions: list[int], sensitive_features: Any, bins: Any) -> Any:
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
    groups, *others = (read_groups(attribute, bins) for attribute in attributes)
    if others:
        require_same_groups(groups, others[0])
    return groups


def require_same_groups(named: Groups, passed: Groups) -> None:
    """Refuse an attribute that was given twice, unless both split the rows alike."""
    ours, theirs = (np.where(g.codes < 0, -1, pd.factorize(g.codes)[0]) for g in (named, passed))
    if not np.array_equal(ours, theirs):
        raise ValueError(
            f"sensitive_columns ({listing(named.grouping.columns)}) and sensitive_features give "
            "different groups. Pass only one of them, with every column to protect."
        )
