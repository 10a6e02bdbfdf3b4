"""Rows as the rest of the package sees them. Every entry point reads them into a `Sample`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable  # both public

from fairorth._data.bins import edges_of_controls, edges_of_groups
from fairorth._data.features import Features
from fairorth._data.fingerprints import persons_of_copies, read_persons, row_hashes
from fairorth._data.levels import combine
from fairorth._data.numbers import read_numbers
from fairorth._data.partition import Factor, Groups, Partition
from fairorth._data.table import Columns, Table, read_aligned, read_table
from fairorth._data.target import Target, read_targets
from fairorth._stats.sizes import effective_size

_ONE_COLUMN = ("y_pred", "baseline", "periods", "counts")


class Given(NamedTuple):
    """Rows as the caller passed them. Only an audit has the last five."""

    X: Any
    y: Any = None
    sensitive_features: Any = None
    sample_weight: Any = None
    person_ids: Any = None
    control_features: Any = None
    y_pred: Any = None
    baseline: Any = None
    periods: Any = None
    counts: Any = None
    group_probabilities: Any = None

    @property
    def companions(self) -> dict[str, Any]:
        """What was passed besides X, by the name of its argument."""
        return {name: v for name, v in self._asdict().items() if v is not None and name != "X"}

    @property
    def is_empty(self) -> bool:
        """Whether there are no rows, or none with any weight."""
        if getattr(self.X, "shape", ())[:1] == (0,):
            return True
        if self.sample_weight is None:
            return False
        return not read_weights(self.sample_weight, read_table(self.X), whole=False).any()

    def take(self, rows: np.ndarray) -> "Given":
        return Given(*(_take(values, rows) for values in self))


@dataclass(frozen=True)
class Sample:
    """A table with all that is known about its rows."""

    table: Table
    targets: list[Target]  # one for each column of y
    groups: Groups | None
    controls: Groups | None
    counts: np.ndarray  # how many persons each row stands for; 1, but in a table of counts
    weights: np.ndarray  # of all those together, with a mean of 1 per person when they are read
    persons: np.ndarray  # numbers the independent draws from 0
    given_weights: np.ndarray | None = None
    person_hashes: np.ndarray | None = None
    encoded: Features | None = None  # None for rows that no reader of ours encodes
    row_hashes: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        targets: list[Target],
        groups: Groups | None,
        controls: Groups | None = None,
        *,
        counts: np.ndarray | None = None,
        given_weights: np.ndarray | None = None,
        person_hashes: np.ndarray | None = None,
    ) -> Self:
        weights = np.ones(len(table)) if given_weights is None else relative_weights(given_weights)
        if counts is None:
            counts = np.ones(len(table), dtype=int)
        else:
            weights = counts * weights / np.average(weights, weights=counts)
        persons = np.arange(len(table)) if person_hashes is None else pd.factorize(person_hashes)[0]
        return cls(
            table, targets, groups, controls, counts, weights, persons, given_weights, person_hashes
        )

    def with_features(self, features: Features, hashes: np.ndarray | None = None) -> Self:
        """Add the encoded rows. Unless ids name the persons, copies of a row are then one person.

        `hashes` are given for rows whose features stayed on Dask's workers.
        """
        hashes, persons = row_hashes(features) if hashes is None else hashes, self.persons
        if self.person_hashes is None:
            labels = [*(target.values for target in self.targets), self.group_codes]
            persons = persons_of_copies(hashes, labels)
        return replace(self, encoded=features, row_hashes=hashes, persons=persons)

    def take(self, rows: np.ndarray) -> Self:
        """Return some rows, with the weights, groups and persons that they have here."""
        encoded = None if self.encoded is None else self.encoded.subset(rows)
        is_shared = self.encoded is not None and self.encoded.table is self.table
        return replace(
            self,
            table=encoded.table if encoded and is_shared else self.table.rows(rows),
            targets=[target.take(rows) for target in self.targets],
            groups=self.groups and self.groups.take(rows),
            controls=self.controls and self.controls.take(rows),
            counts=self.counts[rows],
            weights=self.weights[rows],
            persons=pd.factorize(self.persons[rows])[0],
            given_weights=_take(self.given_weights, rows),
            person_hashes=_take(self.person_hashes, rows),
            encoded=encoded,
            row_hashes=_take(self.row_hashes, rows),
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def features(self) -> Features:
        if self.encoded is None:
            raise ValueError("The estimator holds no fair transformer.")
        return self.encoded

    @cached_property
    def labelled(self) -> np.ndarray:
        """Mark the rows with some known outcome; without a target, all were learned from."""
        known = [target.known for target in self.targets]
        return np.any(known, axis=0) if known else np.ones(len(self), dtype=bool)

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

    @property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.features) if self.row_hashes is None else self.row_hashes

    @property
    def strata(self) -> Factor | None:
        """The strata of the controls."""
        return self.controls.crossed if self.controls else None

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each person."""
        return np.unique(self.persons, return_index=True)[1]

    @cached_property
    def effective_size(self) -> float:
        return effective_size(self.weights, self.persons, self.counts)

    @property
    def distinct_hashes(self) -> np.ndarray:
        """The hashes of the rows, without those that one person repeats."""
        pairs = combine([self.persons, self.hashes], len(self))
        return self.hashes[np.unique(pairs, return_index=True)[1]]

    def representative_rows(self) -> np.ndarray:
        """Draw rows at even steps of weight, as many as the sample is worth; some may repeat."""
        order, n_rows = np.argsort(self.persons, kind="stable"), round(self.effective_size)
        steps = (np.arange(n_rows) + 0.5) * len(self) / n_rows
        return order[self.weights[order].cumsum().searchsorted(steps)]


