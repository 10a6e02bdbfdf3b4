"""Which groups the measures compare with each other, and how far apart they are."""

import numpy as np
import pandas as pd

from fairorth._balance.output import Output
from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.partition import Groups
from fairorth._stats.bounds import Precision
from fairorth._stats.distances import Distances
from fairorth._stats.sizes import MIN_GROUP, RELIABLE_GROUP
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning


def compare(
    output: Output,
    emitted: np.ndarray,
    rows: GroupedRows,
    wanted: np.ndarray | None = None,
    heaviest: float = 1.0,
) -> pd.DataFrame:
    """Return a row for each two groups: their distance, and all that its bound depends on.

    `emitted` holds the cells, scores or Gaussians of that `output` for the whole table, and
    `heaviest` is as for `Precision`.
    """
    tables = []
    compared = Comparisons.among(rows, None if wanted is None else np.flatnonzero(wanted))
    for part, pairs, large in compared.parts():
        a, b = pairs.T
        found = Distances(*np.zeros((3, part.n_groups, part.n_groups)))
        if np.count_nonzero(part.counts) > 1:
            found = output.distance(emitted[part.rows], part.groups, part.shares, part.sizes)
        both_have_rows = (part.counts[a] > 0) & (part.counts[b] > 0)
        labels = np.array(part.factor.labels, dtype=object)
        columns = {
            "a": a,
            "b": b,
            "group_a": labels[a],
            "group_b": labels[b],
            "rows_a": part.counts[a],
            "rows_b": part.counts[b],
            "large": large,
            "observed": np.where(both_have_rows, found.observed[a, b].clip(0, 1), 0.0),
            "floor": found.floor[a, b],
            "spread": found.spread[a, b],
            "n_draws": found.n_draws,
            "scatter": np.broadcast_to(found.scatter, found.floor.shape)[a, b],
        }
        tables.append(pd.DataFrame(columns | Precision.of(part, heaviest).of_gaps(a, b)))
    return pd.concat(tables, ignore_index=True)


def is_implied(rows: GroupedRows, groups: Groups) -> bool:
    """Tell whether these groups are unions of intersections, and so no further apart than those.

    That fails under controls, where each pair weighs the strata in its own way.
    """
    is_part = len(rows.factor.columns) < len(groups.partition.columns)
    complete = (groups.codes[rows.rows] >= 0).all()
    return bool(is_part and groups.partition.intersections and complete and rows.controls is None)


def describe_small(rows: GroupedRows, marked: np.ndarray) -> list[str]:
    """Name the `marked` groups, and the pairs of others that share too few strata."""
    texts = rows.describe(marked)
    if rows.controls is not None:
        compared = Comparisons.among(rows, np.flatnonzero((rows.counts > 0) & ~marked))
        n_rows = compared.sides.counts[compared.ends].sum(axis=1)
        for at in np.flatnonzero(~compared.large):
            names = " against ".join(rows.names[group] for group in compared.pairs[at])
            texts.append(f"{names} ({n_rows[at]:,} rows in the strata that hold both)")
    return texts


def small_groups(grouped: list[GroupedRows]) -> list[str]:
    return [
        text
        for rows in grouped
        for text in describe_small(rows, (rows.counts > 0) & (rows.sizes < RELIABLE_GROUP))
    ]


def note_of_small_groups(grouped: list[GroupedRows]) -> None:
    small = small_groups(grouped)
    if small:
        note(
            f"Too small to measure well: {listing(small, quote=False)}. Such groups make gaps "
            f"uncertain and certificates loose, and probes leave out those under {MIN_GROUP} rows.",
            FairnessWarning,
        )
