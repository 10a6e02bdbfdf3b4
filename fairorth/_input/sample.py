"""Rows as the rest of the package sees them. Fits, chunks and measures all read into a `Sample`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.groups import Groups
from fairorth._input.persons import read_persons
from fairorth._input.scaling import standardise
from fairorth._input.table import Table
from fairorth._input.target import Target, read_target
from fairorth._input.weights import read_weights, relative_weights


class Given(NamedTuple):
    """Rows as the caller passed them."""

    X: Any
    y: Any = None
    sensitive_features: Any = None
    sample_weight: Any = None
    person_ids: Any = None


@dataclass(frozen=True)
class Sample:
    """A table with all that is known about its rows."""

    table: Table
    targets: list[Target]  # none, if there is no y
    groups: Groups | None
    weights: np.ndarray  # sampling weights, with a mean of 1
    persons: np.ndarray  # a code per row; rows of different persons are independent
    encoded: Features | None = None  # None for rows that no reader of ours encodes

    def __len__(self) -> int:
        return len(self.table)

    def with_features(self, features: Features) -> "Sample":
        return replace(self, encoded=features)

    @property
    def features(self) -> Features:
        if self.encoded is None:
            raise ValueError("The estimator holds no fair transformer.")
        return self.encoded

    @property
    def target(self) -> Target:
        if not self.targets:
            raise ValueError("This call requires y to be passed, but the target y is None.")
        return self.targets[0]

    @property
    def outcomes(self) -> np.ndarray:
        """Class codes, or standardised values."""
        values = self.target.values
        return standardise(values) if self.target.labels is None else values

    @property
    def group_codes(self) -> np.ndarray:
        return np.full(len(self), -1) if self.groups is None else self.groups.codes

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.features)

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row with the same features."""
        _, first, pattern = np.unique(self.hashes, return_index=True, return_inverse=True)
        return first[pattern]

    @cached_property
    def has_copies(self) -> bool:
        """Whether repeats are copies, as after oversampling: they never differ in y or group."""
        originals, targets, groups = self.originals, self.outcomes, self.group_codes
        repeats = originals != np.arange(len(self))
        same = (targets == targets[originals]) & (groups == groups[originals])
        return bool(repeats.any() and (~repeats).sum() >= 100 and same[repeats].mean() > 0.9)

    @property
    def independent_rows(self) -> np.ndarray:
        """All rows, or only the originals if the table was oversampled."""
        rows = np.arange(len(self))
        distinct = rows[self.originals == rows]
        return distinct if len(distinct) < 0.8 * len(self) and self.has_copies else rows


def read_sample(table: Table, given: Given, target_type: str, groups: Groups | None) -> Sample:
    """Read what accompanies a table."""
    targets = [] if given.y is None else [read_target(given.y, table, target_type)]
    weights = relative_weights(read_weights(given.sample_weight, table))
    return Sample(table, targets, groups, weights, read_persons(given.person_ids, table))
