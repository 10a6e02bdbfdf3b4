"""Observe a Dask DataFrame on its workers, and gather the few values per row that a bound needs.

Counts would not do: a person's rows, or the copies of a row, can lie in different partitions.
"""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.partitions import chunks_of, delayed_partitions
from fairorth._input.sample import Given, Sample
from fairorth._input.table import Table
from fairorth._inspect.locate import Located
from fairorth._inspect.observing import Observations, find_columns, observe_columns
from fairorth._inspect.responses import emit
from fairorth._optional import require


@dataclass(frozen=True)
class _GatheredSample(Sample):
    """Rows whose features stayed on the workers, which sent their hashes."""

    sent_hashes: np.ndarray = field(kw_only=True)

    @property
    def hashes(self) -> np.ndarray:
        return self.sent_hashes


def gather(estimator: Any, given: Given, control_features: Any) -> tuple[Observations, np.ndarray]:
    """Return the observations of all partitions, and what the transformer emits for them."""
    dask = require("dask", "dask")
    located, first = find_columns(estimator, *_first_chunk(given, control_features))
    shared, work = dask.delayed(estimator, traverse=False), dask.delayed(_on_partition)
    partitions = delayed_partitions(*given, control_features)
    jobs = [work(shared, first.attribute.sources, *partition) for partition in partitions]
    found = _join([part for part in dask.compute(*jobs) if part is not None])
    y, weights, persons, reached, originals, controls, hashes, emitted = found

    rows = pd.DataFrame(index=range(len(hashes)))
    attribute = replace(first.attribute.reached, columns=reached)
    columns = replace(
        first,
        given=Given(rows, y, sample_weight=weights),
        table=Table(rows),
        attribute=replace(first.attribute, reached=attribute, originals=originals),
        controls=replace(first.controls, columns=controls) if first.controls else None,
        person_hashes=persons,
    )
    observed = observe_columns(estimator, located, columns)
    sample = _GatheredSample(**vars(observed.sample), sent_hashes=hashes)
    return replace(observed, sample=sample), emitted


def _first_chunk(given: Given, control_features: Any) -> tuple[Given, Any]:
    for *columns, controls in chunks_of(*given, control_features):
        if not Given(*columns).is_empty:
            return Given(*columns), controls
    raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")


def _on_partition(estimator: Any, sources: list[int | None], *columns: Any) -> list[Any] | None:
    given, control_features = Given(*columns[:-1]), columns[-1]
    if given.is_empty:
        return None
    located, found = find_columns(estimator, given, control_features, sources)
    model, features = cast(Located, located).model, cast(Features, found.features)
    return [
        found.given.y,
        found.given.sample_weight,
        found.person_hashes,
        found.attribute.reached.columns,
        found.attribute.originals,
        found.controls.columns if found.controls else None,
        row_hashes(features),
        emit(model, features, found.given.sensitive_features),
    ]


def _join(parts: list[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], list):
        return [_join(list(columns)) for columns in zip(*parts, strict=True)]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)
