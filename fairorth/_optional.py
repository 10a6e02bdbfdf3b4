"""Import an optional dependency, or say how to install it."""

from importlib import import_module
from types import ModuleType

_PACKAGES = {"plot": "matplotlib", "images": "pillow", "dask": '"dask[dataframe,distributed]"'}


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, which is optional. In a clone of fairorth, "
            f'run: pip install ".[{extra}]". Elsewhere, run: pip install {_PACKAGES[extra]}'
        ) from error
