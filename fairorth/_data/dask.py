"""Dask DataFrames, which are read one partition at a time."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.sample import Given
from fairorth._utils.messages import require

_FEW_ROWS = 100


def is_partitioned(X: Any) -> bool:
    return _is_dask(X, "DataFrame")


def check_companions(X: Any, **companions: Any) -> None:
    """Refuse columns that are not cut into the same partitions as X."""
    for argument, values in companions.items():
        is_dask = _is_dask(values, "DataFrame") or _is_dask(values, "Series")
        if values is not None and not (is_dask and values.npartitions == X.npartitions):
            found = f"{values.npartitions} of them" if is_dask else "none"
            raise ValueError(
                f"X is a Dask DataFrame of {X.npartitions} partitions, but {argument} has {found}. "
                f"Take {argument} from the same Dask DataFrame, so that their rows pair up."
            )


def delayed_partitions(given: Given) -> list[Any]:
    """Return each partition as a `Given` that is not computed yet."""
    check_companions(given.X, **given.companions)
    dask = require("dask", "dask")
    # As one expression, the columns share a single read, filter or shuffle, and unused ones are
    # still pruned. Tuning would fuse files according to how many of their columns are read.
    with dask.config.set({"optimization.tune.active": False}):
        bundles = given.X.map_partitions(
            _bundle, *given[1:], meta=(None, object), enforce_metadata=False, clear_divisions=True
        ).to_delayed()
    return [dask.delayed(_unbundle)(one) for one in bundles]


def chunks_of(given: Given) -> Iterator[Given]:
    """Yield the partitions, with tiny ones joined to the next, or else the table itself."""
    if not is_partitioned(given.X):
        yield given
        return
    n_rows, waiting = 0, []
    partitions = delayed_partitions(given)
    for number, partition in enumerate(partitions, start=1):
        computed = partition.compute()
        if len(computed.X):
            waiting.append(computed)
        size = sum(len(chunk.X) for chunk in waiting)
        if size >= (_FEW_ROWS if number < len(partitions) else 1):
            columns = zip(*waiting, strict=True)
            yield Given(*(None if parts[0] is None else pd.concat(parts) for parts in columns))
            n_rows, waiting = n_rows + size, []
    if n_rows == 0:
        raise ValueError("X is a Dask DataFrame without rows. Pass at least one row.")


def steady_noise(partition: pd.DataFrame, n_axes: int, secret: int) -> np.ndarray:
    """Draw normal noise for each row, the same whenever this partition is computed.

    It follows from a `secret` of one call of `transform`, and from the rows. Their order and the
    partition's number would not do: a shuffle changes one, and taking some partitions the other.
    """
    hashes = pd.util.hash_pandas_object(partition).to_numpy()
    draws = np.random.default_rng([secret, int(hashes.sum())])
    noise = np.empty((len(partition), n_axes))
    noise[np.argsort(hashes, kind="stable")] = draws.standard_normal(noise.shape)
    return noise


def _is_dask(values: Any, kind: str) -> bool:
    module = sys.modules.get("dask.dataframe")  # only a user of Dask has imported it
    return isinstance(values, getattr(module, kind, ()))


def _bundle(*columns: Any) -> pd.Series:
    return pd.Series([columns], dtype=object)


def _unbundle(bundle: pd.Series) -> Given:
    return Given(*bundle.item())
