"""What the user should know. It stays data until the public call turns it into warnings.

Each thread has its own findings, so calls that run side by side never see each other's.
"""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import joblib
import sklearn

_FOLDERS = [Path(__file__).parents[1], Path(sklearn.__file__).parent, Path(joblib.__file__).parent]
_LIBRARIES = (*(f"{folder}{os.sep}" for folder in _FOLDERS), contextlib.__file__)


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
