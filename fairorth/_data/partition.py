"""Cross columns into labels, for groups, controls and periods alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import Levels, combine, display_order, read_levels
from fairorth._data.numbers import read_numbers, sniff
from fairorth._data.table import Table, read_aligned
from fairorth._data.target import MAX_CODES
from fairorth._stats.ranks import quantiles
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning, InputWarning

AUTO_BINS = 4
_ROUNDED_SUM = 0.02  # how far from 1 probabilities may add up once they are rounded
MAX_GROUPS = 1000
_MISSING = "(missing)"


def binned(numbers: np.ndarray, edges: list[float]) -> Levels:
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right"))
    texts = [f"{edge:.10g}" for edge in edges]
    inner = [f"[{low}, {high})" for low, high in pairwise(texts)]
    labels = [f"< {texts[0]}", *inner, f"≥ {texts[-1]}"]
    return Levels(codes, [str(code) for code in range(len(labels))], labels, [])


def choose_edges(
    columns: list[pd.Series],
    labels: list[Any],
    names: list[str],
    bins: Any,
    weights: np.ndarray | None,
) -> list[list[float] | None]:
    """Return each column's inner edges, or None if its values are groups as they are."""
    _refuse_probabilities(columns, labels)
    if isinstance(bins, Mapping):
        unknown = [label for label in bins if label not in labels]
        if unknown:
            raise ValueError(
                f"sensitive_bins names {listing(unknown)}, but the sensitive columns are "
                f"{listing(labels)}. Use those as keys."
            )
        wishes = [bins.get(label, "auto") for label in labels]
    elif bins is None or isinstance(bins, str) or len(columns) == 1:
        wishes = [bins] * len(columns)
    else:
        pairs = zip(columns, names, strict=True)
        wishes = [bins if _is_quantity(column, name) else None for column, name in pairs]
        if all(wish is None for wish in wishes):
            raise ValueError(
                f"sensitive_bins={bins!r} does not say which of {listing(labels)} to "
                "bin. Pass a dict from column to bins."
            )
    weights = np.ones(len(columns[0])) if weights is None else weights
    return [edges_of(*each, weights) for each in zip(columns, names, wishes, strict=True)]


def _refuse_probabilities(columns: list[pd.Series], labels: list[Any]) -> None:
    chances = {
        label: column.to_numpy(dtype=float, na_value=np.nan)
        for label, column in zip(labels, columns, strict=True)
        if column.dtype.kind == "f" and (column % 1).any()
    }
    if len(chances) < 2:
        return
    totals = pd.DataFrame(chances).dropna().sum(axis=1)
    if any(((totals / whole - 1).abs() < _ROUNDED_SUM).mean() > 0.95 for whole in (1, 100)):
        raise ValueError(
            f"The sensitive columns {listing(chances)} add up to a whole in each row, so they look "
            "like probabilities of groups. To fit or certify, pass one column of labels: the "
            "likeliest group does as well as the probabilities would. It can understate a gap, so "
            "check the result with an audit, passing these columns as group_probabilities=."
        )


def edges_of(column: pd.Series, name: str, bins: Any, weights: np.ndarray) -> list[float] | None:
    """Return one column's inner edges, or None if it is not binned."""
    automatic = isinstance(bins, str)
    if bins is None or (automatic and not _is_quantity(column, name)):
        return None
    if sniff(column, name) == "category" and not isinstance(column.dtype, pd.CategoricalDtype):
        raise ValueError(
            f"sensitive_bins={bins!r} needs numbers, but {name} holds labels such as "
            f'{column.dropna().iloc[0]!r}. Leave sensitive_bins="auto".'
        )
    if not automatic and not isinstance(bins, Integral):
        return [float(edge) for edge in bins]
    numbers = read_numbers(column, name)
    known = ~np.isnan(numbers)
    values = np.unique(numbers[known])
    if len(values) < 2:
        return None
    shares = np.linspace(0, 1, (AUTO_BINS if automatic else bins) + 1)[1:-1]
    edges = np.unique(quantiles(numbers[known], weights[known], shares).clip(values[1]))
    if automatic:
        chances = ""
        if values[0] >= 0 and values[-1] <= 1:
            chances = (
                " If they are probabilities of a group, pass its labels instead, or audit with "
                "group_probabilities=."
            )
        note(
            f"{name} has {len(values):,} distinct numbers and was cut into {len(edges) + 1} "
            f"groups at {listing((f'{edge:.6g}' for edge in edges), quote=False)}. Choose the bins "
            f"with sensitive_bins=, or set it to None if the numbers are group codes.{chances}",
            InputWarning,
        )
    return edges.tolist()


