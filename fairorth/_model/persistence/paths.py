"""Saved searches name the modules that their scorers and `refit=` rule had when they were saved."""

import sys
from importlib import import_module

_MOVED = {
    "fairorth._evaluation": "fairorth.metrics",
    "fairorth._evaluation.scorers": "fairorth.metrics",
    "fairorth._evaluation.selection": "fairorth.metrics",
}


def alias_moved_modules() -> None:
    sys.modules.update({old: import_module(new) for old, new in _MOVED.items()})
