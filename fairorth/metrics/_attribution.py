"""Find the sensitive attribute of some rows, and cut it into the groups to judge.

A step before the transformer may have changed the attribute: an imputer fills it, an encoder
recodes it, a function merges its groups. It is then traced back to X, so that the measures judge
the groups as the caller gave them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from fairorth._data.bins import edges_of_groups
from fairorth._data.levels import combine, read_levels
from fairorth._data.numbers import MAX_CODES, read_numbers, sniff
from fairorth._data.partition import MAX_GROUPS, Groups, Partition
from fairorth._data.table import Columns, Table, read_table
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._locate import Located

_ROWS_PER_VALUE = 10  # a column whose values repeat less determines anything
_MAX_CELLS = 20_000_000  # of X, to search through


@dataclass(frozen=True)
class Found:
    """The attribute's columns, before they are cut into groups."""

    reached: Columns  # as they were passed, or else as they reach the transformer
    was_passed: bool
    sources: list[int | None]  # for each, the position in X from which an earlier step made it
    originals: list[pd.Series | None]  # those columns of X


@dataclass(frozen=True)
class Attribution:
    """The groups to judge, and how they relate to those that the transformer was fitted on."""

    attribute: Columns  # as the caller gave it
    groups: Groups
    reached_groups: Groups  # the same object, unless an earlier step changed the attribute
    is_fitted: bool  # whether those are cut as in fit


def find_attribute(
    table: Table,
    located: Located | None,
    sensitive_features: Any,
    sources: list[int | None] | None = None,
) -> Found:
    """Take the attribute that was passed, or else the transformer's `sensitive_columns`."""
    if sensitive_features is not None:
        passed = Columns.passed(sensitive_features, "sensitive_features", table)
        return Found(passed, True, [None] * len(passed.labels), [None] * len(passed.labels))
    reached = located.model.reader.named_attribute(read_table(located.X)) if located else None
    if located is None or reached is None:
        raise ValueError(
            'Set sensitive_columns="sex" on the transformer, or pass sensitive_features= (in a '
            "search, with sklearn.set_config(enable_metadata_routing=True)). The attribute did "
            "not reach this measure; a fit parameter such as fair__sensitive_features never does."
        )
    if sources is None:
        sources = _find_sources(table, located, reached)
    originals = [None if at is None else table.column(at).rename(table.label(at)) for at in sources]
    return Found(reached, False, sources, originals)


def cut_into_groups(
    found: Found,
    located: Located | None,
    bins: Any = "auto",
    intersections: bool | None = None,
    weights: np.ndarray | None = None,
    controls: Sequence[Any] = (),
) -> Attribution:
    """Cut the attribute as in fit, if it is the same one and `bins` do not say otherwise."""
    fitted, reached = located.model.reader.grouping if located else None, found.reached
    if intersections is None:
        intersections = fitted.intersections if fitted else True
    is_left_open = isinstance(bins, str) or (
        isinstance(bins, Mapping) and set(bins) <= set(controls) - set(reached.labels)
    )
    if fitted and is_left_open and _is_cut_like(fitted, found):
        grouping = fitted
    else:
        weights = np.ones(len(reached.values[0])) if weights is None else weights
        edges = edges_of_groups(reached, bins, weights, list(controls))
        grouping = Partition.blank(reached.labels, edges)
        if fitted and edges == fitted.edges and fitted.fits(reached):
            grouping = fitted
    groups = reached_groups = replace(grouping, intersections=intersections).read(reached)
    attribute = _restore(found, grouping.edges)
    if attribute is not reached:
        by_name = dict(zip(reached.names, grouping.edges, strict=True))
        edges = list(map(by_name.get, attribute.names))
        groups = Partition.blank(attribute.labels, edges, intersections=intersections).read(
            attribute
        )
    return Attribution(attribute, groups, reached_groups, grouping is fitted)


def _is_cut_like(fitted: Partition, found: Found) -> bool:
    """A fitted column keeps its bins even if these rows do not span them."""
    return fitted.fits(found.reached) or (not found.was_passed and any(fitted.edges))


def _find_sources(table: Table, located: Located, reached: Columns) -> list[int | None]:
    """Return the column of X from which each sensitive column stems."""
    names = reached.labels
    if not any(hasattr(step, "transform") for step in located.earlier):
        return [None] * len(names)
    if located.names and not all(isinstance(name, str) for name in names):
        names = [located.names[position] for position in names]
    sources = []
    for column, name, label in zip(reached.values, names, reached.labels, strict=True):
        source = _by_name(table, name, column)
        if source is None or not _is_function_of(table.column(source), column):
            by_values = _by_values(table, column)
            source = source if by_values is None else by_values
        if source is None and _has_missing_values(table):
            note(
                f"The sensitive column {label!r} comes from an earlier step, and could not be "
                "traced to a column of X. If that step fills in missing values, the gap between "
                "the real groups may be wider than measured. Pass those as sensitive_features=.",
                FairnessWarning,
            )
        sources.append(source)
    return sources