def _is_quantity(column: pd.Series, name: str) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = sniff(column, name)
    if kind == "date":
        raise ValueError(f"{name} holds dates. Convert them to ages or to group labels.")
    if kind != "number":
        return False
    values = np.unique(read_numbers(column, name))
    values = values[~np.isnan(values)]
    if (values % 1).any():
        return len(values) > 2 * AUTO_BINS
    counted_from_start = len(values) > 0 and values[0] in (0, 1)
    return len(values) > (MAX_CODES if counted_from_start else 3 * AUTO_BINS)


def spans(column: pd.Series, name: str, edges: list[float] | None) -> bool:
    """Tell whether a column holds numbers, and some on either side if there are `edges`."""
    if sniff(column.astype(object) if column.dtype == "category" else column, name) != "number":
        return False
    numbers = read_numbers(column, name)
    return edges is None or bool((numbers < edges[-1]).any() and (numbers >= edges[0]).any())


@dataclass(frozen=True)
class Attribute:
    """The sensitive columns as the user gave them."""

    columns: list[pd.Series]
    labels: list[Any]  # column labels, or positions
    names: list[str]  # for messages

    @classmethod
    def from_table(cls, table: Table, positions: list[int]) -> "Attribute":
        return cls(
            [table.column(position) for position in positions],
            [table.label(position) for position in positions],
            [table.describe(position) for position in positions],
        )

    @classmethod
    def from_argument(cls, sensitive_features: Any, table: Table) -> "Attribute":
        aligned = read_aligned(sensitive_features, "sensitive_features", table)
        return cls.from_table(aligned, list(range(aligned.n_columns)))

    def levels(self, edges: list[list[float] | None]) -> list[Levels]:
        """Read each column as labels, or as bins if it has `edges`."""
        return [
            read_levels(column, name) if cut is None else binned(read_numbers(column, name), cut)
            for column, name, cut in zip(self.columns, self.names, edges, strict=True)
        ]


