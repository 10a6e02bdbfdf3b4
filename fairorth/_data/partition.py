"""Cross columns into labels: the groups of an attribute, the strata of controls, or periods."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from fairorth._data.bins import Edges, binned, refuse_far_values, spans
from fairorth._data.dummies import families, flags, name_of, read_dummies, unprefixed
from fairorth._data.levels import (
    Levels,
    combine,
    display_order,
    note_doubtful_labels,
    read_levels,
    renamed,
    without_unknown,
)
from fairorth._data.numbers import read_numbers
from fairorth._data.table import Columns
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning

MAX_GROUPS = 1000


@dataclass(frozen=True)
class Factor:
    """One way to split the rows: into groups, into strata or into periods."""

    columns: list[Any]  # what it is made from; several columns are crossed
    codes: np.ndarray  # -1 for a row that belongs nowhere
    labels: list[Any]

    @classmethod
    def everyone(cls, n_rows: int) -> Self:
        return cls(["everyone"], np.zeros(n_rows, dtype=int), [None])

    @property
    def name(self) -> Any:
        return self.columns[0] if len(self.columns) == 1 else " & ".join(map(str, self.columns))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    def counts_within(self, strata: "Factor") -> np.ndarray:
        """Count the rows of each label, in a row for each stratum."""
        shape = len(strata.labels), len(self.labels)
        cells = (strata.codes * shape[1] + self.codes)[(strata.codes >= 0) & (self.codes >= 0)]
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def only(self, kept: list[int]) -> Self:
        """Keep some labels, and number them from 0 in that order."""
        new_codes = np.full(len(self.labels) + 1, -1)
        new_codes[kept] = range(len(kept))
        return replace(self, codes=new_codes[self.codes], labels=[self.labels[c] for c in kept])

    def for_display(self) -> Self:
        """Keep the labels that have rows, in sorted order."""
        counts = self.counts
        return self.only([code for code in display_order(self.labels) if counts[code]])


@dataclass(frozen=True)
class Partition:
    """How the values of some columns map to labels. Several columns are crossed.

    A new one learns its columns and labels from the rows that it reads.
    """

    sources: list[Any]  # the columns as they are given
    edges: list[Edges]  # of each of those
    # The columns as they are crossed, and their sources: dummies that exclude each other make one.
    columns: list[Any] = field(default_factory=list)
    members: list[list[int]] = field(default_factory=list)
    keys: list[list[str]] = field(default_factory=list)  # what identifies each label in each column
    labels: list[Any] = field(default_factory=list)
    # Per column, the label of each key, in the order of their codes.
    levels: list[dict[str, Any]] = field(default_factory=list)
    intersections: bool = True  # whether the crossed groups are protected, or only each column's
    of_strata: bool = False  # strata may be many, and a missing value is one of them

    @property
    def bins(self) -> dict[Any, list[float]]:
        """The inner edges of each binned column."""
        pairs = zip(self.sources, self.edges, strict=True)
        return {column: list(edges) for column, edges in pairs if edges}

    def guessed_bins(self, wish: Any) -> dict[Any, list[float]]:
        """Return the `bins` that were cut although `sensitive_bins`, the `wish`, left them open."""
        if isinstance(wish, Mapping):
            return {c: e for c, e in self.bins.items() if isinstance(wish.get(c, "auto"), str)}
        return self.bins if self.of_strata or isinstance(wish, str) else {}

    @property
    def protected(self) -> list[Any]:
        """The groups in the order for display; under `intersections=False`, each column's."""
        if self.intersections or len(self.columns) == 1:
            return _sorted(self.labels)
        columns = zip(self.columns, self.levels, strict=True)
        return [f"{c} = {v}" for c, levels in columns for v in _sorted([*levels.values()])]

    @property
    def uncut(self) -> list[Any]:
        """The binned columns whose values all lie in one bin, and so are not protected."""
        filled = map(len, self.levels)
        return [c for c, n in zip(self.columns, filled, strict=True) if n == 1 and c in self.bins]

    def fits(self, columns: Columns) -> bool:
        """Tell whether some columns are these, rather than others that are being audited."""
        if len(columns.labels) != len(self.sources):
            return False
        columns = columns.ordered_like(self.sources)
        named = all(isinstance(label, str) for label in (*self.sources, *columns.labels))
        if named and [*map(unprefixed, self.sources)] != [*map(unprefixed, columns.labels)]:
            return False
        for (at, *others), keys in zip(self.members, self.levels, strict=True):
            column, name, edges = columns.values[at], columns.names[at], self.edges[at]
            if edges:
                is_alike = spans(column, name, None if named else edges)
            elif others:
                is_alike = flags(column, name) is not None
            else:
                is_alike = not set(keys).isdisjoint(read_levels(column, name).keys)
            if not is_alike:
                return False
        return True

    def read(self, columns: Columns, group_names: Mapping[Any, Any] | None = None) -> "Groups":
        """Label some rows. Labels that were not seen before are appended, the commonest first."""
        if len(columns.labels) != len(self.sources):
            argument = "control_features" if self.of_strata else "sensitive_features"
            raise ValueError(
                f"{argument} has {len(columns.labels)} columns, but fit saw "
                f"{len(self.sources)}: {listing(self.sources)}. Pass the same ones."
            )
        columns = columns.ordered_like(self.sources)
        if not self.members:
            return self._with_members(columns).read(columns, group_names)
        new_names = _names_by_column(group_names or {}, self.columns)
        levels, by_column, blanks, quantities = [], [], [], {}
        for own, known, renaming in zip(self.members, self.levels, new_names, strict=True):
            column, name, edges = columns.values[own[0]], columns.names[own[0]], self.edges[own[0]]
            if edges:
                quantities[own[0]] = read_numbers(column, name)
                part = binned(quantities[own[0]], edges)
            elif len(own) > 1:
                name = listing(columns.take(own).names, quote=False)
                part = read_dummies(columns.take(own), [self.sources[at] for at in own])
            else:
                part = read_levels(column, name)
            part = renamed(part, renaming, name)
            known, codes = self._after(known, part, name)
            levels.append(known)
            by_column.append(codes)
            blanks.append(part.codes < 0)
        partition, codes = replace(self, levels=levels)._crossed(by_column)
        partition._require_few(columns)
        return Groups(partition, codes, np.column_stack(by_column), np.array(blanks), quantities)

    def _with_members(self, columns: Columns) -> Self:
        members = [[at] for at in range(len(self.sources))]
        if len(members) > 1 and not self.of_strata:
            members = families(columns, [not edges for edges in self.edges])
        names = [name_of([self.sources[at] for at in own], self.sources) for own in members]
        return replace(self, columns=names, members=members, levels=[{}] * len(members))

    def _after(
        self, known: dict[str, Any], part: Levels, name: str
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Append a column's new labels to the known ones, and renumber its rows to match."""
        levels = dict(known)
        for code in np.flatnonzero(part.counts):
            levels.setdefault(part.keys[code], part.labels[code])
        if self.of_strata:
            levels |= {"": "(missing)"} if (part.codes < 0).any() else {}
        else:
            levels = without_unknown(levels, known, name)
            if not known:
                part.report_merges(name)
                note_doubtful_labels([*levels.values()], name)
        code_of = {key: code for code, key in enumerate(levels)}
        return levels, np.array([code_of.get(key, -1) for key in [*part.keys, ""]])[part.codes]

    def _crossed(self, by_column: list[np.ndarray]) -> tuple[Self, np.ndarray]:
        joint = combine(by_column, len(by_column[0]))
        _, first_rows, counts = np.unique(joint, return_index=True, return_counts=True)
        combinations = np.column_stack(by_column)[first_rows].tolist()
        entries = [list(levels.items()) for levels in self.levels]
        code_of = {tuple(key): code for code, key in enumerate(self.keys)}
        labels, recode = list(self.labels), np.full(len(counts), -1)
        for at in np.argsort(-counts, kind="stable").tolist():
            if min(combinations[at]) < 0:
                continue
            parts = [own[code] for own, code in zip(entries, combinations[at], strict=True)]
            key, names = zip(*parts, strict=True)
            recode[at] = code_of.setdefault(key, len(code_of))
            if len(code_of) > len(labels):
                labels.append(names[0] if len(names) == 1 else " & ".join(map(str, names)))
        return replace(self, keys=[list(key) for key in code_of], labels=labels), recode[joint]

    def _require_few(self, columns: Columns) -> None:
        n_groups = max(sum(map(len, self.levels)), len(self.labels) if self.intersections else 0)
        if n_groups > MAX_GROUPS and not self.of_strata:
            raise ValueError(
                f"The sensitive attribute ({listing(columns.names, quote=False)}) has about "
                f"{n_groups:,} groups, and the limit is {MAX_GROUPS:,}. Merge rare groups, bin a "
                "quantity with sensitive_bins=, or protect several columns with "
                "intersections=False."
            )


@dataclass(frozen=True)
class Groups:
    """Rows as a partition labels them."""

    partition: Partition
    codes: np.ndarray  # -1 where the group is missing or unknown
    by_column: np.ndarray  # (rows, columns): the codes of each column on its own
    blanks: np.ndarray | None = None  # (columns, rows): marks the cells that held nothing at all
    quantities: dict[int, np.ndarray] = field(default_factory=dict)  # the binned sources, unbinned

    @property
    def labels(self) -> list[Any]:
        return self.partition.labels

    @property
    def crossed(self) -> Factor:
        columns = self.partition.columns
        if self.partition.of_strata:
            columns = [c if isinstance(c, str) else f"control {c}" for c in columns]
        return Factor(columns, self.codes, self.labels)

    @property
    def factors(self) -> list[Factor]:
        """What is protected: each of several columns, and last their intersections."""
        parts = zip(self.partition.columns, self.by_column.T, self.partition.levels, strict=True)
        own = [Factor([column], codes, [*levels.values()]) for column, codes, levels in parts]
        if len(own) == 1:
            return [self.crossed]
        return [*own, self.crossed] if self.partition.intersections else own

    def take(self, rows: np.ndarray) -> "Groups":
        return Groups(self.partition, self.codes[rows], self.by_column[rows])

    def require_several(self) -> None:
        if self.partition.uncut:
            column = self.partition.uncut[0]
            raise ValueError(
                f"sensitive_bins cuts {column!r} at {self.partition.bins[column]}, which leaves "
                "only one group of it. Give edges in the units that reach this step, with a dict "
                "from column to edges if there are several columns."
            )
        if all(np.count_nonzero(factor.counts) < 2 for factor in self.factors):
            present = list(compress(self.labels, self.crossed.counts))
            found = f"only one group, {present[0]!r}" if present else "only missing values"
            raise ValueError(
                f"The sensitive attribute has {found}. Pass rows from at least two groups."
            )

    def refuse_far_values(self, counts: np.ndarray) -> None:
        for at, numbers in self.quantities.items():
            name = f"The column {self.partition.sources[at]!r}"
            refuse_far_values(numbers, self.partition.edges[at] or [], name, counts)

    def note_missing(self, counts: np.ndarray) -> None:
        """Count the rows without a group; each stands for as many as `counts` says."""
        if self.blanks is None or not self.blanks.any():
            return
        effect = ". They count for no group"
        if len(self.blanks) > 1:
            by_column = zip(self.partition.columns, self.blanks @ counts, strict=True)
            texts = listing((f"{column!r} in {n:,}" for column, n in by_column if n), quote=False)
            effect = f": {texts}. They count only for the attributes that they have"
        note(
            f"The group is missing in {self.blanks.any(axis=0) @ counts:,} of {counts.sum():,} "
            f"rows{effect}; fill in a label of their own to make them a group.",
            FairnessWarning,
        )


def _names_by_column(group_names: Mapping[Any, Any], columns: list[Any]) -> list[Mapping[Any, Any]]:
    is_nested = all(isinstance(names, Mapping) for names in group_names.values())
    nested = group_names if is_nested else {columns[0]: group_names}
    if not set(nested) <= set(columns) or (not is_nested and len(columns) > 1):
        raise ValueError(
            f"group_names has the keys {listing(group_names)}, but the attributes are "
            f"{listing(columns)}. Pass a dict from attribute to a dict from label to name."
        )
    return [nested.get(column, {}) for column in columns]


def _sorted(labels: list[Any]) -> list[Any]:
    return [labels[code] for code in display_order(labels)]
