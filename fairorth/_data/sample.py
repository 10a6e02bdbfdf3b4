"""Rows as the rest of the package sees them. Fits, chunks and measures all read into a `Sample`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable  # both public

from fairorth._data.features import Features
from fairorth._data.fingerprints import row_hashes
from fairorth._data.levels import combine
from fairorth._data.partition import Factor, Groups
from fairorth._data.persons import persons_of_copies, read_persons, read_weights, relative_weights
from fairorth._data.table import Table, read_aligned, read_table
from fairorth._data.target import Target, read_targets
from fairorth._stats.sizes import effective_size


class Given(NamedTuple):
    """Rows as the caller passed them."""

    X: Any
    y: Any = None
    sensitive_features: Any = None
    sample_weight: Any = None
    person_ids: Any = None

    @property
    def is_empty(self) -> bool:
        """Whether there are no rows, or none with any weight."""
        if getattr(self.X, "shape", ())[:1] == (0,):
            return True
        weighed = self.sample_weight is not None
        return (
            weighed and not read_weights(self.sample_weight, read_table(self.X), whole=False).any()
        )

    def without_weightless_rows(self, table: Table) -> "Given":
        """Leave out the rows of weight 0; `table` is X."""
        weights = read_weights(self.sample_weight, table)
        return self if weights.all() else self.take(np.flatnonzero(weights), table)

    def take(self, rows: np.ndarray, table: Table) -> "Given":
        """Return some rows, once all columns are known to pair up with X, which is `table`."""
        for argument, values in zip(self._fields[1:], self[1:], strict=True):
            if values is not None:
                read_aligned(values, argument, table)
        return Given(*(_take(values, rows) for values in self))


@dataclass(frozen=True)
class Sample:
    """A table with all that is known about its rows."""

    table: Table
    targets: list[Target]  # one for each column of y
    groups: Groups | None
    given_weights: np.ndarray | None = None
    person_hashes: np.ndarray | None = None
    encoded: Features | None = None  # None for rows that no reader of ours encodes
    controls: np.ndarray | None = None  # each row's stratum, if there are controls
    known_hashes: np.ndarray | None = None  # of rows whose features stayed on Dask's workers

    def __len__(self) -> int:
        return len(self.table)

    @property
    def features(self) -> Features:
        if self.encoded is None:
            raise ValueError("The estimator holds no fair transformer.")
        return self.encoded

    @property
    def target(self) -> Target:
        """The only target."""
        if not self.targets:
            raise ValueError("This call requires y to be passed, but the target y is None.")
        if len(self.targets) > 1:
            raise ValueError(f"y has {len(self.targets)} columns. Pass a single target column.")
        return self.targets[0]

    @cached_property
    def outcomes(self) -> list[np.ndarray]:
        """What is learned of each target: class codes, or the normal scores of a quantity."""
        return [target.outcomes(self.weights) for target in self.targets]

    @cached_property
    def classes(self) -> np.ndarray:
        """A code for each combination of classes."""
        return combine([target.values for target in self.targets if target.labels], len(self))

    @property
    def factors(self) -> list[Factor]:
        return self.groups.factors if self.groups else []

    @property
    def group_codes(self) -> np.ndarray:
        return np.full(len(self), -1) if self.groups is None else self.groups.codes

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.features) if self.known_hashes is None else self.known_hashes

    @cached_property
    def weights(self) -> np.ndarray:
        """Sampling weights, with a mean of 1."""
        given = self.given_weights
        return np.ones(len(self)) if given is None else relative_weights(given)

    @cached_property
    def persons(self) -> np.ndarray:
        """Number the independent draws: the persons that ids name, or else a row and its copies."""
        if self.person_hashes is not None:
            return pd.factorize(self.person_hashes)[0]
        if self.encoded is None:
            return np.arange(len(self))
        labels = [target.values for target in self.targets]
        return persons_of_copies(self.hashes, [*labels, self.group_codes])

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each person."""
        return np.unique(self.persons, return_index=True)[1]

    @cached_property
    def effective_size(self) -> float:
        return effective_size(self.weights, self.persons)

    @property
    def distinct_hashes(self) -> np.ndarray:
        """The hashes of the rows, without those that one person repeats."""
        if len(self.first_rows) == len(self):
            return self.hashes
        pairs = combine([self.persons, self.hashes], len(self))
        return self.hashes[np.unique(pairs, return_index=True)[1]]

    def representative_rows(self) -> np.ndarray:
        """Draw rows at even steps of weight, as many as the sample is worth; some may repeat."""
        order, n_rows = np.argsort(self.persons, kind="stable"), round(self.effective_size)
        steps = (np.arange(n_rows) + 0.5) * len(self) / n_rows
        return order[self.weights[order].cumsum().searchsorted(steps)]


def read_rows(given: Given) -> tuple[Table, Given]:
    """Read X, once the rows of weight 0 are left out."""
    table = read_table(given.X).indexed_like(given.y)
    kept = given.without_weightless_rows(table)
    return table if kept is given else read_table(kept.X).indexed_like(kept.y), kept


def read_sample(
    table: Table,
    given: Given,
    target_type: str | list[str],
    groups: Groups | None,
    *,
    person_hashes: np.ndarray | None = None,
) -> Sample:
    """Read what accompanies a table; `person_hashes` are those of a column that names persons."""
    targets = [] if given.y is None else read_targets(given.y, table, target_type)
    weights = None if given.sample_weight is None else read_weights(given.sample_weight, table)
    persons = read_persons(given.person_ids, table, person_hashes)
    return Sample(table, targets, groups, weights, persons)


def _take(values: Any, rows: np.ndarray) -> Any:
    if values is None:
        return None
    is_dict = isinstance(values, Mapping) and not sparse.issparse(values)
    values = pd.DataFrame(values) if is_dict else indexable(values)[0]
    return _safe_indexing(values, rows)
