"""Heat maps over two parameters of a search, as in the paper's Fig. 5."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._messages import listing
from fairorth.plotting._axes import grid, literal, words


class SensitivityDisplay:
    """One heat map per score, over a grid of two parameters.

    Parameters
    ----------
    tables : dict of str to DataFrame
        Each score by the parameter in its index and the one in its columns.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth.plotting import SensitivityDisplay
    >>> results = {
    ...     "params": [{"fair__lambda_e": e, "fair__lambda_od": 0.01} for e in (0.1, 1.0)],
    ...     "mean_test_leakage": [-0.3, -0.2],
    ... }
    >>> display = SensitivityDisplay.from_cv_results(results, x="lambda_e", y="lambda_od")
    >>> display.tables["leakage"].to_numpy().tolist()
    [[0.3, 0.2]]
    """

    def __init__(self, tables: dict[str, pd.DataFrame]) -> None:
        self.tables = tables

    @classmethod
    def from_cv_results(
        cls, cv_results: Mapping[str, Any], *, x: str, y: str, ax: Any = None
    ) -> Self:
        """Plot every score of a search against the parameters `x` and `y`.

        Their step prefix may be left off. Other parameters are averaged over. Negated scores,
        such as leakage, are shown as positive numbers. `ax` holds one Axes per score.
        """
        params = pd.DataFrame(list(cv_results["params"]))
        rows, columns = (_parameter(params, name) for name in (y, x))
        tables = {}
        for key in (key for key in cv_results if key.startswith("mean_test_")):
            name, values = key.removeprefix("mean_test_"), pd.Series(np.asarray(cv_results[key]))
            if values.max() <= 0 and name != "r2":
                name, values = name.removeprefix("neg_"), values.abs()
            tables[name] = values.groupby([rows, columns]).mean().unstack()
        return cls(tables).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per score, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, len(self.tables)), (4.4 * len(self.tables), 3.6))
        self.ax_ = axes[0]
        for ax, (name, table) in zip(self.ax_, self.tables.items(), strict=True):
            image = ax.imshow(table, origin="lower", aspect="auto")
            ax.set_xticks(range(table.shape[1]), map(_tick, table.columns))
            ax.set_yticks(range(table.shape[0]), map(_tick, table.index))
            ax.set(
                title=words(name),
                xlabel=literal(table.columns.name),
                ylabel=literal(table.index.name),
            )
            for (row, column), value in np.ndenumerate(table.to_numpy()):
                colour = "white" if image.norm(value) < 0.55 else "black"
                ax.text(column, row, f"{value:.3f}", ha="center", va="center", color=colour)
        return self


def _parameter(params: pd.DataFrame, name: str) -> pd.Series:
    matches = [key for key in params if key == name or key.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(
            f"{name!r} does not pick one searched parameter. Use one of {listing(params)}."
        )
    values = params[matches[0]].rename(matches[0].split("__")[-1])
    return values if values.dtype.kind in "iuf" else values.map(str, na_action="ignore")


def _tick(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else literal(value, 16)
