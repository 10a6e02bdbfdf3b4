"""Shared pieces of warnings and error messages."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import joblib
import numpy as np
import sklearn
from tqdm import tqdm

_FOLDERS = [Path(file).parent for file in (__file__, sklearn.__file__, joblib.__file__)]
_LIBRARIES = (*(f"{folder}{os.sep}" for folder in _FOLDERS), contextlib.__file__)
_QUIET_SECONDS = 3


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside this package and scikit-learn."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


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


@contextlib.contextmanager
def each_warning_once(*ours: type[Warning]) -> Iterator[list[str]]:
    """Raise each distinct warning once, at the end, and list the texts of those that are `ours`."""
    noted: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        for category in ours:
            warnings.simplefilter("always", category)
        yield noted
    for message, category in {str(found.message): found.category for found in caught}.items():
        warn(message, category)
        if category in ours:
            noted.append(message)
