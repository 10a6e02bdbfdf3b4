"""Observe a Dask DataFrame on its workers, and gather the few values per row that a bound needs.

Counts would not do: a person's rows, or the copies of a row, can lie in different partitions.
"""

from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.fingerprints import row_hashes
from fairorth._input.partitions import chunks_of, delayed_partitions
from fairorth._input.sample import Given
from fairorth._inspect.observations import Observations
from fairorth._optional import require


def first_chunk(given: Given) -> Given:
    for chunk in starmap(Given, chunks_of(*given)):
        if not chunk.is_empty:
            return chunk
    raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")


def gather(first: Observations, given: Given) -> Observations:
    """Return the observations of all partitions, without their features, given those of one."""
    dask, sources = require("dask", "dask"), first.attribution.sources
    estimator, observe = dask.delayed(first.estimator, traverse=False), dask.delayed(_observe)
    jobs = [observe(estimator, sources, *part) for part in delayed_partitions(*given)]
    found = _join(list(filter(None, dask.compute(*jobs))))
    y, weights, ids, hashes, emitted, columns, originals = found
    rows = pd.DataFrame(dict(enumerate(columns)))
    whole = replace(first, X=rows, y=y, sample_weight=None, person_ids=None)
    # What the workers computed takes the place of the cached properties that need features.
    vars(whole).update(located=first.located, features=first.features, emitted=emitted)
    vars(whole).update(sample_weight=weights, person_hashes=ids)
    reached = replace(first.attribution.reached, columns=columns)
    vars(whole.attribution).update(reached=reached, originals=originals)
    vars(whole.sample).update(hashes=hashes)
    return whole


def _observe(estimator: Any, sources: list[int | None], *columns: Any) -> list[Any] | None:
    if (given := Given(*columns)).is_empty:
        return None
    part = Observations(estimator, **given._asdict())
    vars(part.attribution).update(sources=sources)
    attribute = part.attribution.reached.columns, part.attribution.originals
    return [
        part.y,
        part.sample_weight,
        part.person_hashes,
        row_hashes(part.features),
        part.emitted,
        *attribute,
    ]


def _join(parts: list[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], list):
        return [_join(list(columns)) for columns in zip(*parts, strict=True)]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)
