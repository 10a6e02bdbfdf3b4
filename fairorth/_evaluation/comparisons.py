"""Which groups a certificate compares: those of each partition, within each stratum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from fairorth._constraint import Strata
from fairorth._evaluation.blocks import blocks_of, is_implied, warn_of_small_groups
from fairorth._evaluation.bounds import Kind, Outputs, compare
from fairorth._evaluation.observations import Observations
from fairorth._input.groups import Partition
from fairorth._input.levels import display_order, key_of
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning

_KINDS: dict[str, Kind] = {"balanced": "cells", "score": "score", "sample": "gaussians"}


@dataclass(frozen=True)
class Comparison:
    """The groups of one partition within one stratum."""

    outputs: Outputs
    pairs: pd.DataFrame  # those of `compare`, with names
    small: list[str]  # the groups that are too small to measure, with their rows


def compare_groups(observed: Observations) -> list[Comparison]:
    """Compare the groups seen here or in fit, since absence proves nothing."""
    sample, strata, kind = observed.sample, observed.strata(), _KINDS[observed.output]
    n_cells = len(observed.require_output("certify", "balanced").points) if kind == "cells" else 0
    partitions, absent = zip(*_with_absent_groups(observed, strata), strict=True)
    blocks = blocks_of(list(partitions), strata, sample.weights, sample.persons)
    comparisons: list[Comparison] = []
    lacking: list[str] = []
    for block, marks in zip(blocks, chain(*absent), strict=True):
        lacking += compress(block.names, marks)
        if (compared := marks | (block.precision.sizes > 0)).sum() < 2:
            continue
        rows, labels = block.rows, np.array(block.partition.labels, dtype=object)
        whose = sample.weights[rows], sample.persons[rows]
        outputs = Outputs(kind, observed.emitted[rows], block.groups, len(labels), *whose, n_cells)
        pairs = compare(outputs, compared)
        pairs = pairs.assign(group_a=labels[pairs["a"]], group_b=labels[pairs["b"]])
        pairs["attribute"], pairs["class"] = block.partition.name, strata.labels[block.stratum]
        pairs["listed"] = not is_implied(block, observed.groups)
        comparisons.append(Comparison(outputs, pairs, block.describe(compared & ~block.large)))
    warn_of_small_groups(blocks)
    _warn(observed, lacking)
    return comparisons


def _with_absent_groups(
    observed: Observations, strata: Strata
) -> Iterator[tuple[Partition, np.ndarray]]:
    """Yield each partition in display order, and which of its groups each stratum lacks."""
    partitions, lacking = observed.groups.partitions, list(_lacking(observed, strata))
    for number, partition in enumerate(partitions):
        labels = partition.labels
        absent = np.zeros((len(strata.labels), len(labels)), dtype=bool)
        # The caller's attribute has fewer columns if several stem from the same one.
        for fitted, marks in lacking[number : None if partition is partitions[-1] else number + 1]:
            if not observed.attribution.was_changed:
                absent = marks
            else:  # what the caller calls such a group is unknown
                which = np.flatnonzero(marks.any(axis=0))
                labels = [*labels, *(f"{fitted[group]} (as fitted)" for group in which)]
                absent = np.hstack([absent, marks[:, which]])
        order = display_order(labels)
        codes = np.append(np.argsort(order), -1)[partition.codes]
        yield replace(partition, codes=codes, labels=[labels[g] for g in order]), absent[:, order]


def _lacking(observed: Observations, strata: Strata) -> Iterator[tuple[list[Any], np.ndarray]]:
    """Mark, per partition as it reached the transformer, the groups seen only in fit."""
    if not observed.has_fitted_groups:
        return
    groups, support = (
        observed.attribution.reached_groups,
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


def _warn(observed: Observations, lacking: list[str]) -> None:
    model, labels = observed.require_model("certify"), observed.groups.labels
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
