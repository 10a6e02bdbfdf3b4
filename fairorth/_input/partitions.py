"""Dask DataFrames, which are read one partition at a time."""

import sys
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fairorth._optional import require

_FEW_ROWS = 100


def is_partitioned(X: Any) -> bool:
    module = sys.modules.get("dask.dataframe")  # only a user of Dask has imported it
    return isinstance(X, getattr(module, "DataFrame", ()))


def check_companions(X: Any, **companions: Any) -> None:
    """Refuse a target or an attribute that is not cut into the same partitions as X."""
    for argument, values in companions.items():
        if values is not None and getattr(values, "npartitions", None) != X.npartitions:
            found = f"{values.npartitions} of them" if hasattr(values, "npartitions") else "none"
            raise ValueError(
                f"X is a Dask DataFrame of {X.npartitions} partitions, but {argument} has {found}. "
                f"Take {argument} from the same Dask DataFrame, so that their rows pair up."
            )


def delayed_partitions(X: Any, y: Any, sensitive_features: Any) -> list[tuple[Any, ...]]:
    """Return X, y and the attribute of each partition, not computed yet."""
    check_companions(X, y=y, sensitive_features=sensitive_features)
    columns = (X, y, sensitive_features)
    parts = ([None] * X.npartitions if one is None else one.to_delayed() for one in columns)
    return list(zip(*parts, strict=True))


def chunks_of(X: Any, y: Any, sensitive_features: Any) -> Iterator[tuple[Any, ...]]:
    """Yield the partitions, with tiny ones joined to the next, or else the table itself."""
    if not is_partitioned(X):
        yield X, y, sensitive_features
        return
    n_rows, waiting = 0, []
    for number, partition in enumerate(delayed_partitions(X, y, sensitive_features), start=1):
        waiting.append(require("dask", "dask").compute(*partition))
        size = sum(len(rows) for rows, _, _ in waiting)
        if size >= (_FEW_ROWS if number < X.npartitions else 1):
            columns = zip(*waiting, strict=True)
            yield tuple(None if parts[0] is None else pd.concat(parts) for parts in columns)
            n_rows, waiting = n_rows + size, []
    if n_rows == 0:
        raise ValueError("X is a Dask DataFrame without rows. Pass at least one row.")
