"""Shared pieces of messages."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from tqdm import tqdm

_QUIET_SECONDS = 3
_PACKAGES = {"plot": "matplotlib", "images": "pillow", "dask": '"dask[dataframe,distributed]"'}


def late_progress(title: str, unit: str, verbose: bool, steps: Iterable[Any] | None = None) -> tqdm:
    """Return a progress bar that shows only once the work has taken a few seconds."""
    quiet = {"delay": _QUIET_SECONDS, "leave": False, "disable": not verbose, "miniters": 1}
    return tqdm(steps, title, unit=f" {unit}", **quiet)


def plain(value: Any) -> Any:
    """Return a NumPy scalar as the Python value that it holds."""
    return value.item() if isinstance(value, np.generic) else value


def at_least(limit: float) -> str:
    """Write a lower limit rounded down, so that one just under a line does not seem to reach it."""
    return f"{np.floor(round(1000 * limit, 9)) / 1000:.3f}"


def listing(values: Iterable[Any], *, quote: bool = True, most: int = 10) -> str:
    """Join the first values with commas, and count the rest."""
    items = [repr(plain(value)) if quote else str(value) for value in values]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, which is optional. In a clone of fairorth, "
            f'run: pip install ".[{extra}]". Elsewhere, run: pip install {_PACKAGES[extra]}'
        ) from error