@dataclass(frozen=True)
class Grouping:
    """How attribute values map to groups; with several columns, those are their intersections."""

    columns: list[Any]
    edges: list[list[float] | None]  # per column, the inner bin edges if it is binned
    keys: list[list[str]]  # per group, what identifies it in each column
    labels: list[Any]
    levels: list[dict[str, Any]]  # per column, the label of each key, in the order of their codes
    intersections: bool  # whether those are protected too, or only each column on its own

    @property
    def bins(self) -> dict[Any, list[float]]:
        """The inner edges of each binned column."""
        pairs = zip(self.columns, self.edges, strict=True)
        return {column: list(edges) for column, edges in pairs if edges}

    @property
    def protected(self) -> list[Any]:
        """The groups in the order for display; under `intersections=False`, each column's."""
        if self.intersections or len(self.columns) == 1:
            return _in_display_order(self.labels)
        columns = zip(self.columns, self.levels, strict=True)
        return [
            f"{c} = {v}" for c, levels in columns for v in _in_display_order([*levels.values()])
        ]

    @property
    def uncut(self) -> list[Any]:
        """The binned columns whose values all lie in one bin, and so are not protected."""
        filled = map(len, self.levels)
        return [c for c, n in zip(self.columns, filled, strict=True) if n == 1 and c in self.bins]

    def fits(self, attribute: Attribute) -> bool:
        """Tell whether an attribute is this one, rather than another that is being audited."""
        if len(attribute.columns) != len(self.columns):
            return False
        attribute = self.in_order(attribute)
        named = all(isinstance(label, str) for label in (*self.columns, *attribute.labels))
        if named and _without_prefixes(self.columns) != _without_prefixes(attribute.labels):
            return False
        parts = zip(attribute.columns, attribute.names, self.edges, self.levels, strict=True)
        for column, name, edges, keys in parts:
            if edges and not spans(column, name, None if named else edges):
                return False
            if not edges and set(keys).isdisjoint(read_levels(column, name).keys):
                return False
        return True

    def read(self, attribute: Attribute) -> "Groups":
        """Group other rows in the same way; groups not seen before are appended."""
        if len(attribute.columns) != len(self.columns):
            raise ValueError(
                f"sensitive_features has {len(attribute.columns)} columns, but fit saw "
                f"{len(self.columns)}: {listing(self.columns)}. Pass the same ones."
            )
        return _intersect(self.in_order(attribute), self)[0]

    def in_order(self, attribute: Attribute) -> Attribute:
        if set(attribute.labels) != set(self.columns):
            return attribute
        order = [attribute.labels.index(label) for label in self.columns]
        parts = (attribute.columns, attribute.labels, attribute.names)
        return Attribute(*([part[i] for i in order] for part in parts))


@dataclass(frozen=True)
class Factor:
    """One way to split the rows into groups that must be treated alike."""

    columns: list[Any]  # one sensitive column, or all of them for their intersections
    codes: np.ndarray  # -1 where the group is missing
    labels: list[Any]

    @property
    def name(self) -> Any:
        return self.columns[0] if len(self.columns) == 1 else " & ".join(map(str, self.columns))

    def only(self, kept: list[int]) -> "Factor":
        """Keep some groups, and number them from 0 in that order."""
        new_codes = np.full(len(self.labels) + 1, -1)
        new_codes[kept] = range(len(kept))
        return Factor(self.columns, new_codes[self.codes], [self.labels[code] for code in kept])


@dataclass(frozen=True)
class Groups:
    """The group of each row."""

    codes: np.ndarray  # -1 where the group is missing
    grouping: Grouping
    by_column: np.ndarray  # (rows, columns): the codes of each sensitive column on its own
    quantities: list[np.ndarray] = field(default_factory=list)  # the binned columns, unbinned

    @property
    def parts(self) -> list[Levels]:
        """Each sensitive column on its own."""
        pairs = zip(self.by_column.T, self.grouping.levels, strict=True)
        return [Levels(codes, [*levels], [*levels.values()], []) for codes, levels in pairs]

    @property
    def factors(self) -> list[Factor]:
        """What is protected: each of several columns, and last their intersections."""
        columns = self.grouping.columns
        whole = Factor(columns, self.codes, self.labels)
        if len(columns) == 1:
            return [whole]
        own = [Factor([c], p.codes, p.labels) for c, p in zip(columns, self.parts, strict=True)]
        return [*own, whole] if self.grouping.intersections else own

    def rows(self, which: slice | np.ndarray) -> "Groups":
        return Groups(self.codes[which], self.grouping, self.by_column[which])

    @property
    def labels(self) -> list[Any]:
        return self.grouping.labels

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.labels))

    def require_several(self) -> None:
        if self.grouping.uncut:
            column = self.grouping.uncut[0]
            raise ValueError(
                f"sensitive_bins cuts {column!r} at {self.grouping.bins[column]}, which leaves "
                "only one group of it. Give edges in the units that reach this step, with a dict "
                "from column to edges if there are several columns."
            )
        if all(len(np.unique(p.codes[p.codes >= 0])) < 2 for p in self.factors):
            present = list(compress(self.labels, self.counts))
            found = f"only one group, {present[0]!r}" if present else "only missing values"
            raise ValueError(
                f"The sensitive attribute has {found}. Pass rows from at least two groups."
            )

    def note_of_missing(self) -> None:
        missing = (self.by_column < 0).sum(axis=0)
        if not missing.any():
            return
        effect = ". They count for no group"
        if len(missing) > 1:
            by_column = zip(self.grouping.columns, missing, strict=True)
            counts = listing((f"{column!r} in {n:,}" for column, n in by_column if n), quote=False)
            effect = f": {counts}. They count only for the attributes that they have"
        note(
            f"The group is missing in {(self.codes < 0).sum():,} of {len(self.codes):,} rows"
            f"{effect}; fill in a label of their own to make them a group.",
            FairnessWarning,
        )


