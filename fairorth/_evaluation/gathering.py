"""Observe a Dask DataFrame on its workers, and gather the few values per row that a bound needs.

Counts would not do: a person's rows, or the copies of a row, can lie in different partitions.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._evaluation.observations import Observations
from fairorth._input.fingerprints import row_hashes
from fairorth._input.partitions import delayed_partitions
from fairorth._input.sample import Given
from fairorth._optional import require

_BY_ROW = ("y", "sample_weight", "originals", "emitted", "person_hashes")


def gather(first: Observations, given: Given) -> Observations:
    """Return the observations of all partitions, without their features, given those of one."""
    dask = require("dask", "dask")
    estimator, observe = dask.delayed(first.estimator, traverse=False), dask.delayed(_observe)
    jobs = [observe(estimator, first.sources, *part) for part in delayed_partitions(*given)]
    parts = list(filter(None, dask.compute(*jobs)))
    found = {name: _join([part[name] for part in parts]) for name in parts[0]}
    reached = replace(first.reached, columns=found["reached"])
    rows = pd.DataFrame(dict(enumerate(reached.columns)))
    whole = replace(first, X=rows, y=found["y"], sample_weight=None, person_ids=None)
    whole.sample_weight = found["sample_weight"]
    # What the workers computed takes the place of the cached properties that need features.
    vars(whole).update(
        {name: found[name] for name in ("originals", "emitted", "person_hashes")},
        located=first.located,
        reached=reached,
        features=first.features,
    )
    vars(whole.sample)["hashes"] = found["hashes"]
    return whole


def _observe(estimator: Any, sources: list[int | None], *columns: Any) -> dict[str, Any] | None:
    if Given(*columns).is_empty:
        return None
    X, y, attribute, weights, ids = columns
    observed = Observations(estimator, X, y, attribute, sample_weight=weights, person_ids=ids)
    vars(observed)["sources"] = sources
    return {
        "reached": observed.reached.columns,
        "hashes": row_hashes(observed.features),
        **{name: getattr(observed, name) for name in _BY_ROW},
    }


def _join(parts: list[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], list):
        return [_join(list(columns)) for columns in zip(*parts, strict=True)]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)
