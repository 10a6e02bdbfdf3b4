"""What the user should know, and the pieces that such messages share.

A finding stays data until the public call turns it into a warning. Each thread has its own, so
calls that run side by side never see each other's.
"""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import joblib
import numpy as np
import sklearn
from tqdm import tqdm

_FOLDERS = [Path(__file__).parents[1], Path(sklearn.__file__).parent, Path(joblib.__file__).parent]
_LIBRARIES = (*(f"{folder}{os.sep}" for folder in _FOLDERS), contextlib.__file__)
_QUIET_SECONDS = 3
_PACKAGES = {"plot": "matplotlib", "images": "pillow", "dask": '"dask[dataframe,distributed]"'}


class Finding(NamedTuple):
    """A message, and the class of warning that it becomes."""

    message: str
    category: type[Warning]


_findings: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def note(message: str, category: type[Warning]) -> None:
    """Add to the findings of the running call, once. Outside any, they are warnings."""
    findings = _findings.get()
    if findings is None:
        warnings.warn(message, category, stacklevel=_depth_of_the_caller())
    elif (message, category) not in findings:
        findings.append(Finding(message, category))


@contextlib.contextmanager
def collecting() -> Iterator[list[Finding]]:
    """Gather what is noted in a block, and leave it to the caller."""
    findings: list[Finding] = []
    token = _findings.set(findings)
    try:
        yield findings
    finally:
        _findings.reset(token)


@contextlib.contextmanager
def reporting() -> Iterator[list[Finding]]:
    """Gather what is noted in a block, and pass it on if the block succeeds.

    Every public call runs in one. The outermost raises the warnings.
    """
    with collecting() as findings:
        yield findings
    for finding in findings:
        note(*finding)


def _depth_of_the_caller() -> int:
    """Return the stack level of the first frame outside this package and scikit-learn."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    return level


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
