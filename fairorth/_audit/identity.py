"""Say which model was audited: its parts, their libraries, and a digest of what it has learned."""

import copyreg
import hashlib
import inspect
import pickle
import platform
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairorth.metrics._locate import parts_of

# What a saved model holds of the program that happens to be running it.
_OF_THE_PROGRAM = ("_sklearn_version", "package_version", "format_version", "_stop_words_id")


def name_of(estimator: Any) -> str:
    """List the kinds of estimator that a model is made of: ours, and then the others."""
    ours_first = sorted(_parts(estimator), key=lambda part: _library(part) != "fairorth")
    names = dict.fromkeys(type(part).__name__ for part in ours_first)
    return ", ".join(name for name in names if name not in ("Pipeline", "FrozenEstimator"))


def versions_of(estimator: Any) -> dict[str, str]:
    """Return the versions of our own libraries, and of those that an estimator's parts are from."""
    parts = _parts(estimator)
    names = ["fairorth", "sklearn", "numpy", "scipy", "pandas", *map(_library, parts)]
    if any(hasattr(type(part), "history_") for part in parts):  # a network
        names.append("torch")
    found = {name: getattr(sys.modules.get(name), "__version__", "") for name in names}
    versions = {name.replace("sklearn", "scikit-learn"): str(v) for name, v in found.items() if v}
    return {"python": platform.python_version(), **versions}


def _library(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def _parts(estimator: Any) -> list[Any]:
    return [part for part in parts_of(estimator) if part is estimator or hasattr(part, "fit")]


def digest_of(estimator: Any) -> str | None:
    """Return a SHA-256 of all that saving a model would keep, or None if it cannot be saved.

    The bytes of a pickle would not do. They depend on the order of sets, on which equal objects
    are the same one, and on the padding and addresses of memory.
    """
    try:
        return _digest(estimator, ()).hex()
    except (TypeError, pickle.PicklingError):
        return None


def _digest(value: Any, holders: tuple[int, ...]) -> bytes:
    if id(value) in holders:  # it refers back to what holds it
        return b"%d up" % holders[::-1].index(id(value))
    if isinstance(value, bytes):
        return hashlib.sha256(value).digest()
    parts = [_digest(part, (*holders, id(value))) for part in _contents(value)]
    is_unordered = isinstance(value, dict | set | frozenset)
    return hashlib.sha256(b"".join(sorted(parts) if is_unordered else parts)).digest()


def _contents(value: Any) -> Any:
    """Take a value apart, one step nearer to bytes."""
    if isinstance(value, str | int | float | None):
        return [ascii(value.item() if isinstance(value, np.generic) else value).encode()]
    if isinstance(value, dict):
        return [(key, item) for key, item in value.items() if key not in _OF_THE_PROGRAM]
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return [value[name] for name in value.dtype.names]
        is_plain = not value.dtype.hasobject
        return value.dtype.str, value.shape, value.tobytes() if is_plain else value.ravel().tolist()
    if isinstance(value, type) or (inspect.isroutine(value) and not inspect.ismethod(value)):
        return [value.__qualname__]
    if hasattr(type(value), "detach"):  # a tensor
        return [value.detach().cpu().double().numpy()]
    if hasattr(type(value), "get_arrays"):  # a tree of neighbours, which also counts its searches
        return value.get_arrays()
    reduce = copyreg.dispatch_table.get(type(value))
    recipe = reduce(value) if reduce else value.__reduce_ex__(4)  # as pickle asks for it
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
