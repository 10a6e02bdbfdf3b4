"""Which groups the measures compare with each other, and how far apart they are."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from fairorth._data.comparisons import GroupedRows
from fairorth._data.partition import Groups
from fairorth._stats import distances
from fairorth._stats.bounds import Precision
from fairorth._stats.sizes import MIN_GROUP, large_enough
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning

_DISTANCES = {
    "balanced": distances.between_cells,
    "score": distances.between_scores,
    "sample": distances.between_gaussians,
}


def comparable(
    rows: GroupedRows, wanted: np.ndarray | None = None
) -> Iterator[tuple[GroupedRows, np.ndarray, np.ndarray]]:
    """Yield rows in which plain gaps are the right ones, their groups, and which groups are large.

    Without controls, that is all rows at once. With controls, each two groups have rows and
    weights of their own, and count as large by the strata that they share. The groups are those
    that are marked as `wanted`, or else those with rows.
    """
    groups = np.flatnonzero(rows.counts if wanted is None else wanted)
    if len(groups) < 2:
        return
    if rows.controls is None:
        yield rows, groups, rows.large
        return
    pairs = {(a, b): rows.pair(a, b) for a, b in combinations(groups.tolist(), 2)}
    best = max(pair.sizes[[a, b]].min() for (a, b), pair in pairs.items())
    for both, pair in pairs.items():
        large = large_enough(np.append(pair.sizes, [best, best]))[:-2]
        weights = pair.weights / pair.weights.mean() if len(pair.rows) else pair.weights
        yield replace(pair, weights=weights), np.array(both), large


def compare(
    output: str,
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
    for part, groups, large in comparable(rows, wanted):
        a, b = groups[np.array(np.triu_indices(len(groups), 1))]
        found = distances.Distances(*np.zeros((3, part.n_groups, part.n_groups)))
        if np.count_nonzero(part.counts) > 1:
            u = part.weights / part.totals[part.groups]
            found = _DISTANCES[output](emitted[part.rows], part.groups, u, part.sizes)
        both_have_rows = (part.counts[a] > 0) & (part.counts[b] > 0)
        labels = np.array(part.factor.labels, dtype=object)
        columns = {
            "a": a,
            "b": b,
            "group_a": labels[a],
            "group_b": labels[b],
            "rows_a": part.counts[a],
            "rows_b": part.counts[b],
            "large": large[a] & large[b],
            "observed": np.where(both_have_rows, found.observed[a, b].clip(0, 1), 0.0),
            "floor": found.floor[a, b],
            "spread": found.spread[a, b],
            "n_draws": found.n_draws,
            "scatter": np.broadcast_to(found.scatter, found.floor.shape)[a, b],
        }
        precision = Precision.of(part.groups, part.weights, part.persons, part.n_groups, heaviest)
        tables.append(pd.DataFrame(columns | precision.of_gaps(a, b)))
    return pd.concat(tables, ignore_index=True)


def is_implied(rows: GroupedRows, groups: Groups) -> bool:
    """Tell whether these groups are unions of intersections, and so no further apart than those.

    That fails under controls, where each pair weighs the strata in its own way.
    """
    is_part = len(rows.factor.columns) < len(groups.grouping.columns)
    complete = (groups.codes[rows.rows] >= 0).all()
    return bool(is_part and groups.grouping.intersections and complete and rows.controls is None)


def describe_small(rows: GroupedRows, marked: np.ndarray) -> list[str]:
    """Name the `marked` groups, and the pairs of others that share too few strata."""
    texts = rows.describe(marked)
    for part, groups, large in comparable(rows, (rows.counts > 0) & ~marked):
        if rows.controls is not None and not large[groups].all():
            names = " against ".join(rows.names[group] for group in groups)
            texts.append(f"{names} ({len(part.rows):,} rows in the strata that hold both)")
    return texts


def small_groups(grouped: list[GroupedRows]) -> list[str]:
    return [text for rows in grouped for text in describe_small(rows, rows.small)]


def note_of_small_groups(grouped: list[GroupedRows]) -> None:
    small = small_groups(grouped)
    if small:
        note(
            f"Too small to measure well: {listing(small, quote=False)}. Such groups make leakage "
            f"uncertain and certificates loose, and probes leave out those under {MIN_GROUP} rows.",
            FairnessWarning,
        )