def read_rows(given: Given, read: Callable[[Any, str], Table] = read_table) -> tuple[Table, Given]:
    """Check that all arguments pair up, leave out the rows that stand for nobody, and wrap X."""
    table = read(given.X, "X")
    columns: list[Table] = []
    for name, values in given.companions.items():
        found = read_aligned(values, name, table)
        for earlier in columns:  # any two indexes can show that one was shuffled
            read_aligned(found, name, earlier)
        if name in _ONE_COLUMN and found.n_columns != 1:
            example = ", such as predict_proba(X)[:, 1]" if name in ("y_pred", "baseline") else ""
            raise ValueError(
                f"{name} has {found.n_columns} columns. Pass one value per row{example}."
            )
        columns.append(found)
    is_kept = read_weights(given.sample_weight, table) > 0
    if given.counts is not None:
        is_kept &= read_counts(given.counts, table) > 0
    if not is_kept.any():
        raise ValueError("counts is 0 in every row that has a weight. Pass rows that count.")
    if is_kept.all():
        return table, given
    given = given.take(np.flatnonzero(is_kept))
    return read(given.X, "X"), given


def read_sample(
    table: Table,
    given: Given,
    *,
    target_type: str | list[str] = "auto",
    bins: Any = "auto",
    intersections: bool = True,
    group_names: Mapping[Any, Any] | None = None,
    grouping: Partition | None = None,
    stratification: Partition | None = None,
    person_hashes: np.ndarray | None = None,
) -> Sample:
    """Read all that accompanies a table, after `read_rows`.

    The attribute and the controls may come as `Columns` that were found in X, and the persons as
    `person_hashes`. They are cut by `bins`, unless a fit has left its `grouping` of the attribute
    or its `stratification` of the controls.
    """
    weights = read_weights(given.sample_weight, table)
    counts = None if given.counts is None else read_counts(given.counts, table)
    totals = weights if counts is None else weights * counts
    groups = controls = None
    if given.control_features is not None:
        columns = Columns.passed(given.control_features, "control_features", table)
        if stratification is None:
            edges = edges_of_controls(columns, bins, totals)
            stratification = Partition(columns.labels, edges, of_strata=True)
        controls = stratification.read(columns)
    if given.sensitive_features is not None:
        columns = Columns.passed(given.sensitive_features, "sensitive_features", table)
        if grouping is None:
            control_labels = controls.partition.columns if controls else []
            edges = edges_of_groups(columns, bins, totals, control_labels)
            grouping = Partition(columns.labels, edges, intersections=intersections)
        groups = grouping.read(columns, group_names)
    sample = Sample.of(
        table,
        [] if given.y is None else read_targets(given.y, table, target_type),
        groups,
        controls,
        counts=counts,
        given_weights=None if given.sample_weight is None else weights,
        person_hashes=read_persons(given.person_ids, table, person_hashes),
    )
    for read in filter(None, (groups, controls)):
        read.refuse_far_values(sample.counts)
    if groups:
        groups.note_missing(sample.counts)
    return sample


def read_weights(sample_weight: Any, table: Table, *, whole: bool = True) -> np.ndarray:
    """Return the weight of each row of `table` as given, or ones for None.

    Unless the rows are the `whole` of the data, their weights may all be zero.
    """
    if sample_weight is None:
        return np.ones(len(table))
    aligned = read_aligned(sample_weight, "sample_weight", table)
    if aligned.n_columns != 1:
        raise ValueError(f"sample_weight has {aligned.n_columns} columns. Pass one weight per row.")
    weights = read_numbers(aligned.column(0), "sample_weight")
    invalid = np.isnan(weights) | (weights < 0)
    if invalid.any():
        first = weights[invalid][0]
        fault = "missing" if np.isnan(first) else "negative"
        raise ValueError(
            f"sample_weight is {fault} ({first:g}) at position {invalid.argmax()}, and unusable in "
            f"{invalid.sum():,} row(s) in all. Give every row a finite weight of at least 0; a "
            "weight of 0 leaves the row out."
        )
    if whole and not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights.copy()


def relative_weights(weights: np.ndarray) -> np.ndarray:
    """Scale weights to a mean of 1. Equal weights become exactly 1."""
    # Rounding to single precision removes the last bits, in which a common factor shows.
    fractions, exponents = np.frexp(weights / weights.max())
    rounded = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return rounded / rounded.mean()


def read_counts(counts: Any, table: Table) -> np.ndarray:
    """Return how many persons each row of a table of counts stands for."""
    numbers = read_numbers(read_aligned(counts, "counts", table).column(0), "counts")
    wrong = np.isnan(numbers) | (numbers < 0) | (numbers != numbers.round())
    if wrong.any():
        raise ValueError(
            f"counts holds {numbers[wrong][0]:g} at position {wrong.argmax()}. Pass whole numbers "
            "from 0 up; weights that are no counts go to sample_weight=."
        )
    return numbers.astype(np.int64)


def _take(values: Any, rows: np.ndarray) -> Any:
    if values is None:
        return None
    if isinstance(values, Table):
        return values.rows(rows)
    if type(values).__module__ == "pyarrow.lib":  # which scikit-learn 1.6 cannot index
        return values.take(rows)
    if isinstance(values, Mapping) and not sparse.issparse(values):
        table = read_table(values).rows(rows)
        return table.arrays or table.data
    return _safe_indexing(indexable(values)[0], rows)
