"""The search for a less discriminatory alternative."""

from typing import Any, Self

import pandas as pd

from fairorth.plotting._axes import grid

_LEAST_SPAN = 0.05  # of the precision's axis; on a narrower one, noise looks like a steep cost


class AlternativesDisplay:
    """Each candidate's precision against its lowest impact ratio and that ratio's lower limit.

    Parameters
    ----------
    alternatives : DataFrame
        The `alternatives_` of a :class:`fairorth.FairDecisionClassifier`.
    min_ratio : float, default=0.8
        Where to draw the line.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Set by `plot`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairorth.plotting import AlternativesDisplay
    >>> ratios = {"impact_ratio": [0.5, 0.86], "impact_ratio_low": [0.46, 0.81]}
    >>> rest = {"precision": [0.72, 0.67], "passed": [False, True], "chosen": [False, True]}
    >>> AlternativesDisplay(pd.DataFrame(ratios | rest)).plot().ax_.get_ylabel()
    'Precision among the selected'
    """

    def __init__(self, alternatives: pd.DataFrame, *, min_ratio: float = 0.8) -> None:
        self.alternatives = alternatives
        self.min_ratio = min_ratio

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the record of a fitted :class:`fairorth.FairDecisionClassifier`."""
        return cls(estimator.alternatives_, min_ratio=estimator.min_ratio).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, 1), (7, 4.5))
        self.ax_ = ax = axes[0, 0]
        table, point = self.alternatives, ("impact_ratio", "precision")
        kinds = [("Not proven", "0.55", ~table["passed"]), ("Proven", "C0", table["passed"])]
        for label, colour, marked in kinds:
            rows = table[marked]
            if len(rows):
                ax.scatter(*point, data=rows, color=colour, s=20, label=label)
                limits = rows["impact_ratio_low"], rows["impact_ratio"]
                ax.hlines(rows["precision"], *limits, color=colour, alpha=0.5, linewidth=1)
        ring = {"s": 150, "facecolors": "none", "edgecolors": "C3", "linewidths": 1.5}
        ax.scatter(*point, data=table[table["chosen"]], label="Chosen", **ring)
        unadjusted = table[list(point)].iloc[0]
        ax.annotate("Unadjusted", unadjusted, (0, 10), textcoords="offset points", ha="center")
        line = f"The line, {self.min_ratio:g}"
        ax.axvline(self.min_ratio, color="black", linestyle="--", linewidth=1, label=line)
        ax.set_xlabel("Lowest impact ratio, with a bar to its lower limit")
        ax.set_ylabel("Precision among the selected")
        ax.margins(0.1, 0.14)
        low, high = ax.get_ylim()
        room = max(_LEAST_SPAN - (high - low), 0) / 2
        ax.set_ylim(low - room, high + room)
        ax.legend(loc="lower left")
        ax.grid(alpha=0.25)
        return self
