"""Observe a Dask DataFrame on its workers, and gather the few values per row that a bound needs.

Counts would not do: a person's rows, or the copies of a row, can lie in different partitions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from fairorth._data.dask import chunks_of, delayed_partitions
from fairorth._data.features import Features
from fairorth._data.fingerprints import row_hashes
from fairorth._data.levels import combine
from fairorth._data.sample import Given
from fairorth._data.table import Table, read_table
from fairorth._utils.messages import require
from fairorth.metrics._locate import Located, locate
from fairorth.metrics._observing import Observations, find_columns, observe_columns
from fairorth.metrics._responses import told_of

_ROWS_TO_TRACE = 100_000  # at most, unless there are very many partitions
_KINDS = 30  # of rows in a partition; more values of the attribute share them


def gather(estimator: Any, given: Given) -> tuple[Observations, np.ndarray]:
    """Return the observations of all partitions, and what the transformer emits for them.

    Their `given` rows and their features are only some, on which the estimator can be tried.
    """
    dask = require("dask", "dask")
    shared, work = dask.delayed(estimator, traverse=False), dask.delayed(_on_partition)
    partitions = delayed_partitions(given)
    some = _first_chunk(given)
    if given.sensitive_features is None and cast(Located, locate(estimator, some.X)).earlier:
        # The attribute must be traced, and the first rows may all be of one group.
        n_rows, pick = _ROWS_TO_TRACE // len(partitions), dask.delayed(_varied_rows)
        some = Given(*_join(dask.compute(*(pick(shared, n_rows, one) for one in partitions))))
    located, first = find_columns(estimator, some)
    jobs = [work(shared, first.attribute.sources, partition) for partition in partitions]
    found = _join(dask.compute(*jobs))
    y, weights, persons, reached, originals, controls, hashes, emitted = found

    rows = pd.DataFrame(index=range(len(hashes)))
    attribute = replace(first.attribute.reached, values=reached)
    columns = replace(
        first,
        given=Given(rows, y, sample_weight=weights),
        table=Table(rows),
        attribute=replace(first.attribute, reached=attribute, originals=originals),
        controls=replace(first.controls, values=controls) if first.controls else None,
        person_hashes=persons,
        row_hashes=hashes,
    )
    return replace(observe_columns(estimator, located, columns), given=first.given), emitted


def _first_chunk(given: Given) -> Given:
    for chunk in chunks_of(given):
        if not chunk.is_empty:
            return chunk
    raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")


def _varied_rows(estimator: Any, n_rows: int, given: Given) -> list[Any] | None:
    """Take some rows for each value of the attribute, both complete and incomplete ones."""
    if given.is_empty:
        return None
    X = given.X
    located = cast(Located, locate(estimator, X))
    reached = located.model.reader.named_attribute(read_table(located.X))
    kinds = [column.to_numpy() for column in (reached.values if reached else [])]
    kinds = [combine(kinds, len(X)) % _KINDS, X.isna().any(axis=1).to_numpy()]
    rows = pd.Series(range(len(X))).groupby(kinds).head(max(n_rows // _KINDS, _KINDS)).to_numpy()
    return list(given.take(rows))


def _on_partition(estimator: Any, sources: list[int | None], given: Given) -> list[Any] | None:
    if given.is_empty:
        return None
    located, found = find_columns(estimator, given, sources)
    model, features = cast(Located, located).model, cast(Features, found.features)
    return [
        found.given.y,
        found.given.sample_weight,
        found.person_hashes,
        found.attribute.reached.values,
        found.attribute.originals,
        found.controls.values if found.controls else None,
        row_hashes(features),
        model.places(features, told_of(model, features, found.given)),
    ]


def _join(parts: Sequence[Any]) -> Any:
    parts = [part for part in parts if part is not None]
    if not parts:
        return None
    if isinstance(parts[0], list):
        return [_join(columns) for columns in zip(*parts, strict=True)]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)
