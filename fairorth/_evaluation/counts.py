"""Count rows by class, group and cell, at once or partition by partition."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairorth._constraint import Strata, stratify
from fairorth._counting import count_rows
from fairorth._evaluation.observations import Observations
from fairorth._input.groups import Grouping, require_several_groups, warn_of_missing_groups
from fairorth._input.levels import key_of
from fairorth._input.partitions import delayed_partitions
from fairorth._input.sketch import Sketch
from fairorth._input.target import Target
from fairorth._messages import listing
from fairorth._model import Model
from fairorth._optional import require


@dataclass(frozen=True)
class CellCounts:
    """All that a certificate needs to know about some rows."""

    model: Model
    counts: np.ndarray  # (strata, groups, cells)
    strata: Strata
    group_labels: list[Any]
    n_rows: int  # with a known group
    has_fitted_groups: bool
    has_training_rows: bool


@dataclass(frozen=True)
class _Part:
    """One partition's counts. Its own classes and groups are identified by their keys."""

    counts: np.ndarray  # (classes, groups, cells)
    classes: dict[Any, Any]  # from key to label
    groups: dict[Any, Any]
    probe: Sketch


def count(observed: Observations) -> CellCounts:
    model, groups, strata = observed.require_model("certify"), observed.groups, observed.strata()
    cells = observed.cells
    shape = (len(strata.labels), len(groups.labels), len(observed.require_cells("certify").points))
    counts = count_rows((strata.of_row, groups.codes, cells), shape)
    flags = observed.has_fitted_groups, observed.has_training_rows
    return CellCounts(model, counts, strata, groups.labels, int(groups.counts.sum()), *flags)


def count_partitions(first: Observations, X: Any, y: Any, sensitive_features: Any) -> CellCounts:
    """Count a Dask DataFrame on its workers; `first` holds its first partition."""
    dask, model, grouping = require("dask", "dask"), first.require_model("certify"), first.grouping
    if any(grouping.edges) and not first.has_fitted_groups:
        raise ValueError(
            f"The attribute ({listing(grouping.columns)}) is a quantity that was not recognised as "
            "the fitted one, and one partition cannot choose its bins. Pass it already binned."
        )
    estimator = dask.delayed(first.estimator, traverse=False)
    count_part = dask.delayed(_count_part)
    partitions = delayed_partitions(X, y, sensitive_features)
    cut = dask.delayed(grouping, traverse=False)
    parts = list(filter(None, dask.compute(*(count_part(estimator, cut, *p) for p in partitions))))
    classes = {key: label for part in parts for key, label in part.classes.items()}
    groups = {key: label for part in parts for key, label in part.groups.items()}
    by_class = np.zeros((len(classes), len(groups), parts[0].counts.shape[-1]), dtype=int)
    for part in parts:
        places = (
            [list(classes).index(k) for k in part.classes],
            [list(groups).index(k) for k in part.groups],
        )
        by_class[np.ix_(*places)] += part.counts
    probe, n_rows = reduce(Sketch.joined, (part.probe for part in parts)), int(by_class.sum())
    labels = list(groups.values())
    require_several_groups(labels, by_class.sum(axis=(0, 2)))
    warn_of_missing_groups(probe.n_rows - n_rows, probe.n_rows)
    one_of_each = None if y is None else Target(np.arange(len(classes)), list(classes.values()))
    strata = stratify(
        model.provenance.constraint, len(classes), one_of_each, model.provenance.pos_label
    )
    counts = np.stack([by_class[strata.of_row == s].sum(axis=0) for s in range(len(strata.labels))])
    flags = first.has_fitted_groups, model.provenance.sketch.recognises(probe)
    return CellCounts(model, counts, strata, labels, n_rows, *flags)


def _count_part(estimator: Any, grouping: Grouping, X: Any, y: Any, attribute: Any) -> _Part | None:
    if len(X) == 0:
        return None
    observed = Observations(estimator, X, y, attribute)
    model, groups = observed.require_model("certify"), grouping.read(observed.attribute)
    target = Target(np.zeros(len(X), dtype=int), [None])
    if y is not None and model.provenance.constraint != "demographic_parity":
        target = observed.target
    labels = target.labels or []
    shape = (len(labels), len(groups.labels), len(observed.require_cells("certify").points))
    cells = observed.cells
    return _Part(
        count_rows((target.values, groups.codes, cells), shape),
        {key_of(label): label for label in labels},
        dict(zip(map(tuple, groups.grouping.keys), groups.labels, strict=True)),
        model.provenance.sketch.probe(observed.sample.hashes),
    )
