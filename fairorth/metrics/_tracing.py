"""Trace the attribute back to X, if a step before the transformer has changed it.

An imputer fills it, an encoder recodes it, a function merges its groups. The measures should judge
the groups as the caller gave them. A column is found by its name, and believed if its values agree.
"""

import numpy as np
import pandas as pd

from fairorth._data.bins import Edges
from fairorth._data.levels import combine, read_levels
from fairorth._data.numbers import MAX_CODES, sniff
from fairorth._data.partition import MAX_GROUPS
from fairorth._data.table import Columns, Table
from fairorth.metrics._locate import Located, names_of

Originals = list[pd.Series | None]  # for each sensitive column, the one in X that it is named after


def find_originals(table: Table, located: Located, reached: Columns) -> Originals:
    """Look in X for the names of the columns that `reached` the transformer.

    A ColumnTransformer may have put a prefix before a name, and an encoder a label after it.
    """
    positions = {name: at for at, name in enumerate(names_of(table))}
    originals: Originals = []
    for label in reached.labels:
        name = label if isinstance(label, str) else dict(enumerate(located.names)).get(label, "")
        words = name.split("__")[-1].split("_")
        stems = [name, *("_".join(words[:end]) for end in range(len(words), 0, -1))]
        at = next((positions[stem] for stem in stems if stem in positions), None)
        originals.append(None if at is None else table.column(at).rename(table.label(at)))
    return originals


def restore(reached: Columns, originals: Originals, edges: list[Edges]) -> tuple[Columns, list]:
    """Return the attribute as the caller gave it, and the labels of what could not be traced.

    A quantity stays in the units of its fitted `edges`, and only loses the rows that were filled.
    """
    columns = [column.reset_index(drop=True) for column in reached.values]
    restored, untraced, is_changed = {}, [], False
    for at, original in enumerate(originals):
        column, label, name = columns[at], reached.labels[at], reached.names[at]
        if original is None or not _follows_from(column, original):
            untraced.append(label)
        elif not column.equals(original := original.reset_index(drop=True)):
            filled = _missing(original) & column.notna().to_numpy()
            if not edges[at] and _holds_groups(original):
                sources = [None if other is None else other.name for other in originals]
                parts = [c for c, of in zip(columns, sources, strict=True) if of == original.name]
                column, is_changed = _with_new_groups(original, parts, filled), True
                label, name = original.name, f"column {original.name!r} of X"
            elif filled.any():
                column, is_changed = column.mask(filled), True
        restored[name] = column, label, name  # several one-hot columns lead back to the same one
    if not is_changed:
        return reached, untraced
    return Columns(*map(list, zip(*restored.values(), strict=True))), untraced


def _follows_from(column: pd.Series, original: pd.Series) -> bool:
    try:
        known = ~_missing(original) & column.notna().to_numpy()
    except (TypeError, ValueError):  # cells such as lists, which only the earlier steps can read
        return False
    pairs = pd.DataFrame({"from": original.to_numpy()[known], "to": column.to_numpy()[known]})
    return pairs.drop_duplicates()["from"].is_unique


def _with_new_groups(original: pd.Series, parts: list[pd.Series], filled: np.ndarray) -> pd.Series:
    """Keep the groups that its `parts` have made of an original's missing values alone."""
    codes = combine([part.to_numpy() for part in parts], len(original))
    is_new = filled & ~np.isin(codes, codes[~filled])
    if not is_new.any():
        return original
    values = pd.concat(parts, axis=1)[is_new].astype(str).agg(", ".join, axis=1)
    return original.astype(object).mask(is_new, values + " (filled in)")


def _holds_groups(column: pd.Series) -> bool:
    most = {"category": MAX_GROUPS, "number": MAX_CODES}.get(sniff(column.astype(object), "X"), 0)
    return column.nunique() <= most


def _missing(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return read_levels(column, "X").codes < 0
