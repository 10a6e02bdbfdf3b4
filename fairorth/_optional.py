"""Import an optional dependency, or say how to install it."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, which is optional. Install it with: "
            f'pip install "fairorth[{extra}]" (in a clone: pip install ".[{extra}]").'
        ) from error
