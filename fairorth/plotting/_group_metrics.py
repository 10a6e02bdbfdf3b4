"""Outcomes by group."""

from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._audit.evidence import OF_SCORES, finest_groups, metrics_in
from fairorth._audit.report import AuditReport
from fairorth._audit.terms import FOUR_FIFTHS
from fairorth._messages import listing
from fairorth.plotting._axes import grid, literal, words


class GroupMetricsDisplay:
    """Each group's rates or errors, with their intervals and the four-fifths line.

    Parameters
    ----------
    by_group : DataFrame
        An audit's `by_group` table, or some of its rows.
    metrics : list of str, default=None
        The columns to draw. None takes all that have intervals, but "auc", "calibration_gap" and
        "precision".
    line : float, default=None
        The selection rate to mark. None marks four fifths of the highest.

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

    def __init__(
        self, by_group: pd.DataFrame, *, metrics: list[str] | None = None, line: float | None = None
    ) -> None:
        self.by_group = by_group
        self.metrics = metrics
        self.line = line

    @classmethod
    def from_report(
        cls, report: AuditReport, *, metrics: list[str] | None = None, ax: Any = None
    ) -> Self:
        """Plot the groups of an audit; of several attributes, the intersections or the first."""
        if report.by_group is None or report.impact is None:
            raise ValueError("The report has no outcomes. Audit an estimator that predicts.")
        table, impact = finest_groups(report.by_group), report.impact
        reference = impact[impact["reference"] & impact["attribute"].isin(table["attribute"])]
        line = report.settings["min_ratio"] * reference["selection_rate"].iloc[0]
        return cls(table, metrics=metrics, line=line).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per metric, or in a new figure, and return the display."""
        table, known = self.by_group, metrics_in(self.by_group)
        metrics = self.metrics or [name for name in known if name not in (*OF_SCORES, "precision")]
        if not set(metrics) <= set(known):
            raise ValueError(f"metrics must be a list out of {listing(known)}; got {metrics!r}.")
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
                line = FOUR_FIFTHS * table[name].max() if self.line is None else self.line
                ax.axvline(line, color="C1", linestyle="--")
                ax.set_xlabel(
                    "dashed: the rate at which\nthe impact ratio is met", fontsize="small"
                )
        return self
