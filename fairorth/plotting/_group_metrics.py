"""Outcomes by group."""

from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._audit.evidence import finest_groups, metrics_in
from fairorth._audit.report import AuditReport
from fairorth._audit.wording import FOUR_FIFTHS
from fairorth.plotting._axes import grid, literal, words


class GroupMetricsDisplay:
    """Each group's rates or errors, with their intervals and the four-fifths line.

    Parameters
    ----------
    by_group : DataFrame
        An audit's `by_group` table, or some of its rows.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairorth.plotting import GroupMetricsDisplay
    >>> table = pd.DataFrame(
    ...     [["a", 50, 0.8, 0.67, 0.89], ["b", 50, 0.7, 0.56, 0.81]],
    ...     columns=["group", "count", "accuracy", "accuracy_low", "accuracy_high"],
    ... )
    >>> GroupMetricsDisplay(table).plot().ax_[0].get_title()
    'Accuracy'
    """

    def __init__(self, by_group: pd.DataFrame) -> None:
        self.by_group = by_group

    @classmethod
    def from_report(cls, report: AuditReport, *, ax: Any = None) -> Self:
        """Plot the groups of an audit; with several attributes, their intersections."""
        if (table := report.by_group) is None:
            raise ValueError("The report has no outcomes. Audit an estimator that predicts.")
        return cls(finest_groups(table)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per metric, or in a new figure, and return the display."""
        table = self.by_group
        metrics = metrics_in(table)
        groups = zip(table["group"], table["count"], strict=True)
        labels = [f"{literal(group, 36)} ({count:,})" for group, count in groups]
        lines = max(label.count("\n") + 1 for label in labels)
        size = (2.5 + 2.2 * len(metrics), 1.5 + (0.14 + 0.16 * lines) * len(table))
        self.figure_, axes = grid(ax, (1, len(metrics)), size)
        self.ax_, rows = axes[0], np.arange(len(table))
        for ax, name in zip(self.ax_, metrics, strict=True):
            ax.hlines(rows, table[f"{name}_low"], table[f"{name}_high"])
            ax.plot(table[name], rows, "o", markersize=5)
            ax.set_yticks(rows, labels if ax is self.ax_[0] else [])
            ax.set(title=words(name), ylim=(len(table) - 0.5, -0.5))
            ax.grid(alpha=0.25)
            if name == "selection_rate":
                ax.axvline(FOUR_FIFTHS * table[name].max(), color="C1", linestyle="--")
                ax.set_xlabel("dashed: four fifths\nof the highest", fontsize="small")
        return self