def _without_prefixes(names: list[str]) -> list[str]:
    return [name.split("__")[-1] for name in names]  # which a ColumnTransformer adds


def _in_display_order(labels: list[Any]) -> list[Any]:
    return [labels[code] for code in display_order(labels)]


def require_same_groups(named: Groups, passed: Groups) -> None:
    """Refuse an attribute that was given twice, unless both split the rows alike."""
    ours, theirs = (np.where(g.codes < 0, -1, pd.factorize(g.codes)[0]) for g in (named, passed))
    if not np.array_equal(ours, theirs):
        raise ValueError(
            f"sensitive_columns ({listing(named.grouping.columns)}) and sensitive_features give "
            "different groups. Pass only one of them, with every column to protect."
        )


def read_groups(
    attribute: Attribute,
    bins: Any = "auto",
    intersections: bool = True,
    weights: np.ndarray | None = None,
) -> Groups:
    """Find the groups in an attribute, binning the columns that are quantities."""
    edges = choose_edges(attribute.columns, attribute.labels, attribute.names, bins, weights)
    blank = Grouping(attribute.labels, edges, [], [], [{}] * len(edges), intersections)
    groups, parts = _intersect(attribute, blank)
    for name, levels in zip(attribute.names, parts, strict=True):
        levels.report_merges(name)
        doubtful = [label for label in levels.labels if str(label).casefold() in ("na", "none")]
        if doubtful:
            note(
                f"In {name}, {listing(doubtful)} was read as a group. If it means that the group "
                "is unknown, replace it with a missing value.",
                InputWarning,
            )
    return groups


def _intersect(attribute: Attribute, known: Grouping) -> tuple[Groups, list[Levels]]:
    """Return the groups, and each column as it was read."""
    parts = attribute.levels(known.edges)
    columns = zip(attribute.columns, attribute.names, known.edges, strict=True)
    quantities = [read_numbers(column, name) for column, name, edges in columns if edges]
    joint = combine([part.codes for part in parts], len(parts[0].codes))
    _, first_rows, counts = np.unique(joint, return_index=True, return_counts=True)
    code_of = {tuple(key): code for code, key in enumerate(known.keys)}
    labels = list(known.labels)
    recode = np.full(len(counts), -1)
    for combination in np.argsort(-counts, kind="stable"):
        row = first_rows[combination]
        if any(part.codes[row] < 0 for part in parts):
            continue
        key = tuple(part.keys[part.codes[row]] for part in parts)
        recode[combination] = code_of.setdefault(key, len(code_of))
        if len(code_of) > len(labels):
            names = [part.labels[part.codes[row]] for part in parts]
            labels.append(names[0] if len(names) == 1 else " & ".join(map(str, names)))
        if len(labels) > MAX_GROUPS and (known.intersections or len(parts) == 1):
            raise _too_many(attribute, len(counts))
    levels, by_column = zip(*map(_after, known.levels, parts), strict=True)
    n_levels = sum(map(len, levels))
    if n_levels > MAX_GROUPS:
        raise _too_many(attribute, n_levels)
    grouping = replace(known, keys=[list(key) for key in code_of], labels=labels, levels=[*levels])
    return Groups(recode[joint], grouping, np.column_stack(by_column), quantities), parts


