"""Which groups a certificate compares: those of each partition, within each stratum."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._constraint import Strata
from fairorth._evaluation.bounds import Kind, Outputs, compare
from fairorth._evaluation.leakage import ENOUGH_ROWS, warn_of_small_groups
from fairorth._evaluation.observations import Observations
from fairorth._evaluation.precision import amount, large_enough
from fairorth._input.levels import display_order, key_of
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning

KINDS: dict[str, Kind] = {"balanced": "cells", "score": "score", "sample": "gaussians"}


@dataclass(frozen=True)
class Comparison:
    """The groups of one partition within one stratum."""

    outputs: Outputs
    pairs: pd.DataFrame  # those of `compare`, with names
    small: list[str]  # the groups that are too small to measure, with their rows


def compare_groups(observed: Observations) -> list[Comparison]:
    """Compare the groups seen here or in fit, since absence proves nothing."""
    sample, groups, strata = observed.sample, observed.groups, observed.strata()
    kind, values = KINDS[observed.output], observed.emitted
    n_cells = len(observed.require_output("certify", "balanced").points) if kind == "cells" else 0
    comparisons, tiny, lacking = [], [], []
    for partition, (labels, codes, absent) in zip(
        groups.partitions, _with_absent_groups(observed, strata), strict=True
    ):
        whole = Outputs(kind, values, codes, len(labels), sample.weights, sample.persons, n_cells)
        # Whatever bounds the intersections also bounds their unions.
        implied = groups.grouping.intersections and (
            len(partition.columns) < len(groups.grouping.columns)
            and np.array_equal(codes >= 0, groups.codes >= 0)
        )
        prefix = f"{partition.name} " * (len(partition.columns) < len(groups.grouping.columns))
        for stratum, label in enumerate(strata.labels):
            outputs = whole.where((strata.of_row == stratum) & (codes >= 0))
            rows, sizes = np.bincount(outputs.groups, None, len(labels)), outputs.precision.sizes
            names = [prefix + strata.name(stratum, group) for group in labels]
            texts = np.array([*map("{} ({})".format, names, map(amount, rows, sizes))])
            compared = (rows > 0) | absent[stratum]
            tiny += texts[(rows > 0) & (sizes < ENOUGH_ROWS)].tolist()
            lacking += [names[group] for group in np.flatnonzero(absent[stratum])]
            if compared.sum() < 2:
                continue
            pairs = compare(outputs, compared).assign(attribute=partition.name, listed=not implied)
            pairs = pairs.assign(
                **{f"group_{e}": np.array(labels, dtype=object)[pairs[e]] for e in "ab"}
            )
            small = texts[compared & ~large_enough(sizes)].tolist()
            comparisons.append(Comparison(outputs, pairs.assign(**{"class": label}), small))
    _warn(observed, tiny, lacking)
    return comparisons


def _with_absent_groups(
    observed: Observations, strata: Strata
) -> Iterator[tuple[list[Any], np.ndarray, np.ndarray]]:
    """Yield each partition's labels in display order, its codes, and which groups strata lack."""
    partitions, lacking = observed.groups.partitions, list(_lacking(observed, strata))
    changed = observed.groups is not observed.reached_groups
    for number, partition in enumerate(partitions):
        labels, absent = (
            partition.labels,
            np.zeros((len(strata.labels), len(partition.labels)), bool),
        )
        # The restored attribute has fewer columns if several came from the same one.
        for fitted, marks in lacking[number : None if partition is partitions[-1] else number + 1]:
            if changed:  # what the caller calls such a group is unknown
                which = np.flatnonzero(marks.any(axis=0))
                labels = [*labels, *(f"{fitted[g]} (as fitted)" for g in which)]
                marks = np.hstack([absent, marks[:, which]])
            absent = marks
        order = display_order(labels)
        places = np.append(np.argsort(order), -1)
        yield [labels[g] for g in order], places[partition.codes], absent[:, order]


def _lacking(observed: Observations, strata: Strata) -> Iterator[tuple[list[Any], np.ndarray]]:
    """Mark, per partition as it reached the transformer, the groups seen only in fit."""
    if not observed.has_fitted_groups:
        return
    groups, support = (
        observed.reached_groups,
        dict(observed.require_model("This").provenance.support),
    )
    grouping = groups.grouping
    for number, partition in enumerate(groups.partitions):
        within = np.arange(len(grouping.keys))  # the group to which each intersection belongs
        if len(partition.columns) < len(grouping.columns):
            within = pd.Index([*grouping.levels[number]]).get_indexer(
                [k[number] for k in grouping.keys]
            )
        seen = np.zeros((len(strata.labels), len(partition.labels)), dtype=bool)
        for stratum, label in enumerate(strata.labels):
            seen[stratum, within[np.array(support.get(key_of(label), []), dtype=int)]] = True
        sizes = strata.group_sizes(partition.codes, len(partition.labels))
        yield partition.labels, (seen | (strata.labels == [None])) & (sizes == 0)


def _warn(observed: Observations, tiny: list[str], lacking: list[str]) -> None:
    model, labels = observed.require_model("certify"), observed.groups.labels
    if tiny:
        warn_of_small_groups(tiny)
    if lacking:
        warn(
            f"These rows lack groups that fit saw: {listing(lacking, quote=False, most=50)}. "
            "Nothing is proved about them, so their bound is 1. See by_pair for the others.",
            FairnessWarning,
        )
    fitted = model.reader.grouping
    if fitted and not observed.has_fitted_groups and set(labels) < set(fitted.labels):
        warn(
            f"These rows hold only some of the groups that fit saw in {listing(fitted.columns)}, "
            f"under another name. Nothing is proved about "
            f"{listing(label for label in fitted.labels if label not in labels)}.",
            FairnessWarning,
        )
    if model.provenance.persons is not None and observed.person_hashes is None:
        warn(
            "fit was told whose rows it saw, but these rows come without ids. The bound is too "
            "tight if a person has several of them, and void if fit saw that person. Pass "
            "person_ids=, or keep the person_column in X.",
            FairnessWarning,
        )
