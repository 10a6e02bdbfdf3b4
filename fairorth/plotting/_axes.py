"""What the displays share: axes, colours and safe labels."""

import textwrap
from typing import Any

import numpy as np

from fairorth._utils.messages import require


def pyplot() -> Any:
    return require("matplotlib.pyplot", "plot")


def grid(ax: Any, shape: tuple[int, int], size: tuple[float, float]) -> tuple[Any, np.ndarray]:
    """Return a figure and its axes in `shape`: new ones, or those that the user gave."""
    if ax is None:
        return pyplot().subplots(*shape, figsize=size, squeeze=False, layout="constrained")
    axes = np.asarray(ax, dtype=object)
    if axes.size != shape[0] * shape[1]:
        raise ValueError(
            f"ax holds {axes.size} axes, but this plot needs {shape[0]} × {shape[1]}. Pass those "
            f"of plt.subplots{shape}, or None."
        )
    return axes.flat[0].figure, axes.reshape(shape)


def literal(value: Any, width: int = 28) -> str:
    """Return a user's label wrapped, and safe from being typeset as mathematics."""
    return textwrap.fill(str(value), width, max_lines=3, placeholder="…").replace("$", r"\$")


def words(name: str) -> str:
    return literal((name[:1].upper() + name[1:]).replace("_", " "), 40)


def colours(n: int) -> np.ndarray:
    palettes = pyplot().colormaps
    if n <= 20:
        return palettes["tab10" if n <= 10 else "tab20"](np.arange(n))
    return palettes["turbo"](np.linspace(0, 1, n))