def _too_many(attribute: Attribute, n_groups: int) -> ValueError:
    return ValueError(
        f"The sensitive attribute ({listing(attribute.names, quote=False)}) has about "
        f"{n_groups:,} groups, and the limit is {MAX_GROUPS:,}. Merge rare groups, bin a quantity "
        "with sensitive_bins=, or protect several columns with intersections=False."
    )


def _after(known: dict[str, Any], part: Levels) -> tuple[dict[str, Any], np.ndarray]:
    """Append a column's new labels to the known ones, and renumber its rows to match."""
    levels = dict(known)
    for code in np.flatnonzero(part.counts):
        levels.setdefault(part.keys[code], part.labels[code])
    code_of = {key: code for code, key in enumerate(levels)}
    return levels, np.array([*(code_of.get(key, -1) for key in part.keys), -1])[part.codes]


@dataclass(frozen=True)
class Controls:
    """How the values of the controls map to strata. A missing value is a value of its own."""

    columns: list[Any]
    edges: list[list[float] | None]  # per column, the inner bin edges if it is binned
    keys: list[list[str]]  # per stratum, what identifies it in each column
    labels: list[Any]

    @property
    def name(self) -> str:
        return " & ".join(c if isinstance(c, str) else f"control {c}" for c in self.columns)

    def read(self, values: Attribute) -> tuple["Controls", np.ndarray]:
        """Return the stratum of each row. Strata that were not seen before are appended."""
        parts = values.levels(self.edges)
        joint = combine([part.codes for part in parts], len(parts[0].codes))
        first_rows = np.unique(joint, return_index=True)[1]
        keys = [np.array([*p.keys, ""], dtype=object)[p.codes[first_rows]] for p in parts]
        names = [np.array([*p.labels, _MISSING], dtype=object)[p.codes[first_rows]] for p in parts]

        code_of = {tuple(key): code for code, key in enumerate(self.keys)}
        labels, codes = list(self.labels), []
        for key, label in zip(zip(*keys, strict=True), zip(*names, strict=True), strict=True):
            codes.append(code_of.setdefault(key, len(code_of)))
            if len(code_of) > len(labels):
                labels.append(label[0] if len(label) == 1 else " & ".join(map(str, label)))
        extended = replace(self, keys=[list(key) for key in code_of], labels=labels)
        return extended, np.array(codes, dtype=int)[joint]


def read_controls(
    values: Attribute, bins: Any = "auto", weights: np.ndarray | None = None
) -> tuple[Controls, np.ndarray]:
    """Find the strata, and each row's. A dict of `bins` may say how to cut a control."""
    wishes = bins if isinstance(bins, Mapping) else {}
    weights = np.ones(len(values.columns[0])) if weights is None else weights
    edges = []
    for column, label, name in zip(values.columns, values.labels, values.names, strict=True):
        wish = wishes.get(label, "auto")
        if isinstance(wish, str) and _holds_codes(column, name):
            wish = None
        edges.append(edges_of(column, name, wish, weights))
    return Controls(values.labels, edges, [], []).read(values)


def without_controls(bins: Any, controls: list[Any], sensitive: list[Any]) -> Any:
    """Return `sensitive_bins` without the entries that are meant for the `controls`."""
    if not isinstance(bins, Mapping):
        return bins
    return {key: cut for key, cut in bins.items() if key in sensitive or key not in controls}


def _holds_codes(column: pd.Series, name: str) -> bool:
    """Take whole numbers that repeat as they are: binning would mix requisitions or sites."""
    if sniff(column.astype(object), name) != "number":
        return True
    numbers = read_numbers(column.astype(object), name)
    numbers = numbers[~np.isnan(numbers)]
    return not (numbers % 1).any() and len(np.unique(numbers)) <= len(numbers) / 2
