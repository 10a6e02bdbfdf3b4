"""Which groups a certificate compares: those of each factor, within each stratum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from fairorth._grouped import Strata
from fairorth._input.groups import Factor
from fairorth._input.levels import display_order, key_of
from fairorth._inspect.observations import Observations
from fairorth._measures.blocks import blocks_of, is_implied, warn_of_small_groups
from fairorth._messages import listing, warn
from fairorth._stats.bounds import Kind, Outputs, compare
from fairorth.exceptions import FairnessWarning

_KINDS: dict[str, Kind] = {"balanced": "cells", "score": "score", "sample": "gaussians"}


@dataclass(frozen=True)
class Comparison:
    """The groups of one factor within one stratum."""

    outputs: Outputs
    pairs: pd.DataFrame  # those of `compare`, with names
    small: list[str]  # the groups that are too small to measure, with their rows


def compare_groups(observed: Observations) -> list[Comparison]:
    """Compare the groups seen here or in fit, since absence proves nothing."""
    sample, strata, kind = observed.sample, observed.strata(), _KINDS[observed.output]
    n_cells = len(observed.require_output("certify", "balanced").points) if kind == "cells" else 0
    factors, absent = zip(*_with_absent_groups(observed, strata), strict=True)
    blocks = blocks_of(list(factors), strata, sample.weights, sample.persons)
    comparisons: list[Comparison] = []
    lacking: list[str] = []
    for block, marks in zip(blocks, chain(*absent), strict=True):
        lacking += compress(block.names, marks)
        if (compared := marks | (block.precision.sizes > 0)).sum() < 2:
            continue
        rows, labels = block.rows, np.array(block.factor.labels, dtype=object)
        whose = sample.weights[rows], sample.persons[rows]
        outputs = Outputs(kind, observed.emitted[rows], block.groups, len(labels), *whose, n_cells)
        pairs = compare(outputs, compared)
        pairs = pairs.assign(group_a=labels[pairs["a"]], group_b=labels[pairs["b"]])
        pairs["attribute"], pairs["class"] = block.factor.name, strata.labels[block.stratum]
        pairs["listed"] = not is_implied(block, observed.groups)
        comparisons.append(Comparison(outputs, pairs, block.describe(compared & ~block.large)))
    warn_of_small_groups(blocks)
    _warn(observed, lacking)
    return comparisons


def _with_absent_groups(
    observed: Observations, strata: Strata
) -> Iterator[tuple[Factor, np.ndarray]]:
    """Yield each factor in display order, and which of its groups each stratum lacks."""
    factors, lacking = observed.groups.factors, list(_lacking(observed, strata))
    for number, factor in enumerate(factors):
        labels = factor.labels
        absent = np.zeros((len(strata.labels), len(labels)), dtype=bool)
        # The caller's attribute has fewer columns if several stem from the same one.
        for fitted, marks in lacking[number : None if factor is factors[-1] else number + 1]:
            if not observed.attribution.was_changed:
                absent = marks
            else:  # what the caller calls such a group is unknown
                which = np.flatnonzero(marks.any(axis=0))
                labels = [*labels, *(f"{fitted[group]} (as fitted)" for group in which)]
                absent = np.hstack([absent, marks[:, which]])
        order = display_order(labels)
        codes = np.append(np.argsort(order), -1)[factor.codes]
        yield replace(factor, codes=codes, labels=[labels[g] for g in order]), absent[:, order]


def _lacking(observed: Observations, strata: Strata) -> Iterator[tuple[list[Any], np.ndarray]]:
    """Mark, per factor as it reached the transformer, the groups seen only in fit."""
    if not observed.has_fitted_groups:
        return
    groups, support = (
        observed.attribution.reached_groups,
        dict(observed.require_model("This").provenance.support),
    )
    grouping = groups.grouping
    for number, factor in enumerate(groups.factors):
        within = np.arange(len(grouping.keys))  # the group to which each intersection belongs
        if len(factor.columns) < len(grouping.columns):
            within = pd.Index([*grouping.levels[number]]).get_indexer(
                [k[number] for k in grouping.keys]
            )
        seen = np.zeros((len(strata.labels), len(factor.labels)), dtype=bool)
        for stratum, label in enumerate(strata.labels):
            seen[stratum, within[np.array(support.get(key_of(label), []), dtype=int)]] = True
        sizes = strata.group_sizes(factor.codes, len(factor.labels))
        yield factor.labels, (seen | (strata.labels == [None])) & (sizes == 0)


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