def _restore(found: Found, edges: list[list[float] | None]) -> Columns:
    """Undo what was done to the originals. A quantity keeps its fitted cut, less filled rows."""
    reached, restored, changed = found.reached, {}, False
    for at, original in enumerate(found.originals):
        column, label, name = reached.values[at], reached.labels[at], reached.names[at]
        if original is not None and not _same(column, original):
            own_name = f"column {original.name!r} of X"
            filled = _missing(original, own_name) & column.notna().to_numpy()
            if not _is_function_of(original, column):
                note(
                    f"An earlier step makes {label!r} from more than the {own_name}. The groups "
                    "that it makes are judged, and those in X may be further apart. To choose, "
                    "pass the groups as sensitive_features=.",
                    FairnessWarning,
                )
            elif not edges[at] and _holds_groups(original, own_name):
                column = _with_new_groups(found, at, filled)
                label, name, changed = original.name, own_name, True
            elif filled.any():
                column, changed = column.mask(filled), True
        # Several one-hot columns lead back to the same one.
        restored[name] = column.reset_index(drop=True), label, name
    if not changed:
        return reached
    columns, labels, names = zip(*restored.values(), strict=True)
    return Columns([*columns], [*labels], [*names])


def _with_new_groups(found: Found, at: int, filled: np.ndarray) -> pd.Series:
    """Return an original. If its missing values were made a group of their own, keep that group."""
    original = cast(pd.Series, found.originals[at])
    made_from_it = zip(found.reached.values, found.sources, strict=True)
    parts = [
        part.to_numpy() for part, source in made_from_it if source in (found.sources[at], None)
    ]
    codes = combine(parts, len(original))
    is_new = filled & ~np.isin(codes, codes[~filled])
    if not is_new.any():
        return original
    values = original.to_numpy(dtype=object, copy=True)
    for code in np.unique(codes[is_new]):
        rows = is_new & (codes == code)
        values[rows] = f"{listing((part[rows][0] for part in parts), quote=False)} (filled in)"
    return pd.Series(values, name=original.name)


def _by_name(table: Table, name: object, column: pd.Series) -> int | None:
    labels = table.labels or [f"x{position}" for position in range(table.n_columns)]
    for label in (name, str(name).split("__")[-1]):
        if isinstance(label, str) and label in labels:
            position = labels.index(label)
            # scikit-learn's default names begin anew behind a step that reports none.
            return position if table.labels or _determines(table, position, column) else None
    return None


def _by_values(table: Table, column: pd.Series) -> int | None:
    """Return the coarsest column that determines this one."""
    if table.row_shape or table.n_columns > 1000:
        return None
    rows = slice(None, None, -(-len(table) * table.n_columns // _MAX_CELLS))
    table, column = table.rows(rows).by_column(), column.iloc[rows]
    found = [at for at in range(table.n_columns) if _determines(table, at, column)]
    return min(found, key=lambda at: table.column(at).nunique(), default=None)


def _known_pairs(original: pd.Series, column: pd.Series) -> pd.DataFrame:
    """Return the rows in which both have a value."""
    try:
        known = ~_missing(original, "X") & column.notna().to_numpy()
    except (TypeError, ValueError):  # cells such as lists, which only the earlier steps can read
        known = np.zeros(len(column), dtype=bool)
    return pd.DataFrame({"from": original.to_numpy()[known], "to": column.to_numpy()[known]})


def _is_function_of(original: pd.Series, column: pd.Series) -> bool:
    return _known_pairs(original, column).drop_duplicates()["from"].is_unique


def _determines(table: Table, position: int, column: pd.Series) -> bool:
    """Tell whether a column follows from one of X, and not merely because that seldom repeats."""
    known = _known_pairs(table.column(position), column)
    pairs = known.drop_duplicates().infer_objects()
    n_values = pairs["to"].nunique()
    if n_values < 2 or not pairs["from"].is_unique:
        return False
    if len(pairs) * _ROWS_PER_VALUE <= len(known):
        return True
    if pairs["from"].dtype.kind not in "iufM":
        return False
    ordered = pairs.sort_values("from")["to"]  # a quantity must be cut into bins, or rescaled
    if n_values * _ROWS_PER_VALUE <= len(known):
        return bool((ordered != ordered.shift()).sum() == n_values)
    return ordered.dtype.kind in "iuf" and abs(np.sign(np.diff(ordered)).mean()) == 1


def _same(column: pd.Series, original: pd.Series) -> bool:
    return column.reset_index(drop=True).equals(original.reset_index(drop=True))


def _holds_groups(column: pd.Series, name: str) -> bool:
    most = {"category": MAX_GROUPS, "number": MAX_CODES}.get(sniff(column.astype(object), name), 0)
    return column.nunique() <= most


def _missing(column: pd.Series, name: str) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return np.isnan(read_numbers(column, name))
    return read_levels(column, name).codes < 0


def _has_missing_values(table: Table) -> bool:
    return bool(np.asarray(pd.isna(table.data.data if table.is_sparse else table.data)).any())
