"""Find the sensitive attribute of some rows, and cut it into the groups to judge.

A step before the transformer may have changed the attribute: an imputer fills it, an encoder
recodes it, a function merges its groups. It is then traced back to X, so that the measures judge
the groups as the caller gave them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.groups import MAX_GROUPS, Attribute, Grouping, Groups, read_groups
from fairorth._input.levels import read_levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._input.table import Table, read_table
from fairorth._input.target import MAX_CODES
from fairorth._inspect.locate import Located
from fairorth._messages import warn
from fairorth.exceptions import FairnessWarning

_ROWS_PER_VALUE = 10  # a column whose values repeat less determines anything
_MAX_CELLS = 20_000_000  # of X, to search through


@dataclass(frozen=True)
class Found:
    """The attribute's columns, before they are cut into groups."""

    reached: Attribute  # as they were passed, or else as they reach the transformer
    was_passed: bool
    sources: list[int | None]  # for each, the position in X from which an earlier step made it
    originals: list[pd.Series | None]  # those columns of X


@dataclass(frozen=True)
class Attribution:
    """The groups to judge, and how they relate to those that the transformer was fitted on."""

    attribute: Attribute  # as the caller gave it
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
        passed = Attribute.from_argument(sensitive_features, table)
        return Found(passed, True, [None] * len(passed.labels), [None] * len(passed.labels))
    reached = located.model.reader.named_attribute(read_table(located.X)) if located else None
    if located is None or reached is None:
        raise ValueError(
            "The sensitive attribute did not reach this measure. Either keep it as a column of X "
            'and name it with OrthogonalFairTransformer(sensitive_columns="sex"), or pass '
            'sensitive_features=X["sex"], '
            "which in a search or cross-validation needs "
            "sklearn.set_config(enable_metadata_routing=True). A fit parameter such as "
            "fair__sensitive_features=s never reaches a scorer."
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
) -> Attribution:
    """Cut the attribute as in fit, if it is the same one and `bins` do not say otherwise."""
    fitted, reached = located.model.reader.grouping if located else None, found.reached
    if intersections is None:
        intersections = fitted.intersections if fitted else True
    if fitted and isinstance(bins, str) and _is_cut_like(fitted, found):
        grouping = fitted
    else:
        grouping = read_groups(reached, bins, intersections, weights).grouping
        if fitted and grouping.edges == fitted.edges and fitted.fits(reached):
            grouping = fitted
    groups = reached_groups = replace(grouping, intersections=intersections).read(reached)
    attribute = _restore(reached, found.originals, grouping.edges)
    if attribute is not reached:
        edges = dict(zip(reached.names, grouping.edges, strict=True))
        cuts = dict(zip(attribute.labels, map(edges.get, attribute.names), strict=True))
        groups = read_groups(attribute, cuts, intersections)
    return Attribution(attribute, groups, reached_groups, grouping is fitted)


def _is_cut_like(fitted: Grouping, found: Found) -> bool:
    """A fitted column keeps its bins even if these rows do not span them."""
    return fitted.fits(found.reached) or (not found.was_passed and any(fitted.edges))


def _find_sources(table: Table, located: Located, reached: Attribute) -> list[int | None]:
    """Return the column of X from which each sensitive column stems."""
    names = reached.labels
    if not any(hasattr(step, "transform") for step in located.earlier):
        return [None] * len(names)
    if located.names and not all(isinstance(name, str) for name in names):
        names = [located.names[position] for position in names]
    sources = []
    for column, name, label in zip(reached.columns, names, reached.labels, strict=True):
        source = _by_name(table, name, column)
        source = _by_values(table, column) if source is None else source
        if source is None and _has_missing_values(table):
            warn(
                f"The sensitive column {label!r} comes from an earlier step, and could not be "
                "traced to a column of X. If that step fills in missing values, the gap between "
                "the real groups may be wider than measured. Pass those as sensitive_features=.",
                FairnessWarning,
            )
        sources.append(source)
    return sources


def _restore(reached: Attribute, originals: list[pd.Series | None], edges: list) -> Attribute:
    """Undo what was done to the `originals`. A quantity keeps its fitted cut, less filled rows."""
    restored, changed = {}, False
    for column, label, name, original, cut in zip(
        reached.columns, reached.labels, reached.names, originals, edges, strict=True
    ):
        if original is not None and not _same(column, original):
            own_name = f"column {original.name!r} of X"
            if not cut and _holds_groups(original, own_name):
                column, label, name, changed = original, original.name, own_name, True
            elif (filled := _missing(original, own_name) & column.notna().to_numpy()).any():
                column, changed = column.mask(filled), True
        # Several one-hot columns lead back to the same one.
        restored[name] = column.reset_index(drop=True), label, name
    if not changed:
        return reached
    columns, labels, names = zip(*restored.values(), strict=True)
    return Attribute([*columns], [*labels], [*names])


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


def _determines(table: Table, position: int, column: pd.Series) -> bool:
    original, name = table.column(position), table.describe(position)
    try:
        known = ~_missing(original, name) & column.notna().to_numpy()
    except (TypeError, ValueError):  # cells such as lists, which only the earlier steps can read
        return False
    pairs = pd.DataFrame({"from": original.to_numpy()[known], "to": column.to_numpy()[known]})
    pairs = pairs.drop_duplicates().infer_objects()
    n_values = pairs["to"].nunique()
    if n_values < 2 or not pairs["from"].is_unique:
        return False
    if len(pairs) * _ROWS_PER_VALUE <= known.sum():
        return True
    if pairs["from"].dtype.kind not in "iufM":
        return False
    ordered = pairs.sort_values("from")["to"]  # a quantity must be cut into bins, or rescaled
    if n_values * _ROWS_PER_VALUE <= known.sum():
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
